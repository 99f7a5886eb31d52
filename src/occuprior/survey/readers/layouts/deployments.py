"""When and where devices were running."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from occuprior.errors import SurveyError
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


class Deployments:
    """A table with a row for each time that a device was put out."""

    def __init__(self, table: Table, clock: Clock, site: Any, start: Any, end: Any) -> None:
        self.table, self.clock = table, clock
        self.used = {""}
        names = [*SITE_NAMES, "locationname", *OTHER_SITE_NAMES, *DEPLOYMENT_NAMES, *DEVICE_NAMES]
        self.site_column = table.need(names, site, "site")
        self.id_column = table.find(DEPLOYMENT_NAMES)
        self.site, self.sites = pd.factorize(self._site_ids())
        self.used |= {self.site_column, self.id_column or ""}

        columns = table.need(_STARTS, start, "setup"), table.need(_ENDS, end, "retrieval")
        first, last, self.zones = self._period(*columns)
        self.start, self.end = require(table, columns[0], first), require(table, columns[1], last)
        if (long := self.end - self.start > MAX_YEARS * 365.25 * DAY).any():
            raise table.error(
                long.argmax(),
                columns[1],
                f"the deployment from {table.frame[columns[0]].iloc[int(long.argmax())]} to "
                f"{table.frame[columns[1]].iloc[int(long.argmax())]} is past the limit of "
                f"{MAX_YEARS} years. Correct the year.",
            )
        self.running = self._without_problems()
        if not len(self.running.owner):
            raise SurveyError(f"{table.name}: no device was running at any time.")

    def _site_ids(self) -> pd.Index:
        # Camtrap DP may leave the location empty, and then has only a name or the deployment.
        frame = self.table.frame[[self.site_column]]
        if self.id_column:
            spare = dict.fromkeys(
                [self.site_column, self.table.find(["locationname"]), self.id_column]
            )
            options = [Cells(self.table, column) for column in spare if column]
            ids = pd.Series("", index=frame.index)
            for cells in options:
                ids = ids.where(ids != "", cells.texts.array.take(cells.codes))
            frame = ids.to_frame(self.site_column)
        return Cells(
            Table(frame, self.table.name, self.table.options, self.table.is_file), self.site_column
        ).ids()

    def _period(self, start: str, end: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return starts, ends and zones. A last day without a time counts in full."""
        read = []
        for column in (start, end):
            time = self.table.find([key(column).removesuffix("date") + "time"], taken=[column])
            self.used |= {column, time or ""}
            read.append(self.clock.read(self.table, column, time))
        (first, zones, _), (last, _, timed) = read
        last = np.where(timed, last, last + DAY)
        if (backwards := np.where(timed, last < first, last <= first)).any():
            raise self.table.error(
                backwards.argmax(), end, f"this is earlier than {start!r}. Correct one of them."
            )
        return first, last, zones

    def _without_problems(self) -> Spans:
        table, owner = self.table, np.arange(len(self.table))
        parts = [(owner, self.start, self.end)]
        for column in table.columns:
            if found := re.fullmatch(r"(problem\d*)(from|to)", key(column)):
                partner = table.find([found[1] + ("to" if found[2] == "from" else "from")])
                if partner is None:
                    raise SurveyError(
                        f"{table.name}: column {column!r} needs both a _from and a _to column."
                    )
                if found[2] == "to":
                    continue
                first, last, _ = self._period(column, partner)
                given = np.flatnonzero(~np.isnan(first) | ~np.isnan(last))
                if len(given):
                    part = table.take(given)
                    first, last = (
                        require(part, column, first[given]),
                        require(part, partner, last[given]),
                    )
                    if (apart := (last < self.start[given]) | (first > self.end[given])).any():
                        raise part.error(
                            apart.argmax(),
                            column,
                            "the problem lies outside its deployment. Correct the dates.",
                        )
                    parts.append((given, first, last))
        spans = Spans(*map(np.concatenate, zip(*parts, strict=True)))
        return covered(spans, np.where(np.arange(len(spans.owner)) < len(owner), 1, -1))
