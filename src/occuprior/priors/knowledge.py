"""Beta priors from what was known before the survey. Each keeps its source."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from scipy.special import betainc

from occuprior.errors import PriorError, PriorWarning, listing, warn
from occuprior.priors.base import number
from occuprior.priors.families import Beta
from occuprior.priors.registry import resolve, resolve_many


def _proportion(value: object, what: str) -> float:
    if not 0 < (checked := number(value, what)) < 1:
        raise PriorError(f"{what} must be a proportion strictly between 0 and 1, not {value}.")
    return checked


def _cite(source: str | None, how: str) -> str:
    return f"{source}: {how}" if source else how


def _beta(value: Any, what: str) -> Beta:
    if not isinstance(prior := resolve(value), Beta):
        raise PriorError(f"{what} must be a beta prior, not {prior}.")
    return prior


def beta_moments(a: Any, b: Any) -> tuple[Any, Any]:
    """Return the mean and the variance of Beta(a, b).

    Parameters
    ----------
    a, b : float or ndarray

    Returns
    -------
    mean, variance : float or ndarray
    """
    size = a + b
    return a / size, a * b / size**2 / (size + 1)


def check_discount(discount: object) -> float:
    """Return the weight of an earlier study, which lies in (0, 1].

    Parameters
    ----------
    discount : object
        What the user gave.

    Returns
    -------
    float
    """
    if not 0 < (weight := number(discount, "discount")) <= 1:
        raise PriorError(f"discount is a weight above 0 and at most 1, not {discount}.")
    return weight


def from_counts(
    occupied: int,
    sites: int,
    *,
    discount: float = 1,
    base: Any = "uniform",
    source: str | None = None,
) -> Beta:
    """Turn an earlier survey into a prior: the power prior of a binomial count.

    Parameters
    ----------
    occupied, sites
        The earlier counts.
    discount
        What one earlier site is worth against a new one: 1 in full, 0.5 half.
    base
        The Beta prior from before the earlier survey.
    source
        A citation, kept with the counts.

    Returns
    -------
    Beta

    Examples
    --------
    >>> from_counts(12, 52, discount=0.5, source="Pilot")
    beta(7, 21) [Pilot: 12 of 52 sites occupied, weight 0.5]
    """
    k, n = number(occupied, "occupied"), number(sites, "sites")
    if k % 1 or n % 1 or not 0 <= k <= n or n == 0:
        raise PriorError(
            f"Earlier counts must be whole numbers with 0 ≤ occupied ≤ sites and at least one "
            f"site, not {k:g} of {n:g}."
        )
    weight, start = check_discount(discount), _beta(base, "base")
    how = f"{k:.0f} of {n:.0f} sites occupied" + (f", weight {weight:g}" if weight < 1 else "")
    return Beta(start.alpha + weight * k, start.beta + weight * (n - k), source=_cite(source, how))


def from_mean_sd(mean: float, sd: float, *, source: str | None = None) -> Beta:
    """Return the Beta prior with this mean and standard deviation of occupancy.

    Parameters
    ----------
    mean, sd : float
        On the probability scale.
    source : str, optional
        A citation, kept with the numbers.

    Returns
    -------
    Beta

    Examples
    --------
    >>> print(from_mean_sd(0.5, 0.25))
    beta(1.5, 1.5)
    """
    mean, sd = _proportion(mean, "mean"), number(sd, "sd", positive=True)
    if (size := mean * (1 - mean) / sd**2 - 1) <= 0:
        raise PriorError(
            f"No proportion with mean {mean:g} has an sd of {sd:g}: it must be below "
            f"{(mean * (1 - mean)) ** 0.5:.3g}."
        )
    how = f"mean {mean:.4g}, sd {sd:.4g}"
    return Beta(mean * size, (1 - mean) * size, source=_cite(source, how))


def from_expert(
    best: float, lower: float, upper: float, *, confidence: float = 0.95, source: str | None = None
) -> Beta:
    """Return the Beta prior whose mode is `best` and that has `confidence` between the bounds.

    Parameters
    ----------
    best, lower, upper : float
        The best guess and the bounds around it, as probabilities.
    confidence : float
        How sure the expert is that the truth lies between the bounds.
    source : str, optional
        A citation, kept with the numbers.

    Returns
    -------
    Beta

    Examples
    --------
    >>> prior = from_expert(0.3, 0.15, 0.5, confidence=0.9, source="Park ranger")
    >>> round(float(prior.cdf(0.5, "probability") - prior.cdf(0.15, "probability")), 6)
    0.9
    """
    from scipy.optimize import brentq

    best, lower, upper = number(best, "best"), number(lower, "lower"), number(upper, "upper")
    confidence = _proportion(confidence, "confidence")
    how = f"best guess {best:g}, {100 * confidence:g}% sure of {lower:g} to {upper:g}"
    if not 0 <= lower <= best <= upper <= 1 or best in {lower, upper} - {0, 1} or lower == upper:
        raise PriorError(f"The best guess must lie inside an interval within 0 to 1: {how}.")
    if confidence <= upper - lower + 1e-9:
        raise PriorError(
            f"This says no more than the 'uniform' prior, which already gives that interval "
            f"{100 * (upper - lower):g}%: {how}."
        )

    def shapes(log_size: float) -> tuple[float, float]:
        return 1 + best * np.exp(log_size), 1 + (1 - best) * np.exp(log_size)

    def excess(log_size: float) -> float:
        below, up_to = betainc(*shapes(log_size), [lower, upper])
        return up_to - below - confidence

    if excess(25) < 0:
        raise PriorError(f"The best guess is too close to a bound to fit a prior: {how}.")
    prior = Beta(*shapes(brentq(excess, -30, 25)), source=_cite(source, how))
    if lower > 0 and upper < 1:
        outside = prior.cdf(lower, "probability") / (1 - confidence)
        if not 0.001 < outside < 0.999:
            fitted = prior.ppf([(1 - confidence) / 2, (1 + confidence) / 2], "probability")
            warn(
                f"No beta prior is as lopsided as this ({how}). The one returned has its central "
                f"interval at {fitted[0]:.2g} to {fitted[1]:.2g}; show that to the expert.",
                PriorWarning,
            )
    return prior


def pool(
    experts: Sequence[Any],
    weights: Sequence[float] | None = None,
    *,
    method: Literal["linear", "logarithmic"] = "linear",
    source: str | None = None,
) -> Beta:
    """Pool several Beta priors into one.

    The linear pool is the Beta with the mean and variance of the experts' mixture, so that
    disagreement widens it. The logarithmic pool is their weighted geometric mean, which is a Beta
    exactly, and is as sure as the average expert however much they disagree.

    Parameters
    ----------
    experts : sequence
        Beta priors, or their text.
    weights : sequence of float, optional
        One for each, equal by default. They need not sum to 1.
    method : {"linear", "logarithmic"}
    source : str, optional
        A citation, kept with the numbers.

    Returns
    -------
    Beta

    Examples
    --------
    >>> print(pool(["beta(2, 8)", "beta(6, 4)"], method="logarithmic"))
    beta(4, 6)
    """
    betas = [_beta(expert, "Each pooled prior") for expert in resolve_many(experts)]
    given = [1] * len(betas) if weights is None else np.ravel(weights)
    share = np.array([number(weight, "Each weight") for weight in given])
    if len(share) != len(betas) or (share < 0).any() or not share.any():
        raise PriorError("Pooling needs at least one prior, and one weight of 0 or more for each.")
    share /= share.sum()
    a, b = np.array([(prior.alpha, prior.beta) for prior in betas]).T
    parts = (f"{w:.2g} × ({prior.source or prior})" for w, prior in zip(share, betas, strict=True))
    cited = _cite(source, f"{method} pool of {listing(parts, len(betas))}")
    if method == "logarithmic":
        return Beta(share @ a, share @ b, source=cited)
    if method != "linear":
        raise PriorError(f"method must be 'linear' or 'logarithmic', not {method!r}.")
    means, variances = beta_moments(a, b)
    mean = share @ means
    return from_mean_sd(mean, np.sqrt(share @ (variances + (means - mean) ** 2))).with_source(cited)
