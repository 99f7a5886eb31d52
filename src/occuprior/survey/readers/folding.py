"""Put values that are laid out by row and column onto the axes of a survey."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import take

from occuprior.errors import SurveyError
from occuprior.survey.axes import AXES, PLURALS, dims_of, place, shape_of
from occuprior.survey.container import one_per_cell
from occuprior.survey.limits import check_size
from occuprior.survey.readers.keys import Key, combined
from occuprior.survey.readers.table import Table

# A covariate belongs to the first of these at which it has one value in each cell.
_TRIED = ("site", "species", "season", "sample", "visit")


@dataclass
class Folding:
    """Where each cell of `y` belongs. Its last two dimensions are the rows and columns of a table.

    The codes of every key broadcast against `y`. Only species can vary along a first dimension.
    """

    table: Table
    y: np.ndarray
    keys: Mapping[str, Key]
    axes: dict[str, pd.Index] = field(init=False)

    def __post_init__(self) -> None:
        self.axes = {axis: self.keys[axis].labels for axis in AXES if axis in self.keys}
        others = {PLURALS[a]: len(v) for a, v in self.axes.items() if a not in ("site", "visit")}
        check_size(len(self.axes["site"]), len(self.axes["visit"]), "", **others)

    def _cells(self, dims: tuple[str, ...], shape: tuple[int, ...]) -> np.ndarray | None:
        """Return the cell of a grid for each value in this shape, unless one spans several."""
        cells = combined(*(self.keys[dim] for dim in dims))
        if np.broadcast_shapes(cells.shape, shape) != shape:
            return None
        return np.broadcast_to(cells, shape).ravel()

    def histories(self, values: np.ndarray) -> np.ndarray:
        """Lay out values that are shaped like `y`, with NaN where the table has none."""
        dims = tuple(self.axes)
        cells, size = self._cells(dims, self.y.shape), prod(shape_of(dims, self.axes))
        assert cells is not None
        taken = np.zeros(size, bool)
        taken[cells] = True
        if taken.sum() < len(cells):
            twice = cells[pd.Index(cells).duplicated().argmax()]
            rows = np.unravel_index(np.flatnonzero(cells == twice), self.y.shape)[-2]
            raise SurveyError(
                f"{self.table.name}, {self.table.rows(np.unique(rows))}: "
                f"{place(dims, self.axes, twice)} appears more than once. Delete one, or say what "
                "tells them apart with season=, sample= or by_species=."
            )
        out = np.full(size, np.nan)
        out[cells] = values.ravel()
        return out

    def covariate(self, name: str, values: Any, by_row: bool, level: str | None) -> tuple[str, Any]:
        """Return the level of a covariate that is by row or by cell, and its values there.

        Without a `level` it takes the coarsest. A gap where no visit was made does not count.
        """
        rows, columns = self.y.shape[-2:]
        codes = pd.factorize(values)[0]
        for tried in [level] if level else [each for each in _TRIED if each in self.axes]:
            dims, source = dims_of(tried, self.axes), np.arange(len(values))
            cells = self._cells(dims, (rows, 1)) if by_row else None
            if cells is None:
                cells = self._cells(dims, (rows, columns))
                source = source.repeat(columns) if by_row else source
            if cells is None:
                continue
            known = codes[source] >= 0
            chosen = np.full(prod(shape_of(dims, self.axes)), -1)
            chosen[cells[known]] = source[known]
            differs = np.append(codes, -1)[chosen[cells]] != codes[source]
            if (differs & ~known).any():
                differs &= known if level else known | self._made(len(cells) == rows)
            if not differs.any():
                return tried, take(values, chosen, allow_fill=True)
            if level and level != "visit":  # say where
                one_per_cell(pd.Series(values[source], name=name), cells, "visit", dims, self.axes)
        raise SurveyError(
            f"{self.table.name}: {name!r} differs among the species on one visit, so it is no "
            "covariate of a visit."
        )

    def _made(self, by_row: bool) -> np.ndarray:
        made = ~np.isnan(self.y).reshape(-1, *self.y.shape[-2:]).all(axis=0)
        return made.any(axis=1) if by_row else made.ravel()
