"""Surveys as tables that read back the same."""

import csv
import re
from collections.abc import Sequence
from io import StringIO, TextIOBase
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from occuprior.errors import OccupriorError, SurveyError
from occuprior.files import FileKind, file_path, write_file
from occuprior.survey.container import SurveyData
from occuprior.survey.readers.sources.headers import TOTALS
from occuprior.survey.readers.table import MISSING
from occuprior.survey.readers.values.cells import as_text
from occuprior.survey.readers.values.dates import DATE

_FORMULA = r"[-=+@]"
_SITE_NAMES = ("site", "site_id", "station")
_ARCHIVES = (".gz", ".bz2", ".xz", ".zst", ".zip", ".tar")


def _detections(values: np.ndarray) -> Any:
    return pd.arrays.IntegerArray(np.nan_to_num(values).astype("int8"), np.isnan(values))


def _free(survey: SurveyData, *names: str) -> str:
    """Return the first name that no covariate has."""
    return next((name for name in names if name not in survey.covariates), f"{names[0]}_")


def wide_table(survey: SurveyData) -> pd.DataFrame:
    """Lay out IDs, site covariates, y.1, … and name.1, …."""
    site = _free(survey, *_SITE_NAMES)
    y = _free(survey, "y", "detected") if "y" in survey.by_visit else "y"
    columns = [(site, survey.sites.array)]
    columns += [(name, column.array) for name, column in survey.by_site.items()]
    variables = {y: _detections(survey.y.ravel())}
    variables |= {name: column.array for name, column in survey.by_visit.items()}
    visits = survey.visits
    for name, values in variables.items():
        columns += [(f"{name}.{v}", values[j :: len(visits)]) for j, v in enumerate(visits)]
    names = pd.Index([name for name, _ in columns])
    if names.has_duplicates:
        raise SurveyError(
            f"Two columns would be named {names[names.duplicated()][0]!r}. Use to_long()."
        )
    frame = pd.DataFrame(dict(columns))
    hints: dict[str, Any] = {"site": site, "fixed": list(survey.by_site)}
    if y != "y" or not visits.is_monotonic_increasing:
        hints["detections"] = [f"{y}.{visit}" for visit in visits]
    frame.attrs["occuprior"] = {"read_wide": hints}
    return frame


def long_table(survey: SurveyData) -> pd.DataFrame:
    """Lay out site, visit, y and all covariates."""
    site, visit = _free(survey, "site", "site_id"), _free(survey, "visit", "occasion")
    y = _free(survey, "y", "detected")
    sites, visits = survey.sites, survey.visits
    labels: Any = visits.take(np.tile(np.arange(len(visits)), len(sites)))
    if visits.dtype.kind != "i" or not visits.is_monotonic_increasing:
        labels = pd.Categorical(labels, visits)
    keys = {site: sites.repeat(len(visits)), visit: labels, y: _detections(survey.y.ravel())}
    frame = pd.concat([pd.DataFrame(keys), survey.visit_table()], axis=1)
    hints = {"site": site, "visit": visit, "detected": y, "varying": list(survey.by_visit)}
    frame.attrs["occuprior"] = {"read_long": hints}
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

    sites = pd.Index(marked(survey.sites.to_series(), is_id=True))
    by_site = pd.DataFrame({name: marked(c) for name, c in survey.by_site.items()}, index=sites)
    by_visit = {name: marked(column) for name, column in survey.by_visit.items()}
    frame = wide_table(SurveyData(survey.y, by_site, by_visit, survey.visits))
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
