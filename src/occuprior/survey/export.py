"""Surveys as tables that read back the same."""

import csv
import re
from codecs import BOM_UTF8
from io import TextIOBase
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


def _csv_text(survey: SurveyData) -> str:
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
    return frame.to_csv(index=False, lineterminator="\n")


def _has_our_layout(path: Path) -> bool:
    """Say whether a file is laid out as `write_csv` does it, since CSV has no room for a mark.

    Excel ends its lines otherwise; R and pandas by default write no byte-order mark.
    """
    openings = tuple(BOM_UTF8 + f"{name},".encode() for name in _SITE_NAMES)
    with path.open("rb") as file:
        first_line = file.readline(1_000_000)
    if not first_line.startswith(openings) or first_line.endswith(b"\r\n"):
        return False
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            header = next(rows := csv.reader(file))
            stem = "detected." if any(name.startswith("detected.") for name in header) else "y."
            detections = [j for j, name in enumerate(header) if name.startswith(stem)]
            return bool(detections) and all(
                len(row) == len(header) and all(row[j] in ("0", "1", "") for j in detections)
                for row in rows
            )
    except (UnicodeDecodeError, csv.Error):
        return False


def write_csv(survey: SurveyData, path: Any, overwrite: bool) -> None:
    """Write the wide table to a path or an open file."""
    text = _csv_text(survey)
    content = text.encode("utf-8-sig")  # Excel needs the byte-order mark to recognise UTF-8

    def recognises(file: Path) -> bool:
        # The same table loses nothing by being replaced, whatever its line ends.
        return _has_our_layout(file) or file.read_text("utf-8-sig", "replace") == text

    if hasattr(path, "write"):
        path.write(text if isinstance(path, TextIOBase) else content)
        return
    try:
        if file_path(path).suffix.lower() in _ARCHIVES:
            raise OccupriorError(f"Cannot write {path}: the table is plain text. End it in .csv.")
        write_file(path, content, FileKind("a survey table", recognises), overwrite)
    except OccupriorError as error:
        raise SurveyError(str(error)) from None
