"""What is compared between fits, beside the means: each site's probability, and the effects."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from occuprior.arrays import Array
from occuprior.design import ModelData
from occuprior.design.assignment import parameter_names
from occuprior.models import Fit
from occuprior.results.summaries import interval_levels

ENDS = ["lower", "median", "upper"]
ROW_SHARE = 0.05  # of the sites, or visits, that must move
LOOSER = 2  # a single site, an end of an interval or the MLE may move this many times `shift`
EFFECT_SHIFT = 1.0  # posterior SDs
_MOST_ROWS, _MOST_DRAWS = 1000, 4000


class RowShift(NamedTuple):
    """How far the posterior medians of single sites, or visits, differ between two fits."""

    size: float  # which `ROW_SHARE` of them exceed
    largest: float
    share: float  # that pass the limit

    @classmethod
    def between(cls, one: Array, other: Array, limit: float) -> "RowShift":
        gaps = np.abs(one - other)
        return cls(np.quantile(gaps, 1 - ROW_SHARE), gaps.max(), np.mean(gaps > limit))


def row_medians(fit: Fit, submodel: str) -> Array:
    """Return the median probability at each site or visit, or at a fixed sample of very many."""
    rows = fit.model.data.rows[submodel]
    if len(rows) > _MOST_ROWS:
        rows = rows.take(np.random.default_rng(0).choice(len(rows), _MOST_ROWS, replace=False))
    draws = fit.draws.take(slice(None, None, max(1, len(fit.draws) // _MOST_DRAWS)))
    return expit(np.median(draws.linear(submodel, rows), axis=1))


def slopes(data: ModelData) -> Iterator[str]:
    """Name the coefficients that are not intercepts."""
    for name in data.designs:
        design = data.designs[name]
        for term, intercept in zip(design.terms, design.intercepts, strict=True):
            if not intercept:
                yield f"{name}.{term}"


def group_sds(data: ModelData) -> Iterator[str]:
    """Name the SDs of random intercepts."""
    for name in data.designs:
        design = data.designs[name]
        yield from (f"{name}.{term}" for term in parameter_names(design)[len(design.terms) :])


def interval_sd[T: (float, pd.Series)](lower: T, upper: T, level: float) -> T:
    """Return the SD of a Normal with this interval. Unlike the draws' own, no far draw sways it."""
    return (upper - lower) / (2 * float(ndtri(interval_levels(level)[2]))) + 1e-300
