"""Refit a model under many priors, to show how much of the answer is the prior."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from occuprior.arguments import positive_number, settle_seed, whole_number
from occuprior.design.assignment import parameter_names, read_priors, targets
from occuprior.display import Block, Displayed
from occuprior.errors import ConvergenceWarning, OccupriorError, PriorError, listing, suggest, warn
from occuprior.inference.sampling import METHODS
from occuprior.models import MLE, Fit, OccupancyModel
from occuprior.priors import Prior, resolve
from occuprior.priors.comparing import by_label
from occuprior.results.methods import methods_text
from occuprior.results.prior.implied import bin_masses, piled_up
from occuprior.results.summaries import interval_levels
from occuprior.storage import Saved
from occuprior.studies.running import Failure, run_tasks
from occuprior.studies.sensitivity import table as tables
from occuprior.studies.sensitivity.methods import study_sentences
from occuprior.studies.sensitivity.own_verdict import OWN, OwnVerdict, alternatives
from occuprior.studies.sensitivity.vague_verdict import VagueVerdict

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

UNTRIED = "Vague priors were not tried on"
_LONGER, _MOST_REFITS = 4, 3  # a close call is refitted with 4 times the draws, for 3 priors


@dataclass(frozen=True, eq=False, repr=False)
class PriorSensitivity(Saved, Displayed):
    """One model's posteriors under many priors. `prior_sensitivity` makes it.

    Attributes
    ----------
    table : DataFrame
        By (prior, quantity). The quantities are `psi` and `p` (means over sites and visits),
        `psi_intercept`, `p_intercept`, and each ``<submodel>.<term>`` on the logit scale.
    fits : dict
        The `Fit` under each prior, by the prior's text.
    failures : dict
        Why each fit that is not in `fits` failed.
    mle : MLE or None
        None for a model with random intercepts.
    notes : tuple of str
        What else to know; they end the verdict.
    own_fit : Fit or None
        The fit under the model's own priors. None if it failed, or in a study saved without it.
    alternatives : dict
        The fits under other reasonable priors, with which `own_fit` is compared.
    comparison_failures : dict
        Why `own_fit`, or a fit that is not in `alternatives`, failed.
    """

    model: OccupancyModel
    vary: tuple[str, ...]
    priors: dict[str, Prior]
    reference: str
    table: pd.DataFrame
    fits: dict[str, Fit]
    failures: dict[str, str]
    mle: MLE | None
    thresholds: dict[str, float]
    seed: int
    notes: tuple[str, ...]
    own_fit: Fit | None = None
    alternatives: dict[str, Fit] = field(default_factory=dict)
    comparison_failures: dict[str, str] = field(default_factory=dict)

    @cached_property
    def own_verdict(self) -> OwnVerdict:
        """The first half of `verdict`, as `question`, `answer`, `headline` and `reasons`."""
        limits = (self.thresholds[name] for name in ("level", "shift", "peak_mass"))
        return OwnVerdict(
            self.own_fit, self.alternatives, self.comparison_failures, self.mle, *limits
        )

    @cached_property
    def vague_verdict(self) -> VagueVerdict:
        """The second half of `verdict`, as `question`, `answer`, `headline` and `reasons`."""
        return VagueVerdict(
            self.model.data,
            self.table,
            self.fits,
            self.mle,
            self.priors,
            self.reference,
            self.vary,
            **self.thresholds,
        )

    @property
    def prior_driven(self) -> bool | None:
        """Whether the model's own priors drove its result. None if the fits cannot settle it."""
        return self.own_verdict.answer

    @property
    def sensitive(self) -> bool | None:
        """Whether the wide priors that were tried would have. None if the fits cannot settle it."""
        return self.vague_verdict.answer

    @property
    def verdict(self) -> str:
        """Both answers and their reasons in plain words, a line for each."""
        lines = []
        for half in (self.own_verdict, self.vague_verdict):
            lines.append(f"{half.question} {half.headline}")
            lines += [f"- {reason}" for reason in half.reasons]
        return "\n".join([*lines, *self.notes])

    def methods_text(self) -> str:
        """Return `Fit.methods_text` of the model's own fit, with a paragraph on this study.

        Returns
        -------
        str
            Two paragraphs and their references, separated by blank lines.
        """
        if self.own_fit is None:
            raise OccupriorError(
                "This study holds no fit under the model's own priors. Run prior_sensitivity "
                "again, or use the methods_text() of a fit."
            )
        return methods_text(
            self.own_fit.posterior, study_sentences(self.own_verdict, self.vague_verdict)
        )

    def summary(self) -> pd.DataFrame:
        """Return a row per prior: its kind, the posterior of ψ, and how far that has moved."""
        columns = ["median", "lower", "upper", "mode", "mle", "near_1", "two_modes"]
        rows = self.table.xs("psi", level="quantity")[columns]
        rows.insert(0, "kind", self.vague_verdict.kinds)
        return rows.assign(shift=self.vague_verdict.shifts("psi"))

    def to_xarray(self) -> xr.Dataset:
        """Return the table with the dimensions (prior, quantity). `two_modes` is 1, 0 or NaN."""
        coords = {name: list(self.table.index.unique(name)) for name in ("prior", "quantity")}
        columns = self.table.astype({"two_modes": float}).items()
        shape = len(self.priors), -1
        return xr.Dataset(
            {name: (tuple(coords), column.to_numpy().reshape(shape)) for name, column in columns},
            coords,
        )

    def _rows(self, quantity: str, known: Sequence[str]) -> pd.DataFrame:
        if quantity not in known:
            raise OccupriorError(
                f"This figure cannot show {quantity!r}.{suggest(str(quantity), known)} "
                f"It can show {listing(known, 20)}."
            )
        return self.table.xs(quantity, level="quantity", drop_level=False)

    def plot(self, quantity: str = "psi", *, ax: "Axes | None" = None) -> "Figure":
        """Draw the posterior of a probability under each prior, with the MLE marked."""
        from occuprior.plots.sensitivity import Posteriors, plot_posteriors

        rows = self._rows(quantity, ["psi", "p", *tables.intercepts(self.model)])
        span = rows["upper"].max() - rows["lower"].min()
        bins = next((n for n in (100, 200, 500, 1000, 2000, 5000) if not n * span < 20), 10_000)
        masses = pd.DataFrame(np.full((len(self.priors), bins), np.nan), list(self.priors))
        for label, fit in self.fits.items():
            masses.loc[label] = bin_masses(tables.probability_draws(fit)[quantity], bins)
        symbol, _, place = quantity.partition("_")
        label = "Occupancy ψ" if symbol == "psi" else "Detection p"
        design = self.model.data.designs["occupancy" if symbol == "psi" else "detection"]
        if place:
            label += f" at the {place.replace('.', ' of ', 1)}"
        elif design.variables:
            label += f", mean over {'sites' if symbol == 'psi' else 'visits'}"
        panel = Posteriors(masses, rows.droplevel("quantity"))
        return plot_posteriors({"": panel}, label, self.thresholds["level"], ax)

    def plot_coefficients(
        self, terms: str | Sequence[str] | None = None, *, ax: "Axes | None" = None
    ) -> "Figure":
        """Draw a forest plot of coefficients, such as ``"occupancy.forest"``, across the priors."""
        from occuprior.plots.sensitivity import plot_forest

        known = list(map(".".join, self.model.data.parameter_index))
        chosen = dict.fromkeys([terms] if isinstance(terms, str) else terms or known)
        rows = pd.concat([self._rows(term, known) for term in chosen])
        return plot_forest(rows, self.thresholds["level"], ax)

    def _blocks(self) -> Sequence[Block]:
        title = f"Prior sensitivity: {self.model.formulas}"
        return [title, *self.verdict.split("\n"), self.summary()]


def _covered(model: OccupancyModel, key: str) -> set[tuple[str, int]]:
    submodel, _, name = key.partition(".")
    return {(submodel, j) for j in targets(model.data.designs[submodel], name)[1]}


def _keys(model: OccupancyModel, vary: Any) -> tuple[tuple[str, ...], dict[str, Prior]]:
    """Return the keys that cover a parameter, and the user's priors that lie outside them."""
    if vary is None:
        design = model.data.designs[model.family.ecological[0]]
        kinds = ["intercept", "slopes"] if design.intercepts.any() else ["slopes"]
        vary = [f"{design.submodel}.{kind}" for kind in kinds]
    keys = [vary] if isinstance(vary, str) else vary
    if not isinstance(keys, list | tuple) or not all(isinstance(key, str) for key in keys):
        raise PriorError(f"vary must be a key such as 'occupancy.slopes', or a list, not {vary!r}.")
    covers = {
        key: _covered(model, key)
        for key in read_priors(dict.fromkeys(keys, "logistic"), model.data.submodels)
    }
    if not (covered := set().union(*covers.values())):
        raise PriorError(f"vary={vary!r} covers no parameter of the model {model.formulas}.")
    # A more specific key would win over the varied one and shield its coefficient.
    kept = {key: p for key, p in model.priors.items() if not _covered(model, key) <= covered}
    return tuple(key for key in covers if covers[key]), kept


def fit_options(draws: int, chains: int, method: str = "auto") -> dict[str, Any]:
    """Check the arguments of `fit` once, so that a slip is an error and not many failed fits."""
    if method not in METHODS:
        raise OccupriorError(f"method must be one of {METHODS}, not {method!r}.")
    counts = {
        "draws": whole_number("draws", draws, 10),
        "chains": whole_number("chains", chains, 1),
    }
    return counts | {"method": method, "quiet": True, "progress": False}


def _refit(
    model: OccupancyModel, seed: int, options: Mapping[str, Any], level: float
) -> tuple[Fit, dict[str, tables.Row]]:
    fit = model.fit(seed, **options)
    return fit, tables.posterior_rows(fit, level)


def _twin(model: OccupancyModel, models: Mapping[str, OccupancyModel]) -> str | None:
    """Return the label of a model with the same data and priors, whose fit can be shared."""
    for label, other in models.items():
        if other.data is model.data and other.submodel_priors == model.submodel_priors:
            return label
    return None


def _sorted_out(results: Mapping[str, Any]) -> tuple[dict[str, Fit], dict[str, str]]:
    """Part the fits from the messages of those that failed."""
    failures = {label: r.message for label, r in results.items() if isinstance(r, Failure)}
    return {label: r[0] for label, r in results.items() if label not in failures}, failures


def _maximum(model: OccupancyModel) -> tuple[MLE | None, Sequence[str]]:
    if any(model.data.designs[name].random for name in model.data.designs):
        return None, [*model.notes, "There is no MLE, because the model has random intercepts."]
    [mle] = run_tasks(lambda: model.mle(quiet=True), [()], "", progress=False)
    if isinstance(mle, Failure):
        return None, [*model.notes, f"The search for the MLE failed: {mle.message}"]
    return mle, mle.notes


def _table(
    prior_rows: Mapping[str, dict], results: Mapping[str, Any], mle: MLE | None, peak: float
) -> pd.DataFrame:
    estimates, rows = tables.mle_values(mle) if mle else {}, []
    for label, prior in prior_rows.items():
        result = results[label]
        for name, masses in prior.items():
            row = tables.failed(result) if isinstance(result, Failure) else result[1][name]
            rows.append(row | masses | {"mle": estimates.get(name, np.nan)})
    return tables.assemble(rows, {"prior": list(prior_rows), "quantity": list(prior)}, peak)


def _remarks(model: OccupancyModel, keys: Sequence[str], baseline: OccupancyModel) -> Iterator[str]:
    """Say what the study leaves untested, and what it changed beside the varied priors."""
    covered = set().union(*(_covered(model, key) for key in keys))
    unvaried = [
        f"{name}.{term}"
        for name in model.data.designs
        for j, term in enumerate(parameter_names(model.data.designs[name]))
        if (name, j) not in covered
    ]
    if unvaried:
        yield f"{UNTRIED} {listing(unvaried)}."
    own = model.priors.items()
    if replaced := [f"{key} = {prior}" for key, prior in own if _covered(model, key) & covered]:
        yield f"The varied priors override the model's own {listing(replaced)}."
    if piles := piled_up(baseline):
        yield f"Even under the reference, {piles}, so it is no neutral baseline."


def prior_sensitivity(
    model: OccupancyModel | Fit,
    priors: Any = None,
    vary: str | Sequence[str] | None = None,
    *,
    seed: int | np.random.Generator | None = None,
    executor: Executor | None = None,
    reference: Any = "logistic",
    shift: float = 0.05,
    vague_sd: float = 5.0,
    peak_mass: float = tables.PEAK_MASS,
    level: float = 0.95,
    draws: int = 1000,
    chains: int = 4,
    method: str = "auto",
    progress: bool = True,
) -> PriorSensitivity:
    """Say whether a model's own priors drove its result, and whether vague priors would have.

    For `prior_driven`, the model's own fit is compared with the MLE and with fits under other
    reasonable priors, a heavy-tailed one among them. For `sensitive`, the model is refitted under
    each of `priors`, as in Northrup & Gerber (2018, PLOS ONE 13:e0192819); those that are tight on
    purpose (σ below 1.25) are reported but do not count. Both judge mean ψ, each site's ψ and the
    effects of covariates.

    Parameters
    ----------
    model : OccupancyModel or Fit
        A fit is judged as it is. A model is fitted under its own priors first.
    priors : list of priors, their text or the names of grids, optional
        By default the Normal grid from σ = 0.25 to 1000, the t and the Logistic.
    vary : str or list of str, optional
        The keys that take each prior in turn, all together; by default the occupancy intercept
        and slopes. They override the model's own priors for every parameter that they cover. If
        one is a detection key, p is judged as ψ is.
    seed : int, optional
        The seed of every fit.
    executor : concurrent.futures.Executor or Dask client, optional
        Where the fits run. The results are the same.
    reference : prior
        What the others are compared with. It is added to `priors` if it is not among them.
    shift, vague_sd, peak_mass : float
        The move that counts, the σ from which a prior is vague, and the mass that makes a mode.
    level : float
        Of the equal-tailed intervals.
    draws, chains, method
        As in `OccupancyModel.fit`. If Monte Carlo error could turn the verdict, up to three fits
        are repeated with four times the draws.
    progress : bool
        Show a bar if the study takes more than two seconds.

    Returns
    -------
    PriorSensitivity

    Examples
    --------
    >>> import occuprior as op
    >>> model = op.OccupancyModel(op.simulate(50, 10, psi=0.9, p=0.2, seed=1))
    >>> study = prior_sensitivity(model, ["normal(0, 2)", "normal(0, 100)"], seed=1)
    >>> study.prior_driven, study.sensitive
    (False, True)
    """
    given = None
    if isinstance(model, Fit):
        given, model = model, model.model
    if not isinstance(model, OccupancyModel):
        raise OccupriorError(f"Expected an OccupancyModel or a Fit, not {type(model).__name__}.")
    interval_levels(level)
    thresholds = {
        "level": float(level),
        "shift": positive_number("shift", shift, 1),
        "vague_sd": positive_number("vague_sd", vague_sd),
        "peak_mass": positive_number("peak_mass", peak_mass, 0.5),
    }
    seed, options, reference = (
        settle_seed(seed),
        fit_options(draws, chains, method),
        resolve(reference),
    )
    grid = {**by_label(priors), str(reference): reference}
    keys, kept = _keys(model, vary)
    models = {
        label: model.with_priors(kept | dict.fromkeys(keys, prior), keep=False)
        for label, prior in grid.items()
    }
    prior_rows = {label: tables.prior_rows(variant) for label, variant in models.items()}
    mle, remarks = _maximum(model)
    notes = (*remarks, *_remarks(model, keys, models[str(reference)]))

    def run(variants: Mapping[str, OccupancyModel], draws: int) -> dict[str, Any]:
        tasks = [(each, seed, options | {"draws": draws}, level) for each in variants.values()]
        found = run_tasks(_refit, tasks, "Refitting", executor, progress)
        return dict(zip(variants, found, strict=True))

    compared = ({} if given else {OWN: model}) | alternatives(model)
    # Each is fitted under a name that no prior has, unless the grid has the same model.
    places = {name: _twin(each, models) or f"{name}, compared" for name, each in compared.items()}
    extra = {places[name]: each for name, each in compared.items() if places[name] not in models}

    def gather(results: Mapping[str, Any]) -> PriorSensitivity:
        fits, failures = _sorted_out({label: results[label] for label in grid})
        others, lost = _sorted_out({name: results[place] for name, place in places.items()})
        own = Fit(model, others.pop(OWN).idata) if OWN in others else given
        table = _table(prior_rows, results, mle, peak_mass)
        head = model, keys, grid, str(reference), table, fits, failures, mle, thresholds
        return PriorSensitivity(*head, seed, notes, own, others, lost)

    study = gather(results := run(models | extra, draws))
    if close := study.vague_verdict.unsettled[:_MOST_REFITS]:
        longer = run({label: models[label] for label in close}, _LONGER * draws)
        study = gather(results | {k: r for k, r in longer.items() if not isinstance(r, Failure)})
    if problems := study.own_verdict.problems | study.vague_verdict.problems:
        warn(
            f"The fit failed, or failed its diagnostics, under {listing(problems)}. "
            "The study's verdict says how.",
            ConvergenceWarning,
        )
    return study
