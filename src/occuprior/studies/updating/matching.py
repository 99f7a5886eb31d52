"""Find a prior that stands for draws of one parameter, or say why none does."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import minimize

from occuprior.arrays import Array
from occuprior.inference.space import WIDE
from occuprior.priors import Beta, Normal, Prior, StudentT

CLOSE, TOO_FAR = 0.03, 0.1  # the largest gap between two distribution functions
_LEVELS = (np.arange(1000) + 0.5) / 1000


class Match(NamedTuple):
    """A prior and its largest error in any cumulative probability; or no prior, and why."""

    prior: Prior | None
    mismatch: float
    reason: str = ""


def _has_two_parts(draws: Array) -> bool:
    """Say whether it takes more than noise to fill the valleys of the density."""
    low, high = np.quantile(draws, [0.005, 0.995])
    counts = np.histogram(draws, 50, (low, high))[0]
    density = gaussian_filter1d(counts / len(draws), 1.2)
    filled = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    return bool((filled - density).sum() > 0.01 + 1.2 / np.sqrt(len(draws)))


def _rounded(value: float, spread: float) -> float:
    return round(float(value), 2 - int(np.floor(np.log10(spread))))


def match(draws: Array, size: float, probability: bool = False, positive: bool = False) -> Match:
    """Match a Normal, or where that is poor a t or, for the logit of a `probability`, a Beta.

    `size` is how far a unit of the parameter moves the linear predictor. A `positive`
    parameter's prior is cut off at 0.
    """
    points, mean, sd = np.quantile(draws, _LEVELS), draws.mean(), draws.std()

    def judged(prior: Prior) -> Match:
        below = prior.cdf(0) if positive else 0
        return Match(prior, np.abs((prior.cdf(points) - below) / (1 - below) - _LEVELS).max())

    def likeliest(build: Callable[[Array], Prior], *bounds: tuple[float, float]) -> Match:
        def cost(x: Array) -> float:
            prior = build(x)
            return (float(prior.logsf(0)) if positive else 0) - prior.logpdf(points).mean()

        prior = build(minimize(cost, np.zeros(len(bounds)), bounds=bounds).x)
        values = {
            name: _rounded(value, sd if name in ("mean", "loc") else value)
            for name, value in prior.parameters.items()
        }
        return judged(type(prior)(**values))  # type: ignore[arg-type]

    if not sd > 0:
        return Match(None, np.nan, "its draws are all the same")
    if _has_two_parts(draws):
        return Match(None, np.nan, "its posterior has two parts")
    shift, stretch = (max(-3, -mean / sd) if positive else -3, 3), (-3, 3)
    found = [likeliest(lambda x: Normal(mean + sd * x[0], sd * np.exp(x[1])), shift, stretch)]
    if found[0].mismatch <= CLOSE:
        return found[0]
    if np.mean(np.abs(draws - np.median(draws)) * size > WIDE) > 0.005:
        return Match(None, np.nan, "its posterior runs out along a plateau")
    found.append(
        likeliest(
            lambda x: StudentT(8 * np.exp(x[2]), mean + sd * x[0], sd * np.exp(x[1])),
            *(shift, stretch, (-1.4, 2)),
        )
    )
    if probability and abs(mean) < WIDE:
        counts = (1 + np.exp([mean, -mean])) / sd**2
        found.append(likeliest(lambda x: Beta(*counts * np.exp(x)), stretch, stretch))
    best = min(found, key=lambda each: each.mismatch)
    if best.mismatch > TOO_FAR:
        return Match(None, best.mismatch, "its posterior is too skewed for any distribution")
    return best
