"""What the rows of a long table say about each species on each visit."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from occuprior.errors import SurveyError, listing
from occuprior.survey.limits import MAX_CELLS, check_size
from occuprior.survey.readers.keys import Key
from occuprior.survey.readers.table import BLANKS, CONFIRMED_NAMES, Table, as_list, key
from occuprior.survey.readers.values.cells import Cells
from occuprior.survey.readers.values.species import SPECIES_NAMES, nothing_rows, species_key
from occuprior.wording import joined

DETECTED_NAMES = [
    "detected", "detection", "det", "speciesobserved", "observed", "seen", "presence", "present",
    "pa", "occurrencestatus", "count", "y", "obs",
]  # fmt: skip


class Sightings(NamedTuple):
    """Histories by visit, with a first dimension of species if there is that axis."""

    y: np.ndarray
    confirmed: np.ndarray | None
    species: Key | None  # of each row of the table, or -1
    columns: list[str]  # those that were used up
    tally: tuple[int, int, int]  # rows used, merged and left out
    own_rows: np.ndarray  # those of the one species, which describe its visits best
    one_row_each: bool = False  # whether each visit of that species has such a row


def _detected_column(table: Table, given: Any, taken: list[str], optional: bool) -> str | None:
    if given is not None:
        return table.find((), given)
    named = [c for c in table.columns if key(c) in DETECTED_NAMES and c not in taken]
    if len(named) == 1 and key(named[0]) != "y":
        return named[0]
    counts = {column: Cells(table, column).counts for column in named}
    fitting = [c for c in named if (counts[c] <= 1).any() and (counts[c] < 0).mean() < 0.5]
    if len(fitting) > 1 and not all(
        np.array_equal(np.sign(counts[c]), np.sign(counts[fitting[0]]), equal_nan=True)
        for c in fitting
    ):
        raise SurveyError(
            f"{table.name}: the detections could be {joined(fitting, 'or')}. "
            "Say which with detected=."
        )
    if fitting:
        return fitting[0]
    return None if optional and not named else table.need(DETECTED_NAMES, None, "detected")


def _refuse_repeats(table: Table, rows: np.ndarray, cells: np.ndarray, name: Callable) -> None:
    if len(cells) and np.bincount(cells).max() > 1:
        same = rows[cells == cells[pd.Index(cells).duplicated().argmax()]]
        raise SurveyError(
            f"{table.name}, {table.rows(same)}: {name(same[0])} more than once. Delete or renumber "
            "one, or say what tells them apart with season=, sample= or by_species=."
        )


def read_confirmations(cells: Cells, seen: np.ndarray) -> np.ndarray:
    """Return 1 for a detection that was verified, 0 for any other visit made, and else NaN."""
    if (wrong := (cells.counts < 0) | ((cells.counts > 0) & (seen != 1))).any():
        raise cells.error(wrong, "confirms no detection. Write 1 or 0, and 1 only for a detection.")
    return (cells.counts > 0) * seen


def _by_columns(
    table: Table, visits: np.ndarray, name: Callable, columns: list[str], by_species: bool
) -> Sightings:
    """Read a column of detections, or one for each species."""
    rows = np.arange(len(table))
    _refuse_repeats(table, rows, visits, name)
    y = Cells(table, columns).detections().T
    labels = Key(np.full(len(table), -1), pd.Index(columns)) if by_species else None
    return Sightings(y if by_species else y[0], None, labels, columns, (len(table), 0, 0), rows)


def _unlisted_value(table: Table, unlisted: str | None, ours: Key, seen: np.ndarray) -> float:
    """Settle what it means that a species has no row on a visit that others have."""
    if unlisted is not None:
        if unlisted not in BLANKS:
            raise SurveyError(f"unlisted= must be {joined(map(repr, BLANKS), 'or')}.")
        return BLANKS[unlisted]
    if not (seen == 0).any():
        return 0.0
    with_zeros = np.unique(ours.codes[(seen == 0) & (ours.codes >= 0)])
    if len(with_zeros) == len(ours.labels):
        return np.nan
    raise SurveyError(
        f"{table.name} has zeros for some species but none for "
        f"{listing(ours.labels.delete(with_zeros))}, and some visits lack a species' row. Say what "
        "that means: unlisted='not detected' or unlisted='not surveyed'."
    )


def _by_rows(
    table: Table,
    visits: np.ndarray,
    name: Callable,
    ours: Key,
    nothing: np.ndarray,
    detected: str | None,
    confirmed: str | None,
    unlisted: str | None,
    pooled: bool,
) -> Sightings:
    """Read a row for each species on each visit, or for each that was found."""
    count, rows = visits.max() + 1, np.flatnonzero(ours.codes >= 0)
    if count * len(ours.labels) > MAX_CELLS:
        check_size(count, 1, "Here each visit counts as a site.", species=len(ours.labels))
    own, cells = table.take(rows), ours.codes[rows] * count + visits[rows]
    counts = np.ones(len(table)) if detected is None else Cells(table, detected).counts
    seen = np.ones(len(rows)) if detected is None else Cells(own, detected).detections().ravel()
    if detected is not None and not pooled:
        _refuse_repeats(table, rows, cells, name)
    y, listed = np.full(len(ours.labels) * count, np.nan), np.zeros(len(ours.labels) * count, bool)
    np.fmax.at(y, cells, seen)
    listed[cells] = True
    y, listed = y.reshape(-1, count), listed.reshape(-1, count)

    # A row that names no species says that the visit was made, and that nothing was found.
    blank = np.bincount(visits, nothing & (detected is None or ~(counts > 0)), count) > 0
    made = np.bincount(visits, ~np.isnan(counts), count) > 0
    y[~listed & blank] = 0
    used = blank & ~listed.all(axis=0)
    if (open_cells := ~listed & ~blank & made).any():
        value = _unlisted_value(table, unlisted, ours, np.where(nothing, np.nan, counts))
        y[open_cells] = value
        used |= open_cells.any(axis=0) & (value == 0)
        if unlisted is None:
            _announce(table, visits, open_cells.any(axis=0), value, len(y) > 1)
    marks = None
    if confirmed is not None:
        marks = 0 * y
        np.fmax.at(marks.reshape(-1), cells, read_confirmations(Cells(own, confirmed), seen))
    others = ours.codes < 0
    telling = int(listed.sum()) + len(np.unique(visits[others & used[visits]]))
    left_out = int((others & ~used[visits]).sum())
    tally = telling, len(table) - telling - left_out, left_out
    each = len(y) == 1 and len(rows) == listed.sum() and not used.any()
    return Sightings(y, marks, ours, [], tally, rows if len(y) == 1 else rows[:0], each)


def _announce(
    table: Table, visits: np.ndarray, lacking: np.ndarray, value: float, many: bool
) -> None:
    count, which = int(lacking.sum()), "some species" if many else "other species"
    if value == 0:
        message = (
            f"{table.name} lists the species only where it was found, so {count:,} visits with "
            "other rows count as non-detections. A visit with no row counts as not made."
        )
    else:
        rows = table.rows(np.unique(visits, return_index=True)[1][lacking])
        message = (
            f"{table.name}: {count:,} visits have rows for {which} only ({rows}). They count as "
            "not made; add rows with 0 if they were, or give unlisted='not detected'."
        )
    table.options.warn(message)


def _species_columns(table: Table, wanted: Any, taken: list[str]) -> list[str]:
    """Return the columns that are named after species."""
    if wanted is not True:
        columns = [table.need((), name, "by_species") for name in as_list(wanted)]
        if columns and len(set(columns)) == len(columns):
            return columns
    others = [column for column in table.columns if column and column not in taken]
    fitting = [column for column in others if not (Cells(table, column).counts < 0).any()]
    raise SurveyError(
        f"{table.name} has no column of species names; give it as species_column=. If each species "
        f"has a column, list those in by_species=, each once. These could be: {fitting!r:.600}."
    )


def read_sightings(
    table: Table,
    visits: np.ndarray,
    name: Callable[[int], str],
    taken: list[str],
    *,
    detected: Any,
    species: Any,
    species_column: Any,
    by_species: Any,
    unlisted: str | None,
    confirmed: Any,
    dated: bool,
) -> Sightings:
    """Read the detections. `visits` numbers the visit of each row, in order of appearance."""
    column = table.find(SPECIES_NAMES, species_column, taken)
    several = by_species is not None and by_species is not False
    if confirmed is not None and confirmed is not False:
        confirmed = table.need(
            CONFIRMED_NAMES, None if confirmed is True else confirmed, "confirmed"
        )
    else:
        confirmed = None
    if column is None:
        if several:
            wanted = by_species if by_species is not True else species or detected or True
            found = _by_columns(table, visits, name, _species_columns(table, wanted, taken), True)
        elif species is not None and detected is None and table.find(DETECTED_NAMES) is None:
            found = _by_columns(table, visits, name, _species_columns(table, species, taken), True)
            found = found._replace(y=np.fmax.reduce(found.y), species=None)
        else:
            if species is not None:
                table.need(SPECIES_NAMES, None, "species_column")
            detected = _detected_column(table, detected, [*taken, confirmed], False)
            found = _by_columns(table, visits, name, [str(detected)], False)
        if confirmed is None:
            return found
        if found.y.ndim > 1:
            raise SurveyError("confirmed= needs a row for each species, and not a column for each.")
        marks = read_confirmations(Cells(table, confirmed), found.y)
        return found._replace(confirmed=marks, columns=[*found.columns, confirmed])

    # Records with dates alone show no visit on which nothing was found, unless the user says so.
    optional = not dated or several or unlisted is not None
    detected = _detected_column(table, detected, [*taken, confirmed], optional)
    ours = species_key(table, column, species, by_species)
    pooled = not several and len(as_list(species)) > 1
    nothing = nothing_rows(table, column)
    found = _by_rows(table, visits, name, ours, nothing, detected, confirmed, unlisted, pooled)
    found = found._replace(columns=[each for each in (column, detected, confirmed) if each])
    if several:
        return found
    verified = None if found.confirmed is None else found.confirmed[0]
    return found._replace(y=found.y[0], confirmed=verified, species=None)
