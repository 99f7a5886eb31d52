"""The input files of Program MARK (.inp)."""

import re
from typing import Any

import numpy as np
import pandas as pd

from occuprior.errors import SurveyError
from occuprior.survey.readers.draft import Draft, Tally
from occuprior.survey.readers.layouts.histories import history_cells, read_detections
from occuprior.survey.readers.layouts.legacy import (
    check_counts_only,
    check_one_species,
    lines_table,
    repeated_rows,
    set_species,
    species_names,
)
from occuprior.survey.readers.sources.files import File
from occuprior.survey.readers.table import Table, as_list
from occuprior.survey.readers.values.cells import Cells, tidy
from occuprior.survey.readers.values.sites import Sites

_TOKENS = re.compile(r"/\*(.*?)\*/|(/\*)|(;)|((?:[^\s;/]|/(?!\*))+)", re.DOTALL)
_SEVERAL_SEASONS = re.compile(
    r"(?i)\b(?:[2-9]|[1-9]\d|two|three|four|five|six|seven|eight|nine|ten) "
    r"(?:years|seasons|primary)\b(?! old| ago| since| after)|multi[ -]?season|robust design"
)


def read_inp(
    file: File,
    groups: Any = None,
    covariates: Any = None,
    by_species: Any = None,
    season: Any = None,
    confirmed: Any = None,
) -> Draft:
    """Read lines of a history, a frequency for each group, covariates and a semicolon."""
    check_counts_only(file, season=season)
    rows, labels, remarks = _inp_records(file)
    width = max(len(rows[0][1]) - 1, 1)
    names = [str(name) for name in as_list(covariates)]
    values = [f"value {i + 1}" for i in range(width)]
    table = lines_table(
        file,
        rows,
        ["history", *values],
        "Write a history, frequencies, covariates and ';' on each line.",
    )
    if groups is None:
        groups = width - len(names) if covariates is not None else _count_groups(table, values)
    count = groups if isinstance(groups, int) else len(as_list(groups))
    if not 1 <= count <= width or (covariates is not None and count + len(names) != width):
        raise SurveyError(
            f"{file.name} has {width} values after each history. groups= (1 or more) and "
            "covariates= must account for exactly these."
        )
    levels = [str(g) for g in (range(1, count + 1) if isinstance(groups, int) else as_list(groups))]
    if len(set(levels)) < count:
        raise SurveyError("groups= must name each group once.")
    y, certain = read_detections(history_cells(table, "history"), confirmed)
    species = species_names(file, by_species, y.shape[1], "digits in each history")
    if species is not None:
        y, certain = _by_species(y, len(species)), _by_species(certain, len(species))
    elif by_species is None and y.shape[1] % 2 == 0:
        check_one_species(file, _by_species(y, 2), remarks, "with a pair of digits for each visit")
    if season is None and (said := _SEVERAL_SEASONS.search(remarks)):
        raise SurveyError(
            f"{file.name} says {said[0]!r}, but not which visits belong together. Give the visits "
            "in each season, as in season=[3, 3], or pool them with season=False."
        )
    row, group = repeated_rows(file, Cells(table, values[:count]), y[..., 0, :].size)

    ids = pd.Index(labels, dtype="str")[row]
    named = ids.is_unique and "" not in ids and len(ids) > 1
    sites = Sites(ids) if named else Sites(pd.RangeIndex(len(row)), real=False)
    names = names or [f"cov{i + 1}" for i in range(width - count)]
    frame = table.frame.iloc[row, [0, *range(count + 1, width + 1)]].set_axis(["", *names], axis=1)
    table = Table(frame, file.name, file.options)
    draft = Draft(table, sites, y[..., row, :], list(range(1, y.shape[-1] + 1)))
    draft.confirmed = None if certain is None else certain[..., row, :]
    draft.tally = Tally(used := len(np.unique(row)), left_out=len(rows) - used)
    set_species(draft, species)
    if count > 1:
        draft.by_site["group"] = pd.Categorical.from_codes(group, pd.Index(levels))
    draft.add_columns(table, names)
    return draft


def _by_species(histories: Any, count: int) -> Any:
    """Part the digits of each visit, which has one for each species."""
    if histories is None:
        return None
    return histories.reshape(len(histories), -1, count).transpose(2, 0, 1)


def _inp_records(file: File) -> tuple[list[tuple[int, list[str]]], list[str], str]:
    """Return each record's line and values, the comment that may be its ID, and the others."""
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
    lines = {line for line, _ in rows}
    remarks = "\n".join(comment for line, comment in comments.items() if line not in lines)
    return rows, [comments.get(line, "") for line, _ in rows], remarks


def _count_groups(table: Table, columns: list[str]) -> int:
    """The file does not say where frequencies end and covariates begin. Accept clear cases only."""
    cells = Cells(table, columns)
    counts = cells.distinct_numbers[cells.codes].reshape(len(table), -1)
    whole = int(np.append((counts % 1 == 0).all(0), False).argmin())
    if whole <= 1:
        return 1
    for count in range(1, whole + 1):
        if (counts[:, :count].sum(1) == 1).all():
            table.options.note(
                f"The first {count} of the {len(columns)} values after a history were "
                "read as frequencies."
            )
            return count
    if (negative := counts[:, :whole] < 0).any():
        raise Cells(table, columns[:whole]).error(
            negative.ravel(),
            "would be a negative frequency, which has no meaning for sites. Correct it, or, if it "
            "is a covariate, name the covariates in covariates=.",
        )
    raise SurveyError(
        f"{table.name}: the values after each history could be the frequencies of up to {whole} "
        "groups, or covariates. Name the groups in groups=, or the covariates in covariates=."
    )
