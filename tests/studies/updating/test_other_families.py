"""Carrying priors in a family with three submodels and a log link."""

import numpy as np
import pytest
from scipy.special import expit, logit
from toy import FlockModel, Flocks, flock_survey

import occuprior as op
from occuprior.priors import Beta


@pytest.fixture(scope="module")
def fit():
    priors = {"flock.intercept": "normal(0, 0.4)"}  # or the posterior has two parts
    return FlockModel(flock_survey(), flock="~ forest", detection="~ wind", priors=priors).fit(
        1, quiet=True
    )


@pytest.fixture(scope="module")
def later():
    survey = flock_survey(100, seed=2)
    sites = 0.5 + survey.site_covariates / 2
    return op.Survey.from_arrays(survey.y, sites, survey.visit_covariates)


def test_rates_are_the_same_in_the_new_scaling(fit, later, tmp_path):
    carried = op.priors_from_fit(fit, later)
    assert type(carried.model) is FlockModel and carried.table["carried"].all()
    old, new = (survey.site_covariates["forest"] for survey in (fit.model.survey, later))
    before = fit.idata["posterior"]["flock_coef"].values.reshape(-1, 2)
    after = carried.draws.sel(parameter=["flock.intercept", "flock.forest"]).values
    rates = np.exp(before @ [np.ones(100), (new - old.mean()) / old.std()])
    np.testing.assert_allclose(
        np.exp(after @ [np.ones(100), (new - new.mean()) / new.std()]), rates
    )

    wind, seen = (
        survey.visit_covariates["wind"].values.ravel() for survey in (later, fit.model.survey)
    )
    detection = fit.idata["posterior"]["detection_coef"].values.reshape(-1, 2)
    r = expit(detection @ [np.ones(400), (wind - seen.mean()) / seen.std(ddof=1)]).mean(axis=1)
    loss = carried.loss["joint_sd"]
    assert loss["mean λ"] == pytest.approx(rates.mean(axis=1).std())
    assert loss["mean λ × mean r"] == pytest.approx((rates.mean(axis=1) * r).std())
    assert "SDs of ψ, λ and r" in repr(carried)
    assert "probability or rate" in carried.plot_loss().axes[0].get_xlabel()
    carried.save(tmp_path / "carried.nc")
    assert repr(op.load(tmp_path / "carried.nc")) == repr(carried)


def test_a_beta_stands_only_for_a_probability(fit, later):
    idata = fit.idata.copy(deep=True)
    skewed = logit(np.random.default_rng(1).beta(20, 1.2, (4, 1000)))
    for name in ("occupancy_coef", "flock_coef"):
        idata["posterior"][name].values[..., 0] = skewed
    idata["posterior"]["flock_coef"].values[..., 1] /= 100
    priors = op.priors_from_fit(op.Fit(fit.model, idata), later).priors
    assert isinstance(priors["occupancy.intercept"], Beta)
    assert not isinstance(priors["flock.intercept"], Beta)


def test_another_family_is_refused_even_with_the_same_submodels(fit, later):
    class Herds(Flocks):
        name = "herds"

    class HerdModel(op.Model):
        family = Herds()

    for other in (op.OccupancyModel, HerdModel):
        with pytest.raises(op.OccupriorError, match=f"from FlockModel to {other.__name__}"):
            op.priors_from_fit(fit, other(later, detection="~ wind"))


def test_single_season_studies_take_no_fit(fit):
    with pytest.raises(op.OccupriorError, match=r"needs a Survey.*single-season"):
        op.compare_corrected(fit)
    with pytest.raises(op.OccupriorError, match="psi must be"):
        op.plan_survey(fit, 0.5)
