"""The verbs of a fit that score its predictions, with the site as the unit."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import log_expit, softmax

from occuprior.arguments import settle_seed, whole_number
from occuprior.design import ModelData
from occuprior.design.assignment import SUBMODELS
from occuprior.errors import ConvergenceWarning, OccupriorError, listing, warn
from occuprior.likelihood.kernel import evaluate
from occuprior.likelihood.packing import effect_positions, pack
from occuprior.progress import progress_bar
from occuprior.results.base import FitBase
from occuprior.results.draws import pieces, some_sites
from occuprior.results.parameters import design_of
from occuprior.threads import one_thread, split

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDDataLOO
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from occuprior.model import OccupancyModel
    from occuprior.results.fit import Fit

type Array = np.ndarray

MOST_CELLS = 100_000_000  # draws × sites in one array
REFITS = 20


def site_ids(model: "OccupancyModel") -> pd.Index:
    """Return the IDs of the sites in the likelihood."""
    return model.survey.sites[model.data.sites]


def _own_effects(data: ModelData, submodel: str) -> Array:
    """Place, by site and grouping, each effect that covers one whole site and no other; else −1."""
    rows = getattr(data, f"{submodel}_rows")
    site = data.visit_site if submodel == "detection" else np.arange(len(data.sites))
    effects = effect_positions(rows, map(len, design_of(data, submodel).random.values()))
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


def site_likelihoods(fit: FitBase, data: ModelData) -> Callable[[Array], Array]:
    """Return a function from positions in `data.sites` to log L shaped (site, draw).

    A random intercept that belongs to one site alone is integrated out, as for a new site.
    """
    own = {name: _own_effects(data, name) for name in SUBMODELS}

    def at(sites: Array) -> Array:
        part = some_sites(data, sites)
        packed, place = pack(part)
        coefs, free = dict(fit.draws.coefficients), {}
        for name in SUBMODELS:
            effects = own[name][sites]
            if len(which := np.flatnonzero((effects >= 0).any(axis=1))):
                sds = (
                    fit.idata["posterior"].dataset[f"{name}_sd"].values.reshape(len(fit.draws), -1)
                )
                coefs[name], effects = coefs[name].copy(), effects[which]
                coefs[name][:, effects[effects >= 0]] = 0
                # A site's own effects add up to one normal, which the last of them stands for.
                free[name] = which, effects.max(axis=1), np.sqrt(sds**2 @ (effects >= 0).T)

        def values() -> Array:
            found = evaluate(packed, coefs["occupancy"], coefs["detection"], sites=True)
            return found.by_site[:, 0].T[place]

        if "occupancy" in free:
            # L is linear in ψ, so the effect that gives the mean ψ gives the mean L.
            which, columns, sd = free["occupancy"]
            rows = part.occupancy_rows.take(which)
            logits = replace(fit.draws, coefficients=coefs).logits("occupancy", rows)
            rarer = -np.abs(logits)
            mean = np.full(rarer.shape, 1e-300)
            for node, weight in _nodes(sd, 1):
                mean += np.exp(weight + log_expit(rarer + sd * node))
            coefs["occupancy"][:, columns] = np.copysign(np.log(1 / mean - 1), logits) - logits
        if "detection" not in free:
            return values()
        _, columns, sd = free["detection"]
        total = np.full((len(sites), len(sd)), -np.inf)
        for node, weight in _nodes(sd, int(np.bincount(part.visit_site).max())):
            coefs["detection"][:, columns] = sd * node
            np.logaddexp(total, weight + values(), out=total)
        return total

    return at


def _log_mean(values: Array) -> Array:
    top = values.max(axis=1)
    return top + np.log(np.exp(values - top[:, None]).mean(axis=1))


def _reduce(
    fit: FitBase, data: ModelData, sites: Array, score: Callable[[Array], Array], *shape: int
) -> Array:
    """Apply `score` to the log likelihoods of a few sites at a time, on all cores."""
    at, out = site_likelihoods(fit, data), np.empty((len(sites), *shape))

    def work(share: slice) -> None:
        with one_thread():
            for piece in pieces(share.stop - share.start, len(fit.draws), 500_000):
                out[share][piece] = score(at(sites[share][piece]))

    split(work, len(sites), 1e-9 * len(sites) * len(fit.draws))
    return out


def log_scores(fit: FitBase, data: ModelData, sites: Array) -> Array:
    """Return the log of the mean likelihood of each of these sites over a fit's draws."""
    return _reduce(fit, data, sites, _log_mean)


def refit_chains(model: "OccupancyModel") -> int:
    """Return the chains that a score needs. Without random intercepts draws barely correlate."""
    return 4 if model.data.occupancy.random or model.data.detection.random else 2


def settings(fit: "Fit") -> dict[str, Any]:
    """Return the arguments of `OccupancyModel.fit` for a silent refit with the fit's sampler."""
    draws = max(1000, fit.idata["posterior"].sizes["draw"])
    effort = {"draws": draws, "chains": refit_chains(fit.model), "method": fit.method}
    return effort | {"quiet": True, "progress": False}


def held_out(
    model: "OccupancyModel", sites: Array, seed: int, options: dict[str, Any]
) -> tuple[Array, bool]:
    """Refit without these sites and score them. Also say whether the refit's diagnostics failed.

    Every level stays in the model, so one that leaves with the sites is drawn from its prior.
    """
    rest = some_sites(model.data, np.setdiff1d(np.arange(len(model.data.sites)), sites))
    fit = model.from_data(model.survey, rest, model.priors).fit(seed, **options)
    return log_scores(fit, model.data, sites), bool(fit.problems)


def smoothed_scores(log_likelihood: Array, r_eff: float) -> Array:
    """Return elpd, Pareto k and the in-sample score for each row of draws, as ArviZ would.

    ArviZ loops over rows. The tail is fitted as in Zhang & Stephens (2009, Technometrics 51:316).
    """
    draws = log_likelihood.shape[1]
    size = int(3 * np.sqrt(draws / r_eff)) if draws * r_eff > 225 else draws // 5
    ordered = np.partition(log_likelihood, size, axis=1)
    lowest = ordered[:, :size].min(axis=1, keepdims=True)
    log_tail = np.sort(lowest - ordered[:, :size], axis=1)
    body = np.exp(lowest - ordered[:, size:])
    excess = np.exp(log_tail) - body[:, :1]
    quartile, count = excess[:, [int(size / 4 - 0.5)]], 30 + int(np.sqrt(size))
    with np.errstate(all="ignore"):
        rates = (np.sqrt(count / (np.arange(count) + 0.5)) - 1) / (3 * quartile)
        rates -= 1 / excess[:, -1:]
        shapes = np.column_stack([np.log1p(r[:, None] * excess).mean(axis=1) for r in rates.T])
        weights = softmax(size * (np.log(rates / shapes) - shapes), axis=1)
        rate = (weights * rates).sum(axis=1, keepdims=True)
        shape = np.log1p(rate * excess).mean(axis=1, keepdims=True)
        k = (size * shape + 5) / (size + 10)
        growth = np.expm1(-k * np.log1p(-(np.arange(size) + 0.5) / size)) / k
        smooth = np.minimum(np.log(body[:, :1] + shape / rate * growth), 0)
    fitted = (quartile > excess[:, :1]) & np.isfinite(smooth).all(axis=1, keepdims=True)
    smooth = np.where(fitted, smooth, log_tail)
    # Outside the tail, weight × likelihood is the same in every draw.
    above = np.logaddexp(np.log(draws - size), _log_mean(smooth - log_tail) + np.log(size))
    elpd = lowest[:, 0] + above - np.log(body.sum(axis=1) + np.exp(smooth).sum(axis=1))
    # A tail that has no fit is harmless only if all weights are alike.
    k = np.where(fitted[:, 0], k[:, 0], np.where(body.min(axis=1) > 0.999, 0, np.inf))
    return np.column_stack([elpd, k, _log_mean(log_likelihood)])


def by_site(model: "OccupancyModel", values: Array) -> xr.DataArray:
    """Label a value for each site in the likelihood."""
    return xr.DataArray(values, {"site": site_ids(model).to_numpy(object)}, "site")


def totals(fit: "Fit", elpd: Array, inside: Array) -> dict[str, Any]:
    """Return the fields of ArviZ's `ELPDData`, from each site's left-out and in-sample score."""
    return {
        "elpd": float(elpd.sum()),
        "se": float(np.sqrt(len(elpd) * elpd.var(ddof=1))),
        "p": float((inside - elpd).sum()),
        "n_samples": len(fit.draws),
        "n_data_points": len(elpd),
        "scale": "log",
        "elpd_i": by_site(fit.model, elpd),
    }


def leave_one_out(
    fit: "Fit", refits: int, seed: int, progress: bool
) -> tuple["ELPDDataLOO", list[str]]:
    """Return the result of `Fit.loo`, and the reasons not to rely on it."""
    from arviz_stats.utils import ELPDDataLOO

    model, ids = fit.model, site_ids(fit.model)
    if len(fit.draws) < 100 or len(ids) < 2:
        raise OccupriorError(
            f"Leaving sites out takes at least 100 draws and 2 sites; this fit has "
            f"{len(fit.draws):,} and {len(ids):,}."
        )
    place = model._packed[1]
    elpd, k, inside = fit._smoothed[place].T
    good_k, original = min(1 - 1 / np.log10(len(fit.draws)), 0.7), k.copy()
    doubtful = np.flatnonzero(k > good_k)
    examples = doubtful[np.unique(place[doubtful], return_index=True)[1]]
    doubts = ["The fit's own diagnostics failed; see its `problems`."] if fit.problems else []
    if len(examples) > refits:
        doubts.append(
            f"Pareto k is above {good_k:.2f} at {len(doubtful):,} of {len(ids):,} sites "
            f"({listing(ids[doubtful], 5)}), so this elpd is probably too high. Use "
            f"loo(refits={len(examples)}) to refit without each of them, or kfold(fit)."
        )
        examples = examples[:0]
    unsound = []
    with progress_bar("Refitting", progress) as report:
        for done, site in enumerate(examples, 1):
            score, failed = held_out(model, np.array([site]), seed, settings(fit))
            elpd[place == place[site]], k[place == place[site]] = score[0], 0
            unsound += [ids[site]] * failed
            report(done / len(examples))
    if unsound:
        doubts.append(f"Diagnostics failed without site {listing(unsound)}. Fit with more draws.")
    return ELPDDataLOO(
        **totals(fit, elpd, inside),
        warning=bool(doubts),
        good_k=float(good_k),
        pareto_k=by_site(model, k),
        influence_pareto_k=by_site(model, original),
        p_loo_i=by_site(model, inside - elpd),
    ), doubts


class Scores(FitBase):
    """The verbs of a fit that score its predictions."""

    @cached_property
    def _smoothed(self) -> Array:
        """Pareto-smoothed scores of each distinct site."""
        ess = cast("Fit", self)._diagnostics["ess_bulk"].mean()
        r_eff = float(np.clip(np.nan_to_num(ess / len(self.draws)), 0.1, 1))
        distinct = np.unique(self.model._packed[1], return_index=True)[1]
        return _reduce(self, self.model.data, distinct, lambda x: smoothed_scores(x, r_eff), 3)

    def log_likelihood(self, sites: Any = None) -> xr.DataArray:
        """Return the log likelihood of each site's history, by (chain, draw, site).

        A random intercept that belongs to one site alone, as in ``(1 | site)``, is integrated out.
        `sites` chooses some by ID. Over 100 million values are refused; `loo` needs no such array.
        """
        ids = site_ids(self.model)
        chosen = ids if sites is None else self.model.survey.subset(sites).sites
        if ((positions := ids.get_indexer(chosen)) < 0).any():
            raise OccupriorError(f"No visit to site {listing(chosen[positions < 0])} was fitted.")
        if len(chosen) * len(self.draws) > MOST_CELLS:
            raise OccupriorError(
                f"{len(self.draws):,} draws × {len(chosen):,} sites is over the limit of "
                f"{MOST_CELLS:,} values. Choose some with sites=, or use loo()."
            )
        values = _reduce(self, self.model.data, positions, lambda x: x, len(self.draws))
        coords = {dim: self.idata["posterior"].dataset[dim].values for dim in ("chain", "draw")}
        values = values.T.reshape(len(coords["chain"]), -1, len(chosen))
        coords["site"] = chosen.to_numpy(object)
        return xr.DataArray(values, coords, tuple(coords), "y")

    def to_arviz(self) -> xr.DataTree:
        """Return a copy of `idata` with the log likelihood of each site, as `arviz.loo` needs.

        Returns
        -------
        xarray.DataTree
            Its `log_likelihood` group holds `y` by (chain, draw, site), as in `log_likelihood`.
        """
        tree = self.idata.copy()
        tree["log_likelihood"] = xr.DataTree(self.log_likelihood().to_dataset())
        return tree

    def loo(
        self, *, refits: int = REFITS, seed: int | None = None, progress: bool = True
    ) -> "ELPDDataLOO":
        """Estimate how well the model predicts the whole history of a site that it has not seen.

        This is PSIS-LOO (Vehtari, Gelman & Gabry 2017, Stat Comput 27:1413). Where Pareto k is
        too high for it, the model is refitted without the site.

        Parameters
        ----------
        refits : int
            The most refits to make. If more are needed none is made, and a warning says so.
        seed : int, optional
            For the refits; by default the fit's own.

        Returns
        -------
        arviz_stats ELPDData
            With `elpd_i` and `pareto_k` by site ID. A refitted site has a `pareto_k` of 0, and
            its first value in `influence_pareto_k`.

        Examples
        --------
        >>> import occuprior as op
        >>> fit = op.OccupancyModel(op.simulate(60, 4, psi=0.6, p=0.4, seed=1)).fit(seed=1)
        >>> fit.loo().elpd_i.sizes["site"]
        60
        """
        seed = self.seed if seed is None else settle_seed(seed)
        refits = whole_number("refits", refits, 0)
        result, doubts = leave_one_out(cast("Fit", self), refits, seed, progress)
        if doubts:
            warn(" ".join(doubts), ConvergenceWarning)
        return result

    def plot_loo(self, ax: "Axes | None" = None) -> "Figure":
        """Draw each site's left-out score and Pareto k."""
        from occuprior.plots.scores import plot_elpd

        return plot_elpd(self.loo(), ax)
