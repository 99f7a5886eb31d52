import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit

import occuprior as op
from occuprior.errors import PriorWarning


def with_slopes(count, sites=1000):
    names = [f"x{i}" for i in range(count)]
    survey = op.simulate(sites, 3, 0.5, 0.5, occupancy=dict.fromkeys(names, 0), seed=1)
    return survey, "~ " + " + ".join(names)


def outside_by_simulation(model):
    """Draw logits under the default priors, without the package's priors."""
    rng, values = np.random.default_rng(1), model.data.rows["occupancy"].values[:, 1:]
    rows = values[rng.integers(len(values), size=200_000)]
    slopes = 0.9 * rng.standard_t(3, rows.shape)
    return np.mean(np.abs(rng.logistic(size=len(rows)) + (rows * slopes).sum(axis=1)) > logit(0.99))


def test_ten_default_slopes_do_not_warn():
    model = op.OccupancyModel(*with_slopes(10))
    outside = model.implied_priors().loc["psi", "outside"]
    assert outside == pytest.approx(outside_by_simulation(model), abs=0.005)


@pytest.mark.parametrize("kind", ["normal", "lognormal", "binary"])
def test_the_default_slopes_warn_no_sooner_than_normal_ones(kind):
    rng = np.random.default_rng(1)
    x = rng.integers(0, 2, (500, 20)) if kind == "binary" else getattr(rng, kind)(size=(500, 20))
    covariates = pd.DataFrame(x).add_prefix("x")
    survey = op.Survey.from_arrays(rng.integers(0, 2, (500, 3)), covariates)
    for count in range(8, 21):
        with warnings.catch_warnings(record=True, action="always") as caught:
            model = op.OccupancyModel(survey, "~ " + " + ".join(covariates.columns[:count]))
        normal = model.with_priors({"occupancy.slopes": "normal(0, 1.4)"})
        assert not caught or normal.implied_priors().loc["psi", "outside"] > 0.3


@pytest.mark.parametrize(("count", "sites"), [(12, 60), (12, 1000), (30, 5000)])
def test_many_mild_slopes_warn(count, sites):
    with pytest.warns(PriorWarning, match=r"\d\d% of occupancy probability"):
        model = op.OccupancyModel(*with_slopes(count, sites))
    outside = model.implied_priors().loc["psi", "outside"]
    assert outside == pytest.approx(outside_by_simulation(model), abs=0.005)


def test_the_warning_starts_at_30_percent(crossbill):
    def build(outside):
        prior = op.priors.Normal(0, logit(0.99) / stats.norm.isf(outside / 2))
        return op.OccupancyModel(crossbill, priors={"occupancy.intercept": prior})

    build(0.298)
    with pytest.warns(PriorWarning):
        build(0.302)


def test_a_model_warns_once_at_the_users_line(crossbill):
    wide = dict.fromkeys(["occupancy.intercept", "detection.intercept"], "normal(0, 100)")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = op.OccupancyModel(crossbill, priors=wide)
        model.with_priors(wide).implied_priors()
    [warning] = caught
    assert "96% of occupancy and 96% of detection" in str(warning.message)
    assert warning.filename == __file__


def test_raw_units_warn_and_suggest_standardising(crossbill):
    with pytest.warns(PriorWarning, match="standardize=True"):
        op.OccupancyModel(crossbill, "~ ele", standardize=False)


@pytest.mark.parametrize("text", ["logistic", "dorazio", "gelman", "beta(2, 9)", "haldane"])
def test_without_covariates_it_is_the_prior_itself(crossbill, text):
    prior = op.priors.resolve(text)
    model = op.OccupancyModel(crossbill).with_priors({"occupancy.intercept": prior})
    row = model.implied_priors().loc["psi"]
    low, high = prior.cdf([0.01, 0.99], "probability")
    assert [row.near_0, row.near_1] == pytest.approx([low, 1 - high], abs=0.001)
    assert row.upper == pytest.approx(prior.ppf(0.975, "probability"), abs=0.001)


def test_offsets_factors_and_random_intercepts_match_plain_simulation():
    rng = np.random.default_rng(1)
    sites = pd.DataFrame(
        {
            "area": rng.normal(1, 1, 300),
            "habitat": rng.choice(list("ab"), 300),
            "region": rng.choice(list("pqrstu"), 300),
        }
    )
    survey = op.Survey.from_arrays(rng.integers(0, 2, (300, 3)), sites)
    model = op.OccupancyModel(survey, "~ habitat + offset(area) + (1 | region)")
    model = model.with_priors(
        {"occupancy.sd": "normal(0, 4)", "occupancy.slopes": "normal(0, 1.4)"}
    )
    n, rows = 400_000, sites.sample(400_000, replace=True, random_state=1)
    logits = rng.logistic(size=n) + rng.normal(0, 1.4, n) * (rows.habitat == "b") + rows.area
    psi = expit(logits + rng.normal(0, 4, n) * rng.normal(size=n))
    row = model.implied_priors().loc["psi"]
    expected = [(psi < 0.01).mean(), (psi > 0.99).mean(), psi.mean()]
    assert [row.near_0, row.near_1, row["mean"]] == pytest.approx(expected, abs=0.006)
