"""Prior, posterior and MLE side by side, for a model without covariates."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from occuprior.errors import OccupriorError
from occuprior.models import MLE, Fit
from occuprior.plots.sensitivity import Posteriors, plot_posteriors
from occuprior.plots.style import new_figure
from occuprior.priors import Prior
from occuprior.priors.comparing import EDGES
from occuprior.results.prior.implied import bin_masses

_LEVEL = 0.95


def _prior(fit: Fit, submodel: str) -> Prior:
    priors = fit.model.submodel_priors[submodel]
    if len(priors.coefficients) > 1 or priors.scales:
        raise OccupriorError("The explorer's table and figure are for a model without covariates.")
    return priors.coefficients[0]


def estimates(fit: Fit, mle: MLE) -> pd.DataFrame:
    """Return ψ and p under the prior, the posterior and the MLE, with 95% intervals.

    The first two have their median and an equal-tailed interval; the MLE has a Wald interval.

    Parameters
    ----------
    fit : Fit
    mle : MLE
        Both of an `OccupancyModel` without covariates.

    Returns
    -------
    DataFrame
        `estimate`, `lower` and `upper`, by quantity and source.

    Examples
    --------
    >>> import occuprior as op
    >>> model = op.OccupancyModel(op.simulate(100, 4, psi=0.6, p=0.4, seed=1))
    >>> estimates(model.fit(seed=1), model.mle()).shape
    (6, 3)
    """
    posterior, rows = fit.probabilities(_LEVEL), {}
    levels = [0.5, (1 - _LEVEL) / 2, (1 + _LEVEL) / 2]
    for each in fit.model.family.submodels:
        submodel, symbol, name = each.name, each.symbol, each.label
        rows[name, "prior"] = _prior(fit, submodel).ppf(levels, "probability")
        rows[name, "posterior"] = posterior.loc[symbol, ["median", "lower", "upper"]].to_numpy()
        best = mle.predict(pd.DataFrame(index=[0]), submodel, level=_LEVEL)
        rows[name, "MLE"] = best.loc[0, ["estimate", "lower", "upper"]].to_numpy()
    return pd.DataFrame(rows, ["estimate", "lower", "upper"]).T


def plot_estimates(fit: Fit, mle: MLE, truth: tuple[float, float] = (np.nan, np.nan)) -> Figure:
    """Draw `estimates` under the two distributions.

    Parameters
    ----------
    fit, mle
        As in `estimates`.
    truth : (float, float), optional
        ψ and p of a simulated survey.

    Returns
    -------
    matplotlib Figure
    """
    table, panels = estimates(fit, mle), {}
    for submodel, true in zip(fit.model.family.submodels, truth, strict=True):
        prior, drawn = _prior(fit, submodel.name), fit.draws.mean(submodel.name)
        masses = np.diff(prior.cdf(EDGES, "probability")), bin_masses(drawn)
        rows = table.loc[submodel.label].rename(columns={"estimate": "median"})
        marks = {"mle": rows.loc["MLE", "median"], "problems": [False, bool(fit.problems)]}
        rows = rows.drop("MLE").assign(**marks)
        panels[submodel.label] = Posteriors(pd.DataFrame(masses, rows.index), rows, true)
    # Fixed margins halve the time to draw, and keep the axes still from one prior to the next.
    figure = new_figure((9, 3.8))
    figure.set_layout_engine(None)
    figure.subplots_adjust(left=0.085, right=0.99, bottom=0.13, top=0.82, wspace=0.08)
    return plot_posteriors(panels, "Probability", _LEVEL, figure.add_subplot())
