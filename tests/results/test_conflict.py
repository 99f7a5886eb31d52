"""The default prior follows the data, and a fit notices a prior that does not."""

import numpy as np
import pytest
from exact import TABLES, table
from scipy.special import expit
from twins import skewed_survey

import occuprior as op
from occuprior.errors import PriorWarning

NORMAL = {"occupancy.slopes": "normal(0, 1.4)"}


def test_a_skewed_covariate_under_the_default_and_under_a_normal():
    survey, psi = skewed_survey()
    model = op.OccupancyModel(survey, "~ x")
    with pytest.warns(PriorWarning, match=r"occupancy\.x: .* higher .* log1p\(x\).* heavier tail"):
        normal = model.with_priors(NORMAL).fit(seed=1)
    errors = [np.std(fit.predict()["mean"] - psi) for fit in (model.fit(seed=1), normal)]
    assert errors[0] < 0.07 < 0.14 < errors[1]
    assert normal.prior_conflicts[0] in repr(normal)
    assert normal.prior_conflicts[0] in normal.methods_text()


@pytest.mark.skipif("meso_redfox.csv" not in TABLES, reason="OCCUPRIOR_TABLES is not set")
def test_the_red_fox():
    model = op.OccupancyModel(table("meso_redfox.csv"), "~ HDens_5km + Dist_5km", "~ Trail")
    mean = model.fit(seed=1, chains=2).probabilities().loc["psi", "mean"]
    assert mean == pytest.approx(model.mle().probabilities["psi"], abs=0.025)
    with pytest.warns(PriorWarning, match=r"log1p\(HDens_5km\)"):
        assert len(model.with_priors(NORMAL).fit(seed=1, chains=2).prior_conflicts) == 1


@pytest.mark.parametrize(
    ("key", "prior", "named"),
    [
        ("occupancy.x", "normal(0, 0.1)", "occupancy.x"),
        ("occupancy.x", "normal(0, 0.0001)", "occupancy.x"),
        ("occupancy.x", "normal(5, 0.2)", "occupancy.x"),
        ("occupancy.intercept", "uniform(-3, -1)", "occupancy.Intercept"),
        ("detection.intercept", "beta(20, 180)", "detection.Intercept"),
    ],
)
def test_only_the_term_at_fault_is_named(key, prior, named):
    survey = op.simulate(300, 4, 0.6, 0.5, occupancy={"x": 1.2, "z": 0.3}, seed=1)
    fit = op.OccupancyModel(survey, "~ x + z").with_priors({key: prior}).fit(1, quiet=True)
    [conflict] = fit.prior_conflicts
    assert f"prior of {named}: {prior}" in conflict


def test_an_sd_that_its_prior_holds_down():
    teams = np.repeat(np.arange(8), 25)
    y = op.simulate(200, 6, 0.8, expit(np.linspace(-2, 2, 8))[teams, None], seed=1).y.values
    model = op.OccupancyModel(op.Survey.from_arrays(y, {"team": teams}), "~ 1", "~ (1 | team)")
    assert not model.fit(1, chains=1, quiet=True).prior_conflicts
    tight = model.with_priors({"detection.sd": "normal(0, 0.1)"})
    [conflict] = tight.fit(1, chains=1, quiet=True).prior_conflicts
    assert "detection.sd(team)" in conflict


@pytest.mark.parametrize("sd", [0.1, 1.4])
def test_priors_that_are_true_are_left_alone(sd):
    rng = np.random.default_rng(1)
    for seed in range(15):
        slopes = dict(zip("abc", rng.normal(0, sd, 3), strict=True))
        survey = op.simulate(80, 4, 0.6, 0.4, occupancy=slopes, seed=seed)
        priors = {"occupancy.slopes": op.priors.Normal(0, sd)}
        model = op.OccupancyModel(survey, "~ a + b + c", priors=priors)
        assert not model.fit(seed, chains=1, draws=500, quiet=True).prior_conflicts


@pytest.mark.parametrize("formulas", [("~ x + (1 | g)", "~ 1"), ("~ x", "~ (1 | g)")])
def test_random_intercepts_do_not_hide_a_conflict(formulas):
    simulated = op.simulate(300, 4, 0.6, 0.5, occupancy={"x": 1.2}, seed=1)
    sites = simulated.site_covariates.assign(g=np.arange(300) % 4)
    model = op.OccupancyModel(op.Survey.from_arrays(simulated.y.values, sites), *formulas)
    assert not model.fit(1, chains=1, quiet=True).prior_conflicts
    tight = model.with_priors({"occupancy.x": "normal(0, 0.02)"})
    [conflict] = tight.fit(1, chains=1, quiet=True).prior_conflicts
    assert "occupancy.x" in conflict
