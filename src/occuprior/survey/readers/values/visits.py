"""Which visit a column of a wide table belongs to, by its name."""

import re
from dataclasses import dataclass, field
from operator import itemgetter

from occuprior.errors import SurveyError
from occuprior.survey.readers.table import Table
from occuprior.survey.readers.values.dates import DATE

_NUMBERED = re.compile(r"(.*?)([\s._-]*(?:(?<=[._])o)?[(\[]?)(\d{1,9})[)\]]?", re.DOTALL)
_VISIT_FIRST = re.compile(r"(?i)(?:visit|survey|occasion|round|v)[\s._]?(\d{1,9})([\s._])(\D.*)")
_PUNCTUATION = " ._-/:()[]"

#: The words before a number in a name that say what it counts.
COUNTED = {
    "season": "season|session|year|yr|primary",
    "sample": "sample|samp",
    "visit": "visit|survey|occasion|occ|round|replicate|rep|pcr|day|night|week|v",
}
_COUNTING_WORD = re.compile(rf"(?i)(?<![^\W\d_])(?:{'|'.join(COUNTED.values())})$")

#: A name with several numbers, such as rail2017_1, has them all as its label, a year first.
type Label = int | str | tuple[int, ...]


@dataclass
class Group:
    """Columns that share a stem, such as wind.1 and wind.2, by the label of their visit."""

    stem: str
    joint: str = ""
    members: list[tuple[Label, str]] = field(default_factory=list)

    @property
    def labels(self) -> list[Label]:
        return [label for label, _ in self.members]

    @property
    def columns(self) -> list[str]:
        return [column for _, column in self.members]

    @property
    def depth(self) -> int:
        """How many numbers each name ends with."""
        return depth_of(self.labels)

    def __str__(self) -> str:
        return " … ".join(dict.fromkeys([self.columns[0], self.columns[-1]]))

    def check(self, table: Table) -> None:
        """Refuse two columns for one visit."""
        seen: dict[Label, str] = {}
        for label, column in self.members:
            # pandas renames a repeated heading by adding .1
            twin = seen.get(label) or (f"{column}.1" if table.headed and self.stem else None)
            if twin in table.frame:
                raise SurveyError(
                    f"{table.name}: columns {column!r} and {twin!r} are both visit {label}. "
                    "Rename or delete one."
                )
            seen[label] = column


def depth_of(labels: list[Label]) -> int:
    return len(labels[0]) if labels and isinstance(labels[0], tuple) else 1


def is_year(number: object) -> bool:
    return isinstance(number, int) and 1900 <= number < 2100


def name_parts(column: str, depth: int) -> tuple[list[str], list[str]]:
    """Return the last `depth` numbers of a name as written, and the texts before and after them."""
    parts = re.split(r"([0-9]+)", column)
    cut = max(len(parts) - 2 * depth, 1)
    texts = ["".join(parts[:cut]), *parts[cut + 1 :: 2]]
    return parts[cut::2], [text.strip(_PUNCTUATION) for text in texts]


def _coarseness(number: str, before: str) -> int:
    """Rank a number in a name: that of a season comes first, and then that of a sample."""
    words = (rf"(?i)(?<![^\W\d_])({COUNTED[axis]})$" for axis in ("season", "sample"))
    season, sample = (re.search(word, before) for word in words)
    return 0 if is_year(int(number)) or season else 1 if sample else 2


def nested_groups(columns: list[str], depth: int) -> dict[str, Group]:
    """Group the columns whose names hold `depth` numbers, such as Day.1_2015, by stem."""
    groups: dict[str, Group] = {}
    for column in columns:
        numbers, texts = name_parts(column, depth)
        if len(numbers) < depth or max(map(len, numbers)) > 9 or re.search(DATE, column):
            continue
        words = [_COUNTING_WORD.sub("", text).strip(_PUNCTUATION) for text in texts]
        stem = "_".join(filter(None, words)) or next(filter(None, texts[::-1]), "")
        ranks = map(_coarseness, numbers, texts)
        label = tuple(
            int(n) for _, n in sorted(zip(ranks, numbers, strict=True), key=itemgetter(0))
        )
        groups.setdefault(stem.lower(), Group(stem, ".")).members.append((label, column))
    return groups


def every_group(columns: list[str]) -> list[Group]:
    """Group columns by as many numbers as vary among their names."""
    found = []
    for depth in (3, 2):
        for group in nested_groups(columns, depth).values():
            values = [set(numbers) for numbers in zip(*group.labels, strict=True)]
            years = depth == 2 and len(values[0]) > 1 and all(map(is_year, values[0]))
            if years or min(map(len, values)) > 1:
                found.append(group)
        taken = {column for group in found for column in group.columns}
        columns = [column for column in columns if column not in taken]
    return [*found, *group_columns(columns).values()]


def groups_like(visits: list[Label], columns: list[str]) -> list[Group]:
    """Group columns by as many numbers as the labels of these visits have."""
    if (depth := depth_of(visits)) > 1:
        return list(nested_groups(columns, depth).values())
    named = [visit for visit in visits if isinstance(visit, str) and not visit.isdigit()]
    return list(group_columns(columns, named).values())


def _split(column: str, labels: list[str]) -> tuple[str, str, Label] | None:
    for label in labels:
        if column.endswith((f".{label}", f"_{label}")):
            return column[: -len(label) - 1], column[-len(label) - 1], label
    if re.fullmatch(DATE, column):
        return "", "", column.removesuffix(" 00:00:00")
    if found := _VISIT_FIRST.fullmatch(column):
        return found[3], found[2], int(found[1])
    if found := _NUMBERED.fullmatch(column):
        return found[1], found[2], int(found[3])
    return None


def group_columns(columns: list[str], named: list[str] | None = None) -> dict[str, Group]:
    """Group columns by stem, in lower case, and order numbered visits by number.

    Visits may also be `named`. By default their names are those after "y.", as in y.early.
    """
    named = named or [column[2:] for column in columns if column.startswith("y.")]
    named = [] if any(map(str.isdigit, named)) else sorted(named, key=len, reverse=True)
    groups: dict[str, Group] = {}
    for column in columns:
        if parts := _split(column, named):
            stem, joint, label = parts
            group = groups.setdefault(stem.lower(), Group(stem, joint))
            if group.stem != stem and label in group.labels:  # Y.1 is another variable than y.1
                group = groups.setdefault(f"{stem} ", Group(stem, joint))
            group.members.append((label, column))
    for group in groups.values():
        if all(isinstance(label, int) for label in group.labels):
            group.members.sort()
    return groups
