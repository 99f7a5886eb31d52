"""Which deployment each record comes from, and when it was made."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from occuprior.errors import SurveyError, suggest
from occuprior.survey.readers.layouts import recordings
from occuprior.survey.readers.layouts.deployments import (
    DEPLOYMENT_NAMES,
    DEVICE_NAMES,
    Deployments,
    require,
)
from occuprior.survey.readers.table import OTHER_SITE_NAMES, SITE_NAMES, Table, key
from occuprior.survey.readers.values.cells import Cells
from occuprior.survey.readers.values.dates import DAY
from occuprior.survey.readers.values.sites import match

_TIME_NAMES = [
    "datetimeoriginal", "eventstart", "timestamp", "datetime", "date", "eventdate", "time", "start",
    "starttime",
]  # fmt: skip


class Times(NamedTuple):
    """The unit of some records, and the first and last second at which each may have been made."""

    unit: np.ndarray
    first: np.ndarray
    last: np.ndarray


@dataclass
class Link:
    """Joins records to *units*: what both tables name, be it a deployment, a device or a site."""

    records: Table
    placed: Deployments
    site: Any
    sample: str | None
    time: Any
    offset: Any

    def __post_init__(self) -> None:
        table = self.placed.table
        self.units = np.zeros(len(table), int)  # of each deployment
        self.unit = np.zeros(len(self.records), int)  # of each record, or -1
        self._steps: list[tuple[str, pd.Index, np.ndarray]] = []
        self._recording: str | None = None
        for ours, column in self._pairs():
            ids = Cells(table, ours)
            codes, known = pd.factorize(ids.texts)
            known = pd.Index(known)
            if column == self._recording:
                positions = recordings.places(self.records, column, known)
            else:
                cells = Cells(self.records, column)
                positions = match(known, cells.texts)[cells.codes]
            self.units, pairs = pd.factorize(self.units * len(known) + codes[ids.codes])
            found = pd.Index(pairs).get_indexer(self.unit * len(known) + positions)
            self.unit = np.where(positions < 0, -1, found)
            self._steps.append((column, known, self.unit < 0))

    def _pairs(self) -> list[tuple[str, str]]:
        """Return the columns of the deployments and of the records that must agree."""
        records, placed, table = self.records, self.placed, self.placed.table
        if placed.id_column and (column := records.find(DEPLOYMENT_NAMES)):
            theirs = records.find(["projectid"])
            project = [(placed.project_column, theirs)] if placed.project_column and theirs else []
            return [*project, (placed.id_column, column)]
        names = [key(placed.site_column), *SITE_NAMES, *OTHER_SITE_NAMES, *DEVICE_NAMES]
        if records.find(names) is None and (path := recordings.recording_column(records)):
            self._recording = path
            records.options.note(f"The place of each record was read from the path in {path!r}.")
            return [(ours, path) for ours in self._named_in_paths(path)]
        column = records.need(names, self.site, "site")
        pairs = [(table.find([key(column)]) or placed.site_column, column)]
        for usual in [DEVICE_NAMES, *([[key(self.sample)]] if self.sample else [])]:
            device, theirs = table.find(usual, taken=pairs[0]), records.find(usual, taken=pairs[0])
            if device and theirs and (device, theirs) not in pairs:
                pairs.append((device, theirs))
        return pairs

    def _named_in_paths(self, path: str) -> list[str]:
        """Return the columns of the deployments that the paths of all recordings name."""
        placed, table = self.placed, self.placed.table
        columns = [placed.site_column, table.find(DEVICE_NAMES), self.sample, placed.id_column]
        shares = {
            column: np.mean(
                recordings.places(self.records, path, pd.Index(Cells(table, column).texts.unique()))
                >= 0
            )
            for column in dict.fromkeys(columns)
            if column
        }
        return [c for c in shares if shares[c] == 1] or [max(shares, key=shares.__getitem__)]

    def times(self, rows: np.ndarray) -> Times:
        """Read the times of some records, each of which must have a date and a deployment."""
        part = self.records.take(rows)
        for column, known, lost in self._steps:
            if not (lost := lost[rows]).any():
                continue
            if column == self._recording:
                raise recordings.unplaced(part, column, lost, known)
            cells = Cells(part, column)
            hint = suggest(cells.texts[cells.codes[lost.argmax()]], known[:10_000])
            raise cells.error(
                lost,
                f"has no deployment in {self.placed.table.name}.{hint} Correct it, or add the "
                "deployment.",
            )
        column, seconds, timed = self._read(part, self.unit[rows])
        first = require(part, column, seconds)
        return Times(self.unit[rows], first, np.where(timed, first, first + DAY - 1))

    def legible_times(self, rows: np.ndarray) -> Times:
        """Read the times of records that are not wanted themselves, and so need not be in order."""
        if len(rows):
            with suppress(SurveyError):
                _, seconds, timed = self._read(self.records.take(rows), self.unit[rows])
                dated = ~np.isnan(seconds)
                first = seconds[dated].astype("int64")
                return Times(self.unit[rows][dated], first, first + ~timed[dated] * (DAY - 1))
        return Times(*np.zeros((3, 0), "int64"))

    def _read(self, part: Table, unit: np.ndarray) -> tuple[str, np.ndarray, np.ndarray]:
        offset = recordings.offset_column(self.records, self.offset)
        taken, clocks, whole = [offset], part, self.records
        if offset and part.find(_TIME_NAMES, self.time, taken) is None:
            clocks, column = recordings.with_start_times(part)
            whole = clocks
        else:
            column = part.need(_TIME_NAMES, self.time, "time", taken)
            if offset and self.offset is None:
                raise SurveyError(
                    f"{part.name}: if {column!r} is when the recording began, give "
                    f"offset={offset!r}. If it is the time of the record, give offset=False."
                )
        zones = np.empty(self.units.max() + 1)
        zones[self.units] = self.placed.zones
        hours = clocks.find(["time"], taken=[column])
        seconds, _, timed = self.placed.clock.read(clocks, column, hours, whole, zones[unit])
        if offset:
            seconds = seconds + np.where(timed, recordings.read_offsets(part, offset), 0)
        return column, seconds, timed
