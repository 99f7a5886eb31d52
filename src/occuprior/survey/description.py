"""What a survey says about itself."""

import numpy as np
import pandas as pd

from occuprior.display import Block
from occuprior.errors import SurveyError, listing
from occuprior.survey.axes import PLURALS, enclosing
from occuprior.survey.container import SurveyData


def _by_site(survey: SurveyData, cells: np.ndarray, kept: tuple[str, ...] = ()) -> np.ndarray:
    """Count cells of `y` at each site, and for each label of the `kept` axes, which come first."""
    order = [list(survey.axes).index(axis) for axis in (*kept, "site")]
    moved = np.moveaxis(cells, order, range(len(order)))
    return moved.sum(axis=tuple(range(len(order), cells.ndim)))


def summary(survey: SurveyData) -> pd.Series:
    """Count sites, visits, detections and gaps, and account for the rows of the source."""
    made = survey.made.reshape(len(survey.sites), -1).sum(axis=1)
    closed = tuple(axis for axis in ("species", "season") if axis in survey.axes)
    found = _by_site(survey, survey.y == 1, closed).reshape(-1, len(made))
    watched = int((_by_site(survey, ~np.isnan(survey.y), closed) > 0).sum())
    counts: dict[str, float] = {
        PLURALS[axis]: len(labels) for axis, labels in survey.axes.items() if axis != "visit"
    }
    counts |= {
        "sites surveyed": int((made > 0).sum()),
        "visits made": int(made.sum()),
        "visits not made": survey.made.size - int(made.sum()),
        "detections": int(found.sum()),
        "sites with a detection": int((found > 0).any(axis=0).sum()),
        "sites with repeat detections": int((found > 1).any(axis=0).sum()),
        # Of one species in one season, on average: pooling them would inflate it.
        "naive occupancy": int((found > 0).sum()) / watched if watched else np.nan,
    }
    if survey.confirmed is not None:
        counts["detections confirmed"] = int(np.nansum(survey.confirmed))
    counts |= {f"rows {fate}": count for fate, count in survey.rows.items()}
    return pd.Series(counts, dtype=object)


def summary_by(survey: SurveyData, by: tuple[str, ...]) -> pd.DataFrame:
    """Count the same for each species, each season, or each of both."""
    if not by or len({*by}) < len(by) or not {*by} <= {"species", "season"} & {*survey.axes}:
        raise SurveyError(
            f"by must be 'species', 'season' or both, and the survey has {listing(survey.axes)}."
        )
    others = tuple(a for a in ("species", "season") if a in survey.axes and a not in by)
    shape = -1, int(np.prod([len(survey.axes[axis]) for axis in others])), len(survey.sites)
    made, found = (
        _by_site(survey, cells, (*by, *others)).reshape(shape)
        for cells in (~np.isnan(survey.y), survey.y == 1)
    )
    index = pd.MultiIndex.from_product([survey.axes[axis] for axis in by])
    watched = pd.Series((made > 0).sum(axis=(1, 2))).replace(0, np.nan).to_numpy()
    return pd.DataFrame(
        {
            "sites surveyed": (made > 0).any(axis=1).sum(axis=1),
            "detections": found.sum(axis=(1, 2)),
            "sites with a detection": (found > 0).any(axis=1).sum(axis=1),
            "naive occupancy": (found > 0).sum(axis=(1, 2)) / watched,
        },
        index if len(by) > 1 else survey.axes[by[0]],
    )


def grid(survey: SurveyData) -> pd.DataFrame:
    """Return a row per site for a figure: its visits, or whether each species was ever detected."""
    dims = [axis for axis in survey.axes if axis != "site"]
    y = np.moveaxis(survey.y, list(survey.axes).index("site"), 0)
    if "species" in dims and len(survey.axes["species"]) > 1:
        dims = [axis for axis in dims if axis in ("species", "season")]
        y = np.fmax.reduce(y.reshape(*y.shape[: 1 + len(dims)], -1), axis=-1)
    elif "species" in dims:
        dims.remove("species")
    columns = pd.MultiIndex.from_product([survey.axes[axis] for axis in dims])
    return pd.DataFrame(y.reshape(len(y), -1), survey.sites, columns)


def _covariates(survey: SurveyData) -> pd.DataFrame:
    """Describe each covariate where it matters: at finer levels, where a visit was made."""
    rows = {}
    for level, table in survey.tables.items():
        if len(dims := survey.dims(level)) > 1 and not table.empty:
            visited = enclosing(dims, survey.dims("visit"), survey.axes)[survey.made.ravel()]
            table = table[np.bincount(visited, minlength=len(table)) > 0]
        for name, column in table.items():
            rows[name] = level, _values(column.dropna()), int(column.isna().sum())
    return pd.DataFrame.from_dict(rows, "index", columns=["by", "values", "gaps"])


def describe(survey: SurveyData) -> list[Block]:
    """Return a title, the counts that matter for a model, the covariates and the reader's notes."""
    n, apart = summary(survey), [axis for axis in ("species", "season") if axis in survey.axes]
    sizes = (f"{len(labels):,} {PLURALS[axis]}" for axis, labels in survey.axes.items())
    blocks: list[Block] = [
        f"Survey of {' × '.join(sizes)}",
        f"Visits made: {n['visits made']:,}; not made: {n['visits not made']:,}; "
        f"sites never surveyed: {n['sites'] - n['sites surveyed']:,}.",
    ]
    if n["sites surveyed"] and not apart:
        blocks.append(
            f"Detected at {n['sites with a detection']:,} of {n['sites surveyed']:,} surveyed "
            f"sites (naive occupancy {n['naive occupancy']:.3f}); repeat detections at "
            f"{n['sites with repeat detections']:,}; {n['detections']:,} detections in all."
        )
    if survey.confirmed is not None:
        blocks.append(
            f"Confirmed: {n['detections confirmed']:,} of {n['detections']:,} detections."
        )
    if survey.rows and n["rows used"] < n["rows read"]:
        blocks.append(
            f"Rows {'; '.join(f'{fate}: {count:,}' for fate, count in survey.rows.items())}."
        )
    blocks += [summary_by(survey, (axis,)) for axis in apart]
    if len(covariates := _covariates(survey)):
        blocks.append(covariates)
    return [*blocks, *survey.notes]


def _values(column: pd.Series) -> str:
    if column.empty:
        return "none"
    if column.dtype.kind == "M":
        return f"{column.min():%Y-%m-%d} to {column.max():%Y-%m-%d}"
    if column.dtype.kind in "iuf":
        return f"{column.min():g} to {column.max():g}"
    return listing((str(level)[:20] for level in pd.Categorical(column).categories), 4)
