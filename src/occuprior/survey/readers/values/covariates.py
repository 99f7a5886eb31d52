"""Deciding whether a covariate holds numbers, dates, times of day or categories."""

import re
from typing import Any

import numpy as np
import pandas as pd

from occuprior.survey.levels import as_factor
from occuprior.survey.readers.table import as_list, key
from occuprior.survey.readers.values.cells import Cells
from occuprior.survey.readers.values.dates import CLOCK, DATE, DATE_RANGE, read_clock, read_moments

# Under such a heading, numbers among the words are no sign of a typing error.
# eBird's observation_count holds X for a species that was present but not counted.
_FREE_TEXT = re.compile(
    r"(notes?|comments?|remarks?|name|code|model|tags|serial|observationcount)$"
)
_ID = re.compile(r"(\b|_)(?i:id)$|[a-z](ID|Id)$")


def read_covariate(cells: Cells, name: str) -> Any:
    """Return an array of numbers, dates, text or categories, with a value for each cell."""
    table, options = cells.table, cells.table.options
    table.check_single(*cells.columns)
    filled = [part for part in cells.parts if part.dtype != float or part.notna().any()]
    kinds = {"c" if part.dtype == "category" else part.dtype.kind for part in filled}
    if kinds == {"c"}:
        levels = pd.unique(np.concatenate([p.cat.categories.to_numpy(object) for p in filled]))
        dtype = pd.CategoricalDtype(levels.tolist(), filled[0].cat.ordered)
        return cells.flat([part.astype(object).astype(dtype) for part in cells.parts]).array
    if key(name) in map(key, as_list(options.factors)):
        _warn_of_na_code(cells, name)
        factor = _categories(cells, cells.gaps)
        order = pd.to_numeric(factor.categories.to_numpy(object), errors="coerce")
        if np.isnan(order).any():
            return factor
        return factor.reorder_categories(factor.categories[order.argsort(kind="stable")])
    if kinds == {"M"}:
        local = [pd.to_datetime(part).dt.tz_localize(None).dt.as_unit("us") for part in cells.parts]
        return cells.flat(local).array
    if kinds == {"m"}:
        options.note(f"The durations in {name!r} were read as days.")
        durations = [pd.to_timedelta(part).to_numpy("timedelta64[us]") for part in cells.parts]
        return np.stack(durations, 1).ravel() / np.timedelta64(1, "D")
    if kinds <= set("iuf"):
        return _numbers(cells, name)
    if cells.literal:
        return _categories(cells, (cells.texts == "").to_numpy())

    texts, weights = cells.texts[~cells.gaps], np.bincount(cells.codes)[~cells.gaps]
    free = _FREE_TEXT.search(key(name)) or _ID.search(name)

    def mostly(fits: Any) -> bool:
        fits = np.asarray(fits)
        return bool(
            fits.all() or (not free and max(fits.mean(), np.average(fits, None, weights)) >= 0.5)
        )

    numbers = ~np.isnan(cells.distinct_numbers[~cells.gaps])
    # Spreadsheets count days from 1900, and show the count once the format is lost.
    serial = (
        table.is_file
        and key(name).endswith("date")
        and len(texts)
        and texts.str.fullmatch(r"[34]\d{4}(\.\d+)?").all()
    )
    if not serial and (
        mostly(numbers) or (numbers.any() and mostly(texts.str.fullmatch(r"[\d.,]+")))
    ):
        return _numbers(cells, name)
    if serial or mostly(texts.str.fullmatch(DATE) & ~texts.str.fullmatch(DATE_RANGE)):
        return np.stack([read_moments(table, c).datetimes() for c in cells.columns], 1).ravel()
    if mostly(texts.str.fullmatch(CLOCK)):
        options.note(f"The times in {name!r} were read as hours since midnight.")
        return read_clock(cells) / 3600

    _warn_of_na_code(cells, name)
    commonest = texts.iloc[np.argsort(-weights, kind="stable")]
    spelling = commonest.groupby(
        commonest.str.normalize("NFKC").str.lower().str.rstrip(".")
    ).transform("first")
    if len(changed := commonest[commonest != spelling]):
        options.note(
            f"In {name!r}, levels that differ only in case or a full stop are one level: "
            f"{changed.iloc[0]!r} was read as {spelling[changed.index[0]]!r}."
        )
    return spelling.reindex(cells.texts.index).array.take(cells.codes)


def _warn_of_na_code(cells: Cells, name: str) -> None:
    """Among codes such as EU and AF, NA may be North America or Namibia."""
    options, levels = cells.table.options, cells.texts[~cells.gaps]
    if not len(levels) or "NA" in as_list(options.missing) or not (cells.texts == "NA").any():
        return
    if levels.str.fullmatch("[A-Z]{2}").all():
        options.warn(
            f"{cells.table.name}: NA in {name!r} was read as missing, but stands beside codes such "
            f"as {levels.iloc[0]}. If it is a code, respell it; if it is a gap, give missing='NA'."
        )


def _categories(cells: Cells, gaps: np.ndarray) -> pd.Categorical:
    return pd.Categorical(as_factor(cells.texts.mask(gaps))).take(cells.codes)


def _numbers(cells: Cells, name: str) -> np.ndarray:
    values = cells.numbers()
    if (codes := (values == -999) | (values == -9999)).any():
        code = f"{values[codes][0]:g}"
        cells.table.options.warn(
            f"{cells.table.name}: {code} in {name!r} was read as a number. "
            f"If it marks a gap, give missing={code}."
        )
    if len(cells.parts) == 1 and cells.parts[0].dtype == "int64" and not np.isnan(values).any():
        return cells.parts[0].to_numpy()
    whole = not cells.numeric and (values == np.floor(values)).all() and abs(values).max() < 2**53
    return values.astype("int64") if whole else values
