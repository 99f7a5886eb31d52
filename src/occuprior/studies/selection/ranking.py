"""Rank models by how well they predict new sites."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from occuprior.display import Block, Displayed
from occuprior.errors import ConvergenceWarning, OccupriorError, listing, warn
from occuprior.storage import Saved
from occuprior.studies.selection.candidates import fitted, model_of, seed_for
from occuprior.studies.selection.cross_validation import pointwise, read_method, score_fits
from occuprior.studies.selection.visits import comparable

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
        """Draw each model's distance from the best, with its SE and weight.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; a new figure by default.

        Returns
        -------
        matplotlib Figure
        """
        from occuprior.plots.scores import plot_ranking

        label = "Predictive score (elpd) less the best, ± 1 and 2 SE"
        table = self.table
        return plot_ranking(table["elpd_diff"], table["dse"], table["weight"], label, ax)

    def plot_sites(self, ax: "Axes | None" = None) -> "Figure":
        """Draw, site by site, where each model loses to the best.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; a new figure by default.

        Returns
        -------
        matplotlib Figure
        """
        from occuprior.plots.scores import plot_site_differences

        return plot_site_differences(self.sites, ax)

    def display_blocks(self) -> Sequence[Block]:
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
    models : dict or list of Fit or Model
        Their families may differ. Those in a list are named by their formulas, and by their
        class if they do.
    method : {"auto", "loo", "kfold"}
        "auto" takes `Fit.loo`, or 10 folds for all models if any needs too many refits for that.
    folds : optional
        As in `kfold`, and implies it. All models get the same folds.
    weights : {"stacking", "pseudo-bma"}
        See Yao et al. (2018, Bayesian Analysis 13:917).
    seed, executor, progress
        As in `kfold`.

    Returns
    -------
    ModelRanking

    Examples
    --------
    >>> import occuprior as op
    >>> survey = op.simulate(150, 4, psi=0.5, p=0.5, occupancy={"forest": 1.5}, seed=1)
    >>> models = {f: op.OccupancyModel(survey, f) for f in ("~ 1", "~ forest")}
    >>> compare_models(models, seed=1).best
    '~ forest'
    """
    from arviz_stats import compare

    named = comparable(models)
    if weights not in WEIGHTS:
        raise OccupriorError(f"weights must be one of {WEIGHTS}, not {weights!r}.")
    seed = seed_for(seed, *named.values())
    method, labels = read_method(model_of(next(iter(named.values()))), method, folds, seed)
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
