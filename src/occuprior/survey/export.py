"""Surveys as tables that read back the same."""

import csv
import re
from collections.abc import Sequence
from dataclasses import replace
from io import StringIO, TextIOBase
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from occuprior.errors import OccupriorError, SurveyError
from occuprior.files import FileKind, file_path, write_file
from occuprior.survey.axes import enclosing
from occuprior.survey.container import SurveyData
from occuprior.survey.readers.sources.totals import TOTALS
from occuprior.survey.readers.table import MISSING
from occuprior.survey.readers.values.cells import as_text
from occuprior.survey.readers.values.dates import DATE

_FORMULA = r"[-=+@]"
_NAMES = {
    "species": ("species", "taxon"),
    "site": ("site", "site_id", "station"),
    "season": ("season", "session"),
    "sample": ("sample", "sample_no"),
    "visit": ("visit", "occasion"),
}
_ARCHIVES = (".gz", ".bz2", ".xz", ".zst", ".zip", ".tar")


def _detections(values: np.ndarray) -> Any:
    return pd.arrays.IntegerArray(np.nan_to_num(values).astype("int8"), np.isnan(values))


def _free(survey: SurveyData, *names: str) -> str:
    """Return the first name that no covariate has."""
    return next((name for name in names if name not in survey.levels), f"{names[0]}_")


def _key_columns(survey: SurveyData, dims: Sequence[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the labels of each cell of a grid, and the options with which they read back."""
    columns, hints = {}, dict[str, Any](season=False, sample=False)
    for dim in dims:
        labels, name = survey.axes[dim], _free(survey, *_NAMES[dim])
        values: Any = labels.take(enclosing([dim], dims, survey.axes))
        counted = labels.dtype.kind == "i" and labels.is_monotonic_increasing
        if dim not in ("site", "species") and not counted:
            values = pd.Categorical(values, labels)
        columns[name], hints[dim] = values, name
    if "species" in dims:
        hints["species_column"], hints["by_species"] = (
            hints.pop("species"),
            [*survey.axes["species"]],
        )
    if "season" in dims:
        hints["seasons"] = survey.axes["season"].tolist()
    return columns, hints


def wide_table(survey: SurveyData) -> pd.DataFrame:
    """Lay out IDs, covariates, y.1, … and name.1, …, with a row for each site, season and so on."""
    dims, visits = list(survey.axes)[:-1], survey.visits
    keys, hints = _key_columns(survey, dims)
    levels = {name: level for name, level in survey.levels.items() if level != "visit"}
    columns = [*keys.items(), *((name, _spread(survey, name, dims)) for name in levels)]
    y = _free(survey, "y", "detected") if "y" in survey.tables["visit"] else "y"
    variables = {y: _detections(survey.y.ravel())}
    if survey.confirmed is not None:
        stem = _free(survey, "confirmed", "verified")
        variables[stem] = _detections(survey.confirmed.ravel())
        hints["confirmed"] = [f"{stem}.{visit}" for visit in visits]
    variables |= {name: _spread(survey, name, list(survey.axes)) for name in survey.tables["visit"]}
    for name, values in variables.items():
        columns += [(f"{name}.{v}", values[j :: len(visits)]) for j, v in enumerate(visits)]
    names = pd.Index([name for name, _ in columns])
    if names.has_duplicates:
        raise SurveyError(
            f"Two columns would be named {names[names.duplicated()][0]!r}. Use to_long()."
        )
    frame = pd.DataFrame(dict(columns))
    if y != "y" or not visits.is_monotonic_increasing:
        hints["detections"] = [f"{y}.{visit}" for visit in visits]
    frame.attrs["occuprior"] = {"read_wide": hints | {"levels": levels}}
    return frame


def _spread(survey: SurveyData, name: str, dims: Sequence[str]) -> Any:
    """Repeat a covariate for each cell of a finer grid, keeping text as text."""
    level = survey.levels[name]
    return survey.tables[level][name].array.take(enclosing(survey.dims(level), dims, survey.axes))


def long_table(survey: SurveyData) -> pd.DataFrame:
    """Lay out the IDs, y and all covariates, with a row for each cell of `y`."""
    dims = list(survey.axes)
    columns, hints = _key_columns(survey, dims)
    hints["detected"] = _free(survey, "y", "detected")
    columns[hints["detected"]] = _detections(survey.y.ravel())
    if survey.confirmed is not None:
        hints["confirmed"] = _free(survey, "confirmed", "verified")
        columns[hints["confirmed"]] = _detections(survey.confirmed.ravel())
    frame = pd.DataFrame(columns | {name: survey.column(name, dims) for name in survey.levels})
    frame.attrs["occuprior"] = {"read_long": hints | {"levels": survey.levels}}
    return frame


def _csv_table(survey: SurveyData) -> pd.DataFrame:
    """Put apostrophes before text that would otherwise turn into a formula, a number or a gap."""

    def marked(column: pd.Series, is_id: bool = False) -> Any:
        if column.dtype.kind in "iufM":
            return column.array
        texts = as_text(column)
        levels = pd.Series(texts[texts != ""].unique())
        risky = levels.str.match(f"{_FORMULA}|'") | levels.str.fullmatch(TOTALS)
        if not is_id:
            lower = levels.str.lower()
            risky |= lower.isin(MISSING) | lower.duplicated() | levels.str.match(r"\.?\d")
            risky |= levels.str.fullmatch(DATE)
        return (texts.mask(texts != "", "'" + texts) if risky.any() else texts).array

    axes = {
        axis: labels if axis == "visit" else pd.Index(marked(labels.to_series(), is_id=True))
        for axis, labels in survey.axes.items()
    }
    tables = {
        level: {name: marked(column) for name, column in table.items()}
        for level, table in survey.tables.items()
    }
    frame = wide_table(replace(survey, axes=axes, tables=tables))
    frame.columns = [f"'{name}" if re.match(_FORMULA, name) else name for name in frame]
    return frame


def _heading(names: Sequence[str]) -> str:
    """Quote the last name in a line of names, and no other that needs none.

    CSV has no room for a mark of who wrote it. Readers ignore this one, and no writer makes it.
    """
    others, last = StringIO(), StringIO()
    csv.writer(others).writerow(names[:-1])
    csv.writer(last, quoting=csv.QUOTE_ALL).writerow(names[-1:])
    return ",".join(part.getvalue().removesuffix("\r\n") for part in (others, last)) + "\n"


def write_csv(survey: SurveyData, path: Any, overwrite: bool) -> None:
    """Write the wide table to a path or an open file."""
    table = _csv_table(survey)
    rows = table.to_csv(index=False, header=False, lineterminator="\n")
    text = _heading(list(table.columns)) + rows
    content = text.encode("utf-8-sig")  # Excel needs the byte-order mark to recognise UTF-8

    def recognises(file: Path) -> bool:
        with file.open(encoding="utf-8-sig", errors="replace") as old:
            try:
                names = next(csv.reader(old), [])
            except csv.Error:
                return False
            if names == list(table.columns) and old.read(len(rows) + 1) == rows:
                return True  # the same table loses nothing by being replaced
            old.seek(0)
            return old.read(len(heading := _heading(names))) == heading

    if hasattr(path, "write"):
        path.write(text if isinstance(path, TextIOBase) else content)
        return
    try:
        if file_path(path).suffix.lower() in _ARCHIVES:
            raise OccupriorError(f"Cannot write {path}: the table is plain text. End it in .csv.")
        write_file(path, content, FileKind("a survey table", recognises), overwrite)
    except OccupriorError as error:
        raise SurveyError(str(error)) from None
