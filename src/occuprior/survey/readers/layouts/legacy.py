"""The input files of Program MARK (.inp) and Program PRESENCE (.pao)."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from occuprior.errors import SurveyError
from occuprior.survey.limits import check_size
from occuprior.survey.readers.draft import Draft
from occuprior.survey.readers.layouts.wide import read_histories
from occuprior.survey.readers.sources.files import File
from occuprior.survey.readers.table import Table, as_list
from occuprior.survey.readers.values.cells import Cells, tidy
from occuprior.survey.readers.values.covariates import read_covariate
from occuprior.survey.readers.values.sites import Sites

_TOKENS = re.compile(r"/\*(.*?)\*/|(/\*)|(;)|((?:[^\s;/]|/(?!\*))+)", re.DOTALL)


def sniff(file: File) -> str:
    """Tell the two formats from tables, by extension or, for a nameless upload, by content."""
    suffix = file.name.lower().rpartition(".")[2]
    if suffix in ("inp", "pao", "csv", "tsv"):
        return suffix
    head = file.text[:5000].lstrip()
    if re.match(r"/\*|[01.]{2,}[ \t]+\d[^;\n]*;\s*(\n|/\*|$)", head):
        return "inp"
    found = re.match(r"(\d+)[ \t,]+(\d+)[ \t,]*\n(.*)", head)
    if found and int(found[1]) > 1 and len(_cells(found[3])) == int(found[2]) > 2:
        return "pao"
    return "csv"


def _table(file: File, rows: list[tuple[int, list[str]]], names: list[str], what: str) -> Table:
    for line, cells in rows:
        if len(cells) != len(names):
            raise SurveyError(
                f"{file.name}, row {line}: it has {len(cells)} values, not {len(names)}. {what}"
            )
    frame = pd.DataFrame(
        [cells for _, cells in rows], [line for line, _ in rows], names, dtype="str"
    )
    return Table(frame, file.name, file.options)


def read_inp(file: File, groups: Any = None, covariates: Any = None) -> Draft:
    """Read lines of a history, a frequency for each group, covariates and a semicolon."""
    rows, labels = _inp_records(file)
    width = max(len(rows[0][1]) - 1, 1)
    names = [str(name) for name in as_list(covariates)]
    numbered = [f"value {i + 1}" for i in range(width)]
    table = _table(
        file,
        rows,
        ["history", *numbered],
        "Write a history, frequencies, covariates and ';' on each line.",
    )
    if groups is None:
        groups = width - len(names) if covariates is not None else _count_groups(table, numbered)
    count = groups if isinstance(groups, int) else len(as_list(groups))
    if not 1 <= count <= width or (covariates is not None and count + len(names) != width):
        raise SurveyError(
            f"{file.name} has {width} values after each history. groups= (1 or more) and "
            "covariates= must account for exactly these."
        )
    levels = [str(g) for g in (range(1, count + 1) if isinstance(groups, int) else as_list(groups))]
    if len(set(levels)) < count:
        raise SurveyError("groups= must name each group once.")
    cells = Cells(table, numbered[:count])
    if (wrong := ~(cells.counts >= 0)).any():
        raise cells.error(wrong, "is not a number of sites. Write a whole number of 0 or more.")
    y = read_histories(table, "history")
    most = table.rows(np.array([cells.counts.argmax() // count]))
    check_size(cells.counts.sum(), y.shape[1], f"Check the frequency in {file.name}, {most}.")
    row, group = np.divmod(np.repeat(np.arange(len(cells.counts)), cells.counts.astype(int)), count)
    if not len(row):
        raise SurveyError(f"{file.name} has no sites: every frequency is 0.")

    ids = pd.Index(labels, dtype="str")[row]
    named = ids.is_unique and "" not in ids and len(ids) > 1
    sites = Sites(ids) if named else Sites(pd.RangeIndex(len(row)), real=False)
    names = names or [f"cov{i + 1}" for i in range(width - count)]
    frame = table.frame.iloc[row, [0, *range(count + 1, width + 1)]].set_axis(["", *names], axis=1)
    table = Table(frame, file.name, file.options)
    draft = Draft(table, sites, y[row], list(range(1, y.shape[1] + 1)))
    if count > 1:
        draft.by_site["group"] = pd.Categorical.from_codes(group, pd.Index(levels))
    draft.add_columns(table, names)
    return draft


def _inp_records(file: File) -> tuple[list[tuple[int, list[str]]], list[str]]:
    """Return each record's line and values, and the comment on its line, which may be its ID."""
    rows: list[tuple[int, list[str]]] = []
    comments: dict[int, str] = {}
    values: list[str] = []
    line, position, text = 1, 0, file.text
    for token in _TOKENS.finditer(text):
        line, position = line + text.count("\n", position, token.start()), token.start()
        comment, unclosed, end, value = token.groups()
        if unclosed:
            raise SurveyError(f"{file.name}, row {line}: this comment is never closed with */.")
        if comment is not None:
            comments.setdefault(line, tidy(comment))
        elif end:
            values = []
        else:
            if not values:
                rows.append((line, values))
            elif (
                line > rows[-1][0]
                and len(value) == len(values[0])
                and re.fullmatch("[01.]+", value)
            ):
                break
            values.append(value)
    if values:
        raise SurveyError(
            f"{file.name}, row {rows[-1][0]}: the record does not end with ';'. Add one."
        )
    if not rows:
        raise SurveyError(f"{file.name} has no histories.")
    return rows, [comments.get(line, "") for line, _ in rows]


def _count_groups(table: Table, columns: list[str]) -> int:
    """The file does not say where frequencies end and covariates begin. Accept clear cases only."""
    counts = Cells(table, columns).counts.reshape(len(table), -1)
    whole = int(np.append((counts >= 0).all(0), False).argmin())
    if whole <= 1:
        return 1
    for count in range(1, whole + 1):
        if (counts[:, :count].sum(1) == 1).all():
            table.options.note(
                f"The first {count} of the {len(columns)} values after a history were "
                "read as frequencies."
            )
            return count
    raise SurveyError(
        f"{table.name}: the values after each history could be the frequencies of up to {whole} "
        "groups, or covariates. Name the groups in groups=, or the covariates in covariates=."
    )


def _cells(line: str) -> list[str]:
    line = line.strip(" ").removesuffix("\t")
    return line.split("\t") if "\t" in line else re.split(r"\s*,\s*|\s+", line.strip())


def read_pao(file: File) -> Draft:
    """Read sizes, histories, site covariates, visit covariates and labels, in that order."""
    lines: Iterator[tuple[int, str]] = (
        (number, line) for number, line in enumerate(file.text.split("\n"), 1) if line.strip()
    )

    def following(what: str) -> tuple[int, str]:
        if (line := next(lines, None)) is None:
            raise SurveyError(
                f"{file.name} ends where {what} should follow. Save it again from PRESENCE."
            )
        return line

    def numbers(line: tuple[int, str], count: int, what: str) -> list[int]:
        cells = line[1].replace(",", " ").split()
        if len(cells) != count or not all(re.fullmatch("[0-9]{1,18}", cell) for cell in cells):
            raise SurveyError(
                f"{file.name}, row {line[0]}: expected {what}, not {line[1].strip()[:60]!r}. "
                "Check the numbers of sites and surveys on the first line."
            )
        return [int(cell) for cell in cells]

    def block(names: list[str]) -> Cells:
        rows = [following(f"a row for each of {sites:,} sites") for _ in range(sites)]
        split = [(n, _cells(line) if len(names) > 1 else [line]) for n, line in rows]
        return Cells(_table(file, split, names, "Write '-' for a missing value."), names)

    sizes = "the numbers of sites and surveys"
    sites, visits = numbers(following(sizes), 2, sizes)
    check_size(sites, visits, f"Check the first line of {file.name}.")
    labels = list(range(1, visits + 1))
    cells = block([f"survey {label}" for label in labels])
    draft = Draft(cells.table, Sites(pd.RangeIndex(sites), real=False), cells.detections(), labels)
    for kind, into in (("site", draft.by_site), ("survey", draft.by_visit)):
        line = next(lines, (0, "0"))
        for _ in range(numbers(line, 1, f"the number of {kind} covariates")[0]):
            name = tidy(following("the name of a covariate")[1])
            cells = block([name] if kind == "site" else [f"{name}.{label}" for label in labels])
            draft.add(into, name, read_covariate(cells, name), cells.table)

    rest = [tidy(line) for _, line in lines]
    seasons = re.findall(r"\d+", rest[0]) if rest else []
    if seasons and 0 < int(seasons[0]) < visits:
        file.options.warn(
            f"{file.name} has seasons of {rest[0]} surveys, but all {visits} were read as one "
            "season. Choose one with survey.subset(visits=...)."
        )
    ids = pd.Index(rest[2 : 2 + sites], dtype="str")
    if len(ids) == sites and ids.is_unique:
        draft.sites = Sites(ids)
    return draft
