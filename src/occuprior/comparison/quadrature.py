"""Adaptive Clenshaw–Curtis quadrature in log space, for many problems at once.

Densities of a logit x are integrated over u = asinh(x), where a mode of width 0.001 and a
plateau of length 1,000 both take a few panels. A panel is split while its error could move an
answer. That includes P(X1 > X2) and its complement, each relative to its own size, so a
probability of e^-160 is found as precisely as one of 0.5.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray
from scipy.special import expit

from occuprior.errors import OccupriorError, PriorError
from occuprior.priors import Prior
from occuprior.priors.base import Array

type Rows = NDArray[np.intp]
# From logits (panel, node) and the problem of each panel to log densities (density, panel, node).
type LogDensity = Callable[[Array, Rows], Array]

_LOG_TOLERANCE = np.log(1e-6)  # on a cautious estimate of each panel's error
_FARTHEST = 1e150
_FIXED_CUTS = np.array([-_FARTHEST, -1e5, -40, -8, 8, 40, 1e5, _FARTHEST])
_BATCH = 128  # problems at a time, to stay in the cache
_MOST_PANELS = 150_000

# Nodes reach the ends of a panel, so no peak hides between panels, but stop a hair short, so a
# bound of a prior's support counts on one side only.
_DEGREE = 16
_NODES = chebyshev.chebpts2(_DEGREE + 1) * (1 - 1e-12)
_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, _DEGREE))
_FINE = np.linspace(-1, 1, 97)
_RUNNING, _RUNNING_FINE = (
    chebyshev.chebval(points, chebyshev.chebint(_SERIES, lbnd=-1)) for points in (_NODES, _FINE)
)
_WEIGHTS = _RUNNING_FINE[:, -1].copy()


@lru_cache(maxsize=1024)
def landmarks(prior: Prior) -> Array:
    """Return logits at which to cut panels so that no part of a prior is missed."""
    levels = prior.ppf([1e-9, 1e-3, 0.5, 1 - 1e-3, 1 - 1e-9])
    if not np.abs(levels).max() < _FARTHEST:
        raise PriorError(f"The tails of {prior} are too heavy to integrate.")
    if levels[3] - levels[1] < 1e-8 * max(1, abs(levels[2])):
        raise PriorError(f"{prior} is too narrow to integrate: it all but fixes the value.")
    return np.clip([*levels, *prior.support], -_FARTHEST, _FARTHEST)


def beta_landmarks(a: Array, b: Array) -> Array:
    """Return logits around the peak of θ^a (1 − θ)^b, a row for each a and b."""
    a, b = a[:, None] + 0.5, b[:, None] + 0.5
    return np.log(a / b) + np.sqrt(1 / a + 1 / b) * np.array([-7, -3, 0, 3, 7])


def _nodes(ends: Array, points: Array = _NODES) -> Array:
    return (ends[0] + ends[1])[:, None] / 2 + (ends[1] - ends[0])[:, None] / 2 * points


@dataclass
class Panels:
    """Densities of some problems, each cut into panels. Arrays lead with the density."""

    owner: Rows  # the problem of each panel, counted from 0; panels are in order
    ends: Array  # (2, panel), in u
    values: Array  # (density, panel, node), at most 1
    log_scale: Array  # (density, panel): what makes the values' weighted sum a mass

    def __post_init__(self) -> None:
        self.starts = np.searchsorted(self.owner, np.arange(self.owner[-1] + 1))
        self.place = np.arange(len(self.owner)) - self.starts[self.owner]
        # A table (density, problem, panel), with an empty panel before and after each problem.
        self.masses = self._padded(self.log_scale + np.log(self.values @ _WEIGHTS))
        self.below = np.logaddexp.accumulate(self.masses, axis=-1)
        self.log_total: Array = self.below[..., -1]

    def _padded(self, flat: Array) -> Array:
        table = np.full((len(flat), len(self.starts), self.place.max() + 3), -np.inf)
        table[:, self.owner, self.place + 1] = flat
        return table

    def _across(self) -> Array:
        """Return the log mass of X1 > X2, and of X2 > X1, with the two in different panels."""
        # On arrays this small, the checks in SciPy's logsumexp would outweigh the sum.
        return np.logaddexp.reduce(self.masses[..., 1:] + self.below[::-1, :, :-1], axis=-1)

    def pieces(self, ordered: bool) -> Rows:
        """Return the number of parts into which each panel should be cut."""
        weight = -self.log_total[:, self.owner]
        if ordered:
            here = (slice(None, None, -1), self.owner, self.place + 1)
            above = np.logaddexp.accumulate(self.masses[..., ::-1], axis=-1)[..., ::-1]
            across = self._across()[:, self.owner]
            weight = np.fmax(weight, self.below[here] - across)
            weight = np.fmax(weight, above[here] - across[::-1])
        error = np.abs(self.values @ _SERIES[-1]) + np.abs(self.values @ _SERIES[-2])
        rounding = np.minimum(1e-15 * np.abs(self.log_scale), 1e-5)
        matters = (np.log(error) + self.log_scale + weight > _LOG_TOLERANCE) & (error > rounding)
        divisible = self.ends[1] - self.ends[0] > 1e-14 * (1 + np.abs(self.ends[0]))
        return np.where(matters & divisible, np.where(error > 1e-3, 4, 2), 1).max(axis=0)

    def log_order(self) -> Array:
        """Return log P(X1 > X2) and log P(X2 > X1) for each problem, each summed by itself."""
        running = self.values[:, :, None] @ _RUNNING  # panel by panel: BLAS threads would only spin
        within = (self.values * running[::-1, :, 0]) @ _WEIGHTS
        with np.errstate(divide="ignore", over="ignore"):
            log_within = self._padded(np.log(np.maximum(within, 0)) + self.log_scale.sum(axis=0))
            both = np.logaddexp(self._across(), np.logaddexp.reduce(log_within, axis=-1))
        return both - np.logaddexp(*both)

    def logits(self) -> Array:
        """Return the nodes, (panel, node)."""
        return np.sinh(_nodes(self.ends))

    def _shares(self) -> Array:
        return np.exp(self.log_scale - self.log_total[:, self.owner])[..., None] * self.values

    def probabilities(self) -> Array:
        """Return the probability that each node stands for."""
        return self._shares() * _WEIGHTS

    def moments(self) -> Array:
        """Return the mean and the variance of θ = expit(x), each (density, problem)."""
        theta, weights = expit(self.logits()), self.probabilities()
        mean = np.add.reduceat((weights * theta).sum(axis=-1), self.starts, axis=-1)
        squares = (weights * (theta - mean[:, self.owner, None]) ** 2).sum(axis=-1)
        return np.array([mean, np.add.reduceat(squares, self.starts, axis=-1)])

    def cdfs(self) -> Iterator[list[tuple[Array, Array]]]:
        """Yield for each problem a fine table (logit, CDF) of each density."""
        bounds = [*self.starts[1:], len(self.owner)]
        shares = self._shares()
        for start, stop in zip(self.starts, bounds, strict=True):
            tables = []
            for share in shares[:, start:stop]:
                kept = share @ _WEIGHTS > 1e-9
                running = share[kept] @ _RUNNING_FINE
                running[1:] += np.cumsum(running[:-1, -1])[:, None]
                x = np.sinh(_nodes(self.ends[:, start:stop][:, kept], _FINE)).ravel()
                cdf = np.maximum.accumulate(np.clip(running.ravel() / running[-1, -1], 0, 1))
                tables.append((np.maximum.accumulate(x), cdf))
            yield tables


def _evaluate(log_density: LogDensity, ends: Array, rows: Rows) -> tuple[Array, Array]:
    u = _nodes(ends)
    logs = log_density(np.sinh(u), rows) + np.log(np.cosh(u))
    peak = np.moveaxis(logs, -1, 0).copy().max(axis=0)  # far quicker than along a short last axis
    values = np.exp(np.fmax(logs - peak[..., None], -300))  # underflow is slow
    return values, peak + np.log((ends[1] - ends[0]) / 2)


def _refine(log_density: LogDensity, cuts: Array, first: int, ordered: bool) -> Panels | None:
    """Split panels until none matters, or give up with None when they outgrow the limit."""
    owner, place = np.nonzero(cuts[:, 1:] > cuts[:, :-1])
    ends = np.array([cuts[owner, place], cuts[owner, place + 1]])
    panels = Panels(owner, ends, *_evaluate(log_density, ends, owner + first))
    while (pieces := panels.pieces(ordered)).max() > 1:
        if np.add.reduceat(pieces, panels.starts).max() * len(cuts) > _MOST_PANELS:
            return None
        parent = np.repeat(np.arange(len(pieces)), pieces)
        part = np.arange(len(parent)) - (np.cumsum(pieces) - pieces)[parent]
        fraction = np.array([part, part + 1]) / pieces[parent]
        ends = (1 - fraction) * panels.ends[0, parent] + fraction * panels.ends[1, parent]
        owner, new = panels.owner[parent], pieces[parent] > 1
        values, log_scale = panels.values[:, parent], panels.log_scale[:, parent]
        values[:, new], log_scale[:, new] = _evaluate(log_density, ends[:, new], owner[new] + first)
        panels = Panels(owner, ends, values, log_scale)
    return panels


def integrate(log_density: LogDensity, marks: Array, ordered: bool = False) -> Iterator[Panels]:
    """Integrate one problem per row of `marks`, and yield them in order, a batch at a time.

    `marks` are logits near which the densities have features. With `ordered`, two densities are
    resolved well enough for `Panels.log_order`.
    """
    fixed = np.broadcast_to(_FIXED_CUTS, (len(marks), len(_FIXED_CUTS)))
    cuts = np.arcsinh(np.sort(np.hstack([marks, fixed]), axis=1))
    first, size = 0, min(_BATCH, len(cuts))
    while first < len(cuts):
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            panels = _refine(log_density, cuts[first : first + size], first, ordered)
        if panels is None and size > 1:
            size = max(1, size // 4)
            continue
        if panels is None or not np.isfinite(panels.log_total).all():
            raise OccupriorError(
                "The priors are too narrow and too far from each other, or from the data, for "
                "the probabilities to be computed. Widen them."
            )
        yield panels
        first += size


def log_integrals(log_density: LogDensity, marks: Array) -> Array:
    """Return the log integral of one density for each row of `marks`."""
    return np.concatenate([panels.log_total[0] for panels in integrate(log_density, marks)])
