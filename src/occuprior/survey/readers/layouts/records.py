"""Histories from the records of cameras or recorders, and the times when these were running."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import take

from occuprior.errors import SurveyError, listing
from occuprior.survey.readers.draft import Draft, Tally
from occuprior.survey.readers.keys import SAMPLE_NAMES, Key
from occuprior.survey.readers.layouts.deployments import (
    DEVICE_NAMES,
    Clock,
    Deployments,
    Spans,
    covered,
    find_spans,
)
from occuprior.survey.readers.layouts.linking import Link, Times
from occuprior.survey.readers.layouts.occasions import Occasions, Schedule, occasion_seconds
from occuprior.survey.readers.table import Table, key
from occuprior.survey.readers.values.cells import Cells
from occuprior.survey.readers.values.covariates import read_covariate
from occuprior.survey.readers.values.dates import DAY
from occuprior.survey.readers.values.sites import Sites
from occuprior.survey.readers.values.species import SPECIES_NAMES, Names
from occuprior.survey.readers.values.verdicts import judge

_UNCLASSIFIED = ["unclassified", "untagged", "nocvresult"]


def read_records(
    records: Table,
    deployments: Table,
    species: Any = None,
    occasion: Any = None,
    start: Any = "site",
    timezone: str | None = None,
    site: Any = None,
    time: Any = None,
    species_column: Any = None,
    setup: Any = None,
    retrieval: Any = None,
    by_species: Any = None,
    season: Any = None,
    seasons: Any = None,
    sample: Any = None,
    confirmed: Any = None,
    detected: Any = None,
    threshold: Any = None,
    confidence: Any = None,
    offset: Any = None,
) -> Draft:
    """Cut the time that devices ran at each site into occasions, and mark those with a record."""
    several = by_species is not None and by_species is not False
    names, ours = _choose_species(records, species, species_column, by_species)
    length = occasion_seconds(occasion)
    placed = Deployments(deployments, Clock(timezone), site, setup, retrieval)
    sample = _sample_column(deployments, sample)
    link = Link(records, placed, site, sample, time, offset)
    unclassified = _leave_out_unclassified(link, names)

    rows = _without_media(link, np.flatnonzero(ours.codes >= 0), unclassified)
    verified, believed = np.zeros(0, bool), rows
    if len(rows):
        absent, rejected, marks = judge(
            records,
            rows,
            names,
            detected=detected,
            confirmed=confirmed,
            threshold=threshold,
            confidence=confidence,
        )
        stands = ~absent & ~rejected
        verified = (np.zeros(len(rows), bool) if marks is None else marks)[stands]
        rows, believed = rows[stands], rows[~rejected]
    if by_species is True and species is None:
        ours = _only_believed(records, ours, believed)

    times = link.times(rows) if len(rows) else link.legible_times(rows)
    _credit_partial_days(link, rows, times)
    schedule = Schedule(placed, season, seasons, sample)
    grid = Occasions(schedule, length, start, len(ours.labels))
    if (length < DAY or schedule.time_of_day) and (bare := times.last > times.first).any():
        raise SurveyError(
            f"{records.name}, {records.rows(rows[bare])}: there is no time of day. Add it, or use "
            "occasions of a day or more, with no time of day in start=."
        )
    inside, row, moments = _locate(link, schedule, rows, times)
    since = moments - grid.origin[row]
    if (early := inside & (since < 0)).any():
        # Whoever gives a date means to cut the survey there, but a time of day has no such aim.
        say = records.options.warn if schedule.time_of_day else records.options.note
        say(f"Left out, as they come before the first occasion: {records.rows(rows[early])}.")
    kept = inside & ~early

    blank = np.tile(np.where(grid.effort > 0, 0.0, np.nan), len(ours.labels))
    cells = (ours.codes[rows] * len(grid.effort) + row * grid.visits + since // length)[kept]
    shape = ((len(ours.labels),) if several else ()) + (-1, grid.visits)
    y = blank.copy()
    y[cells] = 1
    draft = _draft(schedule, grid, y.reshape(shape))
    if several:
        draft.keys["species"] = Key(np.arange(len(ours.labels))[:, None, None], ours.labels)
    if confirmed is not None and confirmed is not False:
        blank[cells[verified[kept]]] = 1
        draft.confirmed = blank.reshape(shape)
    used = int(np.count_nonzero(y == 1))
    draft.tally = Tally(used, len(cells) - used, len(records) - len(cells))
    records.options.note(
        f"Occasions last {length / DAY:g} days. 'effort' is the number of days in each on which "
        "a device was running."
    )
    return draft


def _choose_species(
    records: Table, species: Any, column: Any, by_species: Any
) -> tuple[Names | None, Key]:
    chosen = species is not None or (by_species is not None and by_species is not False)
    if not chosen and records.find(SPECIES_NAMES, column) is None:
        return None, Key(np.zeros(len(records), int), pd.Index([""]))
    names = Names(records, records.need(SPECIES_NAMES, column, "species_column"))
    if not chosen and (names.nothing | names.no_species).all():
        raise SurveyError(
            f"{records.name}, column {names.column!r}: no record names a species. Give another "
            "column as species_column=, or the label to count as species=."
        )
    return names, names.choose(species, by_species)


def _only_believed(records: Table, ours: Key, rows: np.ndarray) -> Key:
    """Drop the species that only a classifier's discarded guesses name."""
    kept = np.bincount(ours.codes[rows], minlength=len(ours.labels)) > 0
    if kept.all():
        return ours
    if not kept.any():
        raise SurveyError(f"{records.name}: every record was rejected or is below threshold=.")
    records.options.note(
        f"No record of these species was accepted, so they were left out: "
        f"{listing(ours.labels[~kept], 30)}. To keep one, list it in by_species=."
    )
    return Key(np.append(np.where(kept, kept.cumsum() - 1, -1), -1)[ours.codes], ours.labels[kept])


def _sample_column(deployments: Table, sample: Any) -> str | None:
    if sample is None or sample is False:
        return None
    names = [*SAMPLE_NAMES, *DEVICE_NAMES]
    return deployments.need(names, None if sample is True else sample, "sample")


def _rows_saying(records: Table, heading: str, words: list[str]) -> np.ndarray:
    if (column := records.find([heading])) is None:
        return np.zeros(len(records), bool)
    cells = Cells(records, column)
    return cells.texts.map(key).isin(words).to_numpy()[cells.codes]


def _leave_out_unclassified(link: Link, names: Names | None) -> np.ndarray:
    """Pictures that nobody has looked at show no absence. Return a mark for each such record."""
    marks = _rows_saying(link.records, "observationtype", _UNCLASSIFIED)
    if names is not None:
        marks = marks | names.keys.isin(_UNCLASSIFIED)[names.codes]
    if marks.any():
        unseen = np.isin(link.units, link.unit[marks]) & ~np.isin(link.units, link.unit[~marks])
        link.placed.leave_out(unseen, "all of its records are unclassified")
        link.records.options.note(f"Records that are unclassified: {marks.sum():,}.")
    return marks


def _without_media(link: Link, rows: np.ndarray, unclassified: np.ndarray) -> np.ndarray:
    """Camtrap DP's media rows may be rival guesses, so a deployment's event rows overrule them."""
    events = _rows_saying(link.records, "observationlevel", ["event"])
    if not events.any():
        return rows
    overruled = ~events[rows] & np.isin(link.unit[rows], link.unit[events & ~unclassified])
    if overruled.any():
        options = link.records.options
        (options.warn if overruled.all() else options.note)(
            f"{link.records.name}: {overruled.sum():,} of the {len(rows):,} records are of single "
            "media, and were left out, as their deployments have records of events."
        )
    return rows[~overruled]


def _credit_partial_days(link: Link, rows: np.ndarray, times: Times) -> None:
    """Let records of any species show how long a device ran on the day that it stopped."""
    placed = link.placed
    if not len(placed.partial_days.owner):
        return
    others = np.isin(link.unit, link.units[placed.partial_days.owner])
    others[rows] = False
    more = link.legible_times(np.flatnonzero(others))
    unit, first, last = map(np.concatenate, zip(times, more, strict=True))
    running = covered(placed.running._replace(owner=link.units[placed.running.owner]))
    outside = ~find_spans(running, unit, first, last)[1]
    placed.extend(link.units, unit[outside], first[outside], last[outside])


def _locate(
    link: Link, schedule: Schedule, rows: np.ndarray, times: Times
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Say of each record whether its device was running, and give its row and moment."""
    running, count = schedule.running, len(schedule.first)
    owners, pairs = pd.factorize(link.units[running.owner] * count + schedule.running_row)
    owner, start, end = covered(running._replace(owner=owners))
    unit, row = np.divmod(pairs[owner], count)
    order = np.lexsort((start, unit))
    spans, row = Spans(unit[order], start[order], end[order]), row[order]
    _refuse_overlaps(link, schedule, spans, row, bool((times.last > times.first).any()))
    span, inside = find_spans(spans, *times)
    lost = ~inside
    if lost.any():  # a deployment that was left out has been reported
        lost &= np.isin(times.unit, link.units[link.placed.usable])
    if lost.any():
        records = link.records
        records.options.warn(
            f"{records.name}, {records.rows(rows[lost])}: the record lies outside its deployment "
            f"or in a problem period. Check the dates here and in {link.placed.table.name}. "
            f"Records left out: {lost.sum():,} of {len(lost):,}."
        )
    # A bare date stands for the last moment of that day at which the device was running.
    return inside, row[span], np.minimum(times.last, spans.end[span] - 1)


def _refuse_overlaps(
    link: Link, schedule: Schedule, spans: Spans, row: np.ndarray, bare_dates: bool
) -> None:
    """Refuse a unit whose records could belong to either of two sites, seasons or samples."""
    overlap = spans.end[:-1] - spans.start[1:]
    for axis, (codes, labels) in schedule.keys.items():
        if axis == "season":  # one may begin on the day that the last one ends
            clash = (overlap > DAY) | (spans.end[1:] < spans.end[:-1])
        else:
            same_day = (spans.end[:-1] - 1) // DAY == spans.start[1:] // DAY
            clash = (overlap > 0) | (same_day & bare_dates)
        clash &= (np.diff(spans.owner) == 0) & (np.diff(codes[row]) != 0)
        if clash.any():
            at, table = clash.argmax(), link.placed.table
            raise SurveyError(
                f"{table.name}, {table.rows(np.flatnonzero(link.units == spans.owner[at]))}: the "
                f"name by which records refer to these rows is in use at one time in the {axis}s "
                f"{listing(labels[codes[row[at : at + 2]]])}. Give both tables a deploymentID, or "
                "a column of devices."
            )


def _draft(schedule: Schedule, grid: Occasions, y: np.ndarray) -> Draft:
    """Keep the other columns of the deployments: by row if they can be, or else by occasion."""
    placed, table = schedule.placed, schedule.placed.table
    sites = Sites(placed.sites, (placed.site_column,))
    draft = Draft(table, sites, y, list(range(1, grid.visits + 1)), key_columns=schedule.columns)
    if len(schedule.keys) > 1:
        draft.keys = {axis: Key(c[:, None], labels) for axis, (c, labels) in schedule.keys.items()}
    draft.by_visit["effort"] = grid.effort
    if not np.allclose(grid.effort, grid.device_days):
        draft.by_visit["device_days"] = grid.device_days
    owner = schedule.periods.owner
    first = owner[schedule.first]
    draft.aligned = bool(np.ptp(grid.origin) == 0)
    if schedule.sample_ids:
        draft.key_columns = schedule.columns | {"sample": schedule.sample_ids}
        if "sample_id" not in set(table.columns) - placed.used:
            draft.by_site["sample_id"] = Cells(table, schedule.sample_ids).ids().array[first]
        draft.levels["sample_id"] = "sample"
    for column in table.columns:
        if column in placed.used or column in schedule.columns.values():
            continue
        name = f"deployment_{column}" if column in (*draft.by_visit, *draft.keys) else column
        try:
            values = read_covariate(Cells(table, column), column)
        except SurveyError as error:
            draft.unreadable[name] = table.options.unreadable(name, error)
            continue
        codes = pd.factorize(values)[0]
        if (codes[owner] == codes[first][schedule.period_row]).all():
            draft.by_site[name] = values[first]
        else:
            draft.by_visit[name] = take(values, grid.main, allow_fill=True)
    return draft
