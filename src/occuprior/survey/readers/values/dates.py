"""Dates and times. One table has one order of day and month, and it is never guessed."""

import re
from contextlib import suppress
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd

from occuprior.errors import SurveyError
from occuprior.survey.readers.table import AmbiguityError, Table
from occuprior.survey.readers.values.cells import Cells, as_text

DAY = 86_400
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = f"(?:{'|'.join(_MONTHS)})[a-z]*"
# camtrapR heads an occasion with its first and last day. It is dated by the first.
DATE_RANGE = r"(\d{4}-\d\d-\d\d)(?: ?[_/–-] ?| to )\d{4}-\d\d-\d\d(?:\(?\+\d+h\)?)?"
# Recorders put the time in a file name, where no colon is allowed: 20240502_040000.
_STAMP = (
    r"((?:19|20)\d\d)-?(0[1-9]|1[0-2])-?([0-3]\d)[_T -]([0-2]\d)[-_.]?([0-5]\d)[-_.]?([0-5]\d)(Z?)"
)
DATE = (
    r"(?i)(?:\d{4}[-/.:] ?\d\d?[-/.:] ?\d\d?\.?|\d\d?[-/.] ?\d\d?[-/.] ?\d{4}"
    r"|\d\d?/\d\d?/\d\d|(?:0[1-9]|[12]\d|3[01])\.(?:0[1-9]|1[0-2])\.\d\d"
    rf"|\d\d?[-. /]*{_MONTH}[-., /]*\d\d(?:\d\d)?|{_MONTH}\.? \d\d?,? \d{{4}})(?:[ T,]+\d\d?:.*)?"
    + re.sub(r"(?<!\\)\((?!\?)", "(?:", f"|{DATE_RANGE}|{_STAMP}")  # without their groups
)
CLOCK = r"(?i)(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)? ?(?:([ap])\.?m\.?)?"
_TIME = re.compile(CLOCK + r" ?(?:(z|utc|gmt)|(?:utc|gmt)?([+-])(\d\d):?(\d\d)?)?")
_YEAR_LAST = r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)\b"
_EPOCH = date(1970, 1, 1).toordinal()
_SPREADSHEET_EPOCH = date(1899, 12, 30).toordinal() - _EPOCH


class Moments(NamedTuple):
    """Clock readings in seconds since 1970, NaN for gaps."""

    clock: np.ndarray
    offset: np.ndarray  # seconds ahead of UTC, NaN if no zone is given
    timed: np.ndarray  # False for a bare date

    def datetimes(self) -> np.ndarray:
        """Return the local dates and times."""
        gaps = np.isnan(self.clock)
        seconds = np.where(gaps, 0, self.clock).astype("int64").astype("datetime64[s]")
        return np.where(gaps, np.datetime64("NaT", "s"), seconds).astype("datetime64[us]")


def read_moments(table: Table, column: str, whole: Table | None = None) -> Moments:
    """Read a column of dates, with or without times. `whole` is the table before any selection."""
    table.check_single(column)
    values = table.frame[column]
    if values.dtype.kind == "M":
        values = pd.Series(pd.DatetimeIndex(values))  # Arrow's dates have no zone to ask for
        clock = _seconds(values.dt.tz_localize(None))
        if values.dt.tz:
            offset = clock - _seconds(values.dt.tz_convert(None))
            return Moments(clock, offset, np.ones(len(clock), bool))
        timed = (clock % DAY > 0).any()
        return Moments(clock, np.full(len(clock), np.nan), np.full(len(clock), timed))

    # Millions of distinct moments are a few distinct days and a few distinct times of day.
    texts = as_text(values).str.strip().reset_index(drop=True)
    colons = texts.str.find(":", 8).to_numpy()
    if (stamps := (colons < 0) & (texts.str.len() >= 15).to_numpy()).any():
        written = texts[stamps].str.replace(f"^{_STAMP}$", r"\1-\2-\3 \4:\5:\6\7", regex=True)
        texts = texts.mask(stamps, written)
        colons = texts.str.find(":", 8).to_numpy()
    clock, offset = np.empty(len(texts)), np.full(len(texts), np.nan)
    timed = colons > 0
    order: list[bool] = []
    for colon in pd.unique(colons):
        rows = np.flatnonzero(colons == colon)
        part = texts if len(rows) == len(texts) else texts.iloc[rows]
        codes, days = pd.factorize(part.str.slice(0, colon - 2) if colon > 0 else part)
        if not order and any(_two_ways(day) for day in days):
            order.append(_day_first(whole or table, column))
        gaps = days.str.lower().isin(table.options.gaps)
        seconds = np.array([_day(day, *order) for day in days.tolist()])
        clock[rows] = np.where(gaps, np.nan, seconds)[codes]
        if colon > 0:
            times, zones = _times(part.str.slice(colon - 2))
            clock[rows] += times
            offset[rows] = zones
        if (wrong := np.isnan(clock[rows]) & ~gaps[codes]).any():
            raise table.error(
                rows[wrong.argmax()],
                column,
                f"{part.iloc[int(wrong.argmax())][:60]!r} is not a date in the order of the "
                "others. Write it like 2024-05-31 or 2024-05-31 14:30.",
            )
    return Moments(clock, offset, timed | (clock % DAY > 0))


def read_clock(cells: Cells) -> np.ndarray:
    """Read times of day, in seconds since midnight."""
    seconds = _times(cells.texts)[0]
    if (wrong := np.isnan(seconds) & ~cells.gaps).any():
        raise cells.error(wrong[cells.codes], "is not a time of day. Write it like 14:30.")
    return seconds[cells.codes]


def _seconds(values: pd.Series) -> np.ndarray:
    return np.where(values.isna(), np.nan, values.to_numpy("datetime64[s]").astype(float))


def _two_ways(text: str) -> bool:
    found = re.match(_YEAR_LAST, text)
    return bool(found and int(found[1]) != int(found[2]))


def _day_first(table: Table, column: str) -> bool:
    if table.options.dayfirst is not None:
        return table.options.dayfirst
    orders: set[bool] = set()
    for name in dict.fromkeys([column, *table.columns]):
        values = table.frame[name]
        sample = values.dropna().head(1000)
        if name != column and not as_text(sample).str.strip().str.fullmatch(DATE).any():
            continue
        heads = pd.Series(as_text(values).str.strip().str.slice(0, 12).unique())
        heads = heads[heads.str.match(_YEAR_LAST)]
        parts = heads.str.extract(_YEAR_LAST).astype(int)
        orders |= {first for first, part in ((True, 0), (False, 1)) if (parts[part] > 12).any()}
    if len(orders) == 1:
        return orders.pop()
    texts = as_text(table.frame[column]).str.strip()
    row = next(row for row, text in enumerate(texts) if _two_ways(text))
    cause = "the table has dates in both orders" if orders else "no date in the table settles it"
    raise table.error(
        row,
        column,
        f"does {texts.iloc[row]!r} have the day or the month first? As {cause}, "
        "give dayfirst=True or dayfirst=False, or write dates like 2024-05-31.",
        AmbiguityError,
    )


def _day(text: str, dayfirst: bool = True) -> float:
    text = text.lower().rstrip("t,. ")
    if found := re.fullmatch(DATE_RANGE, text):
        text = found[1]
    if re.fullmatch(r"[2-6]\d{4}(\.\d+)?", text):
        return round((float(text) + _SPREADSHEET_EPOCH) * DAY)
    if found := re.fullmatch(r"(\d{4})[-/.:] ?(\d\d?)[-/.:] ?(\d\d?)", text) or re.fullmatch(
        r"(\d{4})(\d\d)(\d\d)", text
    ):
        year, month, day = map(int, found.groups())
    elif found := re.fullmatch(_YEAR_LAST, text):
        day, month, year = map(int, found.groups())
        day, month = (day, month) if dayfirst else (month, day)
    elif re.fullmatch(DATE, text) and (found := re.search(_MONTH, text)):
        month = _MONTHS.index(found[0][:3]) + 1
        day, year = map(int, re.findall(r"\d+", text))
    else:
        return np.nan
    if year < 100:
        year += 2000 if year < 69 else 1900
    with suppress(ValueError):
        return (date(year, month, day).toordinal() - _EPOCH) * DAY
    return np.nan


def _times(texts: pd.Series) -> np.ndarray:
    if texts.head(100).str.contains(r"\.\d").any():
        texts = texts.str.replace(r"\.\d+", "", regex=True)
    codes, distinct = pd.factorize(texts)
    return np.array([_time(text) for text in distinct.tolist()]).T[:, codes]


def _time(text: str) -> tuple[float, float]:
    if not (found := _TIME.fullmatch(text.lower().lstrip("t "))):
        return np.nan, np.nan
    hour, minute, second = int(found[1]), int(found[2]), int(found[3] or 0)
    if hour > (12 if found[4] else 24) or minute > 59 or second > 60:
        return np.nan, np.nan
    if found[4]:
        hour = hour % 12 + (12 if found[4] == "p" else 0)
    offset = 0 if found[5] else np.nan
    if found[6]:
        sign = -1 if found[6] == "-" else 1
        offset = sign * (int(found[7]) * 3600 + int(found[8] or 0) * 60)
    return hour * 3600 + minute * 60 + second, offset


def in_zone(moments: Moments, timezone: str) -> Moments:
    """Give a zone to the moments that have none."""
    try:
        # A repeated hour is taken as summer time.
        local = pd.Series(moments.datetimes()).dt.tz_localize(
            timezone, ambiguous=np.ones(len(moments.clock), bool), nonexistent="shift_forward"
        )
    except (KeyError, ValueError, TypeError):
        raise SurveyError(
            f"{timezone!r} is not a time zone. Write it like 'Europe/Zurich' or '+02:00'."
        ) from None
    offset = moments.clock - _seconds(local.dt.tz_convert(None))
    return moments._replace(offset=np.where(np.isnan(moments.offset), offset, moments.offset))
