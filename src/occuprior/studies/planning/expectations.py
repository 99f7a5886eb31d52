"""Average what a design would show over the surveys that it could yield."""

from collections.abc import Sequence

import numpy as np
from scipy.special import bdtrc, expit

from occuprior.comparison.posterior import interval_levels
from occuprior.studies.planning.posterior import Updater, outcomes


def precision(
    updater: Updater, sites: int, visits: int, psi: float, p: float, level: float
) -> dict[str, float]:
    """Return a row of the table of `plan_survey`."""
    seen, detections, chance = outcomes(sites, visits, psi, p)
    found = updater(visits, seen, detections)
    lower, upper = (expit(found.quantile(tail)) for tail in interval_levels(level)[::2])
    squared_error = chance @ (found.mean - psi) ** 2
    return {
        "sd": chance @ np.sqrt(found.variance),
        "width": chance @ (upper - lower),
        "bias": chance @ found.mean - psi,
        "rmse": np.sqrt(squared_error),
        "coverage": chance @ ((lower <= psi) & (psi <= upper)),
        "error": np.sqrt(squared_error + chance @ found.variance),
        "asymptotic_se": asymptotic_se(sites, visits, psi, p),
    }


def asymptotic_se(sites: int, visits: int, psi: float, p: float) -> float:
    """Return the large-sample SE of the MLE of ψ (MacKenzie & Royle 2005, J Appl Ecol 42:1105)."""
    missed, repeated = (1 - p) ** visits, bdtrc(1, visits, p)  # no detection; two or more
    return float(np.sqrt(psi / sites * (1 - psi + missed / repeated))) if repeated else np.inf


def power(
    updater: Updater,
    sites: int,
    visits: int,
    psi: Sequence[float],
    p: Sequence[float],
    level: float,
) -> dict[str, float]:
    """Return a row of the table of `plan_comparison`."""
    surveys = [outcomes(sites, visits, *truth) for truth in zip(psi, p, strict=True)]
    first, second = (updater(visits, seen, detections) for seen, detections, _ in surveys)
    chances = [chance for *_, chance in surveys]
    above, tail = first.above(second), (1 - level) / 2
    up, down = (chances[0] @ side @ chances[1] for side in (above > 1 - tail, above < tail))
    wrong = up + down
    if psi[0] != psi[1]:
        wrong = down if psi[0] > psi[1] else up
    return {"power": min(1.0, up + down), "wrong_sign": wrong}
