"""The built-in families. Each density is written once, for NumPy and for PyTensor."""

import math
from typing import Any

import numpy as np
from scipy import special

from occuprior.errors import PriorError
from occuprior.priors.base import Array, Prior, Sampler, number
from occuprior.priors.special import beta_logcdf, log_kernel
from occuprior.wording import number_text


class _Formula(Prior):
    """A family whose log density needs only functions that NumPy and PyTensor share."""

    def _density(self, x: Any, xp: Any) -> Any:
        raise NotImplementedError

    @property
    def support(self) -> tuple[float, float]:
        return -math.inf, math.inf

    def _logpdf(self, x: Array) -> Array:
        return self._density(x, np)

    def logp_graph(self, x: Any) -> Any:
        import pytensor.tensor as pt

        return self._density(x, pt)

    def pymc_dist(self) -> Any:
        import pymc as pm

        numbers = map(np.float64, self.parameters.values())
        return getattr(pm, type(self).__name__).dist(*numbers)


class Symmetric(_Formula):
    """A standard shape, symmetric about 0, that is moved and stretched."""

    symmetric = True
    _positive = ("df", "sd", "scale")

    def _shape(self, z: Any, xp: Any) -> tuple[Any, float]:
        """Return the standard log density in two parts: the kernel and its log integral."""
        raise NotImplementedError

    def _below(self, z: Array) -> Array:
        """Return the standard log CDF."""
        raise NotImplementedError

    def _quantile(self, q: Array) -> Array:
        raise NotImplementedError

    def _place(self) -> tuple[float, float]:
        *_, loc, scale = self.parameters.values()
        return loc, scale

    def _density(self, x: Any, xp: Any) -> Any:
        loc, scale = self._place()
        x = x - loc if loc else x  # every node saved is a Python call saved in the sampler
        kernel, log_integral = self._shape(x if scale == 1 else x / scale, xp)
        return kernel - (log_integral + math.log(scale))

    def _logcdf(self, x: Array) -> Array:
        loc, scale = self._place()
        return self._below((x - loc) / scale)

    def _logsf(self, x: Array) -> Array:
        loc, scale = self._place()
        return self._below((loc - x) / scale)

    def _ppf(self, q: Array) -> Array:
        loc, scale = self._place()
        return loc + scale * self._quantile(q)

    def _isf(self, q: Array) -> Array:
        loc, scale = self._place()
        return loc - scale * self._quantile(q)


class Normal(Symmetric):
    """Normal on the logit scale, given by one of `sd`, `variance` and `precision`.

    Parameters
    ----------
    mean : float
    sd, variance, precision : float
        Exactly one, above 0. JAGS and BUGS take the precision, 1 / variance.
    source : str, optional
        A citation or a reason.

    Examples
    --------
    >>> Normal(0, precision=0.01)
    normal(0, 10)
    """

    family = "normal"
    mean: float
    sd: float

    def __init__(
        self,
        mean: float = 0,
        sd: float | None = None,
        *,
        variance: float | None = None,
        precision: float | None = None,
        source: str | None = None,
    ) -> None:
        if [sd, variance, precision].count(None) != 2:
            raise PriorError("A normal prior needs exactly one of sd, variance and precision.")
        if precision is not None:
            variance = 1 / number(precision, "precision of a normal prior", positive=True)
        if variance is not None:
            sd = math.sqrt(number(variance, "variance of a normal prior", positive=True))
        vars(self).update(mean=mean, sd=sd, source=source)
        self.__post_init__()

    def __str__(self) -> str:
        # A round variance or precision reads better than its root to 17 digits.
        if float(f"{self.sd:.10g}") != self.sd:
            variance, precision = (float(f"{self.sd**power:.10g}") for power in (2, -2))
            if math.sqrt(variance) == self.sd:
                return f"normal({number_text(self.mean)}, variance={number_text(variance)})"
            if math.sqrt(1 / precision) == self.sd:
                return f"normal({number_text(self.mean)}, precision={number_text(precision)})"
        return super().__str__()

    def _shape(self, z: Any, xp: Any) -> tuple[Any, float]:
        return -0.5 * z * z, math.log(2 * math.pi) / 2

    def _below(self, z: Array) -> Array:
        return special.log_ndtr(z)

    def _quantile(self, q: Array) -> Array:
        return special.ndtri(q)

    def _sampler(self) -> Sampler:
        loc, scale = self._place()
        return lambda rng, size: rng.normal(loc, scale, size)


class StudentT(Symmetric):
    """Student's t on the logit scale.

    Parameters
    ----------
    df : float
        Degrees of freedom, above 0. Fewer give heavier tails.
    loc, scale : float
        The centre, and a scale above 0, which is not the SD.
    source : str, optional
        A citation or a reason.
    """

    family = "student_t"
    df: float
    loc: float
    scale: float

    def _shape(self, z: Any, xp: Any) -> tuple[Any, float]:
        log_integral = float(special.betaln(self.df / 2, 0.5)) + math.log(self.df) / 2
        return -(self.df + 1) / 2 * xp.log1p(z * z / self.df), log_integral

    def _below(self, z: Array) -> Array:
        both_tails = beta_logcdf(math.log(self.df) - 2 * np.log(np.abs(z)), self.df / 2, 0.5)
        return np.where(z < 0, both_tails - math.log(2), np.log1p(-np.exp(both_tails) / 2))

    def _quantile(self, q: Array) -> Array:
        return np.copysign(special.stdtrit(self.df, q), q - 0.5)

    def _sampler(self) -> Sampler:
        df, loc, scale = self.parameters.values()
        return lambda rng, size: loc + scale * rng.standard_t(df, size)

    def pymc_dist(self) -> Any:
        import pymc as pm

        df, loc, scale = map(np.float64, self.parameters.values())
        return pm.StudentT.dist(df, mu=loc, sigma=scale)


class Logistic(Symmetric):
    """Logistic on the logit scale. `Logistic(0, 1)` makes the probability uniform.

    Parameters
    ----------
    loc, scale : float
        The centre, and a scale above 0, which is not the SD.
    source : str, optional
        A citation or a reason.
    """

    family = "logistic"
    loc: float
    scale: float

    def _shape(self, z: Any, xp: Any) -> tuple[Any, float]:
        below = xp.where(z < 0, z, -z)
        return below - 2 * xp.log1p(xp.exp(below)), 0.0

    def _below(self, z: Array) -> Array:
        return special.log_expit(z)

    def _quantile(self, q: Array) -> Array:
        return special.logit(q)

    def _sampler(self) -> Sampler:
        loc, scale = self._place()
        return lambda rng, size: rng.logistic(loc, scale, size)


class Cauchy(Symmetric):
    """Cauchy on the logit scale.

    Parameters
    ----------
    loc, scale : float
        The centre, and a scale above 0, which is not the SD.
    source : str, optional
        A citation or a reason.
    """

    family = "cauchy"
    loc: float
    scale: float

    def _shape(self, z: Any, xp: Any) -> tuple[Any, float]:
        return -xp.log1p(z * z), math.log(math.pi)

    def _below(self, z: Array) -> Array:
        return np.log(np.arctan2(1, -z) / np.pi)

    def _quantile(self, q: Array) -> Array:
        tail = np.minimum(q, 1 - q)
        return np.sign(q - 0.5) / np.tan(np.pi * tail)

    def _sampler(self) -> Sampler:
        loc, scale = self._place()
        return lambda rng, size: loc + scale * rng.standard_cauchy(size)


class Laplace(Symmetric):
    """Laplace (double exponential) on the logit scale.

    Parameters
    ----------
    loc, scale : float
        The centre, and a scale above 0, which is not the SD.
    source : str, optional
        A citation or a reason.
    """

    family = "laplace"
    loc: float
    scale: float

    def _shape(self, z: Any, xp: Any) -> tuple[Any, float]:
        return -abs(z), math.log(2)

    def _below(self, z: Array) -> Array:
        return np.where(z < 0, z - math.log(2), np.log1p(-np.exp(-np.abs(z)) / 2))

    def _quantile(self, q: Array) -> Array:
        return np.where(q < 0.5, np.log(2 * q), -np.log(2 * (1 - q)))

    def _sampler(self) -> Sampler:
        loc, scale = self._place()
        return lambda rng, size: rng.laplace(loc, scale, size)


class Uniform(_Formula):
    """Uniform on the logit scale. For a uniform probability use `Beta(1, 1)`.

    Parameters
    ----------
    lower, upper : float
        The bounds of the logit.
    source : str, optional
        A citation or a reason.
    """

    family = "uniform"
    lower: float
    upper: float

    @property
    def support(self) -> tuple[float, float]:
        return self.lower, self.upper

    def _check(self) -> None:
        if self.lower >= self.upper:
            raise PriorError(f"{self} needs its lower bound below its upper bound.")

    def _density(self, x: Any, xp: Any) -> Any:
        # Adding 0 * x passes NaN on, and keeps the graph connected for gradients.
        flat = 0 * xp.tanh(x) - math.log(self.upper - self.lower)
        return xp.where((x < self.lower) | (x > self.upper), -np.inf, flat)

    def _logcdf(self, x: Array) -> Array:
        return np.log(np.clip((x - self.lower) / (self.upper - self.lower), 0, 1))

    def _logsf(self, x: Array) -> Array:
        return np.log(np.clip((self.upper - x) / (self.upper - self.lower), 0, 1))

    def _ppf(self, q: Array) -> Array:
        return (1 - q) * self.lower + q * self.upper

    def _isf(self, q: Array) -> Array:
        return q * self.lower + (1 - q) * self.upper

    def _sampler(self) -> Sampler:
        lower, upper = self.support
        return lambda rng, size: rng.uniform(lower, upper, size)


def _beta_quantile(below: Array, above: Array, a: float, b: float) -> Array:
    """Return the logit with these tail probabilities, found from the nearer end of (0, 1)."""

    def from_zero(below: Array, above: Array, a: float, b: float) -> Array:
        p = np.where(below < 0.5, special.betaincinv(a, b, below), special.betainccinv(a, b, above))
        power_law = (np.log(below) + math.log(a) + special.betaln(a, b)) / a
        return np.where(power_law < -100, power_law, special.logit(p))

    low = from_zero(below, above, a, b)
    return np.where(low < 0, low, -from_zero(above, below, b, a))


class Beta(_Formula):
    """Beta on the probability scale, carried to the logit scale with its Jacobian.

    It acts like `alpha` occupied and `beta` empty sites seen before the survey.

    Parameters
    ----------
    alpha, beta : float
        Both above 0.
    source : str, optional
        A citation or a reason.
    """

    family = "beta"
    describes = "probability"
    _positive = ("alpha", "beta")
    alpha: float
    beta: float

    def __post_init__(self) -> None:
        if 0 in (number(value, "A parameter of a beta prior") for value in (self.alpha, self.beta)):
            raise PriorError(
                f"beta({self.alpha:g}, {self.beta:g}) is improper: it has no finite integral, so "
                "hypotheses have no prior probability and there is no Bayes factor. Use "
                "'haldane', which is beta(0.001, 0.001), or 'jeffreys'."
            )
        super().__post_init__()

    def _density(self, x: Any, xp: Any) -> Any:
        constant = float(special.betaln(self.alpha, self.beta))
        return log_kernel(x, np.float64(self.alpha), np.float64(self.beta), xp) - constant

    def _probability_logpdf(self, p: Array) -> Array:
        kernel = special.xlogy(self.alpha - 1, p) + special.xlog1py(self.beta - 1, -p)
        return kernel - special.betaln(self.alpha, self.beta)

    def _logcdf(self, x: Array) -> Array:
        return beta_logcdf(x, self.alpha, self.beta)

    def _logsf(self, x: Array) -> Array:
        return beta_logcdf(-x, self.beta, self.alpha)

    def _ppf(self, q: Array) -> Array:
        return _beta_quantile(q, 1 - q, self.alpha, self.beta)

    def _isf(self, q: Array) -> Array:
        return _beta_quantile(1 - q, q, self.alpha, self.beta)

    def _sampler(self) -> Sampler:
        a, b = self.alpha, self.beta
        # Gamma(a) = Gamma(a + 1) × U^(1/a), whose log does not underflow for a small a.
        return lambda rng, size: (
            np.log(rng.standard_gamma(a + 1, size) / rng.standard_gamma(b + 1, size))
            - rng.standard_exponential(size) / a
            + rng.standard_exponential(size) / b
        )

    def draw_graph(self, size: Any) -> Any:
        import pymc as pm

        def log_gamma(shape: float) -> Any:
            exponential = pm.Exponential.dist(np.float64(shape), size=size)
            return pm.math.log(pm.Gamma.dist(np.float64(shape + 1), 1, size=size)) - exponential

        return log_gamma(self.alpha) - log_gamma(self.beta)

    def pymc_dist(self) -> Any:
        return self.draw_graph(None)
