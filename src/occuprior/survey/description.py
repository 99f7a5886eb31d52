"""What a survey says about itself."""

import numpy as np
import pandas as pd

from occuprior.display import Block
from occuprior.errors import listing
from occuprior.survey.container import SurveyData


def summary(survey: SurveyData) -> pd.Series:
    """Count sites, visits, detections and gaps."""
    made, found = (~np.isnan(survey.y)).sum(1), (survey.y == 1).sum(1)
    surveyed, detected = int((made > 0).sum()), int((found > 0).sum())
    counts = {
        "sites": len(made),
        "sites surveyed": surveyed,
        "visits made": int(made.sum()),
        "visits not made": survey.y.size - int(made.sum()),
        "detections": int(found.sum()),
        "sites with a detection": detected,
        "sites with repeat detections": int((found > 1).sum()),
        "naive occupancy": detected / surveyed if surveyed else np.nan,
    }
    return pd.Series(counts, dtype=object)


def describe(survey: SurveyData) -> list[Block]:
    """Return a title, the counts that matter for a model, the covariates and the reader's notes."""
    n = summary(survey)
    blocks: list[Block] = [
        f"Survey of {n['sites']:,} sites × {len(survey.visits):,} visits",
        f"Visits made: {n['visits made']:,}; not made: {n['visits not made']:,}; "
        f"sites never surveyed: {n['sites'] - n['sites surveyed']:,}.",
    ]
    if n["sites surveyed"]:
        blocks.append(
            f"Detected at {n['sites with a detection']:,} of {n['sites surveyed']:,} surveyed "
            f"sites (naive occupancy {n['naive occupancy']:.3f}); repeat detections at "
            f"{n['sites with repeat detections']:,}; {n['detections']:,} detections in all."
        )
    made = ~np.isnan(survey.y).ravel()
    rows = {
        name: (level, _values(column.dropna()), int(column.isna().sum()))
        for level, table in (("site", survey.by_site), ("visit", survey.by_visit[made]))
        for name, column in table.items()
    }
    if rows:
        blocks.append(pd.DataFrame.from_dict(rows, "index", columns=["by", "values", "gaps"]))
    return [*blocks, *survey.notes]


def _values(column: pd.Series) -> str:
    if column.empty:
        return "none"
    if column.dtype.kind == "M":
        return f"{column.min():%Y-%m-%d} to {column.max():%Y-%m-%d}"
    if column.dtype.kind in "iuf":
        return f"{column.min():g} to {column.max():g}"
    return listing((str(level)[:20] for level in pd.Categorical(column).categories), 4)
