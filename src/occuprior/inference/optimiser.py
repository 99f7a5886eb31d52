"""Climb from many starts at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from occuprior.arrays import Array

type Objective = Callable[[Array], tuple[Array, Array]]  # rows of points → values, gradients


class Peaks(NamedTuple):
    """Where each start ended, highest first."""

    points: Array
    values: Array


def climb(
    objective: Objective,
    starts: Array,
    tolerance: float,
    iterations: int,
    hopeless: float,
    enough: float = np.inf,
) -> Peaks:
    """Maximise by BFGS with backtracking, one batched evaluation per iteration.

    A unit step in any coordinate should move the logits by about one. A start ends when it has
    less than `tolerance` to gain, or crawls while more than `hopeless` below the best. All end
    once one has reached `enough`.
    """
    points = starts.astype(float)
    count, size = points.shape
    values, gradients = (np.array(part) for part in objective(points))
    steepness = np.maximum(np.linalg.norm(gradients, axis=1), 1e-3)
    curvature = np.eye(size) / steepness[:, None, None]  # inverse of the negative Hessian
    lengths, fresh = np.ones(count), np.ones(count, bool)
    active = np.flatnonzero(np.isfinite(values))
    for _ in range(iterations):
        slope = gradients[active]
        step = (curvature[active] @ slope[..., None])[..., 0]
        promise = (step * slope).sum(axis=1)
        behind = values.max() - values[active]
        going = (promise * lengths[active] > tolerance) & (behind < hopeless + 1000 * promise)
        active, step, slope = active[going], step[going], slope[going]
        if not len(active) or values.max() > enough:
            break
        # A long leap would land on a plateau, where no gradient leads back.
        room = 1.5 + 0.5 * np.linalg.norm(points[active], axis=1)
        step *= (lengths[active] * np.minimum(1, room / np.linalg.norm(step, axis=1)))[:, None]
        value, gradient = objective(points[active] + step)
        better = value >= values[active] + 1e-4 * (step * slope).sum(axis=1)
        lengths[active] = np.where(better, 1.0, 0.3 * lengths[active])
        moved, step, change = active[better], step[better], (slope - gradient)[better]
        points[moved] += step
        values[moved], gradients[moved] = value[better], gradient[better]

        bend = (step * change).sum(axis=1)
        concave = bend > 1e-10 * np.linalg.norm(step, axis=1) * np.linalg.norm(change, axis=1)
        curvature[moved[~concave]] *= 2
        moved, step, change, bend = moved[concave], step[concave], change[concave], bend[concave]
        first = fresh[moved]
        if first.any():
            scale = bend[first] / (change[first] ** 2).sum(axis=1)
            curvature[moved[first]] = np.eye(size) * scale[:, None, None]
            fresh[moved] = False
        unit = step / bend[:, None]
        turn = np.eye(size) - unit[:, :, None] * change[:, None, :]
        curvature[moved] = turn @ curvature[moved] @ turn.mT + unit[:, :, None] * step[:, None, :]
    order = np.argsort(-values, kind="stable")
    return Peaks(points[order], values[order])


def information(objective: Objective, point: Array, step: float = 1e-4) -> Array:
    """Return the negative Hessian, by central differences of the exact gradient."""
    offsets = step * np.eye(len(point))
    below, above = np.split(objective(point + np.vstack([-offsets, offsets]))[1], 2)
    hessian = (below - above) / (2 * step)
    return (hessian + hessian.T) / 2


def distinct(peaks: Peaks, within: float, apart: float = 0.1) -> Peaks:
    """Keep the peaks near the highest in value, once each."""
    kept: list[int] = []
    for i in np.flatnonzero(peaks.values >= peaks.values[0] - within):
        if all(np.linalg.norm(peaks.points[i] - peaks.points[k]) > apart for k in kept):
            kept.append(int(i))
    return Peaks(peaks.points[kept], peaks.values[kept])
