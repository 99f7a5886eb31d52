"""Histories from the records of cameras or recorders, and the times when these were running."""

import math
import re
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import take

from occuprior.errors import SurveyError, suggest
from occuprior.survey.limits import MAX_CELLS, check_size
from occuprior.survey.readers.draft import Draft, Tally
from occuprior.survey.readers.layouts.deployments import (
    DEPLOYMENT_NAMES,
    DEVICE_NAMES,
    Clock,
    Deployments,
    Spans,
    covered,
    require,
    sort_key,
)
from occuprior.survey.readers.sources.files import load
from occuprior.survey.readers.table import OTHER_SITE_NAMES, SITE_NAMES, Table, key
from occuprior.survey.readers.values.cells import Cells
from occuprior.survey.readers.values.covariates import read_covariate
from occuprior.survey.readers.values.dates import DAY
from occuprior.survey.readers.values.sites import Sites, match
from occuprior.survey.readers.values.species import species_rows

_TIME_NAMES = [
    "datetimeoriginal", "eventstart", "timestamp", "datetime", "date", "eventdate", "time", "start",
]  # fmt: skip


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
) -> Draft:
    """Cut the time that devices ran at each site into occasions, and mark those with a record."""
    ours = records.take(np.flatnonzero(species_rows(records, species, species_column)))
    length = _occasion_seconds(occasion)
    clock = Clock(timezone)
    placed = Deployments(deployments, clock, site, setup, retrieval)
    running = placed.running
    origin = _origins(placed, start)
    at = placed.site[running.owner]
    on_site = Spans(at, np.maximum(running.start - origin[at], 0), running.end - origin[at])
    if on_site.end.max() <= 0:
        raise SurveyError(f"start={start!r} is after the end of every deployment.")
    visits = math.ceil(on_site.end.max() / length)
    longest = deployments.rows(running.owner[[on_site.end.argmax()]])
    check_size(
        len(origin),
        visits,
        f"Check the dates in {deployments.name}, {longest}, or use longer occasions.",
    )
    size = len(origin) * visits

    span, cells, seconds = _pieces(on_site, length, visits)
    device_days = np.bincount(cells, seconds, size) / DAY
    live = on_site.end > 0
    _, any_cells, any_seconds = _pieces(covered(Spans(*(x[live] for x in on_site))), length, visits)
    effort = np.bincount(any_cells, any_seconds, size) / DAY
    y = np.where(effort > 0, 0.0, np.nan)

    sites, moments = _locate(ours, records, placed, site, time, length)
    since = moments - origin[sites]
    y[(sites * visits + since // length)[since >= 0]] = 1
    if early := int((since < 0).sum()):
        records.options.note(f"{early:,} records from before {start} were left out.")

    draft = Draft(
        deployments,
        Sites(placed.sites, (placed.site_column,)),
        y.reshape(-1, visits),
        list(range(1, visits + 1)),
    )
    used = int(np.nansum(y))
    kept = int((since >= 0).sum())
    draft.tally = Tally(used, kept - used, len(records) - kept)
    draft.by_visit["effort"] = effort
    if not np.allclose(effort, device_days):
        draft.by_visit["device_days"] = device_days
    main = np.full(size, -1)  # the deployment that ran longest in each occasion
    order = np.argsort(seconds, kind="stable")
    main[cells[order]] = running.owner[span[order]]
    _add_covariates(draft, placed, main)
    records.options.note(
        f"Occasions last {length / DAY:g} days. 'effort' is the number of days in each on which "
        "a device was running."
    )
    return draft


def _occasion_seconds(occasion: Any) -> int:
    try:
        if isinstance(occasion, str) and not occasion.replace(".", "").isdigit():
            text = re.sub(r"w(eeks?)?$", "W", re.sub(r"d$", "D", occasion.lower()))
            seconds = pd.Timedelta(text).total_seconds()
        elif isinstance(occasion, timedelta | np.timedelta64):
            seconds = pd.Timedelta(occasion).total_seconds()
        else:
            seconds = float(occasion) * DAY
    except (TypeError, ValueError, OverflowError):
        seconds = np.nan
    in_months = str(occasion).endswith("M")  # pandas would read them as minutes
    if in_months or not 1 <= seconds <= 1e10:
        raise SurveyError(f"Give a length like occasion='7D', '12h' or 7 (days), not {occasion!r}.")
    return round(seconds)


def _origins(placed: Deployments, start: Any) -> np.ndarray:
    """Return the moment at which the first occasion of each site begins."""
    first = pd.Series(placed.start).groupby(placed.site).min().to_numpy()
    if start == "site":
        return first
    if start == "survey":
        return np.full_like(first, first.min())
    table = load({"start": [start]}, "start= ('site', 'survey' or a date)", placed.table.options)
    return np.full_like(first, require(table, "start", placed.clock.read(table, "start")[0])[0])


def _pieces(spans: Spans, length: int, visits: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut spans at the edges of occasions. Return each piece's span, cell and seconds."""
    first = spans.start // length
    counts = np.maximum((spans.end - 1) // length - first + 1, 0)
    if counts.sum() > MAX_CELLS:
        check_size(len(counts), counts.mean(), "Here each deployment counts as a site.")
    span = np.repeat(np.arange(len(counts)), counts)
    visit = np.arange(len(span)) - (counts.cumsum() - counts - first)[span]
    seconds = np.minimum(spans.end[span], (visit + 1) * length) - np.maximum(
        spans.start[span], visit * length
    )
    return span, spans.owner[span] * visits + visit, seconds


def _link(records: Table, placed: Deployments, site: Any) -> tuple[np.ndarray, np.ndarray]:
    """Number what both tables name, be it deployment, device or site, for the rows of each."""
    table = placed.table
    if placed.id_column and (column := records.find(DEPLOYMENT_NAMES)):
        pairs = [(placed.id_column, column)]
    else:
        names = [key(placed.site_column), *SITE_NAMES, *OTHER_SITE_NAMES, *DEVICE_NAMES]
        column = records.need(names, site, "site")
        pairs = [(table.find([key(column)]) or placed.site_column, column)]
        device, theirs = (
            table.find(DEVICE_NAMES, taken=pairs[0]),
            records.find(DEVICE_NAMES, taken=pairs[0]),
        )
        if device and theirs:
            pairs.append((device, theirs))
    units, found = np.zeros(len(table), int), np.zeros(len(records), int)
    for ours, column in pairs:
        codes, known = pd.factorize(Cells(table, ours).ids())
        cells = Cells(records, column)
        positions = match(known, cells.texts)[cells.codes]
        units, combinations = pd.factorize(units * len(known) + codes)
        found = pd.Index(combinations).get_indexer(found * len(known) + positions)
        if (lost := (positions < 0) | (found < 0)).any():
            hint = suggest(cells.texts[cells.codes[lost.argmax()]], known[:10_000])
            raise cells.error(
                lost, f"has no deployment in {table.name}.{hint} Correct it, or add the deployment."
            )
    return units, found


def _locate(
    records: Table, whole: Table, placed: Deployments, site: Any, time: Any, length: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the site and moment of the records that were made while their device was running."""
    units, unit = _link(records, placed, site)
    column = records.need(_TIME_NAMES, time, "time")
    zones = np.empty(units.max() + 1)
    zones[units] = placed.zones
    hours = records.find(["time"], taken=[column])
    seconds, _, timed = placed.clock.read(records, column, hours, whole, zones[unit])
    first = require(records, column, seconds)
    if length < DAY and not timed.all():
        raise records.error(
            timed.argmin(),
            column,
            "there is no time of day. Add it, or use occasions of a day or more.",
        )
    # A bare date stands for the last moment of that day at which the device was running.
    last = np.where(timed, first, first + DAY - 1)
    running = placed.running
    spans = covered(running._replace(owner=units[running.owner]))
    span = np.searchsorted(sort_key(spans.owner, spans.start), sort_key(unit, last), "right") - 1
    in_time = np.where(timed, first <= spans.end[span], first < spans.end[span])
    inside = (span >= 0) & (spans.owner[span] == unit) & in_time
    if not inside.all():
        outside = np.flatnonzero(~inside)
        message = (
            f"{records.name}, {records.rows(outside)}: the record lies outside its deployment "
            f"or in a problem period (first: {records.frame[column].iloc[outside[0]]}). "
            f"Check the dates here and in {placed.table.name}."
        )
        records.options.warn(f"{message} Records left out: {len(outside):,} of {len(inside):,}.")
    site_of = np.zeros(units.max() + 1, int)
    site_of[units] = placed.site
    if (moved := site_of[units] != placed.site).any():
        raise placed.table.error(
            moved.argmax(),
            placed.site_column,
            "the name by which records refer to this row is also used at another site. "
            "Give both tables a deploymentID.",
        )
    return site_of[unit[inside]], np.minimum(last, spans.end[span] - 1)[inside]


def _add_covariates(draft: Draft, placed: Deployments, main: np.ndarray) -> None:
    """Keep the other columns of the deployments: by site if they can be, or else by occasion."""
    first = np.unique(placed.site, return_index=True)[1]
    for name in placed.table.columns:
        if name not in placed.used:
            values = read_covariate(Cells(placed.table, name), name)
            codes = pd.factorize(values)[0]
            name = f"deployment_{name}" if name in draft.by_visit else name
            if (codes == codes[first][placed.site]).all():
                draft.by_site[name] = values[first]
            else:
                draft.by_visit[name] = take(values, main, allow_fill=True)
