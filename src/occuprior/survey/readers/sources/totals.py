"""Rows that sum the others, and so are no sites."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from occuprior.errors import SurveyError
from occuprior.survey.readers.table import MISSING, Table
from occuprior.survey.readers.values.cells import as_text

_TOTAL = (
    r"(grand |column |sub-?|sous-)?tota(ls?|le|al|ux|lt|les)|(ins)?gesamt|razem|celkem|итого|всего"
    r"|[合总總][計计]|[Σ∑]"
)
TOTALS = rf"(?i)({_TOTAL}|sum|summe|mean|average):?"
# A place may be called Somme, so these words count only in a row that adds up.
_SUM_WORDS = re.compile(rf"(?i)\b({_TOTAL}|sum|summ?a|\w*summe|somme|soma)\b")
_MOST_CELLS = 2_000_000  # nobody adds up a larger table by hand


def without_totals(table: Table) -> Table:
    """Leave out totals and subtotals, and count them as dropped."""
    if table.options.totals is False or table.exported:
        return table
    table = _without(table, _labelled_ends(table))
    if len(table) > 2 and table.frame.size <= _MOST_CELLS:
        table = _without(table, _summing_rows(table))
        called = as_text(table.frame.iloc[:, 0]).str.fullmatch(f"(?i)({_TOTAL}):?")
        if called.sum() == 1:  # though it may not add up any longer
            table = _without(table, np.flatnonzero(called).tolist())
    return table


def _without(table: Table, rows: list[int]) -> Table:
    if not rows:
        return table
    table.options.note(f"{table.name}, {table.rows(np.sort(rows))}: a summary, which was left out.")
    kept = table.take(np.delete(np.arange(len(table)), rows))
    return replace(kept, dropped=table.dropped + len(rows))


def _labelled_ends(table: Table) -> list[int]:
    """Find the first and last rows that are called Total or Mean, whatever they hold."""
    found: list[int] = []
    for rows in (range(len(table) - 1, 0, -1), range(len(table) - 1)):
        for row in rows:
            cells = table.frame.iloc[row].tolist()
            column = next((i for i, cell in enumerate(cells) if str(cell) not in ("", "nan")), 0)
            if row in found or not re.fullmatch(TOTALS, str(cells[column])):
                break
            if (table.frame.iloc[:, column] == cells[column]).sum() > 1:
                break  # a level of that column
            found.append(row)
    return found


def _numbers(table: Table) -> np.ndarray:
    """Return the cells as numbers, with NaN for text and for a column of row numbers."""
    numeric = np.array([dtype.kind in "iuf" for dtype in table.frame.dtypes])
    values = np.full(table.frame.shape, np.nan)
    values[:, numeric] = table.frame.loc[:, numeric].to_numpy(float, na_value=np.nan)
    if (textual := np.array([dtype == "str" for dtype in table.frame.dtypes])).any():
        codes, texts = pd.factorize(table.frame.loc[:, textual].to_numpy().ravel())
        texts = pd.Series(texts, dtype="str").str.replace(",", ".")
        plain = texts.where(texts.str.fullmatch(r"-?\d+(\.\d+)?")).astype(float)
        values[:, textual] = np.append(plain, np.nan)[codes].reshape(len(table), -1)
    values[~np.isfinite(values)] = np.nan
    if (np.diff(values[:, 0]) == 1).all():
        values[:, 0] = np.nan
    return values


def _equal(values: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Say of each row whether it has a number other than 0, and all its numbers are these sums."""
    agree = np.isnan(values) | np.isclose(values, sums, rtol=1e-9, atol=1e-9)
    return agree.all(-1) & (np.nan_to_num(values) != 0).any(-1)


def _summing_rows(table: Table) -> list[int]:
    """Find rows that sum the run of rows above or below them, or all the other rows."""
    values = _numbers(table)
    found: list[int] = []
    for order in (np.arange(len(table)), np.arange(len(table))[::-1]):
        rest = np.delete(order, np.isin(order, found))
        while len(rest) > 2:
            addends = np.nan_to_num(values[rest])
            matches = np.flatnonzero(_equal(values[rest], addends.cumsum(0) - addends))
            ends = (i for i in matches if _is_total(table, values, rest[i], rest[:i]))
            if (end := next(ends, None)) is None:
                break
            found.append(int(rest[end]))
            rest = rest[end + 1 :]
    rest = np.delete(np.arange(len(table)), found)
    addends = np.nan_to_num(values[rest])
    for edge in (0, -1) if len(rest) > 3 else ():  # means of covariates may stand beside the sums
        means = (addends.sum(0) - addends[edge]) / (len(rest) - 1)
        values[rest[edge], (means > 1) & np.isclose(addends[edge], means, rtol=0.01)] = np.nan
    for i in np.flatnonzero(_equal(values[rest], addends.sum(0) - addends)):
        if _is_total(table, values, rest[i], np.delete(rest, i)):
            return [*found, int(rest[i])]
    return found


def _label(table: Table, values: np.ndarray, row: int) -> tuple[str, pd.Series]:
    """Return the first word in a row, and what the other rows have in its column."""
    cells = table.frame.iloc[row].tolist()
    words = (
        i
        for i, cell in enumerate(cells)
        if isinstance(cell, str) and np.isnan(values[row, i]) and cell.lower() not in MISSING
    )
    column = next((i for i in words if not cells[i].isdigit()), 0)
    texts = as_text(table.frame.iloc[:, column]).reset_index(drop=True)
    return texts[row], texts.drop(row)


def _is_total(table: Table, values: np.ndarray, row: int, others: np.ndarray) -> bool:
    """Tell a total from a site whose few small numbers equal the sums by chance, or ask."""
    label, labels = _label(table, values, row)
    if _SUM_WORDS.search(label) and (len(others) > 1 or re.search("(?i)total", label)):
        return True
    named = bool(re.search(r"[^\W\d]", label))
    if len(others) < 2 or (named and (labels == label).any()):
        return False

    terms = np.count_nonzero(np.nan_to_num(values[others][:, ~np.isnan(values[row])]), axis=0)
    additions = int(np.maximum(terms - 1, 0).sum()) if np.count_nonzero(terms) > 1 else 0
    of_all = len(others) == len(table) - 1
    numbered = labels.str.contains(r"\d|^.?$").mean() > 0.8
    stands_out = (numbered and bool(re.fullmatch(r"\D{3,}", label))) or (
        not label and labels.str.contains("[A-Za-z]").all()
    )
    place = f"{table.name}, {table.rows(np.array([row]))}"
    if additions >= (3 if of_all or stands_out else 8):
        if not table.options.totals:
            table.options.warn(
                f"{place} is the sum of {len(others):,} other rows, and was left out. "
                "If it holds data, give totals=False."
            )
        return True
    if not (stands_out or (of_all and additions and len(others) > 2)):
        return False
    if table.options.totals is None:
        raise SurveyError(
            f"{place} is the sum of {len(others):,} other rows. Give totals=True to leave it out "
            "as a row of totals, or totals=False if it holds data."
        )
    return True
