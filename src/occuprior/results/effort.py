"""What repeated visits to one site can show."""

from bisect import bisect_left
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_expit, logit, logsumexp

from occuprior.arguments import whole_number
from occuprior.errors import OccupriorError
from occuprior.results.base import FitBase
from occuprior.results.conditions import Conditions, check_names, read_at, variables_of
from occuprior.results.draws import Array, interval_levels
from occuprior.results.predictor import Predictor
from occuprior.results.summaries import COLUMNS, summarise_rows

MOST_VISITS = 10_000
_NEVER = 10**9  # visits


def _logits(fit: FitBase, submodel: str, at: Any) -> tuple[Array, dict[str, Any], bool]:
    """Return draws of the logit at typical conditions, those, and whether they are extrapolated."""
    check_names(list(at := read_at(at)), variables_of(fit.model), "The model")
    conditions = Conditions(fit.model, submodel)
    predictor, held = (
        Predictor.of(fit, submodel, typical=conditions.typical(at)),
        conditions.held(at),
    )
    found, names = predictor.read(frame := pd.DataFrame(held, index=[0]))
    predictor.announce()
    outside = conditions.range.mark(frame, quiet=False).item()
    return predictor.logits(found.rows, names)[0], held, outside


def _probability(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise OccupriorError(f"{name} must lie between 0 and 1, such as 0.95, not {value!r}.")
    return float(value)


def cumulative_detection(fit: FitBase, visits: Any, at: Any, level: float) -> pd.DataFrame:
    """Do the work of `Fit.cumulative_detection`."""
    if not pd.api.types.is_list_like(visits):
        visits = range(1, whole_number("visits", visits, 1) + 1)
    if len(visits[: MOST_VISITS + 1] if isinstance(visits, range) else visits) > MOST_VISITS:
        raise OccupriorError(f"Ask for at most {MOST_VISITS:,} numbers of visits.")
    index = pd.Index([whole_number("visits", k, 1) for k in visits], name="visits")
    logits, held, outside = _logits(fit, "detection", at)
    counts, log_miss = index.to_numpy(float), log_expit(-logits)
    values = summarise_rows(
        lambda part: -np.expm1(np.outer(counts[part], log_miss)), len(counts), len(logits), level
    )
    table = pd.DataFrame(values.T, index, list(COLUMNS))
    table.attrs.update(
        quantity="p_star", held=held, level=level, discrete=False, extrapolated=outside
    )
    return table


def _fewest(enough: Callable[[int], bool]) -> float:
    visits = bisect_left(range(_NEVER), True, key=enough)
    return visits if visits < _NEVER else np.inf


def visits_needed(fit: FitBase, confidence: float, at: Any, psi: Any, level: float) -> pd.DataFrame:
    """Do the work of `Fit.visits_needed`."""
    confidence, levels = _probability("confidence", confidence), interval_levels(level)
    detection, held, outside = _logits(fit, "detection", at)
    if psi is None:
        occupancy, site, site_outside = _logits(fit, "occupancy", at)
        held, outside = site | held, outside or site_outside
    else:
        occupancy = np.full(len(detection), logit(_probability("psi", psi)))
    log_miss, log_psi = log_expit(-detection), log_expit(occupancy)
    odds, absent = -logit(confidence), logsumexp(log_expit(-occupancy))
    missed = np.log1p(-confidence)

    def row(enough: Callable[[int], bool], log_target: Any) -> list[float]:
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            by_draw = np.where(log_target < 0, np.ceil(-log_target / np.abs(log_miss)), 0)
        return [_fewest(enough), *np.quantile(by_draw, levels, method="inverted_cdf")]

    rows = {
        "absent if not detected": row(
            lambda k: logsumexp(log_psi + k * log_miss) - absent <= odds, odds - occupancy
        ),
        "detected if present": row(
            lambda k: logsumexp(k * log_miss) - np.log(len(log_miss)) <= missed, missed
        ),
    }
    table = pd.DataFrame(
        list(rows.values()), pd.Index(list(rows), name="sure that"), ["visits", *COLUMNS[2:]], float
    )
    table.attrs.update(confidence=confidence, held=held, level=level, extrapolated=outside)
    return table
