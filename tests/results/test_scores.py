import arviz_stats
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from arviz_stats.base import array_stats
from scipy import stats
from scipy.special import expit, logsumexp

import occuprior as op
from occuprior.errors import ConvergenceWarning
from occuprior.results.score import pointwise, smoothing


def history_likelihood(y, psi, p):
    """By the textbook formula; the visits are along the last axis."""
    return psi * np.nanprod(np.where(np.isnan(y), 1, np.where(y == 1, p, 1 - p)), axis=-1) + (
        1 - psi
    ) * (np.nansum(y, axis=-1) == 0)


def quadrature(survey, sd):
    """Exact leave-one-out scores of `~ x` under Normal priors, on a polar grid."""
    step, angles = np.arcsinh(7 * sd) / 50, (np.arange(150) + 0.5) * 2 * np.pi / 150
    radius = np.sinh((np.arange(50) + 0.5) * step)
    a, b = (np.outer(radius, f(angles)).ravel() for f in (np.cos, np.sin))
    prior = (radius * np.hypot(1, radius) * stats.norm.pdf(radius, 0, sd)).repeat(150)
    psi = expit(a[:, None] + b[:, None] * survey.site_covariates["x"].to_numpy())
    whole = without = 0
    for p in (np.arange(25) + 0.5) / 25:
        each = history_likelihood(survey.y.values, psi, p) + 1e-300
        weight = prior * each.prod(axis=1)
        whole, without = whole + weight.sum(), without + weight @ (1 / each)
    return np.log(whole / without)


def slope_fit(seed, psi, p, sd):
    survey = op.simulate(40, 4, psi, p, occupancy={"x": 1.2}, seed=seed)
    priors = dict.fromkeys(["occupancy.intercept", "occupancy.slopes"], f"normal(0, {sd})")
    return op.OccupancyModel(survey, "~ x", standardize=False).with_priors(priors).fit(1)


@pytest.fixture(scope="module")
def fit():
    return slope_fit(1, 0.6, 0.4, 1.4)


@pytest.fixture(scope="module")
def influential():
    return slope_fit(3, 0.5, 0.25, 10)


def test_loo_matches_refits_without_each_site(fit):
    survey, exact = fit.model.survey, []
    for i, x in enumerate(survey.site_covariates["x"]):
        model = fit.model.with_survey(survey.subset(np.arange(40) != i))
        coefs = model.fit(i, chains=1, quiet=True).draws.coefficients
        psi, p = expit(coefs["occupancy"] @ [1, x]), expit(coefs["detection"])
        exact.append(np.log(history_likelihood(survey.y.values[i], psi, p).mean()))
    loo = fit.loo()
    assert isinstance(loo, arviz_stats.utils.ELPDData)
    assert list(loo.elpd_i["site"]) == list(survey.sites)
    assert loo.elpd == pytest.approx(sum(exact), abs=0.5)
    np.testing.assert_allclose(loo.elpd_i, quadrature(survey, 1.4), atol=0.03)


def test_sites_with_a_high_k_are_refitted(influential):
    loo = influential.loo(refits=40)
    high = loo.influence_pareto_k.values > loo.good_k
    assert high.any() and not loo.warning and (loo.pareto_k[high] == 0).all()
    assert loo.elpd == pytest.approx(quadrature(influential.model.survey, 10).sum(), abs=0.5)


def test_too_many_high_k_say_what_to_do(influential):
    with pytest.warns(ConvergenceWarning, match=r"probably too high.*refits=\d+.*kfold"):
        assert influential.loo(refits=0).warning


def test_loo_is_arviz_on_the_log_likelihood(fit):
    groups = {"posterior": fit.idata["posterior"].dataset}
    tree = xr.DataTree.from_dict(groups | {"log_likelihood": fit.log_likelihood().to_dataset()})
    r_eff = min(1, fit.summary()["ess_bulk"].mean() / 4000)
    theirs, ours = arviz_stats.loo(tree, pointwise=True, reff=r_eff), fit.loo()
    for name in ("elpd", "se", "p", "good_k", "elpd_i", "pareto_k"):
        np.testing.assert_allclose(ours[name], theirs[name], atol=1e-8)


@pytest.mark.parametrize(("draws", "r_eff"), [(100, 1), (2000, 0.4)])
def test_smoothing_is_arviz_for_heavy_tails(draws, r_eff):
    values = -np.random.default_rng(1).exponential(np.linspace(0.05, 3, 12)[:, None], (12, draws))
    weights, k = array_stats.psislw(values, r_eff=r_eff)
    found = smoothing.smoothed_scores(values, r_eff)
    np.testing.assert_allclose(found[:, 0], logsumexp(weights + values, axis=1))
    np.testing.assert_allclose(found[:, 1], k)


def test_a_flat_tail_is_harmless_and_a_spike_is_not():
    values = np.full((2, 1000), -2.0)
    values[1, 0] = -5000
    found = smoothing.smoothed_scores(values, 1)
    assert found[0] == pytest.approx([-2, 0, -2])
    assert found[1, 1] == np.inf


def test_log_likelihood_with_gaps_offsets_and_repeated_sites():
    y = op.simulate(60, 3, 0.6, 0.5, missing=0.2, seed=2).y.values.copy()
    y[4] = np.nan
    area = np.resize([0.0, 1.0], 60)
    survey = op.Survey.from_arrays(y, pd.DataFrame({"area": area}))
    fit = op.OccupancyModel(survey, "~ offset(area)").fit(1)
    made, coefs = ~np.isnan(y).all(axis=1), fit.draws.coefficients
    psi, p = expit(coefs["occupancy"] + area[made]), expit(coefs["detection"])[..., None]
    expected = np.log(history_likelihood(y[made], psi, p))
    found = fit.log_likelihood()
    assert found.dims == ("chain", "draw", "site")
    np.testing.assert_allclose(found.values.reshape(4000, -1), expected, atol=1e-7)
    np.testing.assert_allclose(fit.loo().elpd_i, np.log(4000 / np.exp(-expected).sum(0)), atol=0.01)
    some = list(survey.sites[made][[7, 2]])
    xr.testing.assert_allclose(fit.log_likelihood(some), found.sel(site=some))
    with pytest.raises(op.OccupriorError, match=f"site {survey.sites[4]}"):
        fit.log_likelihood([survey.sites[4]])


def test_an_effect_of_one_site_is_integrated_out():
    survey = op.simulate(8, 12, 0.6, 0.4, missing=0.1, seed=3)
    pairs = pd.DataFrame({"plot": list("aabbccde")})  # d and e belong to one site each
    survey = op.Survey.from_arrays(y := survey.y.values, pairs)
    model = op.OccupancyModel(survey, "~ (1 | site) + (1 | plot)", "~ (1 | site)")
    rng = np.random.default_rng(0)
    sizes = {"occupancy_coef": 1, "occupancy_sd": 2, "occupancy_effect": 13}
    sizes |= {"detection_coef": 1, "detection_sd": 1, "detection_effect": 8}
    draws = {n: rng.uniform(0.1 if "sd" in n else -2, 3, (10, size)) for n, size in sizes.items()}
    posterior = xr.Dataset({n: (("chain", "draw", f"{n}_"), v[None]) for n, v in draws.items()})
    found = op.Fit(model, xr.DataTree.from_dict({"posterior": posterior})).log_likelihood()
    z = np.linspace(-8, 8, 801)
    weights, (site_sd, plot_sd) = stats.norm.pdf(z) * 0.02, draws["occupancy_sd"].T
    for i in range(8):
        shared = draws["occupancy_effect"][:, [8 + i // 2]] if i < 6 else 0
        sd = site_sd if i < 6 else np.hypot(site_sd, plot_sd)
        psi = expit(draws["occupancy_coef"] + shared + np.outer(sd, z)) @ weights
        p = expit(draws["detection_coef"] + draws["detection_sd"] * z)
        expected = history_likelihood(y[i], psi[:, None], p[..., None]) @ weights
        np.testing.assert_allclose(found[0, :, i], np.log(expected), atol=2e-3)


def test_limits(fit, monkeypatch):
    monkeypatch.setattr(pointwise, "MOST_CELLS", 10_000)
    with pytest.raises(op.OccupriorError, match="sites="):
        fit.log_likelihood()
    with pytest.raises(op.OccupriorError, match="refits"):
        fit.loo(refits=-1)
    with pytest.raises(op.OccupriorError, match="100 draws"):
        fit.model.fit(1, draws=10, quiet=True).loo()


def test_plot_marks_refitted_sites(influential):
    top, bottom = influential.plot_loo().axes
    assert len(top.lines[0].get_ydata()) == 40
    assert "refitted" in bottom.get_legend_handles_labels()[1]
