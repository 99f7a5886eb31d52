"""Choose the scale of ridge or lasso priors by predictive score."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from occuprior.display import Block, Displayed
from occuprior.errors import ConvergenceWarning, OccupriorError, PriorError, PriorWarning, warn
from occuprior.models import Fit, Model
from occuprior.priors import Laplace, Normal, Prior
from occuprior.results.score.loo import refit_chains
from occuprior.storage import Saved
from occuprior.studies.prior_edits import places, priors_in_force, read_grid, read_keys
from occuprior.studies.running import Failure, run_tasks
from occuprior.studies.selection.candidates import fitted, model_of, seed_for
from occuprior.studies.selection.cross_validation import pointwise, read_method, score_fits
from occuprior.wording import joined

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FAMILIES: dict[str, Any] = {"normal": Normal, "ridge": Normal, "laplace": Laplace, "lasso": Laplace}
SCALES = (0.05, 0.1, 0.2, 0.35, 0.6, 1, 1.4, 2.5, 5)


@dataclass(frozen=True, eq=False, repr=False)
class Tuning(Saved, Displayed):
    """The predictive score of a model at each scale of a prior.

    Attributes
    ----------
    table : DataFrame
        By scale: the `prior`, `elpd` and its `se`, the effective parameters `p`, and the
        difference from the best `elpd_diff` with its SE `dse`.
    coefficients : DataFrame
        The summaries of the tuned coefficients, by (scale, submodel, term).
    best : Prior
        The prior with the highest score. Its source says how it was chosen.
    fit : Fit
        The fit to all sites under `best`.
    method : str
    notes : tuple of str
    """

    table: pd.DataFrame
    coefficients: pd.DataFrame
    best: Prior
    fit: Fit
    method: str
    notes: tuple[str, ...]

    @property
    def model(self) -> Model:
        """The model with the best prior."""
        return self.fit.model

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the score against the scale.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; a new figure by default.

        Returns
        -------
        matplotlib Figure
        """
        from occuprior.plots.scores import plot_tuning

        return plot_tuning(self.table, self.best.family, ax)

    def plot_coefficients(self, ax: "Axes | None" = None) -> "Figure":
        """Draw how the coefficients shrink with the scale.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; a new figure by default.

        Returns
        -------
        matplotlib Figure
        """
        from occuprior.plots.scores import plot_paths

        link = joined(_links(self.model, self.coefficients.index), "or")
        best = self.table["elpd"].idxmax()
        return plot_paths(self.coefficients, best, self.best.family, link, ax)

    def display_blocks(self) -> Sequence[Block]:
        shown = self.table.set_index("prior").round(2).astype(str)
        return [f"Best prior by {self.method}: {self.best}", shown, *self.notes]


def _links(model: Model, parameters: pd.Index) -> list[str]:
    """Name the links of the submodels in an index."""
    submodels = parameters.unique("submodel")
    return list(dict.fromkeys(model.data.submodels[name].link.name for name in submodels))


def _advice(table: pd.DataFrame) -> list[str]:
    best, close = table["elpd"].idxmax(), table.index[-table["elpd_diff"] <= table["dse"]]
    notes = []
    if len(close) > 1:
        notes.append(f"Scales from {close[0]:g} to {close[-1]:g} score within one SE of the best.")
    if best == table.index[0]:
        notes.append("The best scale is the smallest tried: these terms may not help to predict.")
    if best == table.index[-1]:
        notes.append("The best scale is the largest tried, so a larger one may score higher still.")
    notes.append(
        "The same sites chose the scale and gave its score, so the best score is a little high."
    )
    return notes


def tune_prior(
    model: Model | Fit,
    family: str = "normal",
    scales: Sequence[float] = SCALES,
    *,
    vary: str | Sequence[str] | None = None,
    method: str = "auto",
    folds: Any = None,
    seed: int | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> Tuning:
    """Choose the scale of the slopes' prior by how well the model predicts left-out sites.

    This is the regularisation that Northrup & Gerber (2018, PLOS ONE 13:e0192819) advise.

    Parameters
    ----------
    model : Model or Fit
    family : {"normal", "laplace"}
        Also called "ridge" and "lasso". The prior is centred on 0.
    scales : numbers
        The Normal's SD, or the Laplace's scale, on the scale of each submodel's link.
    vary : str or list, optional
        The keys of the priors that share the scale; by default the slopes of every submodel. A
        term with a prior of its own keeps it.
    method, folds, seed, executor, progress
        As in `compare_models`.

    Returns
    -------
    Tuning

    Examples
    --------
    >>> import occuprior as op
    >>> survey = op.simulate(150, 4, psi=0.5, p=0.5, occupancy={"forest": 1.5}, seed=1)
    >>> str(tune_prior(op.OccupancyModel(survey, "~ forest"), "lasso", [0.02, 1], seed=1).best)
    'laplace(0, 1)'
    """
    seed, model = seed_for(seed, model), model_of(model)
    if (kind := FAMILIES.get(str(family).lower())) is None:
        raise PriorError(f"family must be one of {tuple(FAMILIES)}, not {family!r}.")
    if len(grid := read_grid("scales", scales)) < 2:
        raise OccupriorError("scales must hold at least two different values to choose from.")
    if vary is None:
        vary = [f"{name}.slopes" for name in model.data.submodels]
    keys = [key for key in read_keys(vary, model.data.submodels) if places(model, key)]

    def under(prior: Prior) -> Model:
        return model.with_priors(dict.fromkeys(keys, prior))

    one, other = (priors_in_force(under(kind(0, scale))).values() for scale in grid[:2])
    tuned = [a != b for a, b in zip(one, other, strict=True)]
    if not any(tuned):
        cause = "each has a prior of its own" if keys else "the model has no such term"
        raise PriorError(f"There is nothing to tune for {vary!r}: {cause}.")
    method, labels = read_method(model, method, folds, seed)
    notes = []
    if not model.standardize and sum(tuned) > 1:
        notes.append(
            "The covariates are not standardised, so one scale shrinks each by an amount that "
            "depends on its units. Use standardize=True unless they share a scale."
        )
        warn(notes[0], PriorWarning)
    if len(links := _links(model, model.data.parameter_index[tuned])) > 1:
        notes.append(
            f"One scale serves coefficients on the {joined(links)} scales, which may need "
            "different ones. Use vary= to tune one submodel at a time."
        )

    priors = {str(kind(0, scale)): scale for scale in grid}
    tasks = [(under(kind(0, scale)), seed, refit_chains(model)) for scale in grid]
    results = dict(zip(priors, run_tasks(fitted, tasks, "Tuning", executor, progress), strict=True))
    fits = {name: fit for name, fit in results.items() if isinstance(fit, Fit)}
    failed = [f"{n} failed: {r.message}" for n, r in results.items() if isinstance(r, Failure)]
    if not fits:
        raise OccupriorError(f"No scale could be fitted. {failed[0]}")
    scores, words, doubts = score_fits(fits, method, labels, seed, executor, progress)
    if doubts := failed + doubts:
        warn(" ".join(doubts), ConvergenceWarning)

    sites = pointwise(scores)
    winner = str(sites.sum().idxmax())
    gaps = sites.sub(sites[winner], axis=0)
    table = pd.DataFrame({c: {n: s[c] for n, s in scores.items()} for c in ("elpd", "se", "p")})
    table = table.assign(elpd_diff=gaps.sum(), dse=np.sqrt(len(gaps) * gaps.var(ddof=0)))
    table = table.reindex(list(priors)).reset_index(names="prior")
    table.index = pd.Index(grid, name="scale")
    summaries = {priors[name]: fit.summary().loc[tuned] for name, fit in fits.items()}
    source = f"the best of {len(fits)} scales from {grid[0]:g} to {grid[-1]:g} by {words}"
    best = kind(0, priors[winner]).with_source(source)
    return Tuning(
        table,
        pd.concat(summaries, names=["scale"]),
        best,
        under(best).fit(seed, progress=progress),
        words,
        (*notes, *_advice(table), *doubts),
    )
