"""Levels of text: their one order, and the words that mean yes and no."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

_ANSWERS = [
    ("true", "false"), ("t", "f"), ("yes", "no"), ("y", "n"), ("present", "absent"),
    ("detected", "not detected"),
    # Spreadsheets save TRUE and FALSE in their own language.
    ("wahr", "falsch"), ("vrai", "faux"), ("verdadero", "falso"), ("verdadeiro", "falso"),
    ("vero", "falso"), ("waar", "onwaar"),
]  # fmt: skip
TRUTH = {word: value for pair in _ANSWERS for word, value in zip(pair, (1.0, 0.0), strict=True)}


def alphabetical(levels: Iterable[Any]) -> list[Any]:
    """Sort levels as a dictionary would, with "beech" before "Pine"."""
    return sorted(levels, key=lambda level: (str(level).casefold(), str(level)))


def as_factor(column: pd.Series) -> pd.Series:
    """Make a column categorical. Text is put in alphabetical order; categories keep their own."""
    factor = column.astype("category")
    if column.dtype == "category" or factor.cat.categories.inferred_type != "string":
        return factor
    return factor.cat.reorder_categories(alphabetical(factor.cat.categories.tolist()))
