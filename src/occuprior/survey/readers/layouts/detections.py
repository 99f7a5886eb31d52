"""Which columns of a wide table hold the detections."""

import re
from typing import Any

import numpy as np

from occuprior.errors import SurveyError, listing
from occuprior.survey.readers.table import Table, as_list, key
from occuprior.survey.readers.values.cells import Cells
from occuprior.survey.readers.values.visits import Group, every_group, group_columns, is_year
from occuprior.wording import joined

_USUAL = re.compile(
    r"|y|v|o|s|occ|occasion|visit|survey|obs|observed|det|detect|detected|detections?|"
    r"detectionhistory|count|rep|replicate|day|night|week|seen|presence|present|pa"
)
_HISTORY = re.compile(r"ch|eh|hist|(detection|encounter|capture|det)?histor(y|ies)")
_SPECIES = re.compile(r"sp|spp|spec|species|taxon|otu|asv")

SPECIES_COLUMNS = (
    "A column for each species needs repeat visits, to tell an absence from a missed detection: "
    "a row for each, with visit= and detected=[...], or else totals, with detections=[...], "
    "by_species=True and trials=."
)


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
    groups = every_group(columns)
    if any(group.depth > 1 and _plausible(table, group)[0] for group in groups):
        # Beside the visits of each year, a column for each year is a total or a covariate.
        groups = [group for group in groups if not all(map(is_year, group.labels))]
    for y in (group for group in groups if group.stem.lower() == "y"):
        corners = any(group.stem.lower() == "x" and group.labels == y.labels for group in groups)
        if all(_plausible(table, y)) or (y.joint == "." and 1 in y.labels and not corners):
            return [y]
    rated = [
        (group, bool(_USUAL.fullmatch(key(group.stem))), *_plausible(table, group))
        for group in groups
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
    # Seasons may differ in their number of visits, and even in their names.
    nested = any(group.depth > 1 for group, _, fits, _ in rated if fits)
    others = [
        group
        for group, known, fits, binary in rated
        if fits
        and not known
        and (not clear or (binary and (nested or len(group.members) in sizes)))
    ]
    return [*usual, *named, *others]


def choose_detections(table: Table, columns: list[str], given: Any) -> Group | str:
    """Return the detection columns, or the one column that holds whole histories."""
    if given is not None:
        return _given(table, columns, given)
    found = candidates(table, columns)
    if not found:
        for group in group_columns(columns).values():
            if len(group.members) > 1 and (advice := Cells(table, group.columns).marks_advice()):
                raise SurveyError(f"{table.name}: are {group} the detections? {advice}")
        raise SurveyError(
            f"{table.name}: no columns look like detections. Name them y.1, y.2, … or list them in "
            "detections=. For a row per visit give visit= and detected=; for camera or recorder "
            f"records give deployments= and species=. The columns are {listing(table.columns, 30)}."
            f" {SPECIES_COLUMNS}"
        )
    first = found[0]
    if len(found) > 1:
        first = next((f for f in found if isinstance(f, str) or all(_plausible(table, f))), first)
        raise SurveyError(
            f"{table.name}: the detections could be {joined(found, 'or')}. Say which, "
            f"as in detections={(first if isinstance(first, str) else first.stem)!r}. If they are "
            "seasons, list all their columns there and give the visits of each in season=[...]."
        )
    if isinstance(first, Group) and key(first.stem) != "y":
        if _SPECIES.fullmatch(key(first.stem)):
            raise SurveyError(
                f"{table.name}: {first} look like species. If they are visits, name them in "
                f"detections=. {SPECIES_COLUMNS}"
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
            for group in (*every_group(columns), *group_columns(columns).values()):
                if group.stem.lower() == stem:
                    return group
    chosen = [table.need((), name, "detections") for name in as_list(given)]
    if not chosen or len(set(chosen)) < len(chosen):
        raise SurveyError("detections= must name one or more columns, each once.")
    if len(chosen) == 1 and any(_is_history(table, chosen[0], how) for how in (True, False)):
        return chosen[0]
    if len(groups := every_group(chosen)) == 1 and table.headed:
        members = {column: label for label, column in groups[0].members}
        if len(members) == len(chosen):
            return Group(groups[0].stem, groups[0].joint, [(members[c], c) for c in chosen])
    return Group("", "", list(enumerate(chosen, 1)))
