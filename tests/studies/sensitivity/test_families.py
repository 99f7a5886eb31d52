"""The study and the report of a user's family, which has three submodels and a log link."""

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from toy import FlockModel, flock_survey

import occuprior as op
from occuprior.links import LOG
from occuprior.studies.sensitivity import scales
from occuprior.studies.sensitivity.shifts import RowShift
from occuprior.studies.sensitivity.table import describe

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning",
    "ignore::occuprior.errors.ConvergenceWarning",
    "ignore::occuprior.errors.DataWarning",
)
WIDE, WEAK = "normal(0, 1000)", "weak priors"


class Calls(op.Family):
    """A visit to an occupied site hears the species if it calls at least once."""

    name = "calls"
    title = "model of calls"
    submodels = (op.Submodel("call_rate", "mu", "visit", "log"), op.Submodel("use", "psi", "site"))
    ecological = ("call_rate",)

    def states(self, predictors, y, surveyed):
        rate = pt.exp(pt.clip(predictors["call_rate"], -300, 300))
        heard = pt.switch(surveyed, pt.switch(y, pt.log(-pt.expm1(-rate)), -rate), 0).sum(axis=-1)
        empty = pt.switch(y.any(axis=-1), -1e300, -pt.softplus(predictors["use"]))
        return heard - pt.softplus(-predictors["use"]), empty

    def log_likelihood(self, predictors, y, surveyed):
        return pt.logaddexp(*self.states(predictors, y, surveyed))

    def presence(self, predictors, y, surveyed):
        return pt.sigmoid(pt.sub(*self.states(predictors, y, surveyed)))

    def simulate(self, predictors, rng):
        used = rng.logistic(size=predictors["use"].shape) < predictors["use"]
        waits = rng.exponential(size=predictors["call_rate"].shape)
        return used[..., None] & (np.log(waits) < predictors["call_rate"])


class CallModel(op.Model):
    family = Calls()


@pytest.fixture(scope="module")
def study():
    model = FlockModel(flock_survey(), occupancy="~ forest", detection="~ wind")
    return op.prior_sensitivity(model, WIDE, seed=1, draws=300, chains=2)


def test_every_ecological_submodel_is_varied_and_a_rate_has_its_own_reference(study):
    assert study.vary == ("occupancy.intercept", "occupancy.slopes", "flock.intercept")
    assert list(study.fits) == [WIDE, WEAK]
    used = study.fits[WEAK].model.prior_table()["prior"]
    assert list(used.iloc[:3]) == ["logistic(0, 1)", "logistic(0, 1)", "normal(0, 1.5)"]
    assert "normal(0, 1.5) on flock.intercept" in study.verdict
    assert "not tried on detection.Intercept, detection.wind" in study.verdict
    assert "Normal(mean = 0, SD = 1.5) for flock.intercept" in study.methods_text()
    assert "compared mean occupancy and mean flock" in study.methods_text()


def test_a_rate_is_reported_as_a_rate(study):
    rate = np.exp(study.fits[WEAK].idata["posterior"]["flock_coef"].values)
    row = study.table.loc[WEAK, "lambda"]
    assert row[["median", "upper"]].tolist() == pytest.approx(np.quantile(rate, [0.5, 0.975]))
    assert row["mle"] == pytest.approx(np.exp(study.mle.point[2]))
    wide = study.table.loc[WIDE, "lambda"]
    assert wide[["prior_near_0", "prior_near_1"]].tolist() == pytest.approx([0.5, 0.5], abs=0.01)
    assert wide["two_modes"]
    assert np.isfinite(study.summary("lambda")[["median", "lower", "upper", "shift"]]).all(
        axis=None
    )


def test_a_rate_that_moves_makes_the_result_sensitive_though_occupancy_stays(study):
    assert study.summary().loc[WIDE, "shift"] < 0.05
    assert study.sensitive is True
    assert "interval of flock by a factor of over 1,000,000" in study.verdict
    assert "robust" not in study.verdict.lower()
    assert "Flock, λ" in repr(study)


def test_figures_show_a_rate_on_its_own_scale(study):
    [ax] = study.plot("lambda").axes
    assert ax.get_xlabel() == "Flock λ (log scale)"
    ticks = {label.get_text(): label.get_position()[0] for label in ax.get_xticklabels()}
    [mle] = (line.get_xdata()[0] for line in ax.lines if line.get_label() == "MLE")
    rate = 10 ** ((mle - ticks["1"]) / (ticks["10"] - ticks["1"]))
    assert rate == pytest.approx(study.mle.probabilities["lambda"])
    assert not any("0.99" in text.get_text() for text in ax.get_legend().get_texts())
    assert study.plot("r_intercept").axes[0].get_xlabel() == "Detection r at the intercept"
    units = [ax.get_xlabel().partition(" (")[0] for ax in study.plot_coefficients().axes]
    assert units == ["Logits", "Logits", "Log rate", "Logits", "Logits"]


def test_the_study_is_saved_whole(study, tmp_path):
    study.save(tmp_path / "study.nc")
    back = op.load(tmp_path / "study.nc")
    assert (repr(back), back.methods_text()) == (repr(study), study.methods_text())
    assert list(back.to_xarray()["prior"].values) == [WIDE, WEAK]


def test_the_report_has_every_submodel(study, tmp_path):
    page = op.write_report(study.own_fit, tmp_path / "page.html", sensitivity=study).read_text()
    median = study.own_fit.probabilities().at["lambda", "median"]
    assert f'<h3>Flock, λ</h3>\n      <p class="big">{median:.3g}</p>' in page
    for text in (
        "flock ~ 1",
        "Detection on a visit, r",
        "The posterior of flock under each prior",
        "P(λ &gt; 100)",
        "moves mean flock most",
        "on the logit or log scale",
    ):
        assert text in page


def test_a_rate_that_the_data_settle_is_robust(tmp_path):
    model = CallModel(op.simulate(150, 4, psi=0.7, p=0.7, seed=1))
    found = op.prior_sensitivity(model, WIDE, seed=1, chains=2)
    assert found.reference == "normal(0, 1.5)"
    assert (found.prior_driven, found.sensitive) == (False, False)
    assert "Robust to vague priors on call_rate.intercept" in found.verdict
    assert "interval of call rate by more than 20%" in found.verdict
    assert found.summary()["median"].tolist() == pytest.approx([-np.log(0.3)] * 2, rel=0.1)
    page = op.write_report(found.own_fit, tmp_path / "page.html", sensitivity=found).read_text()
    assert "Call rate on a visit, mu" in page


@pytest.mark.parametrize("rate", [0.002, 1, 500])
def test_a_rate_is_judged_alike_in_any_unit(rate):
    limit = scales.limit(LOG, 0.05)
    assert scales.gap(LOG, rate, 1.19 * rate) < limit < scales.gap(LOG, 1.21 * rate, rate)
    sites = rate * np.geomspace(1e-4, 1, 100)
    submodel, poor = Calls.submodels[0], sites < 0.001 * rate
    assert RowShift.between(submodel, sites, 1.5 * sites, 0.05).share > 0.4
    assert RowShift.between(submodel, sites, np.where(poor, 3 * sites, sites), 0.05).share == 0
    draws = rate * np.random.default_rng(1).lognormal(0, 0.2, 4000)
    row = pd.Series(describe(draws, 0.95, 4000, LOG))
    assert row["second_mode"] == 0
    assert 0.004 < row["mcse"] < 0.02
    assert row["mode"] == pytest.approx(rate, rel=0.15)
