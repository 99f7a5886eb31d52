"""Find out whether a density that was written by hand fails where the posterior has mass.

In floating point 1 − sigmoid(40) is 0, so a likelihood can be -inf or NaN on a plateau where it
is in truth high. Every sampler takes that for a wall, and returns a posterior with a part cut off.

So we follow lines through the draws. Where one meets a wall, the density is continued beyond it at
the level that it had there. The mass so added, over the mass before the wall, averages to the odds
of the part that was cut off. A wall that the user built on purpose is told from one that rounding
built, because only the second moves when the precision is lowered.
"""

from typing import NamedTuple

import numpy as np

from occuprior.inference.any_density import AnyDensity
from occuprior.inference.graph import Graph
from occuprior.inference.space import Space
from occuprior.inference.weights import Array

_LINES = 300  # in each direction
_NODES = 24  # on each side of a draw
_BISECTIONS = 8


class Loss(NamedTuple):
    """The share of the posterior that is cut off, and a coordinate along which it lies."""

    share: float
    coordinate: int


def _continued(density: AnyDensity, graph: Graph, lines: Array) -> tuple[Array, Array]:
    """Return a log density along lines that start at draws, and mark where it was continued."""
    count, nodes, size = lines.shape
    values = density.evaluate(graph, lines.reshape(-1, size))[0].reshape(count, nodes)
    failed = ~np.isfinite(values)
    continued = np.zeros_like(failed)
    rows = np.flatnonzero(failed.any(axis=1) & ~failed[:, 0])
    if len(rows):
        first = failed[rows].argmax(axis=1)
        inside, outside = lines[rows, first - 1], lines[rows, first]
        level, beyond = values[rows, first - 1], values[rows, first]
        for _ in range(_BISECTIONS):
            middle = (inside + outside) / 2
            value = density.evaluate(graph, middle)[0]
            good = np.isfinite(value)
            inside[good], level[good] = middle[good], value[good]
            outside[~good], beyond[~good] = middle[~good], value[~good]
        coarse = density.evaluate(graph, inside, single_precision=True)[0]
        accidental = (beyond != -np.inf) | ~np.isfinite(coarse)
        continued[rows] = failed[rows] & accidental[:, None]
        values[rows] = np.where(continued[rows], level[:, None], values[rows])
    return np.where(np.isfinite(values), values, -np.inf), continued


def _odds(density: AnyDensity, halves: list[tuple[Array, Array]]) -> float:
    """Return the mean odds of what is cut off. Each half has points, and their log weights."""
    graphs = density.graphs.prior, density.graphs.likelihood
    probes = np.vstack([lines[:40, 3::4].reshape(-1, lines.shape[2]) for lines, _ in halves])
    if all(np.isfinite(density.evaluate(graph, probes)[0]).all() for graph in graphs):
        return 0.0
    masses, cuts = [], []
    for lines, log_weights in halves:
        (prior, cut), (likelihood, also) = (_continued(density, g, lines) for g in graphs)
        masses.append(prior + likelihood + log_weights)
        cuts.append(cut | also)
    log_mass, cut = np.hstack(masses), np.hstack(cuts)
    kept = np.logaddexp.reduce(np.where(cut, -np.inf, log_mass), axis=1)
    lost = np.logaddexp.reduce(np.where(cut, log_mass, -np.inf), axis=1)
    return float(np.exp(np.minimum(lost - kept, 50)[np.isfinite(kept)]).mean())


def _offsets(fine: float, far: float) -> tuple[Array, Array]:
    """Return nodes from 0 to `far` that are `fine` near 0, and their log trapezoid weights."""
    nodes = fine * np.sinh(np.linspace(0, np.arcsinh(far / fine), _NODES))
    widths = np.gradient(nodes)
    widths[[0, -1]] /= 2
    return nodes, np.log(widths)


def lost_mass(space: Space, density: AnyDensity, points: Array, rng: np.random.Generator) -> Loss:
    """Estimate the share of the posterior on which the density cannot be computed.

    The lines run along each coefficient, and outwards from 0 in each block of several.
    """
    draws = points[rng.choice(len(points), min(_LINES, len(points)), replace=False)]
    quartiles = np.quantile(points, [0.25, 0.75], axis=0)
    found = []
    for j in range(space.fixed):
        unit = min(np.ptp(quartiles[:, j]) + 1e-12, space.gram[j, j] ** -0.5)
        nodes, log_weights = _offsets(unit / 4, 3 * space.half_width[j] + np.ptp(points[:, j]))
        along = nodes[:, None] * (np.arange(space.size) == j)
        halves = [(draws[:, None] + sign * along, log_weights) for sign in (1, -1)]
        found.append((_odds(density, halves), j))
    for block in np.unique(space.block[space.wide]):
        if len(members := np.flatnonzero(space.block == block)) > 1:
            nodes, log_weights = _offsets(0.03, np.log(10 * space.reach[members].max()))
            along = nodes[:, None] * np.isin(np.arange(space.size), members)
            halves = [
                (draws[:, None] * np.exp(sign * along), log_weights + sign * len(members) * nodes)
                for sign in (1, -1)
            ]
            found.append((_odds(density, halves), members[0]))
    odds, coordinate = max(found)
    return Loss(odds / (1 + odds), int(coordinate))
