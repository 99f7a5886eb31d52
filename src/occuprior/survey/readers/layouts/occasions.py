"""The time that devices ran, cut into seasons, samples and occasions."""

import math
import re
from datetime import time, timedelta
from typing import Any

import numpy as np
import pandas as pd

from occuprior.errors import SurveyError
from occuprior.survey.limits import MAX_CELLS, check_size
from occuprior.survey.readers import keys
from occuprior.survey.readers.keys import Key
from occuprior.survey.readers.layouts.deployments import Deployments, Spans, covered, require
from occuprior.survey.readers.sources.files import load
from occuprior.survey.readers.values.cells import Cells
from occuprior.survey.readers.values.dates import CLOCK, DAY, read_clock


def occasion_seconds(occasion: Any) -> int:
    """Read the length of an occasion."""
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


def _runs(first: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Count on from each of `first`. Return which run each number is in, and the numbers."""
    run = np.repeat(np.arange(len(counts)), counts)
    return run, np.arange(len(run)) - (counts.cumsum() - counts - first)[run]


def _by_year(spans: Spans, ahead: np.ndarray) -> tuple[Spans, np.ndarray]:
    """Cut spans at each New Year, on clocks that are so far `ahead`. Return their years too."""
    ahead = ahead[spans.owner]
    first, last = (
        (moments + ahead).astype("datetime64[s]").astype("datetime64[Y]").astype("int64")
        for moments in (spans.start, np.maximum(spans.end - 1, spans.start))
    )
    span, year = _runs(first, last - first + 1)
    start, end = (
        years.astype("datetime64[Y]").astype("datetime64[s]").astype("int64") - ahead[span]
        for years in (year, year + 1)
    )
    start, end = np.maximum(spans.start[span], start), np.minimum(spans.end[span], end)
    return Spans(spans.owner[span], start, end), year + 1970


def _pieces(spans: Spans, length: int, visits: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut spans at the edges of occasions. Return each piece's span, cell and seconds."""
    first = spans.start // length
    counts = np.maximum((spans.end - 1) // length - first + 1, 0)
    if counts.sum() > MAX_CELLS:
        check_size(len(counts), counts.mean(), "Here each deployment counts as a site.")
    span, visit = _runs(first, counts)
    seconds = np.minimum(spans.end[span], (visit + 1) * length) - np.maximum(
        spans.start[span], visit * length
    )
    return span, spans.owner[span] * visits + visit, seconds


class Schedule:
    """A row for each site, season and sample in which a device was out.

    Attributes
    ----------
    periods, running : Spans
        When each deployment was out, and when it ran. None crosses from one row to another.
    period_row, running_row : arrays
        The row of each of those.
    keys : dict of Key
        The site of each row, and any season and sample.
    columns : dict
        The columns of the deployments that gave the seasons and samples.
    """

    def __init__(self, placed: Deployments, season: Any, order: Any, sample: str | None) -> None:
        self.placed, table = placed, placed.table
        self.periods = Spans(np.arange(len(table)), placed.start, placed.end)
        self.running, period = placed.running, placed.running.owner
        self.columns: dict[str, str] = {}
        self.time_of_day: str | None = None
        self.sample_ids: str | None = None  # their column, if samples were numbered within sites
        seasons: Key | None
        if season == "year" and table.find(["year"]) is None:
            seasons, period = self._split_years(order)
        else:
            sites, moments = Key(placed.site, placed.sites), placed.start + placed.ahead
            seasons, column = keys.read_seasons(table, season, order, sites, moments.astype(float))
            self.columns |= {"season": column} if column else {}
        found = {"site": Key(placed.site[self.periods.owner], placed.sites)}
        if seasons is not None:
            found["season"] = seasons
        elif season is None:
            self._refuse_long_gaps()
        self._groups = keys.combined(*found.values())  # these share their occasions
        if sample:
            found["sample"] = self._samples(sample, found["site"].codes)
        _, self.first, self.period_row = np.unique(
            keys.combined(*found.values()), return_index=True, return_inverse=True
        )
        self.running_row = self.period_row[period]
        self.keys = {axis: each.take(self.first) for axis, each in found.items()}

    def _split_years(self, order: Any) -> tuple[Key, np.ndarray]:
        """Return the year of each period, and the period of each running span."""
        placed = self.placed
        self.periods, years = _by_year(self.periods, placed.ahead)
        self.running, running_years = _by_year(self.running, placed.ahead)
        if len(years) > len(placed.table):
            placed.table.options.note(
                "Deployments were cut at New Year. To keep a winter together, give them a column "
                "of seasons, and name it with season=."
            )
        first = np.searchsorted(self.periods.owner, self.running.owner)
        labels, codes = np.unique(years, return_inverse=True)
        seasons = keys.order_seasons(Key(codes, pd.Index(labels)), placed.table, order)
        return seasons, first + running_years - years[first]

    def _samples(self, column: str, sites: np.ndarray) -> Key:
        found = keys.read_labels(self.placed.table, column, "sample").take(self.periods.owner)
        if keys.are_ids(found, sites) or keys.are_ids(found, self._groups):
            self.sample_ids = column
            return keys.rank_within(found.codes, self._groups)
        self.columns["sample"] = column
        return found

    def _refuse_long_gaps(self) -> None:
        placed = self.placed
        site, start, end = covered(self.running._replace(owner=placed.site[self.running.owner]))
        if (far := (site[1:] == site[:-1]) & (start[1:] - end[:-1] > keys.LONGEST_GAP)).any():
            gap = far.argmax()
            before, after = (np.datetime64(int(t // DAY), "D") for t in (end[gap], start[gap + 1]))
            raise SurveyError(
                f"{placed.table.name}: no device ran at site {placed.sites[site[gap]]!r} between "
                f"{before} and {after}, so its occupancy may have changed. Say which deployments "
                "belong together with season=, such as a column or 'year', or pool them with "
                "season=False."
            )
        if (end - start[np.searchsorted(site, site)] > 366 * DAY).any():
            placed.table.options.note(
                "Some sites were watched for over a year, which was taken as one closed season. "
                "Give season='year' to split it."
            )

    def origins(self, start: Any) -> np.ndarray:
        """Return the moment at which the first occasion of each row begins."""
        placed, periods = self.placed, self.periods
        text = start.isoformat() if isinstance(start, time) else str(start).strip()
        found = re.fullmatch(rf"(?i)(site|survey)?[ ,]*({CLOCK.removeprefix('(?i)')})?", text)
        seasons = self.keys.get("season")
        if not found or not text:
            if seasons is not None and len(seasons.labels) > 1:
                raise SurveyError(
                    f"Occasions start afresh in each season, so start= cannot be {start!r}. "
                    "Give 'site', 'survey' or a time of day."
                )
            name = "start= ('site', 'survey', a time of day or a date)"
            table = load({"start": [start]}, name, placed.table.options)
            moment = require(table, "start", placed.clock.read(table, "start").clock)[0]
            return np.full(len(self.first), moment)
        self.time_of_day = found[2]
        moments = self._at_time_of_day(found[2]) if found[2] else periods.start
        groups = self._groups
        if (found[1] or "").lower() == "survey":
            groups = 0 * groups if seasons is None else seasons.codes[self.period_row]
        # A deployment that was left out sets no occasions, unless it is alone.
        usable = pd.Series(moments).where(placed.usable[periods.owner])
        first = usable.groupby(groups).transform("min").fillna(pd.Series(moments))
        return first.to_numpy("int64")[self.first]

    def _at_time_of_day(self, text: str) -> np.ndarray:
        """Return when the occasion begins in which each period starts."""
        placed, (owner, start, _) = self.placed, self.periods
        table = load({"start": [text]}, "start=", placed.table.options)
        hour = int(read_clock(Cells(table, "start"))[0]) % DAY
        since = (start + placed.ahead[owner]) % DAY
        # A device with only a set-up date did not run through the night before.
        bare = ~placed.start_timed[owner] & (start == placed.start[owner])
        return np.where(bare, start - since + hour, start - (since - hour) % DAY)


class Occasions:
    """The grid of rows and occasions, and how long devices ran in each cell."""

    def __init__(self, schedule: Schedule, length: int, start: Any, species: int) -> None:
        running, row, table = schedule.running, schedule.running_row, schedule.placed.table
        self.origin = origin = schedule.origins(start)
        spans = Spans(row, np.maximum(running.start - origin[row], 0), running.end - origin[row])
        if spans.end.max() <= 0:
            raise SurveyError(f"start={start!r} is after the end of every deployment.")
        self.visits = visits = math.ceil(spans.end.max() / length)
        longest = table.rows(running.owner[[spans.end.argmax()]])
        others = {f"{axis}s": len(each.labels) for axis, each in schedule.keys.items()}
        check_size(
            others.pop("sites"),
            visits,
            f"Check the dates in {table.name}, {longest}, or use longer occasions.",
            **others | ({"species": species} if species > 1 else {}),
        )
        size = len(origin) * visits

        span, cells, seconds = _pieces(spans, length, visits)
        self.device_days = np.bincount(cells, seconds, size) / DAY
        self.main = np.full(size, -1)  # the deployment that ran longest in each cell
        order = np.argsort(seconds, kind="stable")
        self.main[cells[order]] = running.owner[span[order]]

        live = spans.end > 0
        _, cells, seconds = _pieces(covered(Spans(*(x[live] for x in spans))), length, visits)
        self.effort = np.bincount(cells, seconds, size) / DAY
