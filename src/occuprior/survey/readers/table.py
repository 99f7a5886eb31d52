"""A user's table, which remembers where it came from so that errors can point into it."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from occuprior.errors import DataWarning, SurveyError, listing, suggest, warn
from occuprior.wording import plural

MISSING = (
    "", "na", "nan", "n/a", "#n/a", "<na>", "nat", ".", "-", "–", "—",
    "#nv", "#n/d", "#n/b",  # #N/A, as spreadsheets write it in other languages
)  # fmt: skip
SITE_NAMES = [
    "site", "siteid", "sitename", "sitecode", "siteno", "sitenumber", "station", "stationid",
    "stationname", "plot", "plotid", "locationid", "localityid",
]  # fmt: skip
# These could be covariates too, so they name sites only if their values allow it.
OTHER_SITE_NAMES = [
    "location", "locationname", "placename", "id", "point", "pointid", "camname", "camera",
    "cameraid", "transect", "quadrat", "cell", "gridcell", "unit", "field", "name",
]  # fmt: skip
CONFIRMED_NAMES = ["confirmed", "verified", "validated"]

BLANKS = {"not detected": 0.0, "not surveyed": np.nan}


class AmbiguityError(SurveyError):
    """The table can be read in two ways, and one of its options says which."""


def key(text: object) -> str:
    """Reduce a name to its letters and digits, in lower case."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", str(text)).casefold())


def as_list(value: Any) -> list[Any]:
    """Accept one value where several may be given."""
    if value is None:
        return []
    return list(value) if pd.api.types.is_list_like(value) else [value]


@dataclass
class Options:
    """What the user said about the files of one survey, and what the reader has to say back."""

    encoding: str | None = None
    decimal: str | None = None
    dayfirst: bool | None = None
    missing: Any = None
    factors: Any = None
    blank: str | None = None
    marks: Any = None
    totals: bool | None = None
    notes: list[str] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        choices: dict[str, tuple[Any, ...]] = {
            "decimal": (".", ","),
            "dayfirst": (True, False),
            "blank": tuple(BLANKS),
            "totals": (True, False),
        }
        for name, allowed in choices.items():
            if getattr(self, name) not in (None, *allowed):
                raise SurveyError(f"{name} must be {allowed[0]!r} or {allowed[1]!r}.")
        marks = {} if self.marks is None else self.marks
        if not isinstance(marks, Mapping) or any(value not in (0, 1) for value in marks.values()):
            raise SurveyError(
                "marks must give 1 or 0 for each mark, as in marks={'ja': 1, 'nein': 0}. "
                "The code for a visit that was not made belongs in missing=."
            )
        self.marks = {
            unicodedata.normalize("NFC", str(mark)).strip().lower(): float(value)
            for mark, value in marks.items()
        }

    @property
    def gaps(self) -> list[str]:
        """Every way to write a missing value, in lower case."""
        return [*MISSING, *(str(code).lower() for code in as_list(self.missing))]

    def note(self, message: str) -> None:
        """Keep a remark with the survey."""
        if message not in self.notes:
            self.notes.append(message)

    def unreadable(self, name: str, error: SurveyError, remark: str = "") -> str:
        """Note a column that is no covariate, and return what a formula that uses it will say."""
        if isinstance(error, AmbiguityError):
            raise error  # the option is given to the reader, so now is the time to ask
        self.note(remark or f"{name!r} cannot be used as a covariate. {error}")
        return str(error)

    def warn(self, message: str) -> None:
        """Keep a remark with the survey, and say it now."""
        self.note(message)
        warn(message, DataWarning)


@dataclass
class Table:
    """Cells under their column names. The index holds a file's row numbers, or a frame's own."""

    frame: pd.DataFrame
    name: str
    options: Options
    is_file: bool = True
    headed: bool = True
    separator: str = ""
    index_column: str | None = None  # holds what was a frame's named index
    dropped: int = 0  # rows under the header that held something, but no data: totals, footnotes
    # By column, the label that stands over its heading, such as a season over its visits. Where
    # headings repeat under different labels, the columns are named "label.heading".
    over: dict[str, str] = field(default_factory=dict)
    repeated: frozenset[str] = frozenset()  # headings of several columns; the first is in `frame`
    typed: bool = False  # from text or a sheet, where people leave a blank for "not found"
    exported: bool = False  # written by a Survey, so every row is data and every gap a gap

    def __post_init__(self) -> None:
        if self.frame.empty:
            raise SurveyError(f"{self.name} has no data rows.")
        if (again := self.frame.columns.duplicated()).any():
            self.repeated |= frozenset(self.frame.columns[again])
            self.frame = self.frame.loc[:, ~again]
        self.columns: list[str] = self.frame.columns.tolist()

    def check_single(self, *columns: str) -> None:
        """Refuse to use a heading that several columns have."""
        if twice := [column for column in columns if column in self.repeated]:
            raise SurveyError(
                f"{self.name} has more than one column named {twice[0]!r}. Rename or delete one."
            )

    def __len__(self) -> int:
        return len(self.frame)

    def take(self, rows: np.ndarray) -> Self:
        """Keep some rows, in order, under their own numbers."""
        return self if len(rows) == len(self) else replace(self, frame=self.frame.iloc[rows])

    def rows(self, positions: np.ndarray) -> str:
        """Name rows for a message."""
        word = plural(len(positions), "row")
        if not self.is_file:
            word += " with index"
        rest = f" and {len(positions) - 8:,} more" if len(positions) > 8 else ""
        return f"{word} {listing(self.frame.index[positions[:8]])}{rest}"

    def error(
        self,
        row: int | np.integer,
        column: str,
        problem: str,
        kind: type[SurveyError] = SurveyError,
    ) -> SurveyError:
        """Make an error that points at a cell."""
        return kind(f"{self.name}, {self.rows(np.array([row]))}, column {column!r}: {problem}")

    def find(self, names: Iterable[str], given: Any = None, taken: Sequence = ()) -> str | None:
        """Return the column that the user gave, or else the first with one of the usual names."""
        if given is not None and str(given) in self.columns:
            self.check_single(str(given))
            return str(given)
        keys = {key(column): column for column in reversed(self.columns) if column not in taken}
        found = next(
            (keys[n] for n in (names if given is None else [key(given)]) if n in keys), None
        )
        if found is None and given is not None:
            raise SurveyError(
                f"{self.name} has no column {given!r}.{suggest(str(given), self.columns)} "
                f"Its columns are {listing(self.columns, 30)}."
            )
        if found is not None:
            self.check_single(found)
        return found

    def need(self, names: Iterable[str], given: Any, option: str, taken: Sequence = ()) -> str:
        """Find a column, or say which option names it."""
        if (found := self.find(names, given, taken)) is None:
            raise SurveyError(
                f"{self.name}: cannot tell which column is the {option!r} column. "
                f"Name it with {option}=. The columns are {listing(self.columns, 30)}."
            )
        return found
