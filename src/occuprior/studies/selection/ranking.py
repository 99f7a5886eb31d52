"""Rank models by their predictions, or by AIC."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import softmax

from occuprior.display import Block, Displayed
from occuprior.errors import ConvergenceWarning, DataWarning, OccupriorError, listing, warn
from occuprior.models import MLE
from occuprior.storage import Saved
from occuprior.studies.selection.cross_validation import plan, pointwise, score_fits
from occuprior.studies.selection.rivals import fitted, model_of, rivals, seed_for

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

WEIGHTS = ("stacking", "pseudo-bma")


@dataclass(frozen=True, eq=False, repr=False)
class ModelRanking(Saved, Displayed):
    """Models ranked by how well they predict new sites.

    Attributes
    ----------
    table : DataFrame
        Best first: `elpd` and its `se`, the effective parameters `p`, the difference from the
        best `elpd_diff` and its SE `dse`, and the `weight`.
    sites : DataFrame
        Each site's score under each model.
    method, weights : str
    notes : tuple of str
    """

    table: pd.DataFrame
    sites: pd.DataFrame
    method: str
    weights: str
    notes: tuple[str, ...]

    @property
    def best(self) -> str:
        """The name of the model with the highest score."""
        return str(self.table.index[0])

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw each model's distance from the best, with its SE and weight."""
        from occuprior.plots.scores import plot_ranking

        label = "Predictive score (elpd) less the best, ± 1 and 2 SE"
        table = self.table
        return plot_ranking(table["elpd_diff"], table["dse"], table["weight"], label, ax)

    def plot_sites(self, ax: "Axes | None" = None) -> "Figure":
        """Draw, site by site, where each model loses to the best."""
        from occuprior.plots.scores import plot_site_differences

        return plot_site_differences(self.sites, ax)

    def _blocks(self) -> Sequence[Block]:
        title = f"Models ranked by {self.method}, with {self.weights} weights"
        return [title, self.table.round(2).astype(str), *self.notes]


def compare_models(
    models: Any,
    *,
    method: str = "auto",
    folds: Any = None,
    weights: str = "stacking",
    seed: int | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> ModelRanking:
    """Rank models of the same visits by how well they predict new sites, with ArviZ's `compare`.

    Parameters
    ----------
    models : dict or list of Fit or OccupancyModel
        Those in a list are named by their formulas.
    method : {"auto", "loo", "kfold"}
        "auto" takes `Fit.loo`, or 10 folds for all models if any needs too many refits for that.
    folds : optional
        As in `kfold`, and implies it. All models get the same folds.
    weights : {"stacking", "pseudo-bma"}
        See Yao et al. (2018, Bayesian Analysis 13:917).
    seed, executor, progress
        As in `kfold`.

    Examples
    --------
    >>> import occuprior as op
    >>> survey = op.simulate(150, 4, psi=0.5, p=0.5, occupancy={"forest": 1.5}, seed=1)
    >>> models = {f: op.OccupancyModel(survey, f) for f in ("~ 1", "~ forest")}
    >>> compare_models(models, seed=1).best
    '~ forest'
    """
    from arviz_stats import compare

    named = rivals(models)
    if weights not in WEIGHTS:
        raise OccupriorError(f"weights must be one of {WEIGHTS}, not {weights!r}.")
    seed = seed_for(seed, *named.values())
    method, labels = plan(model_of(next(iter(named.values()))), method, folds, seed)
    fits = {name: fitted(item, seed) for name, item in named.items()}
    scores, words, doubts = score_fits(fits, method, labels, seed, executor, progress)
    sites = pointwise(scores)
    # ArviZ pairs sites by position, and its stacking underflows on long histories.
    relative = sites.sub(sites.max(axis=1), axis=0)
    paired = {n: replace(s, elpd_i=xr.DataArray(relative[n].to_numpy())) for n, s in scores.items()}
    table = compare(paired, method=weights, round_to="none").rename_axis("model")
    table = table[["elpd", "se", "p", "elpd_diff", "dse", "weight"]].astype(float)
    if doubts:
        warn(" ".join(doubts), ConvergenceWarning)
    behind = table.iloc[1:]
    close = behind.index[-behind["elpd_diff"] < np.maximum(4, 2 * behind["dse"])]
    verdict = f"{table.index[0]!r} predicts new sites best"
    if len(close):
        verdict += f", but not clearly better than {listing(map(repr, close))}: the difference "
        verdict += "is under 4 or within two SE"
    notes = [f"{verdict}.", *doubts]
    if len(sites) < 100:
        notes.append("With fewer than 100 sites the SEs tend to be too small.")
    return ModelRanking(table, sites[table.index], words, weights, tuple(notes))


@dataclass(frozen=True, eq=False, repr=False)
class AICTable(Saved, Displayed):
    """Models ranked by an information criterion.

    Attributes
    ----------
    table : DataFrame
        Best first: `parameters`, `log_likelihood`, `aic` (the criterion), `delta` and `weight`.
    criterion : str
        "AIC", "AICc", "QAIC" or "QAICc".
    notes : tuple of str
    """

    table: pd.DataFrame
    criterion: str
    notes: tuple[str, ...]

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw each model's distance from the best, with its weight."""
        from occuprior.plots.scores import plot_ranking

        label = f"Δ{self.criterion} (lower is better)"
        return plot_ranking(self.table["delta"], None, self.table["weight"], label, ax)

    def _blocks(self) -> Sequence[Block]:
        return [f"Models ranked by {self.criterion}", self.table.round(2).astype(str), *self.notes]


def aic_table(models: Any, *, small_sample: bool = False, c_hat: float = 1) -> AICTable:
    """Rank maximum-likelihood fits of the same visits by AIC (Burnham & Anderson 2002).

    Parameters
    ----------
    models : dict or list of MLE, OccupancyModel or Fit
    small_sample : bool
        Use AICc, with the number of sites as the sample size.
    c_hat : float
        Overdispersion. Above 1 it gives QAIC, and counts as one more parameter.

    Examples
    --------
    >>> import occuprior as op
    >>> survey = op.simulate(150, 4, psi=0.5, p=0.5, occupancy={"forest": 1.5}, seed=1)
    >>> models = {f: op.OccupancyModel(survey, f) for f in ("~ 1", "~ forest")}
    >>> aic_table(models).table["parameters"].to_dict()
    {'~ forest': 3, '~ 1': 2}
    """
    named = rivals(models)
    if not isinstance(c_hat, Real) or not 1 <= float(c_hat) < np.inf:
        raise OccupriorError(f"c_hat must be 1 or more, not {c_hat!r}. For less, use 1.")
    mles = {}
    for name, item in named.items():
        try:
            mles[name] = item if isinstance(item, MLE) else model_of(item).mle(quiet=True)
        except OccupriorError as error:
            raise OccupriorError(f"{name!r} has no AIC: {error}") from None
    size = pd.Series({name: len(mle.point) + int(c_hat > 1) for name, mle in mles.items()})
    height = pd.Series({name: mle.log_likelihood for name, mle in mles.items()})
    aic = 2 * size - 2 * height / c_hat
    if small_sample:
        sites = len(mles[size.index[0]].model.data.sites)
        if size.max() + 1 >= sites:
            raise OccupriorError(
                f"AICc is not defined for {size.idxmax()!r}: {size.max()} parameters are too many "
                f"for {sites} sites."
            )
        aic += 2 * size * (size + 1) / (sites - size - 1)
    table = pd.DataFrame({"parameters": size, "log_likelihood": height, "aic": aic})
    table = table.assign(delta=aic - aic.min(), weight=softmax(-aic.to_numpy() / 2))
    notes = [f"{name}: {note}" for name, mle in mles.items() for note in mle.notes]
    if loose := [repr(name) for name, mle in mles.items() if np.isnan(mle.covariance).any()]:
        notes.append(
            f"AIC is only a rough guide for {listing(loose)}, where the data do not pin down every "
            "parameter. compare_models() does not need them to."
        )
        warn(notes[-1], DataWarning)
    criterion = "Q" * (c_hat > 1) + "AIC" + "c" * bool(small_sample)
    table = table.sort_values("aic", kind="stable").rename_axis("model")
    return AICTable(table, criterion, tuple(notes))
