"""Summaries of draws, and of many rows of them made a few rows at a time."""

from collections.abc import Callable
from numbers import Real

import numpy as np

from occuprior.arrays import Array, pieces
from occuprior.errors import OccupriorError
from occuprior.threads import one_thread, quiet_blas, split

COLUMNS = ("mean", "sd", "lower", "median", "upper")
CACHED = 120_000  # numbers in a piece that stays in the processor's cache


def interval_levels(level: float) -> tuple[float, float, float]:
    """Return the quantile levels of an equal-tailed interval, with the median between them."""
    if not isinstance(level, Real) or not 0 < level < 1:
        raise OccupriorError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    return (1 - level) / 2, 0.5, (1 + level) / 2


def summarise(draws: Array, level: float = 0.95) -> dict[str, Array]:
    """Return mean, sd, lower, median and upper along the first axis."""
    lower, median, upper = np.quantile(draws, interval_levels(level), axis=0)
    mean, sd = draws.mean(axis=0), draws.std(axis=0, ddof=min(1, len(draws) - 1))
    return {"mean": mean, "sd": sd, "lower": lower, "median": median, "upper": upper}


def in_pieces(work: Callable[[slice], object], size: int, draws: int, cells: int = CACHED) -> None:
    """Call `work` on small slices of `range(size)`, on all cores."""
    parts = list(pieces(size, draws, cells))

    def run(share: slice) -> None:
        with one_thread():
            for part in parts[share]:
                work(part)

    with quiet_blas():
        split(run, len(parts), 5e-9 * size * draws)


def _neighbours(values: Array, low: int, middle: int, high: int) -> list[tuple[Array, Array]]:
    """Return the values at each rank and at the next, reordering each row in place."""
    if not low + 1 < middle < high - 1:
        values.sort()
        last = values.shape[1] - 1
        return [(values[:, k], values[:, min(k + 1, last)]) for k in (low, middle, high)]
    # NumPy's selection is vectorised for a single rank only, and then beats its sort.
    values.partition(middle)
    values[:, :middle].partition(low + 1)
    values[:, middle + 1 :].partition(high - middle - 1)
    return [
        (values[:, : low + 1].max(axis=1), values[:, low + 1]),
        (values[:, middle], values[:, middle + 1 : high].min(axis=1)),
        (values[:, high], values[:, high + 1 :].min(axis=1, initial=np.finfo(float).max)),
    ]


def summarise_rows(
    draw: Callable[[slice], Array], size: int, draws: int, level: float, cells: int = CACHED
) -> Array:
    """Return `COLUMNS` by row for the values that `draw` gives as a new (row, draw) array.

    The numbers are those of `summarise`, but draws × rows are never held.
    """
    ranks, weights = np.divmod(np.array(interval_levels(level)) * (draws - 1), 1)
    out = np.empty((len(COLUMNS), size))

    def work(part: slice) -> None:
        values = draw(part)
        for j, (below, above) in enumerate(_neighbours(values, *map(int, ranks))):
            out[2 + j, part] = below + weights[j] * (above - below)
        out[0, part] = mean = values.mean(axis=1)
        values -= mean[:, None]
        out[1, part] = np.sqrt(np.vecdot(values, values) / max(draws - 1, 1))

    in_pieces(work, size, draws, cells)
    return out
