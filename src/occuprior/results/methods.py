"""A paragraph for the methods section of a manuscript, and its references."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np

from occuprior import __version__
from occuprior.design import ModelData
from occuprior.design.assignment import SUBMODELS, parameter_names
from occuprior.priors import Beta, Prior
from occuprior.results.parameters import design_of
from occuprior.results.references import cited_in

if TYPE_CHECKING:
    from occuprior.model import OccupancyModel
    from occuprior.results.fit import Fit

#: How the posterior was sampled, by the `route` that a fit records.
ROUTES = {
    "importance": (
        "importance sampling from a learnt mixture of t distributions, followed by resampling"
    ),
    "tempering": (
        "importance sampling from a mixture of t distributions that was learnt by sequential Monte "
        "Carlo (Del Moral et al. 2006), followed by resampling"
    ),
    "moves": (
        "sequential Monte Carlo (Del Moral et al. 2006), followed by Markov chain Monte Carlo moves"
    ),
    "nuts": "the No-U-Turn Sampler (Hoffman & Gelman 2014)",
}
_UNKNOWN_ROUTE = "a population Monte Carlo method"  # true of every route but NUTS
_SYMBOLS = {"occupancy": "ψ", "detection": "p"}


def software(method: str) -> dict[str, str]:
    """Return the versions that a fit records, as attributes of its posterior."""
    names = ["pymc", "arviz"] + ["nutpie"] * (method == "nuts")
    return {"occuprior_version": __version__} | {f"{n}_version": _version(n) for n in names}


_version = cache(version)


def joined(items: Iterable[str]) -> str:
    """Join one or more items as in a sentence."""
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _rescaling(data: ModelData, submodel: str) -> Iterator[str]:
    """Say what was done to each covariate.

    A centre and a scale are called a mean and an SD only if the rows show that they are. They are
    not for a covariate with two values, nor if the design was learnt on another survey.
    """
    design = design_of(data, submodel)
    columns = dict(zip(design.terms, data.rows(submodel).values.T, strict=True))
    for name, centre, scale, uncentred in design.scaling.itertuples():
        x = columns.get(name, np.full(2, np.nan))
        if np.allclose(x * (1 - x), 0):
            text = f"coded {name} as 0 for {centre:.10g} and 1 for {centre + scale:.10g}"
        elif len(x) > 1 and np.allclose([x.mean(), x.std(ddof=1)], [0, 1], atol=1e-6):
            text = f"standardised {name} (mean {centre:.6g}, SD {scale:.4g})"
        elif centre:
            text = f"subtracted {centre:.6g} from {name} and divided it by {scale:.4g}"
        else:
            text = f"divided {name} by {scale:.4g}"
        yield f"{text}, without centring it in {uncentred}" if centre and uncentred else text


def _model(model: "OccupancyModel") -> Iterator[str]:
    data, y = model.data, model.survey.y.values
    depth = np.bincount(data.visit_site)
    each = f"{depth.min()} to {depth.max()}" if np.ptp(depth) else f"{depth[0]}"
    yield (
        "We fitted a single-season occupancy model (MacKenzie et al. 2002) to "
        f"{_count(len(data.y), 'visit')} at {_count(len(data.sites), 'site')} ({each} per site), "
        f"with a detection at {_count(len(np.unique(data.visit_site[data.y == 1])), 'site')}."
    )
    if lost := int((~np.isnan(y)).sum()) - len(data.y):
        sites = int((~np.isnan(y)).any(axis=1).sum()) - len(data.sites)
        missed = int((y == 1).sum() - data.y.sum())
        yield (
            f"We left out {_count(lost, 'visit')} with missing covariates, which removed "
            f"{_count(sites, 'site')} and {_count(missed, 'detection')}."
        )
    for name in SUBMODELS:
        design, symbol = design_of(data, name), _SYMBOLS[name]
        formula = design.formula.strip().removeprefix("~").strip()
        if not design.variables:
            yield f"The probability of {name} ({symbol}) was constant."
            continue
        details = [
            f"reference level of {factor}: {levels[0]}"
            for factor, levels in design.levels.items()
            if any(term.startswith(f"{factor}[") for term in design.terms)
            and f"{factor}[{levels[0]}]" not in design.terms
        ]
        details += [
            f"normally distributed random intercepts for {len(np.unique(codes)):,} levels of {g}"
            for g, codes in zip(design.random, data.rows(name).groups.T, strict=True)
        ]
        detail = f" ({'; '.join(details)})" if details else ""
        yield f"The probability of {name} followed logit({symbol}) ~ {formula}{detail}."
        if changes := list(_rescaling(data, name)):
            products = any(mark in term for term in design.terms for mark in ":^*")
            opening = "Before forming its powers and products" if products else "In it"
            yield f"{opening} we {joined(changes)}."
    designs = [design_of(data, name) for name in SUBMODELS]
    if any(not design.standardize and not design.intercepts.all() for design in designs):
        yield "Covariates were not standardised, unless a formula says so."


def prior_text(prior: Prior, is_sd: bool = False) -> str:
    """Name each parameter, as a second number may be an SD, a variance or a precision."""
    names = {"sd": "SD", "loc": "location", "df": "degrees of freedom", "nu": "degrees of freedom"}
    numbers = ", ".join(f"{names.get(k, k)} = {v:.6g}" for k, v in prior.parameters.items())
    family = "Student-t" if prior.family == "student_t" else prior.family.capitalize()
    text = f"{family}({numbers})"
    if isinstance(prior, Beta):
        text += " on the inverse logit"
    return text + " truncated at zero" * is_sd


def _priors(model: "OccupancyModel") -> str:
    uses: dict[tuple[str, str | None], list[str]] = {}
    for name in SUBMODELS:
        assigned, design = model.submodel_priors[name], design_of(model.data, name)
        terms: dict[tuple[str, str | None], list[str]] = {}
        priors = (*assigned.coefficients, *assigned.scales)
        for j, (term, prior) in enumerate(zip(parameter_names(design), priors, strict=True)):
            key = prior_text(prior, j >= len(design.terms)), prior.source
            terms.setdefault(key, []).append(term)
        for key, found in terms.items():
            noun = "parameter" + "s" * (len(found) > 1)
            what = "intercept" if found == ["Intercept"] else f"{noun} {joined(found)}"
            uses.setdefault(key, []).append(f"the {name} {what}")
    clauses = (
        f"{text} for {' and '.join(targets)} ({source or 'our own choice'})"
        for (text, source), targets in uses.items()
    )
    return f"Priors were independent and on the logit scale: {'; '.join(clauses)}."


def _nuts_settings(attrs: Mapping[Any, Any]) -> Iterator[str]:
    """Give the settings of the run that was kept. Some saved fits do not record them."""
    if {"tune", "target_accept", "thin"} <= attrs.keys():
        thin = int(attrs["thin"])
        yield (
            f"Each chain had {int(attrs['tune']):,} warm-up iterations, which we discarded, and a "
            f"target acceptance rate of {float(attrs['target_accept']):g}"
            + (f"; we kept one draw in {thin}." if thin > 1 else ".")
        )


def _sampling(fit: "Fit") -> Iterator[str]:
    posterior, nuts = fit.idata["posterior"], fit.method == "nuts"
    attrs = software(fit.method) | dict(posterior.attrs)
    sampler = ROUTES.get(attrs.get("route", fit.method), _UNKNOWN_ROUTE)
    if nuts:
        sampler += f" of nutpie {attrs['nutpie_version']}"
    yield (
        f"We sampled the posterior with {sampler}, in occuprior {attrs['occuprior_version']} on "
        f"PyMC {attrs['pymc_version']} (Abril-Pla et al. 2023), keeping "
        f"{_count(posterior.sizes['chain'], 'chain' if nuts else 'set')} of "
        f"{posterior.sizes['draw']:,} draws (seed {fit.seed})."
    )
    if nuts:
        yield from _nuts_settings(attrs)
    table = fit.summary()
    r_hat, bulk, tail = table["r_hat"].max(), table["ess_bulk"].min(), table["ess_tail"].min()
    found = [] if np.isnan(r_hat) else [f"the largest rank-normalised R-hat was {r_hat:.3f}"]
    found += [f"the smallest bulk and tail effective sample sizes were {bulk:,.0f} and {tail:,.0f}"]
    yield f"Among the parameters with these priors, {' and '.join(found)} (Vehtari et al. 2021)."
    if nuts and (stats := fit.idata.children.get("sample_stats")) is not None:
        # With thinning, a kept draw is marked if any transition on the way to it diverged.
        count = int(stats["diverging"].sum())
        yield (
            f"A divergent transition preceded {count:,} of the draws that we kept."
            if count
            else "No transition diverged after warm-up."
        )
    if fit.problems:
        yield f"[Not all diagnostics passed. {' '.join(fit.problems)}]"
    if fit.prior_conflicts:
        yield f"[{' '.join(fit.prior_conflicts)}]"


def methods_text(fit: "Fit", *more: str) -> str:
    """Do the work of `Fit.methods_text`, with any further paragraphs before the references."""
    first = " ".join([*_model(fit.model), _priors(fit.model), *_sampling(fit), *fit.model.notes])
    text = "\n\n".join([first, *more])
    return "\n\n".join([text, "References", *cited_in(text)])
