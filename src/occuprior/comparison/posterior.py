"""The joint posterior of two occupancies, with its summaries."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri

from occuprior.errors import OccupriorError
from occuprior.priors import Beta
from occuprior.priors.base import Array, number

type Cdf = tuple[Array, Array]  # logits, and the probability below each

DEFAULT_PROB = 0.95
_HIGHEST_PROB = 0.9999
SUMMARY_COLUMNS = pd.Index(["mean", "sd", "lower", "median", "upper"])


def interval_levels(prob: float, name: str = "prob") -> Array:
    """Return the quantile levels of an equal-tailed interval and the median."""
    if not 0 < number(prob, name) <= _HIGHEST_PROB:
        raise OccupriorError(f"{name} must lie above 0 and be at most {_HIGHEST_PROB}, not {prob}.")
    return np.array([(1 - prob) / 2, 0.5, (1 + prob) / 2])


def quantiles(cdf: Cdf, levels: Array) -> Array:
    """Return quantiles of θ, interpolated where a bell-shaped CDF is a straight line."""
    logits, below = cdf
    return expit(np.interp(ndtri(levels), ndtri(np.clip(below, 1e-16, 1 - 1e-16)), logits))


@dataclass(frozen=True)
class JointPosterior:
    """A mixture of parts in which θ1 and θ2 are independent. Most posteriors have one part."""

    weights: Array
    cdfs: Sequence[Sequence[Cdf]]  # (part, group)
    moments: Array  # (mean or variance, group, part)
    exact: Sequence[Beta | None] = (None, None)

    @cached_property
    def mean_sd(self) -> Array:
        """Mean and SD (columns) of θ1, θ2 and their difference (rows)."""
        means, variances = self.moments
        means = np.array([*means, means[0] - means[1]])
        variances = np.array([*variances, variances.sum(axis=0)])
        mean = means @ self.weights
        return np.array([mean, np.sqrt((variances + (means.T - mean).T ** 2) @ self.weights)]).T

    def _below(self, group: int, logits: Array) -> Array:
        return np.array([np.interp(logits, *part[group]) for part in self.cdfs])

    def quantiles(self, group: int, levels: Array) -> Array:
        """Return quantiles of one group's θ.

        Parameters
        ----------
        group : {0, 1}
        levels : ndarray

        Returns
        -------
        ndarray
        """
        if beta := self.exact[group]:
            return beta.ppf(levels, "probability")
        if len(self.cdfs) == 1:
            return quantiles(self.cdfs[0][group], levels)
        logits = np.sort(np.concatenate([part[group][0] for part in self.cdfs]))
        logits = logits[:: max(1, len(logits) // 4000)]
        return quantiles((logits, self.weights @ self._below(group, logits)), levels)

    def _difference_quantiles(self, levels: Array) -> list[float]:
        from scipy.optimize import brentq

        parts = [[(expit(logits), below) for logits, below in part] for part in self.cdfs]

        def excess(difference: float, level: float) -> float:
            """Compare P(θ1 ≤ θ2 + d), the area under one CDF against the other, with a level."""
            area = 0.0
            for weight, (first, second) in zip(self.weights, parts, strict=True):
                shifted = second[0] + difference
                theta = np.sort(np.concatenate([first[0], shifted, [-2, 2]]))
                f, g = np.interp(theta, *first), np.interp(theta, shifted, second[1], left=0)
                area += weight * ((f[1:] + f[:-1]) @ (g[1:] - g[:-1])) / 2
            return ndtri(min(max(area, 1e-12), 1 - 1e-12)) - ndtri(level)

        mean, sd = self.mean_sd[2]
        found = []
        for level in levels:
            # Cantelli's inequality brackets the quantile.
            reach = 1.01 * sd * np.sqrt([(1 - level) / level, level / (1 - level)]) + 1e-12
            bracket = mean - reach[0], mean + reach[1]
            found.append(brentq(excess, *bracket, args=(level,), xtol=1e-4 * sd + 1e-13))
        return list(np.clip(found, -1, 1))

    def summary(self, groups: Sequence[str], prob: float) -> pd.DataFrame:
        """Return the mean, SD, median and interval of each θ and of their difference.

        Parameters
        ----------
        groups : (str, str)
            The names of the groups.
        prob : float
            The mass of the equal-tailed interval.

        Returns
        -------
        DataFrame
            A row for each group, and one for the difference.
        """
        levels = interval_levels(prob)
        spans = [*(self.quantiles(g, levels) for g in (0, 1)), self._difference_quantiles(levels)]
        index = [*groups, "difference"]
        return pd.DataFrame(np.c_[self.mean_sd, spans], index=index, columns=SUMMARY_COLUMNS)

    def density(self, groups: Sequence[str], cells: int = 150) -> pd.DataFrame:
        """Return the mean density in a grid of cells, θ1 down the rows and θ2 across.

        Parameters
        ----------
        groups : (str, str)
            The names of the groups.
        cells : int
            Along each side.

        Returns
        -------
        DataFrame
            Labelled by the centres of the cells.
        """
        spans = np.array([self.quantiles(g, np.array([1e-4, 1 - 1e-4])) for g in (0, 1)])
        margin = 0.02 * np.ptp(spans) + 1e-6
        masses, centres = [], []
        for g, (lower, upper) in enumerate(spans):
            edges = np.linspace(max(lower - margin, 0), min(upper + margin, 1), cells + 1)
            masses.append(np.diff(self._below(g, logit(edges))) / np.diff(edges))
            centres.append(pd.Index((edges[1:] + edges[:-1]) / 2, name=groups[g]))
        return pd.DataFrame((masses[0].T * self.weights) @ masses[1], *centres)
