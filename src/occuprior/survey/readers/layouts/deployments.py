"""When and where devices were running."""

import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from occuprior.errors import SurveyError, listing
from occuprior.survey.limits import MAX_YEARS
from occuprior.survey.readers.table import OTHER_SITE_NAMES, SITE_NAMES, Table, key
from occuprior.survey.readers.values.cells import Cells
from occuprior.survey.readers.values.dates import DAY, Moments, in_zone, read_clock, read_moments

DEPLOYMENT_NAMES = ("deploymentid", "deployment")
DEVICE_NAMES = ("camera", "cameraid", "recorder", "recorderid", "device", "deviceid")
_STARTS = [
    "deploymentstart", "setupdate", "setup", "start", "startdate", "startdatetime", "deployed",
    "from",
]  # fmt: skip
_ENDS = [
    "deploymentend", "retrievaldate", "retrieval", "end", "enddate", "enddatetime", "retrieved",
    "to",
]  # fmt: skip
CAMTRAP_MISSING = ["", "NA", "NaN", "nan"]
_ERA = 2**39  # more seconds than lie between the years 1 and 9999


class Spans(NamedTuple):
    """Stretches of time, in seconds, each belonging to a numbered owner."""

    owner: np.ndarray
    start: np.ndarray
    end: np.ndarray


def sort_key(owner: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Put all owners on one time line, one after the other."""
    return owner.astype("int64") * _ERA + seconds


def covered(spans: Spans, weights: Any = 1) -> Spans:
    """Return, in order and without overlap, the stretches in which weights add up to over 0."""
    weights = np.broadcast_to(weights, spans.owner.shape)
    owner, time = np.tile(spans.owner, 2), np.concatenate([spans.start, spans.end])
    order = np.lexsort((time, owner))
    owner, time = owner[order], time[order]
    level = np.concatenate([weights, -weights])[order].cumsum()
    on = np.flatnonzero((level[:-1] > 0) & (time[1:] > time[:-1]))
    return Spans(owner[on], time[on], time[on + 1])


def find_spans(
    spans: Spans, owner: np.ndarray, first: np.ndarray, last: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the latest of the ordered spans to begin by `last`, and whether it reaches `first`."""
    span = np.searchsorted(sort_key(spans.owner, spans.start), sort_key(owner, last), "right") - 1
    end = spans.end[span]
    reaches = np.where(last > first, first < end, first <= end)
    return span, (span >= 0) & (spans.owner[span] == owner) & reaches


@dataclass
class Clock:
    """Reads the times of all tables onto one scale, and refuses to mix zoned times with others."""

    timezone: str | None
    zoned: bool | None = None

    def seconds(self, moments: Moments, table: Table, column: str) -> np.ndarray:
        """Return instants if zones are known, and clock readings otherwise."""
        if self.timezone is not None:
            moments = in_zone(moments, self.timezone)
        given, zoned = ~np.isnan(moments.clock), ~np.isnan(moments.offset)
        if self.zoned is None and given.any():
            self.zoned = bool(zoned[given][0])
        if (odd := given & (zoned != self.zoned)).any():
            raise table.error(
                odd.argmax(),
                column,
                "some times have a time zone and others have none. Say where the clocks without "
                "one were set, as in timezone='Europe/Zurich' or timezone='+02:00'.",
            )
        return moments.clock - np.nan_to_num(moments.offset)

    def ahead(self, seconds: np.ndarray, zones: np.ndarray) -> np.ndarray:
        """Return how far local clocks are ahead of this scale: in `timezone`, or as written."""
        if self.timezone is None:
            return np.nan_to_num(zones).astype("int64")
        instants = pd.to_datetime(np.nan_to_num(seconds).astype("int64"), unit="s", utc=True)
        local = instants.tz_convert(self.timezone).tz_localize(None)
        return (local - instants.tz_localize(None)).total_seconds().to_numpy("int64")

    def read(
        self,
        table: Table,
        column: str,
        time: str | None = None,
        whole: Table | None = None,
        local: np.ndarray | None = None,
    ) -> Moments:
        """Read a date and perhaps a column of times. Bare dates are in the `local` zones."""
        moments = read_moments(table, column, whole)
        if time is not None and not moments.timed.all():
            seconds = np.where(moments.timed, np.nan, read_clock(Cells(table, time)))
            timed = moments.timed | ~np.isnan(seconds)
            moments = Moments(moments.clock + np.nan_to_num(seconds), moments.offset, timed)
        if local is not None and self.timezone is None:
            moments = moments._replace(offset=np.where(moments.timed, moments.offset, local))
        return moments._replace(clock=self.seconds(moments, table, column))


def require(table: Table, column: str, seconds: np.ndarray) -> np.ndarray:
    """Refuse gaps among dates."""
    if (gaps := np.isnan(seconds)).any():
        raise table.error(
            gaps.argmax(), column, "the date is missing. Fill it in, or delete the row."
        )
    return seconds.astype("int64")


class Period(NamedTuple):
    """A start and an end for each row of a table, NaN for gaps."""

    first: np.ndarray
    last: np.ndarray
    zones: np.ndarray
    first_timed: np.ndarray
    last_timed: np.ndarray
    starts_at_midnight: np.ndarray
    ends_at_midnight: np.ndarray  # written as 00:00:00, as software does where it has no time


class Deployments:
    """A table with a row for each time that a device was put out.

    Attributes
    ----------
    running : Spans
        When each row's device ran.
    partial_days : Spans
        Days on which it stopped or resumed at an hour that the table does not give. Each leads from
        the time when it surely ran, so that of a resumption leads backwards.
    usable : array
        False for the rows that were left out.
    """

    def __init__(self, table: Table, clock: Clock, site: Any, start: Any, end: Any) -> None:
        self.table, self.clock = table, clock
        self.used = {""}
        names = [*SITE_NAMES, "locationname", *OTHER_SITE_NAMES, *DEPLOYMENT_NAMES, *DEVICE_NAMES]
        self.site_column = table.need(names, site, "site")
        self.id_column = table.find(DEPLOYMENT_NAMES)
        self.site, self.sites = pd.factorize(self._site_ids())
        self.used |= {self.site_column, self.id_column or ""}
        self.project_column = self._projects(site)

        columns = table.need(_STARTS, start, "setup"), table.need(_ENDS, end, "retrieval")
        period = self._period(*columns)
        self.zones, self.start_timed = period.zones, period.first_timed
        self.start, endless = require(table, columns[0], period.first), np.isnan(period.last)
        if endless.all():
            require(table, columns[1], period.last)
        self.end = np.where(endless, self.start, period.last).astype("int64")
        self.ahead = clock.ahead(self.start, self.zones)
        if (long := self.end - self.start > MAX_YEARS * 365.25 * DAY).any():
            raise table.error(
                long.argmax(),
                columns[1],
                f"the deployment from {table.frame[columns[0]].iloc[int(long.argmax())]} to "
                f"{table.frame[columns[1]].iloc[int(long.argmax())]} is past the limit of "
                f"{MAX_YEARS} years. Correct the year.",
            )
        self.usable = ~endless
        self.running, self.partial_days = self._without_problems(period)
        self.leave_out(endless, f"it has no end in {columns[1]!r}")
        self._warn_of_faults()

    def leave_out(self, marks: np.ndarray, cause: str) -> None:
        """Take some deployments as visits that were not made."""
        if marks.any():
            self.table.options.warn(
                f"{self.table.name}, {self.table.rows(np.flatnonzero(marks))}: the deployment was "
                f"left out with its records, as {cause}."
            )
        self.usable &= ~marks
        self.running, self.partial_days = (
            Spans(*(values[self.usable[spans.owner]] for values in spans))
            for spans in (self.running, self.partial_days)
        )
        if not len(self.running.owner):
            raise SurveyError(f"{self.table.name}: no device was running at any time.")

    def extend(
        self, units: np.ndarray, unit: np.ndarray, first: np.ndarray, last: np.ndarray
    ) -> None:
        """Run each device through its partial days, as far as these records of its unit reach."""
        owner, sure, other = self.partial_days
        order = np.argsort(sort_key(unit, first))
        moments, first, last = sort_key(unit, first)[order], first[order], last[order]
        low, high = (
            np.searchsorted(moments, sort_key(units[owner], edge))
            for edge in (np.minimum(sure, other), np.maximum(sure, other))
        )
        owner, sure, other, low, high = (x[high > low] for x in (owner, sure, other, low, high))
        if not len(owner):
            return
        start = np.where(sure < other, sure, first[low])
        end = np.where(sure < other, np.minimum(last[high - 1] + 1, other), sure)
        joined = zip(self.running, (owner, start, end), strict=True)
        self.running = covered(Spans(*map(np.concatenate, joined)))
        np.maximum.at(self.end, owner, end)
        self.table.options.note(
            f"{self.table.name}, {self.table.rows(np.unique(owner))}: records show that the device "
            "ran for part of its last day, or of the first or last day of a problem. That counts."
        )

    def _site_ids(self) -> pd.Index:
        # Camtrap DP may leave the location empty, and then has only a name or the deployment.
        frame = self.table.frame[[self.site_column]]
        if self.id_column:
            spare = [self.site_column, self.table.find(["locationname"]), self.id_column]
            ids = pd.Series("", index=frame.index)
            for column in filter(None, dict.fromkeys(spare)):
                cells = Cells(self.table, column)
                texts = cells.texts
                if key(column) in ("locationid", "locationname"):
                    texts = texts.mask(texts.isin(CAMTRAP_MISSING), "")
                ids = ids.where(ids != "", texts.array.take(cells.codes))
            frame = ids.to_frame(self.site_column)
        return Cells(replace(self.table, frame=frame), self.site_column).ids()

    def _projects(self, site: Any) -> str | None:
        """Return the column of projects, if there are several: each chooses its own names."""
        column = self.table.find(["projectid"])
        if column is None or len((cells := Cells(self.table, column)).texts) == 1:
            return None
        shared = pd.Series(cells.codes).groupby(self.site).nunique().to_numpy() > 1
        if site is None and shared.any():
            raise SurveyError(
                f"{self.table.name}: several projects have sites {listing(self.sites[shared])}. "
                f"If they are the same places, give site={self.site_column!r}. If not, rename them."
            )
        return column

    def _warn_of_faults(self) -> None:
        table = self.table
        if column := table.find(["timestampissues"]):
            self._warn(Cells(table, column).counts > 0, column, "records may be in wrong occasions")
        if column := table.find(["camerafunctioning"]):
            cells = Cells(table, column)
            fine = cells.gaps | cells.texts.map(key).isin(["camerafunctioning", "functioning"])
            failed = ~np.asarray(fine)[cells.codes] & ~(cells.counts > 0)
            self._warn(failed, column, "the device may have stopped before the deployment's end")

    def _warn(self, marks: np.ndarray, column: str, risk: str) -> None:
        if len(rows := np.flatnonzero(marks & self.usable)):
            self.table.options.warn(
                f"{self.table.name}, {self.table.rows(rows)}: {column!r} reports a fault, so "
                f"{risk}. Correct the times, or leave those sites out."
            )

    def _period(self, start: str, end: str) -> Period:
        """Read starts and ends. A last day without a time counts in full."""
        read = []
        for column in (start, end):
            time = self.table.find([key(column).removesuffix("date") + "time"], taken=[column])
            self.used |= {column, time or ""}
            read.append(self.clock.read(self.table, column, time))
        (first, zones, first_timed), (last, last_zones, timed) = read
        last = np.where(timed, last, last + DAY)
        if (backwards := np.where(timed, last < first, last <= first)).any():
            raise self.table.error(
                backwards.argmax(), end, f"this is earlier than {start!r}. Correct one of them."
            )
        starts = (first + self.clock.ahead(first, zones)) % DAY == 0
        ends = timed & ((last + self.clock.ahead(last, last_zones)) % DAY == 0)
        # A frame's zoned timestamps are instants, whose zone need not be the one written down.
        ends &= not isinstance(self.table.frame[end].dtype, pd.DatetimeTZDtype)
        return Period(first, last, zones, first_timed, timed, starts, ends)

    def _problem_columns(self) -> list[tuple[str, str]]:
        pairs = []
        for column in self.table.columns:
            if found := re.fullmatch(r"(problem\d*)(from|to)", key(column)):
                partner = self.table.find([found[1] + ("to" if found[2] == "from" else "from")])
                if partner is None:
                    raise SurveyError(
                        f"{self.table.name}: column {column!r} needs both a _from and a _to column."
                    )
                if found[2] == "from":
                    pairs.append((column, partner))
        return pairs

    def _without_problems(self, whole: Period) -> tuple[Spans, Spans]:
        """Return when the devices ran, and their partial days."""
        owner = np.arange(len(self.table))
        parts = [(owner, self.start, self.end)]
        ended = whole.ends_at_midnight
        days = [(owner[ended], self.end[ended], self.end[ended] + DAY)]
        for column, partner in self._problem_columns():
            problem = self._period(column, partner)
            rows = np.flatnonzero(self.usable & ~(np.isnan(problem.first) & np.isnan(problem.last)))
            if not len(rows):
                continue
            part = self.table.take(rows)
            first = require(part, column, problem.first[rows])
            last = require(part, partner, problem.last[rows])
            start, end = self.start[rows], self.end[rows]
            if (apart := (last < start) | (first > end)).any():
                raise part.error(
                    apart.argmax(),
                    column,
                    "the problem lies outside its deployment. Correct the dates.",
                )
            parts.append((rows, first, last))
            for marks, sure, other in (
                (problem.starts_at_midnight[rows], first, first + DAY),
                (~problem.last_timed[rows] & (last - first > DAY), last, last - DAY),
            ):
                sure, other = np.clip(sure, start, end), np.clip(other, start, end)
                days.append((rows[marks], sure[marks], other[marks]))
        spans, partial = (Spans(*map(np.concatenate, zip(*x, strict=True))) for x in (parts, days))
        return covered(spans, np.where(np.arange(len(spans.owner)) < len(owner), 1, -1)), partial
