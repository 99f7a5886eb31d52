"""The input files of Program PRESENCE (.pao)."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import take

from occuprior.errors import SurveyError
from occuprior.survey.limits import check_size
from occuprior.survey.readers.draft import Draft, Tally
from occuprior.survey.readers.layouts.histories import read_detections
from occuprior.survey.readers.layouts.legacy import (
    check_counts_only,
    check_one_species,
    lines_table,
    repeated_rows,
    set_species,
    species_names,
    split_line,
)
from occuprior.survey.readers.layouts.nesting import split_visits
from occuprior.survey.readers.sources.files import File
from occuprior.survey.readers.table import Table
from occuprior.survey.readers.values.cells import Cells, tidy
from occuprior.survey.readers.values.covariates import read_covariate
from occuprior.survey.readers.values.sites import Sites


class _Lines:
    """The lines of a file that hold anything, taken one after another."""

    def __init__(self, file: File) -> None:
        self.file = file
        self.left: Iterator[tuple[int, str]] = (
            (number, line) for number, line in enumerate(file.text.split("\n"), 1) if line.strip()
        )

    def following(self, what: str) -> tuple[int, str]:
        if (line := next(self.left, None)) is None:
            raise SurveyError(
                f"{self.file.name} ends where {what} should follow. Save it again from PRESENCE."
            )
        return line

    def numbers(self, count: int, what: str, default: str | None = None) -> list[int]:
        number, line = self.following(what) if default is None else next(self.left, (0, default))
        cells = line.replace(",", " ").split()
        if len(cells) != count or not all(re.fullmatch("[0-9]{1,18}", cell) for cell in cells):
            raise SurveyError(
                f"{self.file.name}, row {number}: expected {what}, not {line.strip()[:60]!r}. "
                "Check the numbers of sites and surveys on the first line."
            )
        return [int(cell) for cell in cells]

    def block(self, size: int, names: list[str], optional: str | None = None) -> Table:
        """Read rows with these columns. Either all of them or none have the `optional` one."""
        rows = [self.following(f"a row for each of {size:,} sites") for _ in range(size)]
        whole = len(names) == 1 and not optional
        split = [(number, [line] if whole else split_line(line)) for number, line in rows]
        if optional and 2 * sum(len(cells) > len(names) for _, cells in split) > size:
            names = [*names, optional]
        return lines_table(self.file, split, names, "Write '-' for a missing value.")


def read_pao(
    file: File,
    by_species: Any = None,
    season: Any = None,
    seasons: Any = None,
    sample: Any = None,
    confirmed: Any = None,
) -> Draft:
    """Read sizes, histories, site covariates, visit covariates and labels, in that order.

    With several species, the rows of the first are followed by those of the next.
    """
    check_counts_only(file, season=season, sample=sample)
    lines = _Lines(file)
    size, visits = lines.numbers(2, "the numbers of sites and surveys")
    check_size(size, visits, f"Check the first line of {file.name}.")
    labels = list(range(1, visits + 1))
    table = lines.block(size, [f"survey {label}" for label in labels], "frequency")
    covariates = []
    for kind in ("site", "survey"):
        for _ in range(lines.numbers(1, f"the number of {kind} covariates", "0")[0]):
            name = tidy(lines.following("the name of a covariate")[1])
            names = [name] if kind == "site" else [f"{name}.{label}" for label in labels]
            covariates.append((kind, name, Cells(lines.block(size, names), names)))
    design, title, *names = [*(tidy(line) for _, line in lines.left), "", ""]

    cells = Cells(table, table.columns[:visits])
    species = species_names(file, by_species, size, "rows")
    if species is not None and not confirmed and (cells.counts > 1).any():
        raise cells.error(
            cells.counts > 1,
            "may stand for a set of species. With by_species=, write 1 and 0, and put the rows of "
            "each species under those of the one before.",
        )
    y, certain = read_detections(cells, confirmed)
    if by_species is None and size % 2 == 0:
        check_one_species(file, y.reshape(2, -1, visits), title, "one under the other")
    count = 1 if species is None else len(species)
    rows, first = _site_rows(file, table, count, visits), np.arange(size // count)
    blocks = rows if species is None else rows + len(first) * np.arange(count)[:, None]

    ids = pd.Index(names[: len(first)], dtype="str")
    named = len(ids) == len(first) and "" not in ids and ids[rows].is_unique
    sites = Sites(ids[rows]) if named else Sites(pd.RangeIndex(len(rows)), real=False)
    draft = Draft(Table(table.frame.iloc[rows], file.name, file.options), sites, y[blocks], labels)
    draft.confirmed = None if certain is None else certain[blocks]
    draft.tally = Tally(used := len(np.unique(blocks)), left_out=size - used)
    set_species(draft, species)
    for kind, name, cells in covariates:
        _add_covariate(
            draft, draft.by_site if kind == "site" else draft.by_visit, name, cells, blocks
        )
    _split_surveys(draft, design, names[size : size + visits], season, seasons, sample)
    return draft


def _site_rows(file: File, table: Table, species: int, visits: int) -> np.ndarray:
    """Return each site's row among those of the first species."""
    size = len(table) // species
    if "frequency" not in table.columns:
        return np.arange(size)
    cells = Cells(table, "frequency")
    if (
        wrong := (cells.counts != np.tile(cells.counts[:size], species)) & (cells.counts >= 0)
    ).any():
        raise cells.error(wrong, "is not the frequency of this site for the first species.")
    rows = repeated_rows(file, cells, visits)[0]
    return rows[rows < size]


def _add_covariate(
    draft: Draft, into: dict[str, Any], name: str, cells: Cells, blocks: np.ndarray
) -> None:
    """Add a covariate once, though the file has it again for each species."""
    width = len(cells.columns)
    places = (np.atleast_2d(blocks)[..., None] * width + np.arange(width)).reshape(
        -1, blocks.shape[-1] * width
    )
    try:
        values = read_covariate(cells, name)
        codes = pd.factorize(values)[0]
        if (differs := codes[places] != codes[places[0]]).any():
            wrong = np.isin(np.arange(len(codes)), places[differs])
            raise cells.error(wrong, "is not the value that the first species has there.")
    except SurveyError as error:
        draft.unreadable[name] = cells.table.options.unreadable(name, error)
    else:
        draft.add(into, name, take(values, places[0]), cells.table)


def _season_lengths(draft: Draft, design: str, labels: list[str]) -> list[int]:
    """Read the surveys in each season: a list, or one number that holds for all."""
    visits = len(draft.visits)
    lengths = [int(number) for number in re.findall(r"\d{1,9}", design)] or [visits]
    # Files of one season may have a 1 here. Labels such as 2-1 show that there is a second.
    if lengths == [0] or (lengths == [1] and labels[1:2] != ["2-1"]):
        return [visits]
    if len(lengths) == 1:
        lengths *= visits // lengths[0]
    if sum(lengths) != visits:
        raise SurveyError(
            f"{draft.table.name} has {visits} surveys, which do not make seasons of {design}. Give "
            "the surveys in each season, as in season=[3, 3], or pool them with season=False."
        )
    return lengths


def _split_surveys(
    draft: Draft, design: str, labels: list[str], season: Any, seasons: Any, sample: Any
) -> None:
    """Apply a line such as 4,4;2: the columns of each season, and the methods of each survey."""
    by_season, _, by_survey = design.partition(";")
    name, options = draft.table.name, draft.table.options
    lengths = [len(draft.visits)] if season is False else _season_lengths(draft, by_season, labels)
    if len(lengths) > 1:
        options.note(f"{name} has seasons of {', '.join(map(str, lengths))} surveys.")
        split_visits(draft, {"season": lengths}, seasons)
    elif seasons is not None:
        raise SurveyError(f"{name}: seasons= needs seasons to name. Give season= too.")
    methods = int(by_survey) if re.fullmatch(r" *[0-9]{1,9}", by_survey) else 1
    if methods > 1 and sample is None:
        if any(length % methods for length in lengths):
            raise SurveyError(
                f"{name} has {methods} methods, but its columns do not come in sets of {methods}. "
                "Give the columns of each sample, as in sample=[3, 3], or sample=False."
            )
        options.note(
            f"{name} has {methods} methods: each survey is a sample, and they are its visits."
        )
        split_visits(draft, {"sample": [methods] * (max(lengths) // methods)}, None)
