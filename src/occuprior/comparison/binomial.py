"""Bayes factors for two binomial counts, on arrays of comparisons (Bustamante et al. 2023)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NoReturn

import numpy as np
from scipy.special import betaln

from occuprior.comparison.quadrature import (
    Panels,
    Rows,
    beta_landmarks,
    integrate,
    landmarks,
    log_integrals,
)
from occuprior.errors import PriorError
from occuprior.priors import Beta, Prior
from occuprior.priors.base import Array
from occuprior.priors.knowledge import beta_moments
from occuprior.priors.special import log_kernel

type Pair = tuple[Prior, Prior]

# Prior and data conflict when the data lie in a tail this small. Any vague prior makes 0 of 1,000
# that extreme, so the prior must also predict them worse than the uniform one, by this factor.
CONFLICT_LEVEL, CONFLICT_FACTOR = 0.005, 3
_TAIL = (
    0.05  # a conflict is looked for only where the observed share lies in this tail of the prior
)


class Posteriors:
    """One group in many comparisons. Each is θ^a (1 − θ)^b, times its prior unless that is Beta."""

    def __init__(self, priors: Sequence[Prior | None], occupied: Array, empty: Array) -> None:
        shapes = np.array([(p.alpha, p.beta) if isinstance(p, Beta) else (0, 0) for p in priors])
        self.a, self.b = shapes[:, 0] + occupied, shapes[:, 1] + empty
        self.conjugate = shapes[:, 0] > 0
        self.log_constant = np.where(self.conjugate, betaln(*shapes.T), 0)
        self.others = [None if isinstance(prior, Beta) else prior for prior in priors]
        # Neighbours with the same prior form a run, which takes one call of its density.
        self.run = np.cumsum([0, *(p is not q for p, q in pairwise(self.others))])
        self.marks = beta_landmarks(self.a, self.b)
        if any(self.others):
            extra = [np.zeros(7) if prior is None else landmarks(prior) for prior in self.others]
            self.marks = np.hstack([self.marks, extra])

    def log_density(self, x: Array, rows: Rows) -> Array:
        """Return the log of prior × likelihood, less `log_constant`."""
        logs = log_kernel(x, self.a[rows, None], self.b[rows, None])
        breaks = [0, *np.flatnonzero(np.diff(self.run[rows])) + 1, len(rows)]
        for start, stop in pairwise(breaks):
            if prior := self.others[rows[start]]:
                logs[start:stop] += prior.logpdf(x[start:stop])
        return logs

    def log_evidence(self) -> Array:
        """Return the log marginal likelihood, without the binomial coefficient."""
        if self.conjugate.all():
            return betaln(self.a, self.b) - self.log_constant
        integrals = log_integrals(lambda x, rows: self.log_density(x, rows)[None], self.marks)
        return integrals - self.log_constant


def integrate_pair(first: Posteriors, second: Posteriors, ordered: bool) -> Iterator[Panels]:
    """Integrate the two groups on common panels."""
    return integrate(
        lambda x, rows: np.array([first.log_density(x, rows), second.log_density(x, rows)]),
        np.hstack([first.marks, second.marks]),
        ordered,
    )


def _log_order(first: Posteriors, second: Posteriors, far_tails: bool = True) -> Array:
    return np.hstack([panels.log_order() for panels in integrate_pair(first, second, far_tails)])


def overlap(pair: Sequence[Prior]) -> bool:
    """Return whether two priors allow either group to be the higher."""
    lowers, uppers = zip(*(prior.support for prior in pair), strict=True)
    return max(lowers) < min(uppers)


def _refuse_disjoint(pair: Pair) -> NoReturn:
    raise PriorError(
        f"The priors {pair[0]} and {pair[1]} settle which group is higher before any data, so "
        "there is no Bayes factor. Use priors that overlap."
    )


@lru_cache(maxsize=32)
def prior_log_odds(pairs: tuple[Pair, ...]) -> Array:
    """Return the log prior odds of θ1 > θ2 for each pair of priors (equation 6)."""
    odds = dict.fromkeys(pairs, 0.0)
    if unequal := [pair for pair in odds if pair[0] != pair[1]]:
        for pair in unequal:
            if not overlap(pair):
                _refuse_disjoint(pair)
        none = np.zeros(len(unequal))
        first, second = (Posteriors(side, none, none) for side in zip(*unequal, strict=True))
        found = np.subtract(*_log_order(first, second))
        # Beyond this, rounding in the log odds would show in the Bayes factor.
        if np.abs(found).max() > 1e10:
            _refuse_disjoint(unequal[np.abs(found).argmax()])
        odds.update(zip(unequal, found, strict=True))
    return np.array([odds[pair] for pair in pairs])


def _conflict(priors: Sequence[Prior], k: Array, n: Array, log_evidence: Array) -> Array:
    """Return the prior chance of a count this extreme where it signals a conflict, else NaN."""
    chance = np.full(len(k), np.nan)
    worse = np.flatnonzero(log_evidence < betaln(k + 1, n - k + 1) - np.log(CONFLICT_FACTOR))
    by_prior: dict[Prior, list[int]] = {}
    for row in worse.tolist():
        by_prior.setdefault(priors[row], []).append(row)
    below = np.full(len(k), 0.5)
    for prior, members in by_prior.items():
        below[members] = prior.cdf((k[members] + 0.5) / (n[members] + 1), "probability")
    low, high = (below < _TAIL) & (k < n), (below > 1 - _TAIL) & (k > 0)
    if len(rows := np.flatnonzero(low | high)):
        # P(K ≤ k) = P(θ < Beta(k + 1, n − k)), and P(K ≥ k) = P(θ > Beta(k, n − k + 1)).
        none = np.zeros(len(rows))
        a, b = np.where(low, k + 1, k), np.where(high, n - k + 1, n - k)
        above, under = _log_order(
            Posteriors([priors[row] for row in rows.tolist()], none, none),
            Posteriors([None] * len(rows), a[rows], b[rows]),
            far_tails=False,
        )
        chance[rows] = np.exp(np.where(low[rows], under, above))
    return np.where(chance < CONFLICT_LEVEL, chance, np.nan)


@dataclass(frozen=True)
class CountResults:
    """The results of many comparisons. Arrays end with the comparison."""

    log_bf10: Array
    log_prior_odds: Array
    moments: Array  # (mean or variance, group, comparison)
    conflict: Array  # (group, comparison)
    last_panels: Panels


def compare_counts(
    occupied: Array,
    sites: Array,
    pairs: Sequence[Pair],
    shared: Sequence[Prior] | None = None,
    check: bool = True,
) -> CountResults:
    """Compare counts (group, comparison): θ1 > θ2, or θ1 ≠ θ2 given priors for a shared θ."""
    priors, empty = list(zip(*pairs, strict=True)), sites - occupied
    prior_odds = prior_log_odds(tuple(pairs)) if shared is None else np.zeros(len(pairs))
    first, second = (Posteriors(priors[g], occupied[g], empty[g]) for g in (0, 1))
    parts, closed = [], first.conjugate.all() and second.conjugate.all()
    for panels in integrate_pair(first, second, ordered=shared is None):
        moments = np.zeros((2, *panels.log_total.shape)) if closed else panels.moments()
        parts.append([panels.log_total, panels.log_order(), *moments])
    found = np.concatenate(parts, axis=-1)
    log_evidence, log_order, moments = found[0], found[1], found[2:]
    for g, side in enumerate((first, second)):
        a, b = side.a[side.conjugate], side.b[side.conjugate]
        moments[:, g, side.conjugate] = beta_moments(a, b)
        log_evidence[g, side.conjugate] = betaln(a, b) - side.log_constant[side.conjugate]
    if shared is None:
        log_bf10 = log_order[0] - log_order[1] - prior_odds
    else:
        pooled = Posteriors(shared, occupied.sum(axis=0), empty.sum(axis=0))
        log_bf10 = log_evidence.sum(axis=0) - pooled.log_evidence()
    conflict = np.full(occupied.shape, np.nan)
    if check:
        both = priors[0] + priors[1]
        conflict.flat = _conflict(both, occupied.ravel(), sites.ravel(), log_evidence.ravel())
    return CountResults(log_bf10, prior_odds, moments, conflict, panels)
