"""The sensitivity study of a model of one's own, against quadrature and closed forms."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from exact import REFERENCE, allowed, table
from scipy import stats

import occuprior as op
from occuprior.errors import ConvergenceWarning
from occuprior.studies.sensitivity.own_models import model_sensitivity

PRIORS = ["logistic(0, 1)", "normal(0, 2)", "normal(0, 100)"]


def occupancy(prior):
    hits = table("simulated_50.csv").y.values.sum(axis=1)
    with pm.Model() as model:
        psi = pm.Deterministic("psi", pm.math.sigmoid(prior.to_pymc("logit_psi")))
        p = pm.Beta("p", 1, 1)
        occupied = psi * p**hits * (1 - p) ** (10 - hits)
        pm.Potential("y", pm.math.log(occupied + (1 - psi) * (hits == 0)))
    return model


def normal_means(observed, error=1.0):
    def build(prior):
        with pm.Model(coords={"plot": list("ab")[: len(observed)]}) as model:
            pm.Normal("y", prior.to_pymc("mean", dims="plot"), error, observed=observed)
            pm.Deterministic("constant", pm.math.constant(3.0))
        return model

    return build


@pytest.fixture(scope="module")
def study():
    return model_sensitivity(occupancy, PRIORS, seed=1)


@pytest.fixture(scope="module")
def means():
    priors = ["normal(0, 100)", "normal(0, 1)"]
    return model_sensitivity(normal_means([0.2, 8.0]), priors, ["mean", "constant"], seed=1)


def test_vague_priors_move_occupancy(study):
    exact = pd.read_csv(REFERENCE / "null_posteriors.csv", index_col=[0, 1])["psi_mean"]
    rows = study.table.xs("psi", level="quantity")
    for prior in PRIORS:
        mean = exact["simulated_50.csv", prior]
        assert rows.loc[prior, "mean"] == pytest.approx(mean, abs=allowed(mean))
    assert rows["moved"].tolist() == [False, False, True]
    assert rows["shift"].iloc[0] == 0 and list(study.fits) == PRIORS
    assert study.sensitive is True
    assert "Yes, for psi." in study.verdict and "moves under normal(0, 100)" in study.verdict
    assert "normal(0, 2)" in repr(study) and "<table" in study._repr_html_()


def test_vectors_on_any_scale(means):
    assert list(means.table.index.unique("quantity")) == ["mean[a]", "mean[b]", "constant"]
    narrow = means.table.loc["normal(0, 1)"]
    assert narrow["moved"].tolist() == [False, True, False]
    assert narrow["mean"].tolist() == pytest.approx([0.1, 4, 3], abs=0.07)
    assert narrow["sd"].tolist() == pytest.approx([0.5**0.5, 0.5**0.5, 0], abs=0.05)
    exact = stats.norm.logpdf([0.2, 8], 0, 2**0.5).sum()
    assert narrow["log_marginal_likelihood"].iloc[0] == pytest.approx(exact, abs=0.05)
    assert "Yes, for mean[b]." in means.verdict


def test_ample_data_are_not_sensitive():
    study = model_sensitivity(
        normal_means([2.0], 0.1), "normal(0, 1000)", "mean", reference="normal(0, 5)", seed=1
    )
    assert study.sensitive is False and study.reference == "normal(0, 5)"


def test_a_small_coefficient_is_not_judged_as_a_probability_alone():
    priors = ["normal(0, 1)", "normal(0, 0.001)"]
    assert model_sensitivity(normal_means([0.02], 0.001), priors, "mean", seed=1).sensitive


def test_a_shift_at_the_threshold_is_left_open():
    # The medians are 0 and 1, and the reference's SD is 1.
    priors = ["normal(0, 1000)", "normal(101, 10)"]
    study = model_sensitivity(normal_means([0.0]), priors, "mean", seed=1)
    assert study.sensitive is None and "close call" in study.verdict
    assert study.fits[priors[1]].posterior.sizes["draw"] == 4000


def test_a_prior_that_is_not_used_is_noticed():
    build = normal_means([1.0])
    study = model_sensitivity(lambda _: build(op.priors.Normal(0, 1)), PRIORS[:2], "mean", seed=1)
    assert study.sensitive is None and "not to use its prior" in study.verdict


def test_a_failed_fit_is_never_taken_for_agreement():
    def build(prior):
        with pm.Model() as model:
            p = pm.Deterministic("psi", pm.math.sigmoid(prior.to_pymc("a", shape=2)))
            y, p = np.repeat([1, 0], [9, 3]), p[np.arange(12) // 6]
            pm.Potential("y", y * pm.math.log(p) + (1 - y) * pm.math.log(1 - p))
        return model

    for priors in (PRIORS[::2], PRIORS[::-2]):
        with pytest.warns(ConvergenceWarning, match=r"under normal\(0, 100\)"):
            study = model_sensitivity(build, priors, seed=1)
        assert study.sensitive is None and list(study.failures) == ["normal(0, 100)"]
        assert "rounding error" in repr(study)
        study.plot()
        study.plot("psi[1]")


def test_figures(study, means):
    assert study.plot().axes[0].get_xlabel() == "psi"
    assert [ax.get_title() for ax in means.plot().axes] == ["mean[a]", "mean[b]", "constant"]
    assert means.plot("mean[b]").axes[0].get_xlim()[1] > 9
    with pytest.raises(op.OccupriorError, match="Did you mean 'psi'"):
        study.plot("psy")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((occupancy, PRIORS, ["psy"]), "Did you mean 'psi'"),
        ((occupancy, PRIORS, []), "watch must name"),
        ((occupancy, PRIORS[:1]), "at least one prior to compare"),
        ((lambda prior: None, PRIORS), "must return a pm.Model, not NoneType"),
        ((lambda prior: pm.Model(), PRIORS), "no free variables"),
        ((pm.Model(), PRIORS), "Expected a function"),
    ],
)
def test_slips_are_errors(arguments, message):
    with pytest.raises(op.OccupriorError, match=message):
        model_sensitivity(*arguments)
