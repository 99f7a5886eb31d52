"""Which visit a column of a wide table belongs to, by its name."""

import re
from dataclasses import dataclass, field

from occuprior.errors import SurveyError
from occuprior.survey.readers.table import Table
from occuprior.survey.readers.values.dates import DATE

_NUMBERED = re.compile(r"(.*?)([\s._-]*(?:(?<=[._])o)?[(\[]?)(\d{1,9})[)\]]?", re.DOTALL)
_VISIT_FIRST = re.compile(r"(?i)(?:visit|survey|occasion|round|v)[\s._]?(\d{1,9})([\s._])(\D.*)")

type Label = int | str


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


def group_columns(columns: list[str]) -> dict[str, Group]:
    """Group columns by stem, in lower case, and order numbered visits by number."""
    named = [column[2:] for column in columns if column.startswith("y.")]
    if any(label.isdigit() for label in named):
        named = []
    groups: dict[str, Group] = {}
    for column in columns:
        if parts := _split(column, sorted(named, key=len, reverse=True)):
            stem, joint, label = parts
            group = groups.setdefault(stem.lower(), Group(stem, joint))
            if group.stem != stem and label in group.labels:  # Y.1 is another variable than y.1
                group = groups.setdefault(f"{stem} ", Group(stem, joint))
            group.members.append((label, column))
    for group in groups.values():
        if all(isinstance(label, int) for label in group.labels):
            group.members.sort()
    return groups
