"""Priors as PyMC random variables. This is the only file of the registry that imports PyMC."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Interval
from pytensor.compile.mode import Mode

from occuprior.errors import PriorError
from occuprior.priors.base import Array, Prior, Sampler
from occuprior.priors.families import Beta, Symmetric


def _transform(lower: Any, upper: Any) -> Any:
    """Return PyMC's transform for a variable whose elements have these bounds."""
    if np.isinf(upper).all() and np.isinf(lower).all():
        return None
    if np.isinf(upper).all() and not np.any(lower):
        return pm.distributions.transforms.log
    return Interval(bounds_fn=lambda *_: (pt.as_tensor(lower), pt.as_tensor(upper)))


def add_variable(prior: Prior, name: str, **sizes: Any) -> Any:
    """Register in the enclosing model a variable whose elements all have this prior."""
    median = np.float64(prior.ppf(0.5))
    return pm.CustomDist(
        name,
        dist=prior.draw_graph,
        logp=prior.logp_graph,
        support_point=lambda rv, size: pt.full_like(rv, median),
        default_transform=_transform(*np.array(prior.support)),
        class_name=prior.family,
        **{key: size for key, size in sizes.items() if size is not None},
    )


def add_vector(priors: Sequence[Prior], name: str, dims: str | None = None) -> Any:
    """Register in the enclosing model a vector with a prior for each element."""
    runs = [(prior, len(list(run))) for prior, run in groupby(priors)]
    ends = np.cumsum([size for _, size in runs]).tolist()
    medians = np.repeat([prior.ppf(0.5) for prior, _ in runs], [size for _, size in runs])

    def logp(value: Any) -> Any:
        if len(runs) == 1:
            return priors[0].logp_graph(value)
        parts = zip(runs, ends, strict=True)
        return pt.concatenate([p.logp_graph(value[end - size : end]) for (p, size), end in parts])

    return pm.CustomDist(
        name,
        dist=lambda size: pt.concatenate([p.draw_graph(pt.as_tensor([n])) for p, n in runs]),
        logp=logp,
        support_point=lambda rv, size: pt.as_tensor(medians),
        default_transform=_transform(*np.transpose([prior.support for prior in priors])),
        class_name="_".join(dict.fromkeys(prior.family for prior in priors)),
        shape=len(priors),
        dims=dims,
    )


@lru_cache(maxsize=128)
def _check_counterparts(prior: Prior) -> None:
    """Refuse a user's family whose two definitions are different distributions."""
    x = prior.ppf([0.02, 0.3, 0.6, 0.98])
    theirs = pm.logp(prior.pymc_dist(), x).eval(mode=Mode(linker="py", optimizer=None))
    if not np.allclose(theirs, prior.logpdf(x), atol=1e-5):
        raise PriorError(
            f"scipy_dist() and pymc_dist() of {prior} give different densities. "
            "Check the order and meaning of their parameters."
        )


def counterpart_logp(prior: Prior, x: Any) -> Any:
    """Return the log density graph of a user's family."""
    _check_counterparts(prior)
    return pm.logp(prior.pymc_dist(), x)


class AboveZero(Prior):
    """Another prior restricted to positive values, for a standard deviation."""

    whole: Prior

    def __post_init__(self) -> None:
        object.__setattr__(self, "family", f"positive_{self.whole.family}")
        if isinstance(self.whole, Beta):
            raise PriorError(
                f"{self.whole} describes a probability, so it cannot be the prior of a standard "
                "deviation. Use a normal, student_t, cauchy or uniform prior."
            )
        if self._log_mass < -600:
            raise PriorError(f"{self.whole} allows no standard deviation above 0.")

    @property
    def parameters(self) -> dict[str, float]:
        return self.whole.parameters

    @property
    def _log_mass(self) -> float:
        return float(self.whole.logsf(0))

    @property
    def support(self) -> tuple[float, float]:
        lower, upper = self.whole.support
        return max(lower, 0.0), upper

    def _ppf(self, q: Array) -> Array:
        return self.whole._isf((1 - q) * math.exp(self._log_mass))

    def _sampler(self) -> Sampler:
        return lambda rng, size: self.ppf(rng.random(size))

    def logp_graph(self, x: Any) -> Any:
        return pt.where(x < 0, -np.inf, self.whole.logp_graph(x) - self._log_mass)

    def pymc_dist(self) -> Any:
        return pm.Truncated.dist(self.whole.pymc_dist(), lower=0)

    def draw_graph(self, size: Any) -> Any:
        if isinstance(self.whole, Symmetric) and self.whole.ppf(0.5) == 0:
            return abs(self.whole.draw_graph(size))  # far quicker to build and to run
        return super().draw_graph(size)
