"""`op.sample` on models written by hand, against answers that owe nothing to the package."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import xarray as xr
from exact import NEAR_ONE, REFERENCE, Grid, assert_share, axis, table
from scipy import integrate, special, stats
from scipy.special import expit, log_expit

import occuprior as op
from occuprior.errors import ConvergenceWarning
from occuprior.inference import population, underflow
from occuprior.inference.admission import draw_priors
from occuprior.inference.any_space import ModelSpace
from occuprior.inference.centring import pinned_by_data
from occuprior.inference.graph import Graph
from occuprior.inference.transforms import may_have_funnel

pytestmark = pytest.mark.filterwarnings("ignore::occuprior.errors.PriorWarning")
NULL = pd.read_csv(REFERENCE / "null_posteriors.csv", index_col=[0, 1])
X = np.random.default_rng(0).normal(size=40)


def flat(idata, name):
    values = idata.posterior[name].values
    return values.reshape(-1, *values.shape[2:])


def assert_follows(draws, distribution):
    for q in (0.025, 0.25, 0.5, 0.75, 0.975):
        assert_share(draws < distribution.ppf(q), q)


def assert_evidence(idata, exact):
    attrs = idata.posterior.attrs
    assert attrs["log_marginal_likelihood_mcse"] < 0.02
    assert attrs["log_marginal_likelihood"] == pytest.approx(exact, abs=0.05)


def assert_null(intercept, row):
    assert_share(intercept < row.logit_psi_q025, 0.025)
    assert_share(intercept < row.logit_psi_q50, 0.5)
    assert_share(intercept < row.logit_psi_q975, 0.975)
    assert_share(intercept > NEAR_ONE, row.prob_psi_above_099)
    assert_share(expit(intercept), row.psi_mean)


def as_potential(y, psi):
    p, hits = pm.math.sigmoid(pm.Logistic("b", 0, 1)), y.sum(axis=1)
    occupied = psi * p**hits * (1 - p) ** (y.shape[1] - hits)
    pm.Potential("y", pm.math.log(occupied + (1 - psi) * (hits == 0)).sum())


def as_zero_inflated(y, psi):
    pm.ZeroInflatedBinomial("y", psi, y.shape[1], pm.Uniform("p"), observed=y.sum(axis=1))


def as_custom(y, psi):
    def logp(hits, psi, p):
        occupied = pm.math.log(psi) + pm.logp(pm.Binomial.dist(y.shape[1], p), hits)
        return pm.math.switch(hits > 0, occupied, pm.math.logaddexp(occupied, pm.math.log(1 - psi)))

    pm.CustomDist("y", psi, pm.Beta("p", 1, 1), logp=logp, observed=y.sum(axis=1))


def as_occupancy(y, psi):
    op.Occupancy("y", psi=psi, p=pm.Beta("p", 1, 1), observed=y)


@pytest.mark.parametrize(
    ("likelihood", "sites", "sd"),
    [
        *((as_potential, 50, sd) for sd in (0.25, 2, 10, 100, 1000)),
        *((as_potential, sites, 1000) for sites in (100, 200, 400)),
        *((way, 50, 500) for way in (as_zero_inflated, as_custom, as_occupancy)),
    ],
)
def test_null_posteriors_written_by_hand(likelihood, sites, sd):
    name = f"simulated_{sites}.csv"
    with pm.Model() as model:
        likelihood(table(name).y.values.astype(int), pm.math.sigmoid(pm.Normal("a", 0, sd)))
    assert_null(flat(op.sample(model, seed=1), "a"), NULL.loc[name, f"normal(0, {sd})"])


def test_the_packages_own_model():
    priors = {"occupancy.intercept": "normal(0, 100)"}
    model = op.OccupancyModel(table("simulated_50.csv"), priors=priors)
    idata = op.sample(model.to_pymc(), seed=1)
    assert_null(flat(idata, "occupancy_coef")[:, 0], NULL.loc["simulated_50.csv", "normal(0, 100)"])
    assert_evidence(idata, model.fit(seed=1).log_marginal_likelihood[0])


def raw_crossbill(survey, likelihood):
    y, date = survey.y.values, np.asarray(survey.visit_covariates["date"], float)
    made = np.isfinite(y) & np.isfinite(date)
    kept = made.any(axis=1)
    made, seen, date = made[kept], (made & (y == 1))[kept], np.nan_to_num(date[kept])
    ele, forest = survey.site_covariates[["ele", "forest"]].to_numpy(float)[kept].T
    with pm.Model() as model:
        p = pm.math.sigmoid(pm.Logistic("a", 0, 1) + pm.Normal("date", 0, 1.4) * date)
        b = pm.Normal("b", 0, 10, shape=3)
        logit = b[0] + b[1] * ele + b[2] * forest
        pm.Deterministic("mean_psi", pm.math.sigmoid(logit).mean())
        history = pm.math.switch(made, pm.math.switch(seen, p, 1 - p), 1).prod(axis=1)
        pm.Potential("y", pm.math.log(likelihood(logit, history, ~seen.any(axis=1))))
    return model


def test_raw_covariates_written_by_hand(crossbill):
    def likelihood(logit, history, unseen):
        return pm.math.sigmoid(logit) * history + (1 - pm.math.sigmoid(logit)) * unseen

    mean_psi = flat(op.sample(raw_crossbill(crossbill, likelihood), seed=1), "mean_psi")
    for row in pd.read_csv(REFERENCE / "raw_covariates.csv").query("sd == 10").itertuples():
        assert_share(mean_psi < row.mean_psi_below, row.probability)


def test_blocks_are_the_linear_predictors_whatever_the_variables():
    elevation = 1000 + 300 * X
    with pm.Model() as model:
        b, sd = pm.Normal("b", 0, 100, shape=4), pm.HalfNormal("sd")
        effects = (pm.Normal("z", shape=8) * sd)[np.arange(40) % 8]
        pm.Bernoulli("y", logit_p=b[0] + b[3] * elevation + effects, observed=X > 0)
        pm.Poisson("n", pm.math.exp(b[1] + b[2] * X), observed=np.ones(40))
    ready = ModelSpace(model, draw_priors(model))
    assert ready.density.order[:5].tolist() == [0, 3, 1, 2, 4]
    assert ready.space.block.tolist() == [0, 0, 1, 1, 2]
    design = np.column_stack([np.ones(40), elevation])
    np.testing.assert_allclose(ready.space.gram[:2, :2], design.T @ design / 40, rtol=1e-3)


@pytest.fixture(scope="module")
def regression():
    year = 2000 + 5 * X
    y = 0.3 * (year - 2000) + np.random.default_rng(1).normal(size=40)
    design = np.column_stack([np.ones(40), year])
    with pm.Model(coords={"term": ["one", "year"], "plot": range(40)}) as model:
        b = pm.Normal("b", 0, 1000, dims="term")
        mean = pm.Data("design", design, dims=("plot", "term")) @ b
        pm.Deterministic("rows", model["design"][:, 0].sum())
        pm.Normal("y", pm.Deterministic("mean", mean, dims="plot"), 1, observed=y, dims="plot")
    return model, design, y, op.sample(model, seed=1)


def test_a_regression_on_raw_years(regression):
    _, design, y, idata = regression
    precision = design.T @ design + np.eye(2) / 1000**2
    mean, sd = np.linalg.solve(precision, design.T @ y), np.diag(np.linalg.inv(precision)) ** 0.5
    for j, draws in enumerate(flat(idata, "b").T):
        assert_follows(draws, stats.norm(mean[j], sd[j]))
    joint = stats.norm.logpdf(y, design @ mean).sum() + stats.norm.logpdf(mean, 0, 1000).sum()
    assert_evidence(idata, joint + np.log(2 * np.pi) - np.linalg.slogdet(precision)[1] / 2)


def test_the_result_is_ordinary_arviz_data(regression, tmp_path):
    model, design, y, idata = regression
    idata = idata.copy()
    assert idata.posterior["mean"].sizes == {"chain": 4, "draw": 1000, "plot": 40}
    np.testing.assert_allclose(flat(idata, "mean"), flat(idata, "b") @ design.T, atol=1e-9)
    assert (flat(idata, "rows") == 40).all()
    np.testing.assert_array_equal(idata.observed_data["y"], y)
    assert idata.constant_data["design"].dims == ("plot", "term")
    assert list(az.summary(idata, var_names="b").index) == ["b[one]", "b[year]"]
    idata.to_netcdf(tmp_path / "draws.nc")
    assert xr.load_datatree(tmp_path / "draws.nc").posterior.attrs["problems"] == ""

    few, options = idata.isel(draw=slice(20)), {"mode": "FAST_COMPILE"}
    with model:
        new = pm.sample_posterior_predictive(few, progressbar=False, compile_kwargs=options)
        pm.compute_log_likelihood(few, progressbar=False, compile_kwargs=options)
    assert new.posterior_predictive["y"].shape == (4, 20, 40)
    np.testing.assert_allclose(few.log_likelihood["y"], stats.norm.logpdf(y, few.posterior["mean"]))


def test_seeds_and_new_data():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 0.5), observed=pm.Data("counts", [3, 5]))
    one, again, other = (flat(op.sample(model, seed), "rate") for seed in (1, 1, 2))
    assert (one == again).all() and (one != other).any()
    pm.set_data({"counts": [30, 41, 35]}, model=model)
    idata = op.sample(model, seed=1)
    assert_follows(flat(idata, "rate"), stats.gamma(108, scale=1 / 3.5))
    exact = special.gammaln(108) - 108 * np.log(3.5) + 2 * np.log(0.5)
    assert_evidence(idata, exact - special.gammaln([31, 42, 36]).sum())


def test_a_simplex():
    weights, counts = np.array([1, 2, 0.5, 1]), np.array([10, 5, 0, 5])
    with pm.Model() as model:
        pm.Multinomial("y", 20, pm.Dirichlet("share", weights), observed=counts)
    idata = op.sample(model, seed=1)
    for draws, own in zip(flat(idata, "share").T, weights + counts, strict=True):
        assert_follows(draws, stats.beta(own, 24.5 - own))
    assert_evidence(idata, stats.dirichlet_multinomial.logpmf(counts, weights, 20))


def test_an_ordering_is_a_proper_prior():
    ordered = pm.distributions.transforms.ordered
    with pm.Model() as model:
        cuts = pm.Normal("cuts", shape=3, transform=ordered, initval=[-1, 0, 1])
        pm.Normal("y", cuts.sum(), observed=1.0)
    idata = op.sample(model, seed=1)
    assert (np.diff(flat(idata, "cuts")) > 0).all()
    # The sum does not care about the order.
    assert_follows(flat(idata, "cuts").sum(axis=1), stats.norm(0.75, 0.75**0.5))
    assert_evidence(idata, stats.norm.logpdf(1, 0, 2))


def test_an_lkj_prior():
    y = np.column_stack([X[:6], 0.6 * X[:6] + 0.8 * X[6:12]])
    with pm.Model() as model:
        root = pm.LKJCorr("root", n=2, eta=2)
        pm.Deterministic("r", root[1, 0])
        pm.MvNormal("y", np.zeros(2), chol=root, observed=y)
    cells = axis(stats.beta(2, 2, -1, 2), 400)
    fit = [stats.multivariate_normal.logpdf(y, cov=[[1, r], [r, 1]]).sum() for r in cells[1]]
    idata, grid = op.sample(model, seed=1), Grid([cells], np.array(fit))
    grid.assert_matches(flat(idata, "r")[:, None])
    assert_evidence(idata, grid.log_evidence)


def test_an_angle_has_one_turn():
    with pm.Model() as model:
        pm.VonMises("y", pm.VonMises("angle", 3, 1), 2, observed=3.0)
    idata = op.sample(model, seed=1)
    assert_follows((flat(idata, "angle") - 3 + np.pi) % (2 * np.pi) - np.pi, stats.vonmises(3))
    assert_evidence(idata, np.log(special.i0(3) / (2 * np.pi * special.i0(1) * special.i0(2))))


SCHOOLS = np.array([28, 8, -3, 7, -1, 1, 18, 12]), np.array([15, 10, 16, 11, 9, 11, 10, 18])


def schools(errors, centred=True):
    with pm.Model() as model:
        mean, sd = pm.Normal("mean", 0, 5), pm.HalfCauchy("sd", 5)
        if centred:
            effects = pm.Normal("effects", mean, sd, shape=8)
        else:
            effects = mean + sd * pm.Normal("z", shape=8)
        pm.Normal("y", effects, errors, observed=SCHOOLS[0])
    return model


@pytest.mark.parametrize(("scale", "centred"), [(1, True), (1, False), (0.05, True)])
def test_eight_schools_against_quadrature(scale, centred):
    errors = scale * SCHOOLS[1]
    axes = [axis(stats.norm(0, 5), 400), axis(stats.halfcauchy(0, 5), 600, (0, 300))]
    spread = np.hypot(axes[1][1][:, None], errors)
    grid = Grid(axes, stats.norm.logpdf(SCHOOLS[0], axes[0][1][:, None, None], spread).sum(axis=-1))
    idata = op.sample(schools(errors, centred), seed=1)
    grid.assert_matches(np.column_stack([flat(idata, "mean"), flat(idata, "sd")]))
    assert_evidence(idata, grid.log_evidence)


@pytest.mark.parametrize(("scale", "expected"), [(1, []), (0.05, ["effects"])])
def test_effects_are_centred_only_when_the_data_pin_them(scale, expected):
    model = schools(scale * SCHOOLS[1])
    ready = ModelSpace(model, draw_priors(model))
    assert pinned_by_data(ready, np.random.default_rng(1)) == expected


def test_a_hierarchy_of_probabilities():
    """Its Beta density is rounding noise at concentrations that the search reaches."""
    hits = np.array([6, 4, 9, 5, 7, 3, 6, 8])
    with pm.Model() as model:
        mean, size = pm.Beta("mean", 1, 1), pm.Pareto("size", 1.5, 1)
        pm.Binomial("y", 20, pm.Beta("p", mean * size, (1 - mean) * size, shape=8), observed=hits)
    axes = [axis(stats.uniform(), 300), axis(stats.pareto(1.5), 600, (1, 1e6))]
    means, sizes = axes[0][1][:, None, None], axes[1][1][:, None]
    grid = Grid(axes, stats.betabinom.logpmf(hits, 20, means * sizes, (1 - means) * sizes).sum(-1))
    idata = op.sample(model, seed=1)
    grid.assert_matches(np.column_stack([flat(idata, "mean"), flat(idata, "size")]))
    assert_evidence(idata, grid.log_evidence)


def test_a_random_walk_that_the_data_hardly_show():
    y, ages = X[:8], np.minimum.outer(np.arange(8), np.arange(8))
    with pm.Model() as model:
        walk = pm.GaussianRandomWalk(
            "walk", 0, pm.HalfNormal("sd"), init_dist=pm.Normal.dist(), steps=7
        )
        pm.Normal("y", walk, observed=y)
    cells = axis(stats.halfnorm(), 600, (0, 5))
    fit = [stats.multivariate_normal.logpdf(y, cov=1 + s**2 * ages + np.eye(8)) for s in cells[1]]
    idata, grid = op.sample(model, seed=1), Grid([cells], np.array(fit))
    grid.assert_matches(flat(idata, "sd")[:, None])
    assert_evidence(idata, grid.log_evidence)


@pytest.mark.parametrize(("error", "warned"), [(3, True), (0.05, False)])
def test_a_funnel_that_cannot_be_undone_is_a_problem(error, warned):
    with pm.Model() as model:
        effects = pm.SkewNormal("effects", sigma=pm.HalfNormal("sd"), alpha=1, shape=4)
        pm.Normal("y", effects, error, observed=[-1, 0.5, 1, 2])
    problems = op.sample(model, seed=1, draws=250, quiet=True).posterior.attrs["problems"]
    assert ("effects depends on another parameter" in problems) == warned


def test_the_packages_own_random_intercepts_have_no_funnel(crossbill):
    model = op.OccupancyModel(crossbill, detection="~ (1 | visit)").to_pymc()
    assert not any(may_have_funnel(model, rv) for rv in model.free_RVs)


@pytest.mark.parametrize(
    "make",
    [
        lambda sd: pm.GaussianRandomWalk("x", sd, sd, init_dist=pm.Normal.dist(1, sd), steps=3),
        lambda sd: pm.StudentT("x", 4, mu=sd, sigma=sd, shape=3),
        lambda sd: pm.Cauchy("x", 1, sd, shape=3),
        lambda sd: pm.Laplace("x", 1, sd, shape=3),
        lambda sd: pm.Logistic("x", 1, sd, shape=3),
        lambda sd: pm.LogNormal("x", 1, sd, shape=3),
        lambda sd: pm.Gamma("x", 2 + sd, sd, shape=3),
        lambda sd: pm.ZeroSumNormal("x", sd, shape=(2, 3)),
        lambda sd: pm.MvNormal("x", [1, 2], sd * np.array([[2, 1], [1, 3]]), shape=(3, 2)),
    ],
)
def test_non_centring_keeps_the_density(make):
    """PyMC's own density at the same values, times a Jacobian by finite differences."""
    with pm.Model() as model:
        make(pm.LogNormal("sd", 0, 0.3))
    ready = ModelSpace(model, draw_priors(model))
    graphs, point = ready.graphs, np.linspace(0.4, -0.7, ready.graphs.size)

    def on_pymcs_scale(point):
        values = graphs.backward(graphs.split(point[None]), {})
        parts = [
            transform.forward(rv, *rv.owner.inputs) if transform else rv
            for rv, transform in model.rvs_to_transforms.items()
        ]
        return Graph(model.free_RVs, parts)([value[0] for value in values], {})

    def joined(point):
        return np.concatenate([np.ravel(part) for part in on_pymcs_scale(point)])

    jacobian = [(joined(point + h) - joined(point - h)) / 2e-5 for h in 1e-5 * np.eye(len(point))]
    theirs = model.compile_logp(mode="FAST_COMPILE")(
        {value.name: x for value, x in zip(model.value_vars, on_pymcs_scale(point), strict=True)}
    )
    ours = ready.density.log_prior(point[None, ready.density.order])[0]
    assert ours == pytest.approx(theirs + np.linalg.slogdet(jacobian)[1], abs=1e-6)


@pytest.mark.parametrize("lower", [True, False])
def test_batched_triangular_solves(lower):
    rng = np.random.default_rng(0)
    matrix, right = rng.normal(size=(5, 3, 3)), rng.normal(size=(5, 3, 2))
    a, b = pt.dtensor3(), pt.dtensor3()
    graph = Graph([a, b], [pt.linalg.solve_triangular(a, b, lower=lower, b_ndim=2)])
    exact = np.linalg.solve(np.tril(matrix) if lower else np.triu(matrix), right)
    np.testing.assert_allclose(graph([matrix, right], {})[0], exact)


def test_mark_recapture_against_quadrature():
    """A closed population: 25 animals caught 27 times in 5 nights, given that each was."""
    with pm.Model() as model:
        logit = pm.Normal("logit", 0, 100)
        captures = pm.Binomial.dist(5, logit_p=logit)
        missed = pm.logp(captures, 0)
        counts = np.repeat([1, 2], [23, 2])
        pm.Potential("caught", pm.logp(captures, counts) - pm.math.log1mexp(missed))
    cells = axis(stats.norm(0, 100), 3000, (-30, 10))
    log_p, log_miss = log_expit(cells[1]), log_expit(-cells[1])
    exact = 27 * log_p + 98 * log_miss - 25 * np.log(-np.expm1(5 * log_miss))
    grid = Grid([cells], exact + np.log(special.comb(5, counts)).sum())
    idata = op.sample(model, seed=1)
    grid.assert_matches(flat(idata, "logit")[:, None])
    assert_evidence(idata, grid.log_evidence)


def test_survival_against_quadrature():
    """The Cormack–Jolly–Seber model and simulated data of the notebook, under a vague prior."""
    rng = np.random.default_rng(1)
    alive = np.cumprod(rng.random((60, 4)) < 0.85, axis=1)
    seen = alive * (rng.random((60, 4)) < 0.35)
    last, resightings = (seen * np.arange(1, 5)).max(axis=1), seen.sum(axis=1)
    with pm.Model() as model:
        phi, p = pm.math.sigmoid(pm.Normal("a", 0, 100)), pm.Beta("p", 1, 1)
        never_again = [1.0]
        for _ in range(4):
            never_again.append(1 - phi + phi * (1 - p) * never_again[-1])
        known = phi**last * p**resightings * (1 - p) ** (last - resightings)
        pm.Potential("y", pm.math.log(known * pm.math.stack(never_again)[4 - last]))

    # The exact answer sums over the number of years that each bird lived.
    axes = [axis(stats.norm(0, 100), 1500), axis(stats.uniform(), 200)]
    phi, p, exact = expit(axes[0][1])[:, None], axes[1][1], 0
    for (least, hits), count in (
        pd.Series(zip(last, resightings, strict=True)).value_counts().items()
    ):
        lives = [
            phi**years * (1 - phi) ** (years < 4) * p**hits * (1 - p) ** (years - hits)
            for years in range(least, 5)
        ]
        exact += count * np.log(sum(lives) + 1e-300)
    idata, grid = op.sample(model, seed=1), Grid(axes, exact)
    grid.assert_matches(np.column_stack([flat(idata, "a"), flat(idata, "p")]))
    assert_evidence(idata, grid.log_evidence)


def test_a_uniform_prior_on_a_logit():
    with pm.Model() as model:
        pm.Binomial("y", 10, logit_p=pm.Uniform("a", -100, 500), observed=10)
    cells = axis(stats.uniform(-100, 600), 3000)
    idata, grid = op.sample(model, seed=1), Grid([cells], 10 * log_expit(cells[1]))
    grid.assert_matches(flat(idata, "a")[:, None])
    assert_evidence(idata, grid.log_evidence)


def test_a_scan():
    with pm.Model() as model:
        start = pm.Normal("start")
        path = pytensor.scan(lambda x: x / 2, outputs_info=start, n_steps=2, return_updates=False)
        pm.Normal("y", 2 * path[0] + 0 * path[1], observed=1.0)
    idata = op.sample(model, seed=1)
    assert_follows(flat(idata, "start"), stats.norm(0.5, 0.5**0.5))


def test_an_operation_without_a_gradient():
    log_likelihood = pytensor.wrap_py([pt.dscalar], [pt.dscalar])(lambda a: np.array(-a * a / 2))
    with pm.Model() as model:
        pm.Potential("y", log_likelihood(pm.Normal("a", 1)))
    assert_follows(flat(op.sample(model, seed=1), "a"), stats.norm(0.5, 0.5**0.5))


def test_a_prior_alone():
    with pm.Model() as model:
        pm.Gamma("x", 2, 1)
    idata = op.sample(model, seed=1)
    assert_follows(flat(idata, "x"), stats.gamma(2))
    assert_evidence(idata, 0)


def test_walls_that_were_meant_are_kept():
    with pm.Model() as model:
        a = pm.Normal("a", 0, 100)
        pm.Potential("limit", pm.math.switch(a < 50, 0, -np.inf))
        pm.Binomial("y", 10, logit_p=a, observed=10)
    exact = integrate.quad(lambda a: expit(a) ** 10 * stats.norm.pdf(a, 0, 100), -20, 50)[0]
    assert_evidence(op.sample(model, seed=1), np.log(exact))


def test_overflow_where_there_is_no_mass_is_harmless():
    with pm.Model() as model:
        pm.Poisson("y", pm.math.exp(pm.Normal("a", 0, 1000)), observed=[0, 0, 0])
    assert_follows(-flat(op.sample(model, seed=1), "a"), stats.halfnorm(0, 1000))


def zero_times_infinity():
    p = pm.math.sigmoid(pm.Normal("a", 0, 100, shape=2))[np.arange(12) // 6]
    y = np.repeat([1, 0], [9, 3])
    pm.Potential("y", y * pm.math.log(p) + (1 - y) * pm.math.log(1 - p))


def long_product():
    p = pm.Beta("a", 1, 1)
    pm.Potential("y", pm.math.log(pm.math.switch(np.arange(1072) % 2, p, 1 - p).prod()))


def conditional_on_capture(animals, recaptures):
    p = pm.math.sigmoid(pm.Normal("a", 0, 100))
    caught = (animals + recaptures) * pm.math.log(p) - animals * pm.math.log(1 - (1 - p) ** 5)
    pm.Potential("y", caught + (4 * animals - recaptures) * pm.math.log(1 - p))


@pytest.mark.parametrize(
    "write",
    [
        zero_times_infinity,
        long_product,
        lambda: conditional_on_capture(5, 0),  # the plateau at p = 0 is cut off
        lambda: conditional_on_capture(200, 2),  # rounding makes a false mode at p = 1e-16
    ],
)
def test_underflow_that_matters_is_refused(write):
    with pm.Model() as model:
        write()
    with pytest.raises(op.OccupriorError, match="rounding error at extreme values of a"):
        op.sample(model, seed=1, quiet=True)


def test_the_search_alone_finds_a_part_that_nan_hides(monkeypatch):
    monkeypatch.setattr(underflow, "_lost_nearby", lambda *_: underflow.Loss(0.0, 0))
    with pm.Model() as model:
        a, b = pm.Normal("a", 0, 100), pm.Normal("b", 0, 100)
        first, second = pm.math.sigmoid(a), pm.math.sigmoid(-b)
        mode = -50 * ((first - 0.5) ** 2 + (second - 0.5) ** 2)
        plateau = -3 + 2e3 * (pm.math.minimum(first, second) - 1)
        broken = pm.math.switch(pm.math.minimum(a, -b) > 6, np.nan, 0)
        pm.Potential("y", pm.math.logaddexp(100 * mode, plateau - 3) + broken)
    with pytest.raises(op.OccupriorError, match="rounding error"):
        op.sample(model, seed=1, quiet=True)


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda: pm.Normal("y", observed=1.0), "no free variables"),
        (lambda: pm.Bernoulli("z", pm.Beta("psi", 1, 1)), "discrete: z. Sum them out"),
        (lambda: pm.Poisson("y", pm.Gamma("a", 1, 1), observed=[1, np.nan]), "impute NaN"),
        (lambda: pm.Normal("b", pm.Flat("a")), "prior of a is improper"),
        (lambda: pm.Deterministic("d", pm.Normal("a") + pm.Normal.dist()), "as a value in d"),
        (lambda: pm.HalfFlat("a"), "prior of a is improper"),
        (lambda: pm.CustomDist("a", logp=lambda x: -(x**2)), "prior of a.*random="),
        (lambda: pm.Normal("b", 0, pm.Normal("a")), "cannot draw from the prior of b"),
        (lambda: pm.Normal("a", shape=1001), "up to 1,000 parameters"),
        (lambda: pm.Normal("a", shape=61), "up to 60 parameters"),
        (lambda: pm.Normal("y", pm.Normal("a") * np.array([np.nan]), observed=[1]), "every draw"),
        (
            lambda: pm.Normal(
                "y", pm.Normal("a"), observed=pm.Minibatch(X, batch_size=5), total_size=40
            ),
            "pm.Minibatch",
        ),
    ],
)
def test_refusals(write, message):
    with pm.Model() as model:
        write()
    with pytest.raises(op.OccupriorError, match=message):
        op.sample(model, seed=1)


def test_bad_arguments(crossbill):
    with pytest.raises(op.OccupriorError, match=r"not OccupancyModel.*to_pymc"):
        op.sample(op.OccupancyModel(crossbill))
    with pytest.raises(op.OccupriorError, match="draws must be"):
        op.sample(pm.Model(), draws=0)


def test_failed_diagnostics_warn(monkeypatch):
    with pm.Model(coords={"term": ["x"]}) as model:
        pm.Normal("a", dims="term")
    with pytest.warns(ConvergenceWarning, match=r"draws of a\[x\] are worth only"):
        op.sample(model, seed=1, draws=20)
    monkeypatch.setattr(population, "find_missed_mass", lambda _, proposal, *rest: proposal)
    assert "could not weigh" in op.sample(model, seed=1, quiet=True).posterior.attrs["problems"]


def test_arithmetic_on_integers_is_done_in_floats():
    x = pt.bvector()
    graph = Graph([x], [pt.reciprocal(x), pt.exp(x)])
    reciprocal, exponential = graph([np.array([2, 20], np.int8)], {})
    np.testing.assert_allclose([reciprocal, exponential], [[0.5, 0.05], np.exp([2, 20])], 1e-6)


def test_a_graph_that_is_run_wrongly_is_refused(monkeypatch):
    monkeypatch.setattr("occuprior.inference.graph._softplus", np.abs)
    with pm.Model() as model:
        pm.Potential("y", -pm.math.log1pexp(pm.Normal("a")))
    with pytest.raises(op.OccupriorError, match="compute different values"):
        op.sample(model, seed=1)
