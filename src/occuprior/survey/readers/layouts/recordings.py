"""The times and places of a sound classifier's records, which name a recording and an offset."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from occuprior.errors import SurveyError, listing
from occuprior.survey.readers.table import Table
from occuprior.survey.readers.values.cells import Cells
from occuprior.survey.readers.values.sites import match

_FILE_NAMES = [
    "beginpath", "filepath", "file", "infile", "path", "beginfile", "filename", "recording",
    "input",
]  # fmt: skip
# Raven's "Begin Time (s)" is not among these: in a combined table it runs on across recordings.
_OFFSET_NAMES = ["fileoffsets", "starts", "offset", "offsets", "startsec", "startseconds"]
_STAMP = re.compile(
    r"(?<!\d)((?:19|20)\d\d)-?(\d\d)-?(\d\d)[_T$ -]?(\d\d)[-_:]?(\d\d)[-_:]?(\d\d)(?!\d)"
    r"(Z|(?:\+(?:0\d|1[0-4])|-(?:0\d|1[0-2]))(?:00|30|45)(?!\d))?"
)


def offset_column(records: Table, offset: Any) -> str | None:
    """Return the column of seconds into the recording, if there is one."""
    if offset is False:
        return None
    if column := records.find(_OFFSET_NAMES, offset):
        return column
    column = records.find(["start", "starttime"])
    if column and records.find(_FILE_NAMES):
        first = Cells(records.take(np.arange(min(len(records), 100))), column)
        return column if (first.distinct_numbers[~first.gaps] < 1e6).all() else None
    return None


def read_offsets(records: Table, column: str) -> np.ndarray:
    """Read whole seconds into the recording."""
    cells = Cells(records, column)
    seconds = cells.numbers()
    if (wrong := ~((seconds >= 0) & (seconds < 1e8))).any():
        raise cells.error(wrong, "is not a number of seconds into the recording. Correct it.")
    return np.floor(seconds)


def recording_column(records: Table) -> str | None:
    return records.find(_FILE_NAMES)


def _parts(path: str) -> list[str]:
    return re.split(r"[/\\]", path)


def with_start_times(records: Table) -> tuple[Table, str]:
    """Write, in place of each recording's name, the time that it holds. Return that column."""
    if (column := recording_column(records)) is None:
        raise SurveyError(
            f"{records.name} has seconds into a recording, but neither its file nor its time. "
            "Add a column 'File', or name the column of the recordings' start times with time=."
        )
    cells = Cells(records, column)
    stamps = [_STAMP.findall(_parts(path)[-1]) for path in cells.texts.tolist()]
    if (unclear := np.array([len(found) != 1 for found in stamps])).any():
        raise cells.error(
            unclear[cells.codes],
            "does not say when the recording began, as R1_20240502_040000.wav does. Add a column "
            "of those times, and name it with time=.",
        )
    times = pd.Categorical(["{}-{}-{} {}:{}:{}{}".format(*found[0]) for found in stamps])
    frame = records.frame[[column]].assign(**{column: times.take(cells.codes)})
    return replace(records, frame=frame), column


def _labels(path: str) -> list[str]:
    """Return the folders of a path, and each way to cut a name off the front of its file."""
    *folders, name = _parts(path)
    stamp = _STAMP.search(name)
    front = name[: stamp.start()] + "_" if stamp else name
    return [*folders, *(front[: cut.start()] for cut in re.finditer(r"[_. -]", front))]


def places(records: Table, column: str, known: pd.Index) -> np.ndarray:
    """Find the one ID that each record's path holds, or -1."""
    cells = Cells(records, column)
    codes, paths = cells.codes, cells.texts.tolist()
    if folder := records.find(["folder"]):  # Kaleidoscope's layout
        folders = Cells(records, folder)
        codes, pairs = pd.factorize(folders.codes * len(paths) + codes)
        above = folders.texts.tolist()
        paths = [f"{above[pair // len(paths)]}/{paths[pair % len(paths)]}" for pair in pairs]
    labels = pd.Series(map(_labels, paths)).explode().fillna("").astype("str")
    found = pd.Series(match(known, labels), labels.index)
    hits = found[found >= 0].groupby(level=0)
    return (
        hits.first()[hits.nunique() == 1]
        .reindex(range(len(paths)), fill_value=-1)
        .to_numpy()[codes]
    )


def unplaced(records: Table, column: str, lost: np.ndarray, known: pd.Index) -> SurveyError:
    """Say that a path names no device, or several."""
    return Cells(records, column).error(
        lost,
        f"does not name exactly one of {listing(known)}, as a folder or at the front of the file's "
        "name. Add a column of sites, and name it with site=.",
    )
