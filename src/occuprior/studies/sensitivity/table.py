"""Describe one posterior as rows of a table, with its modes defined by mass."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from occuprior.links import LOGIT
from occuprior.models import MLE, Fit
from occuprior.results.prior.implied import bin_masses, near_ends, prior_predictor
from occuprior.results.summaries import interval_levels
from occuprior.studies.running import Failure

if TYPE_CHECKING:
    from occuprior.models import OccupancyModel

type Array = np.ndarray
type Row = dict[str, Any]

SYMBOLS = {"occupancy": "psi", "detection": "p"}
BINS = 50
PEAK_MASS = 0.05
SURE = 3.0  # Monte Carlo SEs
FAR_FROM_MLE = 2.0  # of its SEs
COLUMNS = [
    *("mean", "median", "mode", "lower", "upper", "mle", "median_minus_mle", "mode_minus_mle"),
    *("prior_near_0", "prior_near_1", "near_0", "near_1", "two_modes", "second_mode", "above_0"),
    *("mcse", "ess", "r_hat", "problems"),
]


def _smoother() -> Array:
    """Return a moving average over five bins that leaves the piles at 0 and 1 alone."""
    weights, inner = np.eye(BINS), np.arange(BINS - 2)
    weights[1:-1, 1:-1] = np.maximum(3 - np.abs(np.subtract.outer(inner, inner)), 0)
    return weights / weights.sum(axis=1, keepdims=True)


# A narrow valley shows in single bins, and a low, broad hill only in averages. Each view has the
# number of SEs that noise on a flat posterior does not reach.
_VIEWS = (np.eye(BINS), 4.0), (_smoother(), 3.2)


def modes(probabilities: Array, ess: float) -> tuple[float, float]:
    """Return the centre of the most probable bin, and the mass of the lesser of two peaks.

    Two peaks are separated if the valley between them is a quarter below the lower one, and by
    more than Monte Carlo error. A peak holds the bins on its side that rise above that valley.
    """
    mass, second = bin_masses(probabilities, BINS), 0.0
    for (weights, errors), step in product(_VIEWS, (1, -1)):
        own = mass[::step]
        height, variance = weights @ own, weights**2 @ own / ess
        top = valley = int(height.argmax())
        for peak in range(top + 1, BINS):
            valley = peak if height[peak] < height[valley] else valley
            noise = errors * (variance[peak] + variance[valley]) ** 0.5
            if height[peak] - height[valley] > max(height[peak] / 4, noise):
                held = own * (height > height[valley])
                second = max(second, min(held[:valley].sum(), held[valley:].sum()))
    return round((int(mass.argmax()) + 0.5) / BINS, 2), float(second)


def _densest(ordered: Array) -> float:
    """Return the mode of a coefficient: the middle of the densest tenth or so of its draws."""
    span = max(1, len(ordered) // 10)
    widths = np.cumsum(np.append(0, ordered[span:] - ordered[:-span]))
    return float(ordered[np.argmin(widths[span:] - widths[:-span]) + span])


def describe(draws: Array, level: float, ess: float, probability: bool) -> Row:
    """Summarise one quantity. `mcse` is the largest Monte Carlo SE of the three quantiles."""
    ordered, levels = np.sort(draws), np.array(interval_levels(level))
    margin = SURE * np.sqrt(levels * (1 - levels) / ess)
    places = np.array([levels - margin, levels, levels + margin]) * (len(draws) - 1)
    low, middle, high = np.interp(places, np.arange(len(draws)), ordered)
    row: Row = dict(zip(("lower", "median", "upper"), middle, strict=True))
    row |= {"mean": draws.mean(), "mcse": np.maximum(high - middle, middle - low).max() / SURE}
    if probability:
        row["mode"], row["second_mode"] = modes(draws, ess)
        row["near_0"], row["near_1"] = np.mean(draws < 0.01), np.mean(draws > 0.99)
    else:
        row["mode"], row["above_0"] = _densest(ordered), np.mean(draws > 0)
    return row


def diagnostics(fit: Fit) -> Row:
    """Return the worst ESS and R-hat of any parameter, and what failed."""
    found = fit.summary()
    ess = np.nan_to_num(np.minimum(found["ess_bulk"], found["ess_tail"]), nan=1).min()
    return {"ess": float(ess), "r_hat": found["r_hat"].max(), "problems": " ".join(fit.problems)}


def intercepts(model: "OccupancyModel") -> dict[str, tuple[str, int]]:
    """Name the probability that each intercept stands for, with its submodel and column."""
    found = {}
    for submodel, symbol in SYMBOLS.items():
        design = model.data.designs[submodel]
        for j in (columns := np.flatnonzero(design.intercepts)):
            level = f".{design.terms[j]}" if len(columns) > 1 else ""
            found[f"{symbol}_intercept{level}"] = submodel, int(j)
    return found


def probability_draws(fit: Fit) -> dict[str, Array]:
    """Return mean ψ, mean p, and the probability at each intercept."""
    found = {"psi": fit.draws.mean("occupancy"), "p": fit.draws.mean("detection")}
    for name, (submodel, j) in intercepts(fit.model).items():
        found[name] = expit(fit.draws.coefficients[submodel][:, j])
    return found


def posterior_rows(fit: Fit, level: float) -> dict[str, Row]:
    """Return a row for each probability, coefficient and SD."""
    checks = diagnostics(fit)
    return {
        name: describe(draws, level, checks["ess"], probability) | checks
        for probability, found in (
            (True, probability_draws(fit)),
            (False, fit.posterior.parameter_draws()),
        )
        for name, draws in found.items()
    }


def prior_rows(model: "OccupancyModel") -> dict[str, Row]:
    """Return a row for each quantity, with the prior mass near 0 and 1 if it is a probability."""
    ends = {
        symbol: near_ends(logit(expit(prior_predictor(model, submodel, 64)).mean(axis=1)), LOGIT)
        for submodel, symbol in SYMBOLS.items()
    }
    for name, (submodel, j) in intercepts(model).items():
        low, high = model.submodel_priors[submodel].coefficients[j].cdf([0.01, 0.99], "probability")
        ends[name] = low, 1 - high
    rows = {name: {"prior_near_0": low, "prior_near_1": high} for name, (low, high) in ends.items()}
    return rows | {".".join(pair): {} for pair in model.data.parameter_index}


def mle_values(mle: MLE) -> dict[str, float]:
    """Return the MLE of each quantity. On the boundary a probability is 0 or 1, a logit ±inf."""
    estimates = mle.coefficients["estimate"]
    found = mle.probabilities.to_dict()
    for name, (submodel, j) in intercepts(mle.model).items():
        found[name] = expit(estimates[submodel].iloc[j])
    return found | {".".join(pair): value for pair, value in estimates.items()}


def standard_errors(mle: MLE) -> pd.Series:
    """Return the SE of each coefficient. A maximum on the boundary has none that can be trusted."""
    errors = mle.coefficients["se"].dropna()
    named = pd.Series(errors.to_numpy(), [".".join(pair) for pair in errors.index], dtype=float)
    return named.iloc[:0] if mle.boundary else named


def distances_from_mle(rows: pd.DataFrame, mle: MLE) -> pd.Series:
    """Return how many SEs each coefficient's median lies above its MLE, for rows by quantity."""
    errors = standard_errors(mle)
    return ((rows["median"] - pd.Series(mle_values(mle))) / errors)[errors.index]


def failed(failure: Failure) -> Row:
    """Return the row of a fit that raised."""
    return {"problems": f"The fit failed: {failure.message}"}


def assemble(rows: Sequence[Row], levels: Mapping[str, list], peak_mass: float) -> pd.DataFrame:
    """Make a table with a row for each combination of the levels, the last changing fastest."""
    # Levels in the order of the rows keep the index sorted, so that `.loc` does not complain.
    codes = np.indices(tuple(map(len, levels.values()))).reshape(len(levels), -1)
    index = pd.MultiIndex(list(levels.values()), codes, names=list(levels))
    table = pd.DataFrame(rows, index, COLUMNS)
    return table.assign(
        median_minus_mle=table["median"] - table["mle"],
        mode_minus_mle=table["mode"] - table["mle"],
        two_modes=table["second_mode"].astype("Float64") >= peak_mass,
    )
