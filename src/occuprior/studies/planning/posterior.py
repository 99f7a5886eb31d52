"""The surveys that a design could yield, and the exact posterior of ψ after each.

Without covariates a survey comes down to S, its sites with a detection, and D, its detections.
Given the number K of occupied sites, ψ and p are independent, each with a binomial likelihood.
So the posterior is a mixture over K of one-dimensional integrals, which all surveys share.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import betaln, expit, gammaln, logit, ndtri, softmax, xlog1py, xlogy

from occuprior.arrays import Array
from occuprior.comparison.quadrature import Panels, beta_landmarks, integrate, landmarks
from occuprior.priors import Beta, Logistic, Prior
from occuprior.priors.special import log_kernel

_POINTS, _STRIDE = 987, 610  # Fibonacci numbers, whose lattice covers the square most evenly


def _binomial(trials: int, chance: float) -> Array:
    k = np.arange(trials + 1)
    ways = -betaln(k + 1, trials - k + 1)
    return softmax(ways + xlogy(k, chance) + xlog1py(trials - k, -chance))


def _quantile(masses: Array, levels: Array) -> Array:
    return np.searchsorted(np.cumsum(masses), levels * masses.sum())


def outcomes(sites: int, visits: int, psi: float, p: float) -> tuple[Array, Array, Array]:
    """Return S, D and the probability of surveys that stand for all that could happen.

    They lie at evenly spread quantiles, so results need no seed and vary smoothly with the design.
    """
    steps = np.arange(_POINTS)
    first, second = (steps + 0.5) / _POINTS, (steps * _STRIDE % _POINTS + 0.5) / _POINTS
    at_site = _binomial(visits, p)[1:]
    seen = _quantile(_binomial(sites, min(1, psi * at_site.sum())), first)
    size = 1 << int(seen.max() * visits + visits).bit_length()
    spectrum, detections = np.fft.rfft(at_site / at_site.sum(), size), seen.copy()
    for count in np.unique(seen):
        repeats = np.fft.irfft(spectrum**count).clip(0)  # the sum over `count` sites
        detections[seen == count] += _quantile(repeats, second[seen == count])
    pairs, counts = np.unique([seen, detections], axis=1, return_counts=True)
    return pairs[0], pairs[1], counts / _POINTS


def _updated(prior: Prior, successes: Array, failures: Array) -> Iterator[Panels]:
    """Integrate the prior against each binomial likelihood."""
    own = np.tile(landmarks(prior), (len(successes), 1))
    return integrate(
        lambda x, i: (prior.logpdf(x) + log_kernel(x, successes[i, None], failures[i, None]))[None],
        np.hstack([own, beta_landmarks(successes, failures)]),
    )


def _knots(counts: Array, most: int) -> Array:
    low, high = counts.min(), max(counts.max(), counts.min() + 3)
    return np.unique(np.geomspace(low + 1, high + 1, most).round() - 1)


def _detection_evidence(prior: Prior, hits: Array, misses: Array) -> Array:
    """Return log ∫ p^hits (1 − p)^misses over the prior, up to a constant.

    `hits` is a column, and `misses` has a rising row for each.
    """
    prior = Beta(1, 1) if prior == Logistic(0, 1) else prior
    if isinstance(prior, Beta):
        return betaln(hits + prior.alpha, misses + prior.beta)
    from scipy.interpolate import RectBivariateSpline

    # The ratio to a uniform prior's answer is smooth, so a lattice of integrals pins it down.
    knots = _knots(hits, 12), _knots(misses, 48)
    a, b = (x.ravel() for x in np.meshgrid(*knots, indexing="ij"))
    ratio = np.concatenate([x.log_total[0] for x in _updated(prior, a, b)]) - betaln(a + 1, b + 1)
    spline = RectBivariateSpline(*map(np.log1p, knots), ratio.reshape(len(knots[0]), -1))
    rows = [spline(np.log1p(h), np.log1p(m))[0] for h, m in zip(hits, misses, strict=True)]
    return np.array(rows) + betaln(hits + 1, misses + 1)


@dataclass(frozen=True)
class Posteriors:
    """Posteriors of ψ, one to a row."""

    logits: Array  # a grid that all rows share
    cdf: Array  # (row, logit)
    mean: Array
    variance: Array

    def mixed(self, weights: Array) -> Self:
        """Return a mixture of the rows for each row of weights."""
        mean = weights @ self.mean
        variance = (weights @ (self.variance + self.mean**2) - mean**2).clip(0)
        used = weights.max(axis=0) > 1e-12
        return type(self)(self.logits, weights[:, used] @ self.cdf[used], mean, variance)

    def quantile(self, level: float) -> Array:
        """Return a quantile of logit ψ, interpolated where a bell-shaped CDF is straight."""
        right = (self.cdf < level).sum(axis=1).clip(1, len(self.logits) - 1)
        ends = np.array([right - 1, right])
        low, high = ndtri(self.cdf[np.arange(len(right)), ends].clip(1e-15, 1 - 1e-15))
        share = ((ndtri(level) - low) / np.maximum(high - low, 1e-12)).clip(0, 1)
        return self.logits[right - 1] * (1 - share) + self.logits[right] * share

    def above(self, other: "Posteriors") -> Array:
        """Return P(this ψ > the other), for each pair of rows."""
        mine = np.diff(self.cdf, prepend=0, append=1)
        theirs = np.pad(other.cdf, [(0, 0), (1, 1)], constant_values=[(0, 0), (0, 1)])
        return mine @ (theirs[:, 1:] + theirs[:, :-1]).T / 2


def _grid(prior: Prior, sites: int) -> Array:
    # A binomial posterior has the same width everywhere on the arcsine scale.
    angles = np.linspace(0, np.pi / 2, 200 + int(10 * np.sqrt(sites)))[1:-1]
    own = prior.ppf(np.concatenate([expit(np.linspace(-14, 14, 57)), np.arange(1, 100) / 100]))
    return np.unique([*logit(np.sin(angles) ** 2), *own, *np.sinh(np.linspace(-6, 6, 61))])


class Updater:
    """Gives the posterior of ψ for any survey of this many sites."""

    def __init__(self, sites: int, prior: Prior, detection_prior: Prior) -> None:
        self._occupied, self._detection_prior = np.arange(sites + 1), detection_prior
        logits = _grid(prior, sites)
        cdf, moments, evidence = np.empty((sites + 1, len(logits))), [], []
        rows = iter(cdf)
        for panels in _updated(prior, self._occupied, self._occupied[::-1]):
            evidence.append(panels.log_total[0])
            moments.append(panels.moments()[:, 0])
            for (table,) in panels.cdfs():
                next(rows)[:] = np.interp(logits, *table)
        self._log_evidence = np.concatenate(evidence)
        self._given = Posteriors(logits, cdf, *np.hstack(moments))

    def __call__(self, visits: int, seen: Array, detections: Array) -> Posteriors:
        occupied, sites = self._occupied[seen.min() :], self._occupied[-1]
        overlooked = occupied - seen[:, None]
        distinct, row = np.unique(detections, return_inverse=True)
        least = (seen * visits - detections).min()
        misses = np.maximum(occupied * visits - distinct[:, None], least)
        logs = _detection_evidence(self._detection_prior, distinct[:, None], misses)[row]
        log_factorial = gammaln(self._occupied + 1)
        logs += self._log_evidence[occupied] - log_factorial[sites - occupied]
        logs -= np.where(overlooked < 0, np.inf, log_factorial[overlooked])
        weights = softmax(logs, axis=1)
        weights[weights < 1e-30] = 0  # subnormal numbers are slow
        return self._given.mixed(np.pad(weights, [(0, 0), (int(seen.min()), 0)]))
