"""Finding site IDs, and matching the rows of two tables."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from occuprior.errors import SurveyError, listing
from occuprior.survey.readers.table import OTHER_SITE_NAMES, SITE_NAMES, Table
from occuprior.survey.readers.values.cells import Cells, as_text


class Sites(NamedTuple):
    """The IDs of a table's rows."""

    ids: pd.Index
    columns: tuple[str, ...] = ()  # those that hold IDs or row numbers, and so are no covariates
    real: bool = True  # False for mere row numbers
    by_order: bool = False  # the user said that no column holds IDs

    @property
    def labels(self) -> pd.Index:
        """The IDs; rows that are only numbered in order are numbered from 1."""
        if self.real or (self.ids.is_unique and self.ids.min() > 0):
            return self.ids.astype("str")
        return pd.RangeIndex(1, len(self.ids) + 1).astype("str")


def find_sites(table: Table, site: Any = None, joining: Sites | None = None) -> Sites:
    """Find the IDs of a table with a row per site, which may be `joining` other sites."""
    unnamed = ("",) if "" in table.columns else ()
    if site is not None:
        column = None if site is False else table.find((), site)
    elif table.headed:
        column = _id_column(table, joining)
    else:
        column = _unheaded_id_column(table, joining) if table.is_file else table.index_column
    if column is not None:
        return Sites(_unique(table, column), (column, *unnamed))
    if unnamed:
        ids = _unique(table, "")
        first = 0 if "0" in ids else 1
        if np.array_equal(np.sort(Cells(table, "").counts), first + np.arange(len(ids))):
            return Sites(ids.astype(float).astype(int), unnamed, real=False)
        return Sites(ids, unnamed)
    index = pd.RangeIndex(len(table)) if table.is_file else table.frame.index
    if index.dtype.kind in "iu":
        return Sites(index, real=False, by_order=site is False)
    frame = pd.DataFrame({"index": as_text(index.to_flat_index().to_series()).array}, index)
    return Sites(_unique(Table(frame, table.name, table.options, is_file=False), "index"))


def _holds(table: Table, column: str, ids: pd.Index) -> bool:
    """Say whether a column holds these IDs, whatever its name."""
    if table.frame[column].dtype.kind == "f":
        return False
    texts = Cells(table, column).texts
    if len(texts) < len(table):
        return False
    shared = int((match(ids, texts) >= 0).sum())
    if not texts.str.isdigit().all():
        return 2 * shared >= min(len(ids), len(table))
    # A few small numbers can be the same as IDs by chance.
    leading = table.is_file and column == table.columns[0]
    return 0.9 * min(len(ids), len(table)) <= shared and (shared >= 8 or leading)


def _id_column(table: Table, joining: Sites | None) -> str | None:
    column = table.find(SITE_NAMES[:2]) or table.index_column or table.find(SITE_NAMES)
    known = joining.ids if joining and joining.real else None
    if known is not None and (not column or (match(known, Cells(table, column).texts) < 0).all()):
        column = next((c for c in table.columns if c and _holds(table, c, known)), column)
    indexed = table.frame.index.dtype.kind == "O" or (
        "" in table.columns and (Cells(table, "").counts < 0).any()
    )
    if column is not None:
        # Where rows are told apart otherwise, a repeated plot is a group of sites.
        spare = indexed or (joining and not joining.real)
        return None if spare and table.frame[column].duplicated().any() else column
    if indexed or (joining and not joining.real and not table.is_file):
        return None
    for name in OTHER_SITE_NAMES:
        if (column := table.find([name])) is not None:
            texts = Cells(table, column).texts
            measured = set(texts) <= {"0", "1"} or texts.str.fullmatch(r"-?\d+[.,]\d*[1-9]").any()
            if name == "id" or (len(texts) == len(table) and not measured):
                return column
    first = Cells(table, table.columns[0])
    if not table.is_file or len(table.columns) < 2 or len(first.texts) < len(table):
        return None
    named = first.texts.str.fullmatch(r"[A-Za-z].*" if len(table) >= 10 else r"[A-Za-z].*\d.*")
    return first.columns[0] if named.all() else None


def _unheaded_id_column(table: Table, joining: Sites | None) -> str | None:
    first = Cells(table, "1")
    if joining:
        return "1" if joining.real and _holds(table, "1", joining.ids) else None
    if len(table.columns) < 2 or first.texts.str.fullmatch(r"[-.01]+").all() or first.gaps.any():
        return None
    if np.isnan(first.distinct_numbers).all():
        return "1" if (first.counts < 0).all() else None
    if len(first.texts) < len(table) or (first.counts == 0).any():
        return None
    if len(table) > 9 or not (Cells(table, table.columns[1:]).counts > 1).any():
        return "1"
    raise SurveyError(
        f"{table.name}: the first column could be site IDs or counts. Give site=1 or site=False."
    )


def _unique(table: Table, column: str) -> pd.Index:
    ids = Cells(table, column).ids()
    if not ids.is_unique:
        twice = ids[ids.duplicated()][0]
        raise SurveyError(
            f"{table.name}, {table.rows(np.flatnonzero(ids == twice))}, column {column!r}: site "
            f"{twice!r} appears more than once. Give each site one row, or name the column of IDs "
            "with site=. For a row per visit give visit= and detected=; for a row per species, "
            "species=."
        )
    return ids


def match(known: pd.Index, wanted: Any) -> np.ndarray:
    """Find IDs among unique known ones, or -1. Letter case counts only where it tells two apart."""
    wanted = pd.Index(wanted)
    found = known.get_indexer(wanted)
    if (lost := found < 0).any():
        folded = known.str.normalize("NFKC").str.lower()
        clear = np.flatnonzero(~folded.duplicated(keep=False))
        again = folded[clear].get_indexer(wanted[lost].str.normalize("NFKC").str.lower())
        found[lost] = np.append(clear, -1)[again]
    return found


def _possible_ids(table: Table) -> dict[str, pd.Index]:
    """Return the columns that have another name or whole number in every row."""
    found = {}
    for column in table.columns if table.headed or table.is_file else ():
        if column and table.frame[column].head(50).is_unique:
            cells = Cells(table, column)
            texts = pd.Index(cells.texts.str.lower())
            measured = texts.str.fullmatch(r"-?\d*[.,]\d+").any() or texts.isin(["0", "1"]).all()
            if len(texts) == len(table) and texts.is_unique and not measured:
                found[column] = texts[cells.codes]
    return found


def _row_labels(table: Table) -> pd.Index | None:
    """Return a frame's index as text, unless it only counts the rows."""
    index = table.frame.index
    if table.is_file or not index.is_unique or index.equals(pd.RangeIndex(len(index))):
        return None
    return index.to_flat_index().map(str)


def _same_sites(one: pd.Index, two: pd.Index, same_heading: bool) -> bool:
    """Say whether two columns share their values in another order, or under one heading."""
    rows = two.get_indexer(one)
    shared = np.flatnonzero(rows >= 0)
    # Unrelated columns of numbers share some by chance, though hardly all.
    least = 0.9 if one.str.isdigit().all() and not same_heading else 0.5
    enough = len(shared) >= max(2, least * min(len(one), len(two)))
    return enough and (same_heading or bool((rows[shared] != shared).any()))


def _refuse_hidden_ids(main: Table, other: Table, by_order: bool) -> None:
    """Refuse to join by row order if both tables seem to name the sites."""
    candidates = {} if by_order else _possible_ids(main)
    if (index := _row_labels(main)) is not None:
        candidates[""] = index
    if not candidates:
        return
    partners = _possible_ids(other)
    if (index := _row_labels(other)) is not None:
        partners[""] = index
    for ours, theirs in product(candidates, partners):
        # `align` itself compares the index of one with the index of the other.
        if (ours or theirs) and _same_sites(candidates[ours], partners[theirs], ours == theirs):
            one, two = (repr(column) if column else "the index" for column in (ours, theirs))
            order = "" if candidates[ours].equals(partners[theirs]) else " in another order"
            cure = (
                f"call both {ours!r} and give site={ours!r}. If not, give site=False"
                if ours
                else "call both 'site'. If not, reset the index"
            )
            raise SurveyError(
                f"{main.name}: {one} holds the same values as {two} of {other.name}{order}. "
                f"If they are site IDs, {cure} to join the tables by row order."
            )


def align(main: Table, ours: Sites, other: Table, theirs: Sites) -> np.ndarray:
    """For each site of the detections, return its row in another table, or -1."""
    if ours.real and theirs.real:
        rows = match(theirs.ids, ours.ids)
        if (rows < 0).all():
            raise SurveyError(
                f"{other.name} ({listing(theirs.ids, 3)}) has none of the site IDs of {main.name} "
                f"({listing(ours.ids, 3)}). Write them alike, and name their column with site=."
            )
        if len(unused := theirs.ids.delete(rows[rows >= 0])):
            main.options.warn(
                f"{other.name} has sites that are not in {main.name}, which were left out: "
                f"{listing(unused)}."
            )
        if (rows < 0).any():
            main.options.warn(
                f"{other.name} has no row for these sites, whose covariates are therefore "
                f"missing: {listing(ours.ids[rows < 0])}."
            )
        return rows

    _refuse_hidden_ids(main, other, ours.by_order)
    fix = "Give both a column 'site', so that they can be joined by ID."
    if len(main) != len(ours.ids):
        raise SurveyError(
            f"{main.name} has several rows for a site, and {other.name} no IDs. {fix}"
        )
    if len(main) != len(other):
        raise SurveyError(
            f"{main.name} has {len(main):,} rows and {other.name} has {len(other):,}. {fix}"
        )
    labelled = all(s.real or s.columns or not t.is_file for s, t in ((ours, main), (theirs, other)))
    if labelled and main.headed and other.headed and not ours.ids.equals(theirs.ids):
        one, two = ours.ids.astype("str"), theirs.ids.astype("str")
        if one.isin(two).all() and not one.equals(two):
            raise SurveyError(
                f"{main.name} and {other.name} label their rows in different orders. {fix}"
            )
    if main.is_file and other.is_file:
        steps = [np.diff(table.frame.index) for table in (main, other)]
        if all((step > 1).any() for step in steps) and not np.array_equal(*steps):
            raise SurveyError(
                f"{main.name} and {other.name} have empty rows in different places. {fix}"
            )
    if other.is_file:
        main.options.note(f"{other.name} was joined to {main.name} by row order.")
    return np.arange(len(main))
