"""Rows of a design matrix."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Codes = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows of a design matrix.

    Attributes
    ----------
    values : (n, k) floats
    offset : (n,) floats
    groups : (n, g) integers
        The level of each random intercept. Codes past the known levels stand for new ones.
    complete : (n,) booleans
        False where a covariate is missing. There `values` and `offset` are NaN and `groups` is 0.
    """

    values: Floats
    offset: Floats
    groups: Codes
    complete: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.offset)

    def take(self, index: Any) -> "Rows":
        """Return the rows at these positions, in this slice or under this mask.

        Parameters
        ----------
        index : array of int, slice or array of bool

        Returns
        -------
        Rows
        """
        return Rows(
            self.values[index], self.offset[index], self.groups[index], self.complete[index]
        )


def with_gaps(rows: Rows, complete: NDArray[np.bool_]) -> Rows:
    """Put the rows where `complete` is true, with gaps between them."""
    size = len(complete)
    values = np.full((size, rows.values.shape[1]), np.nan)
    offset = np.full(size, np.nan)
    groups = np.zeros((size, rows.groups.shape[1]), np.int64)
    values[complete] = rows.values
    offset[complete] = rows.offset
    groups[complete] = rows.groups
    return Rows(values, offset, groups, complete)
