"""The population sampler on any PyMC model with continuous free variables."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import xarray as xr

from occuprior.arguments import settle_seed, whole_number
from occuprior.arrays import Array
from occuprior.errors import ConvergenceWarning, OccupriorError, listing, warn
from occuprior.inference import sampling
from occuprior.inference.admission import check_model, draw_priors
from occuprior.inference.any_space import ModelSpace
from occuprior.inference.centring import open_funnels, pinned_by_data
from occuprior.inference.diagnostics import UNWEIGHED, complaints, diagnose
from occuprior.inference.idata import elements, to_idata
from occuprior.inference.sampling import Sample
from occuprior.inference.scouts import NEGLIGIBLE
from occuprior.inference.space import Space
from occuprior.inference.underflow import lost_mass
from occuprior.progress import Report, progress_bar
from occuprior.threads import quiet_blas

_STAY_ON_LOGS = (
    "The usual cause is a probability that is rounded to 0 or 1 before its log is taken. Stay on "
    "the log scale, with logit_p=, pm.math.log1pexp and pm.math.logaddexp, or use narrower priors."
)


def _run(space: Space, starts: Array, draws: int, chains: int, seed: int, report: Report) -> Sample:
    # The argument that rules distant mass out from the modes rests on knowing the predictors.
    return sampling.sample(
        space, starts, ["coefficients"], "population", draws, chains, seed, report, True
    )


def _points(posterior: Sample) -> Array:
    """Return the draws as the rows of a matrix, chain after chain."""
    points = np.concatenate([posterior.values["coefficients"], posterior.values["effects"]], -1)
    return points.reshape(-1, points.shape[-1])


def _refuse_underflow(ready: ModelSpace, posterior: Sample, seed: int) -> None:
    rng = np.random.default_rng(seed)
    loss = lost_mass(ready.space, ready.density, _points(posterior), ready.starts, rng)
    if loss.share > NEGLIGIBLE:
        [name] = ready.names(ready.density.order[[loss.coordinate]])
        raise OccupriorError(
            f"The model's log density comes out as NaN, -inf or rounding error at extreme values "
            f"of {name}, where part of the posterior lies, so the draws would be wrong. "
            + _STAY_ON_LOGS
        )


def _refuse_impossible(ready: ModelSpace) -> None:
    space = ready.space
    spread = space.draw_diffuse(4000, np.random.default_rng(0))
    if not any(np.isfinite(space.log_density(part)).any() for part in np.array_split(spread, 20)):
        raise OccupriorError(
            "The model's log density is NaN or -inf at every draw from its priors. Look for NaN in "
            "the covariates, for data that the model rules out, and for a product of many "
            "probabilities, which rounds to 0: sum their logs instead."
        )


def _made_ready(model: pm.Model, seed: int) -> ModelSpace:
    """Return the model in the form that suits its data."""
    prior_draws = draw_priors(model)
    ready = ModelSpace(model, prior_draws)
    _refuse_impossible(ready)
    centred = pinned_by_data(ready, np.random.default_rng(seed))
    return ModelSpace(model, prior_draws, centred) if centred else ready


def _normalised(ready: ModelSpace, posterior: Sample, seed: int) -> Sample:
    """Divide the marginal likelihood by the prior's own mass, where that may not be 1."""
    if (space := ready.prior_space()) is None:
        return posterior
    prior = _run(space, ready.starts, 1000, 2, seed, lambda _: None)
    if prior.evidence_conflict:
        return replace(posterior, log_evidence=np.nan, evidence_error=np.nan)
    return replace(
        posterior,
        log_evidence=posterior.log_evidence - prior.log_evidence,
        evidence_error=float(np.hypot(posterior.evidence_error, prior.evidence_error)),
    )


def _values(ready: ModelSpace, posterior: Sample, chains: int) -> dict[str, Array]:
    """Return the free variables and the deterministics, shaped (chain, draw, ...)."""
    variables = [*ready.model.free_RVs, *ready.model.deterministics]
    graph, points = ready.graphs.graph_of(variables), _points(posterior)
    some = ready.density.restored(points[[0, len(points) // 2, -1]])
    for each in (ready.graphs.prior, ready.graphs.likelihood, graph):
        if not ready.graphs.is_faithful(each, some):
            raise OccupriorError(
                "op.sample and PyTensor compute different values for this model, so the draws "
                "cannot be trusted. Use pm.sample, and please report the model."
            )
    batch = ready.graphs.batch_for(graph, some[0])
    results = replace(ready.density, batch=batch).evaluate(graph, points)
    return {
        variable.name: result.reshape(chains, len(points) // chains, *result.shape[1:])
        for variable, result in zip(variables, results, strict=True)
    }


def _problems(model: pm.Model, idata: xr.DataTree, posterior: Sample) -> list[str]:
    """Say which diagnostics failed. Constant elements, such as a unit diagonal, have none."""
    varying = {
        name: draws
        for rv in model.free_RVs
        for name, draws in elements(idata["posterior"].dataset[rv.name]).items()
        if np.ptp(draws) > 1e-14 * np.abs(draws).max()
    }
    if not varying:
        return [UNWEIGHED]
    found = complaints(diagnose(np.stack(list(varying.values()), -1)), list(varying), 0)
    return [*found, UNWEIGHED] if posterior.evidence_conflict else found


def _funnel_problems(ready: ModelSpace, posterior: Sample, seed: int) -> list[str]:
    if names := open_funnels(ready, _points(posterior), np.random.default_rng(seed)):
        return [
            f"The prior of {listing(names)} depends on another parameter in a way that op.sample "
            "cannot non-centre, so the draws may leave out small values of its SD. Write it as a "
            "standard variable times the SD."
        ]
    return []


def sample(
    pm_model: pm.Model,
    seed: int | np.random.Generator | None = None,
    *,
    draws: int = 1000,
    chains: int = 4,
    progress: bool = True,
    quiet: bool = False,
) -> xr.DataTree:
    """Draw from the posterior of any PyMC model whose free variables are continuous.

    It is the sampler of `OccupancyModel.fit`, which finds and weighs the plateaus that wide priors
    on logits make, and which NUTS misjudges.

    Parameters
    ----------
    pm_model : pm.Model
        Its priors must be proper. It may have up to 60 parameters, and with random effects up to
        1,000. It is left as it is.
    seed : int, optional
        The same seed gives the same draws.
    draws, chains : int
        Draws in each chain, and the number of chains, which are independent runs.
    progress : bool
        Show a bar if sampling takes more than two seconds.
    quiet : bool
        Give no warning; ``idata.posterior.attrs["problems"]`` still holds its text.

    Returns
    -------
    xarray.DataTree
        ArviZ data, with the free variables and deterministics in `posterior`, and the model's
        `observed_data` and `constant_data`. In ``posterior.attrs`` are `log_marginal_likelihood`,
        for which potentials count as likelihood, its Monte Carlo SE
        `log_marginal_likelihood_mcse`, and `problems`, which is empty if all is well.

    Raises
    ------
    OccupriorError
        For discrete free variables, improper priors or too many parameters, and if the model's
        density cannot be computed where the posterior has mass.

    Warns
    -----
    ConvergenceWarning
        If a diagnostic fails.

    Examples
    --------
    >>> import pymc as pm, occuprior as op
    >>> with pm.Model() as model:
    ...     survival = pm.Beta("survival", 1, 1)
    ...     alive = pm.Binomial("alive", n=19, p=survival, observed=15)
    >>> posterior = op.sample(model, seed=1).posterior
    >>> round(float(posterior["survival"].mean()), 2)  # 16/21
    0.76
    >>> round(posterior.attrs["log_marginal_likelihood"], 1)  # log(1/20)
    -3.0
    """
    draws, chains = whole_number("draws", draws, 10), whole_number("chains", chains, 1)
    seed = settle_seed(seed)
    check_model(pm_model)
    # Else PyTensor compiles C for each constant that it folds, which can outlast the sampling.
    with (
        pytensor.config.change_flags(cxx=""),
        quiet_blas(),
        progress_bar("Sampling", progress) as report,
    ):
        ready = _made_ready(pm_model, seed)
        posterior = _run(ready.space, ready.starts, draws, chains, seed, report)
        _refuse_underflow(ready, posterior, seed)
        posterior = _normalised(ready, posterior, seed)
        values = _values(ready, posterior, chains)
        funnels = _funnel_problems(ready, posterior, seed)
    attrs: Mapping[str, Any] = {
        "method": posterior.method,
        "seed": str(seed),
        "log_marginal_likelihood": posterior.log_evidence,
        "log_marginal_likelihood_mcse": posterior.evidence_error,
        **posterior.settings,
    }
    idata = to_idata(pm_model, values, attrs)
    problems = idata["posterior"].attrs["problems"] = " ".join(
        [*_problems(pm_model, idata, posterior), *funnels]
    )
    if problems and not quiet:
        warn(problems, ConvergenceWarning)
    return idata
