"""Whole histories written as one word, and the code that marks a certain detection."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from occuprior.errors import SurveyError
from occuprior.survey.limits import check_size
from occuprior.survey.readers.table import Table
from occuprior.survey.readers.values.cells import Cells

#: MARK and PRESENCE write 1 for a detection that may be false, and this for one that is not.
CERTAIN = 2


def history_cells(table: Table, column: str) -> Cells:
    """Split a column of whole histories, such as 01.10, into a cell for each visit."""
    cells = Cells(table, column)
    texts = cells.texts.str.replace(r"(?i)\bNA\b", ".", regex=True).str.replace(
        "[ ,]", "", regex=True
    )
    lengths = texts.str.len().to_numpy()
    width = int(lengths[~cells.gaps].max(initial=1))
    check_size(len(table), width)
    usual = np.bincount(lengths[cells.codes][~cells.gaps[cells.codes]], minlength=1).argmax()
    wrong = (lengths != usual) & ~cells.gaps
    if wrong.any() or cells.parts[0].dtype.kind == "f":
        raise cells.error(
            wrong[cells.codes],
            f"is not a history of {usual} visits like the others. Write '.' for a visit that was "
            "not made, and keep the column as text (dtype=str), or leading zeros are lost.",
        )
    if (wrong := ~texts.str.fullmatch(r"[-.0-9]*").to_numpy() & ~cells.gaps).any():
        raise cells.error(wrong[cells.codes], "is not a history. Write it with 1, 0 and '.'.")
    letters = np.frombuffer("".join(texts.mask(cells.gaps, "." * width)).encode(), np.uint8)
    counts = np.where(letters < ord("0"), np.nan, letters - float(ord("0"))).reshape(-1, width)[
        cells.codes
    ]
    frame = pd.DataFrame(counts, index=table.frame.index).rename(columns=str)
    return Cells(replace(table, frame=frame), list(frame))


def read_detections(cells: Cells, confirmed: Any = None) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the detections and, if `confirmed` says that a 2 marks them, the certain ones."""
    if confirmed is None or confirmed is False:
        return cells.detections(), None
    if not isinstance(confirmed, int) or confirmed not in (True, CERTAIN):
        raise SurveyError(f"{cells.table.name}: confirmed= can only be 2, for a certain detection.")
    if (wrong := (cells.counts < 0) | (cells.counts > CERTAIN)).any():
        raise cells.error(wrong, "is not 0, 1 (a detection) or 2 (a certain one). Correct it.")
    codes = cells.counts.reshape(len(cells.table), -1)
    y = np.minimum(codes, 1)
    return y, (codes == CERTAIN) * y
