"""Turn the posterior of one survey into priors for the next."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit

from occuprior.design import Rows, covariate_table
from occuprior.display import Block, Displayed
from occuprior.errors import OccupriorError, PriorError, PriorWarning, listing, warn
from occuprior.models import Fit, OccupancyModel
from occuprior.priors import Prior
from occuprior.priors.base import number
from occuprior.storage import Saved
from occuprior.studies.prior_edits import Place, key_for, priors_in_force, replace_priors, widened
from occuprior.studies.selection.rivals import seed_for
from occuprior.studies.updating.matching import Match, match
from occuprior.survey import Survey

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

type Array = np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class CarriedPriors(Saved, Displayed):
    """Priors for a new survey, from the posterior of an earlier one.

    Attributes
    ----------
    model : OccupancyModel
        The new survey's model with these priors, ready to fit.
    priors : dict
        The priors that were carried, by key. They hold only for the scaling of `model`.
    table : DataFrame
        By (submodel, term): the `prior` in force, whether it was `carried`, its `mismatch` (the
        largest error in a cumulative probability, before widening) and its `source`.
    correlation : DataFrame
        Among the carried parameters in the posterior. The priors drop it.
    loss : DataFrame
        The SD of ψ and p in the new survey with that correlation (`joint_sd`) and without it
        (`independent_sd`). A `ratio` below 1 is false confidence; above 1, information lost.
    draws : DataArray
        The earlier posterior on the new model's scale, by (draw, parameter).
    notes : tuple of str
    """

    model: OccupancyModel
    priors: dict[str, Prior]
    table: pd.DataFrame
    correlation: pd.DataFrame
    loss: pd.DataFrame
    draws: xr.DataArray
    notes: tuple[str, ...]

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw each prior over the posterior that it stands for."""
        from occuprior.plots.scores import plot_carried

        densities = {key: prior.pdf for key, prior in self.priors.items()}
        return plot_carried(pd.DataFrame(self.draws.to_pandas()), densities, ax)

    def plot_correlation(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the correlations that the priors drop."""
        from occuprior.plots.scores import plot_correlation

        return plot_correlation(self.correlation, ax)

    def plot_loss(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the uncertainty of ψ and p with and without the correlation."""
        from occuprior.plots.scores import plot_loss

        return plot_loss(self.loss, ax)

    def _blocks(self) -> Sequence[Block]:
        title = f"Priors from an earlier fit: {self.model.formulas}"
        return [title, self.table.drop(columns="source"), *self.notes, self.loss]


class _Translation(NamedTuple):
    draws: Array  # (draw, new coefficient)
    reasons: list[str]  # why the earlier fit says nothing of a coefficient; empty if it does
    rows: Rows  # of the new design, where the earlier one applies
    notes: list[str]


def _earlier_rows(fit: Fit, model: OccupancyModel, submodel: str) -> Rows:
    """Apply the earlier design to the rows of the new likelihood."""
    data = model.data
    old, new = fit.model.data.designs[submodel], data.designs[submodel]
    if lacking := [v for v in old.variables if v not in new.variables and v not in old.random]:
        raise PriorError(_other_formula(submodel, listing(lacking)))
    frame = covariate_table(model.survey, data.submodels[submodel].level, new.variables)
    frame = frame.iloc[data.survey_rows(submodel)]
    return old.rows(frame.assign(**{g: 0 for g in old.random if g not in frame}), strict=False)


def _other_formula(submodel: str, what: str) -> str:
    return (
        f"The new {submodel} formula cannot express {what} of the earlier one, so their "
        "coefficients mean different things. Refit the earlier survey with the new formula, or "
        "keep its knots and levels with fit.model.with_survey(new_survey)."
    )


def _translate(
    fit: Fit, model: OccupancyModel, submodel: str, rng: np.random.Generator
) -> _Translation:
    """Find the new coefficients that give the same logits as each earlier draw."""
    old, new = fit.model.data.designs[submodel], model.data.designs[submodel]
    before = _earlier_rows(fit, model, submodel)
    if not (known := before.complete).any():
        raise PriorError(f"The two surveys share no level of a factor in the {submodel} formula.")
    before, after = before.take(known), model.data.rows[submodel].take(known)
    if not np.allclose(before.offset, after.offset):
        raise PriorError(_other_formula(submodel, "the offset"))
    lengths = (np.linalg.norm(rows.values, axis=0) for rows in (after, before))
    norms, old_norms = (np.where(length > 0, length, 1) for length in lengths)
    have, want = after.values / norms, before.values / old_norms
    left, singular, right = np.linalg.svd(have, full_matrices=False)
    rank = singular > 1e-11 * singular[0]
    weights = (right[rank].T / singular[rank]) @ (left[:, rank].T @ want)
    if (missed := np.linalg.norm(have @ weights - want, axis=0) > 1e-6).any():
        raise PriorError(_other_formula(submodel, listing(np.array(old.terms)[missed])))
    settled = (right[rank] ** 2).sum(axis=0) > 1 - 1e-6
    added = settled & (np.abs(weights).max(axis=1) < 1e-7)
    draws = fit.draws.coefficients[submodel][:, : len(old.terms)] @ (weights * old_norms).T / norms
    notes, terms = [], np.array(new.terms)
    if added.any():
        # The earlier coefficients soaked up whatever an added term shares with their columns.
        priors = model.submodel_priors[submodel].coefficients
        extra = np.column_stack([priors[j].draw(len(draws), rng) for j in np.flatnonzero(added)])
        overlap = np.linalg.lstsq(have[:, ~added], after.values[:, added])[0]
        draws[:, ~added] -= extra @ overlap.T / norms[~added]
        draws[:, added] = extra
        notes.append(
            f"The earlier fit lacked {submodel} {listing(terms[added])}, so the other priors are "
            "widened by what they share with it. That is approximate; a refit of the earlier "
            "survey with the new formula is not."
        )
    if set(old.random) != set(new.random):
        notes.append(
            f"The {submodel} formulas differ in their random intercepts. Coefficients lie further "
            "from 0 with one than without, and the priors do not allow for that."
        )
    seen = fit.model.data.rows[submodel].values
    centre = np.median(before.values, axis=0)
    if (beyond := (centre < seen.min(axis=0)) | (centre > seen.max(axis=0))).any():
        notes.append(
            f"Most new values of {submodel} {listing(np.array(old.terms)[beyond])} lie outside "
            "the earlier range, so the priors extrapolate. Check that the units are the same."
        )
    reasons = np.where(settled, "", "it involves a level that the earlier survey lacked")
    reasons[added] = "it is not in the earlier model"
    return _Translation(draws, reasons.tolist(), after, notes)


def _loss(
    parts: dict[str, _Translation], carried: list[Place], rng: np.random.Generator
) -> pd.DataFrame:
    """Compare the SD of ψ and p under the draws with that under draws shuffled apart."""
    rows, means = {}, []
    for (submodel, part), symbol, unit in zip(parts.items(), "ψp", ("site", "visit"), strict=True):
        joint = part.draws[:: -(-len(part.draws) // 4000)]
        apart = joint.copy()
        for j in range(joint.shape[1]):
            if (submodel, j) in carried:
                rng.shuffle(apart[:, j])
        some = part.rows.take(np.sort(rng.permutation(len(part.rows))[:500]))
        values = expit(np.array([joint, apart]) @ some.values.T + some.offset)
        means.append(values.mean(axis=2))
        rows[f"mean {symbol}"] = means[-1].std(axis=1)
        if np.ptp(some.values, axis=0).any():
            sds = values.std(axis=1)
            order = np.argsort(sds[1] / (sds[0] + 1e-300))
            rows[f"{symbol}, {unit} of lowest ratio"] = sds[:, order[0]]
            rows[f"{symbol}, {unit} of highest ratio"] = sds[:, order[-1]]
    rows["mean ψ × mean p"] = (means[0] * means[1]).std(axis=1)
    loss = pd.DataFrame(rows, ["joint_sd", "independent_sd"]).T.rename_axis("quantity")
    return loss.assign(ratio=loss["independent_sd"] / loss["joint_sd"])


def _cost(correlation: pd.DataFrame, loss: pd.DataFrame) -> list[str]:
    """Say in numbers what independent priors lose."""
    if len(correlation) < 2:
        return []
    pairs = np.triu(correlation, 1)
    i, j = np.unravel_index(np.abs(pairs).argmax(), pairs.shape)
    bits = -np.linalg.slogdet(correlation)[1] / np.log(4)
    return [
        f"Independent priors drop the posterior's correlations, the strongest being "
        f"{pairs[i, j]:.2f} between {correlation.index[i]} and {correlation.index[j]}, and with "
        f"them about {bits:.2g} bits of information. The prior SDs of ψ and p become "
        f"{loss['ratio'].min():.2f} to {loss['ratio'].max():.2f} times what they should be; below "
        "1 is false confidence. One fit to both surveys loses nothing."
    ]


def priors_from_fit(
    fit: Fit,
    new: Survey | OccupancyModel,
    *,
    widen: float = 1,
    source: str | None = None,
    seed: int | None = None,
) -> CarriedPriors:
    """Turn a fit into priors for the next survey (Northrup & Gerber 2018, PLOS ONE 13:e0192819).

    Each draw is rewritten for the new survey's scaling and reference levels, so that it gives the
    same ψ and p at the same covariate values. A posterior that no family matches, such as one with
    two parts or a plateau, is not carried, and a warning says so.

    Parameters
    ----------
    fit : Fit
    new : Survey or OccupancyModel
        With covariates in the same units as before. A survey gets the earlier formulas.
    widen : float
        Multiplies each prior's spread, to allow for change between the surveys.
    source : str, optional
        What to cite for the earlier survey.
    seed : int, optional
        By default the fit's own.

    Examples
    --------
    >>> import occuprior as op
    >>> first, second = (op.simulate(150, 4, 0.5, 0.5, occupancy={"x": 1}, seed=s) for s in (1, 2))
    >>> carried = priors_from_fit(op.OccupancyModel(first, "~ x").fit(seed=1), second)
    >>> list(carried.priors)
    ['occupancy.intercept', 'occupancy.x', 'detection.intercept']
    """
    if not isinstance(fit, Fit):
        raise OccupriorError(f"fit must be the result of model.fit(), not {type(fit).__name__}.")
    earlier = fit.model.data
    if isinstance(new, Survey):
        formulas = earlier.occupancy.formula, earlier.detection.formula
        new = OccupancyModel(new, *formulas, standardize=earlier.occupancy.standardize)
    if not isinstance(new, OccupancyModel):
        raise OccupriorError(
            f"new must be a Survey or an OccupancyModel, not {type(new).__name__}."
        )
    if len(fit.draws) < 400:
        raise OccupriorError(f"{len(fit.draws)} draws are too few to shape a prior. Fit with 400.")
    if not isinstance(source, str | None):
        raise PriorError(f"source must be text, not {source!r}.")
    widen, rng = number(widen, "widen", positive=True), np.random.default_rng(seed_for(seed, fit))
    parts = {name: _translate(fit, new, name, rng) for name in new.data.submodels}
    matches: dict[Place, Match] = {}
    draws: dict[Place, Array] = {}
    for name, part in parts.items():
        design, values = new.data.designs[name], new.data.rows[name].values
        # The size of each column's own part, which the other columns cannot make up for.
        own = np.linalg.pinv(np.linalg.qr(values, mode="r"), rcond=1e-100)
        reach = 1 / (np.linalg.norm(own, axis=1) * np.sqrt(len(values)) + 1e-300)
        for j, reason in enumerate(part.reasons):
            matches[name, j] = Match(None, np.nan, reason)
            if not reason:
                draws[name, j] = part.draws[:, j]
                matches[name, j] = match(draws[name, j], reach[j], design.intercepts[j])
        for j, grouping in enumerate(design.random, len(design.terms)):
            matches[name, j] = Match(None, np.nan, "it is not in the earlier model")
            if grouping in earlier.designs[name].random:
                sds = fit.idata["posterior"].dataset[f"{name}_sd"].loc[..., grouping]
                draws[name, j] = sds.values.ravel()
                matches[name, j] = match(draws[name, j], 1, positive=True)

    origin = f"posterior from {source or f'an earlier survey of {len(earlier.sites):,} sites'}"
    origin += f", widened × {widen:g}" * (widen != 1)
    index = new.data.parameter_index
    ancestors = dict(zip(earlier.parameter_index, priors_in_force(fit.model).values(), strict=True))
    priors = {}
    for label, (at, found) in zip(index, matches.items(), strict=True):
        if found.prior is not None:
            lineage = f"; fitted under {ancestors[label]!r}" if label in ancestors else ""
            priors[at] = widened(found.prior, widen).with_source(origin + lineage)
    model, keys = replace_priors(new, priors), {at: key_for(new, at) for at in matches}
    table = model.prior_table()
    table.insert(1, "carried", [at in priors for at in matches])
    table.insert(2, "mismatch", [m.mismatch if m.prior else np.nan for m in matches.values()])

    doubts = [note for part in parts.values() for note in part.notes]
    for reason in dict.fromkeys(m.reason for m in matches.values() if m.reason):
        left_out = listing(keys[at] for at, m in matches.items() if m.reason == reason)
        doubts.append(f"Not carried, and left at the new model's prior: {left_out} ({reason}).")
    if len(priors) < len(draws):
        doubts.append("Fit both surveys together, or refit the earlier one under narrower priors.")
    if fit.problems:
        doubts.append("The earlier fit's diagnostics failed; see its `problems`.")
    if new.survey.y.equals(fit.model.survey.y):
        doubts.append("The new survey has the earlier one's detections, which would count twice.")
    if doubts:
        warn(" ".join(doubts), PriorWarning)
    frame = pd.DataFrame({keys[at]: values for at, values in draws.items()})
    correlation = frame[[keys[at] for at in priors]].corr()
    loss = _loss(parts, list(priors), rng)
    return CarriedPriors(
        model,
        {keys[at]: prior for at, prior in priors.items()},
        table,
        correlation,
        loss,
        xr.DataArray(frame.to_numpy(), {"parameter": list(frame)}, ("draw", "parameter")),
        (*doubts, *_cost(correlation, loss)),
    )
