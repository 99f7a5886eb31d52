"""The log likelihood of each site's history, as if the site were new."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import softmax

from occuprior.arrays import Array, pieces
from occuprior.design import ModelData
from occuprior.errors import OccupriorError, listing
from occuprior.families.likelihood import Likelihood, likelihood_of
from occuprior.results.posterior import Posterior
from occuprior.results.score.smoothing import log_mean
from occuprior.specification import Specification
from occuprior.threads import one_thread, split

MOST_CELLS = 100_000_000  # draws × sites in one array


def site_ids(model: Specification) -> pd.Index:
    """Return the IDs of the sites in the likelihood."""
    return model.survey.sites[model.data.sites]


def _own_effects(data: ModelData, submodel: str) -> Array:
    """Place, by site and grouping, each effect that covers one whole site and no other; else −1."""
    site = data.row_sites(submodel)
    effects = data.predictors[submodel].effect_positions(data.rows[submodel])
    effects += data.places[submodel].start
    first = effects[np.searchsorted(site, np.arange(len(data.sites)))]
    uses, size = np.bincount(effects.ravel()), np.bincount(site)
    for own, column in zip(first.T, effects.T, strict=True):
        own[(np.bincount(site, column == own[site]) < size) | (uses[own] > size)] = -1
    return first


def _nodes(sd: Array, visits: int) -> Iterable[tuple[float, float]]:
    """Return standard normal nodes and log weights, close enough for a history's likelihood."""
    gap = min(0.7, min(1.2, 2.5 / np.sqrt(visits)) / np.quantile(sd, 0.99))
    nodes = np.linspace(-5.6, 5.6, min(int(11.2 / gap) + 2, 301))
    return zip(nodes, np.log(softmax(-(nodes**2) / 2)), strict=True)


class _Free(NamedTuple):
    """Normal effects to integrate out, one for each of some sites."""

    columns: Array
    sd: Array  # (draw, site)


def _integrated(likelihood: Likelihood, values: Array, free: Sequence[_Free], visits: int) -> Array:
    """Return log L by (draw, site), by nested quadrature. It overwrites the `free` columns."""
    if not free:
        return likelihood.by_site(values)
    (columns, sd), total = free[0], np.full(1, -np.inf)
    for node, weight in _nodes(sd, visits):
        values[:, columns] = sd * node
        total = np.logaddexp(total, weight + _integrated(likelihood, values, free[1:], visits))
    return total


def site_likelihoods(posterior: Posterior, data: ModelData) -> Callable[[Array], Array]:
    """Return a function from positions in `data.sites` to log L shaped (site, draw).

    A random intercept that belongs to one site alone is integrated out, as for a new site.
    """
    own = {name: _own_effects(data, name) for name in data.submodels}
    has_own = np.hstack(list(own.values())).max(axis=1, initial=-1) >= 0

    def of_sites(sites: Array) -> Array:
        part, values, free = data.take(sites), posterior.draws.values, []
        if has_own[sites].any():
            values = values.copy()
        for name in data.submodels:
            effects = own[name][sites]
            if len(effects := effects[(effects >= 0).any(axis=1)]):
                values[:, effects[effects >= 0]] = 0
                # A site's own effects add up to one normal, which the last of them stands for.
                sd = np.sqrt(posterior.scales(name) ** 2 @ (effects >= 0).T)
                free.append(_Free(effects.max(axis=1), sd))
        likelihood = likelihood_of(posterior.model.family, part)
        return _integrated(likelihood, values, free, int(np.bincount(part.visit_site).max())).T

    def at(sites: Array) -> Array:
        out = np.empty((len(sites), len(posterior.draws)))
        for chosen in (has_own[sites], ~has_own[sites]):  # the others need no quadrature
            if chosen.any():
                out[chosen] = of_sites(sites[chosen])
        return out

    return at


def score_sites(
    posterior: Posterior,
    data: ModelData,
    sites: Array,
    score: Callable[[Array], Array],
    *shape: int,
) -> Array:
    """Apply `score` to the log likelihoods of a few sites at a time, on all cores."""
    at, out = site_likelihoods(posterior, data), np.empty((len(sites), *shape))
    draws = len(posterior.draws)

    def work(share: slice) -> None:
        with one_thread():
            for piece in pieces(share.stop - share.start, draws, 500_000):
                out[share][piece] = score(at(sites[share][piece]))

    split(work, len(sites), 1e-9 * len(sites) * draws)
    return out


def log_scores(posterior: Posterior, data: ModelData, sites: Array) -> Array:
    """Return the log of the mean likelihood of each of these sites over a fit's draws."""
    return score_sites(posterior, data, sites, log_mean)


def log_likelihood(posterior: Posterior, sites: Any) -> xr.DataArray:
    """Do the work of `Fit.log_likelihood`."""
    model, draws = posterior.model, len(posterior.draws)
    ids = site_ids(model)
    chosen = ids if sites is None else model.survey.subset(sites).sites
    if ((positions := ids.get_indexer(chosen)) < 0).any():
        raise OccupriorError(f"No visit to site {listing(chosen[positions < 0])} was fitted.")
    if len(chosen) * draws > MOST_CELLS:
        raise OccupriorError(
            f"{draws:,} draws × {len(chosen):,} sites is over the limit of "
            f"{MOST_CELLS:,} values. Choose some with sites=, or use loo()."
        )
    values = score_sites(posterior, model.data, positions, lambda x: x, draws)
    coords = {dim: posterior.idata["posterior"].dataset[dim].values for dim in ("chain", "draw")}
    values = values.T.reshape(len(coords["chain"]), -1, len(chosen))
    coords["site"] = chosen.to_numpy(object)
    return xr.DataArray(values, coords, tuple(coords), "y")


def to_arviz(posterior: Posterior) -> xr.DataTree:
    """Do the work of `Fit.to_arviz`."""
    tree = posterior.idata.copy()
    tree["log_likelihood"] = xr.DataTree(log_likelihood(posterior, None).to_dataset())
    return tree
