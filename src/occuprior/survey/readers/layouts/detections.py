"""Which columns of a wide table hold the detections."""

import re
from typing import Any

import numpy as np

from occuprior.errors import SurveyError, listing
from occuprior.survey.readers.table import Table, as_list, key
from occuprior.survey.readers.values.cells import Cells
from occuprior.survey.readers.values.visits import Group, group_columns
from occuprior.wording import joined

_USUAL = re.compile(
    r"|y|v|o|s|occ|occasion|visit|survey|obs|observed|det|detect|detected|detections?|"
    r"detectionhistory|count|rep|replicate|day|night|week|seen|presence|present|pa"
)
_HISTORY = re.compile(r"ch|eh|hist|(detection|encounter|capture|det)?histor(y|ies)")


def _plausible(table: Table, group: Group) -> tuple[bool, bool]:
    """Say whether most cells could be detections, and whether all are 0 or 1."""
    try:
        counts = Cells(table, group.columns).counts
    except SurveyError:
        return False, False
    counts = counts[~np.isnan(counts)]
    low = np.isin(counts, (0, 1))
    valid = counts[counts >= 0]
    fits = 0 < len(valid) >= len(counts) / 2 and (valid.min() == 0 or valid.max() == 1)
    return bool(fits), bool(low.all())


def _is_history(table: Table, column: str, by_name: bool) -> bool:
    if by_name or table.frame[column].dtype.kind != "O":
        return by_name and bool(_HISTORY.fullmatch(key(column)))
    cells = Cells(table, column)
    texts = cells.texts[~cells.gaps]
    fits = texts.str.fullmatch(r"[-.01]{2,}")
    odd = texts.str.match(r"0[01]|[01]{3}|\.|.*[-.].*[-.]") | (len(table.columns) == 1)
    return bool(len(texts) and fits.mean() > 0.8 and odd.any())


def candidates(table: Table, columns: list[str]) -> list[Group | str]:
    """List the sets of columns, and the columns of whole histories, that could be detections."""
    groups = group_columns(columns)
    if (y := groups.get("y")) and ((y.joint == "." and 1 in y.labels) or _plausible(table, y)[0]):
        return [y]
    rated = [
        (group, bool(_USUAL.fullmatch(key(group.stem))), *_plausible(table, group))
        for group in groups.values()
        if len(group.members) > 1 or _USUAL.fullmatch(key(group.stem))
    ]
    named = [column for column in columns if _is_history(table, column, by_name=True)]
    usual = [group for group, known, fits, _ in rated if known and fits]
    if not usual or not table.headed:
        named = named or [c for c in columns if _is_history(table, c, by_name=False)]
    if named and not table.headed:
        return list(named)
    sizes = {len(group.members) for group in usual}
    sizes |= {int(Cells(table, column).texts.str.len().max()) for column in named}
    clear = bool(named) or any(known and fits and binary for _, known, fits, binary in rated)
    others = [
        group
        for group, known, fits, binary in rated
        if fits and not known and (not clear or (binary and len(group.members) in sizes))
    ]
    return [*usual, *named, *others]


def choose_detections(table: Table, columns: list[str], given: Any) -> Group | str:
    """Return the detection columns, or the one column that holds whole histories."""
    if given is not None:
        return _given(table, columns, given)
    found = candidates(table, columns)
    if not found:
        raise SurveyError(
            f"{table.name}: no columns look like detections. Name them y.1, y.2, … or list them in "
            "detections=. For a row per visit give visit= and detected=; for camera or recorder "
            f"records give deployments= and species=. The columns are {listing(table.columns, 30)}."
        )
    first = found[0]
    if len(found) > 1:
        raise SurveyError(
            f"{table.name}: the detections could be {joined(found, 'or')}. Say which, "
            f"as in detections={(first if isinstance(first, str) else first.stem)!r}."
        )
    if isinstance(first, Group) and key(first.stem) != "y":
        numbers = [label for label in first.labels if isinstance(label, int)]
        if np.diff(numbers).max(initial=0) > 1:
            raise SurveyError(
                f"{table.name}: the columns {listing(first.columns)} are not numbered in a row, as "
                "visits of one season would be. List those to use in detections=."
            )
        counts = Cells(table, first.columns).counts.reshape(len(table), -1)
        high = (counts > 1).all(0)
        if not table.headed and len(table) > 2 and high.any() and not (counts[:, ~high] > 1).any():
            raise SurveyError(
                f"{table.name}: column {first.columns[high.argmax()]} does not look like a visit. "
                "Add a header, or list the column numbers of the visits in detections=."
            )
    return first


def _given(table: Table, columns: list[str], given: Any) -> Group | str:
    if isinstance(given, str) and given not in columns:
        for stem in (given.lower(), given.lower().rstrip("._- ")):
            if group := group_columns(columns).get(stem):
                return group
    chosen = [table.need((), name, "detections") for name in as_list(given)]
    if not chosen or len(set(chosen)) < len(chosen):
        raise SurveyError("detections= must name one or more columns, each once.")
    if len(chosen) == 1 and any(_is_history(table, chosen[0], how) for how in (True, False)):
        return chosen[0]
    if len(groups := list(group_columns(chosen).values())) == 1 and table.headed:
        members = {column: label for label, column in groups[0].members}
        if len(members) == len(chosen):
            return Group(groups[0].stem, groups[0].joint, [(members[c], c) for c in chosen])
    return Group("", "", list(enumerate(chosen, 1)))
