"""Run this file as a script for the table of false alarms and power in docs/checks.md."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import occuprior as op
from occuprior.models import mackenzie_bailey

FAULTS = {"none": [], "sites": [0, 1], "visits": [0, 2], "runs": [0, 3]}


def fitted(survey, *formulas, **options):
    model = op.OccupancyModel(survey, *formulas)
    return model.fit(1, draws=250, chains=2, quiet=True, progress=False, **options)


def alarms(fault, seed, sites=200):
    rng = np.random.default_rng(seed)
    logits = np.full((sites, 6), -0.4) + (fault == "visits") * np.linspace(-0.75, 0.75, 6)
    logits += (fault == "sites") * rng.normal(0, 1.5, (sites, 1))
    y = rng.random(logits.shape) < expit(logits)
    for j in range(1, 6) if fault == "runs" else ():
        y[:, j] = np.where(rng.random(sites) < 0.3, y[:, j - 1], y[:, j])
    y = np.where(rng.random(y.shape) < 0.05, np.nan, y & (rng.random((sites, 1)) < 0.6))
    return fitted(op.Survey.from_arrays(y)).check(draws=200).diagnosis.str.startswith("fails")


def test_the_true_model_passes():
    assert np.mean([alarms("none", seed) for seed in range(15)], axis=0).max() <= 0.2


@pytest.mark.parametrize("fault", ["sites", "visits", "runs"])
def test_each_check_catches_its_fault(fault):
    rates = np.mean([alarms(fault, seed, 1000) for seed in range(4)], axis=0)
    assert rates[FAULTS[fault]].min() >= 0.75


@pytest.mark.parametrize("detection", ["~ 1", "~ wind"])
def test_chi_square_equals_enumeration(detection):
    survey = op.simulate(80, 4, 0.6, 0.4, detection={"wind": 1}, missing=0.2, seed=1)
    mle = op.OccupancyModel(survey, detection=detection, standardize=False).mle()
    y, wind = survey.y.values, survey.visit_covariates["wind"].values
    psi, p = expit(mle.point[0]), expit(mle.point[1] + mle.point[2:].sum() * wind)
    total = 0
    for made in np.unique(~np.isnan(y), axis=0):
        cohort = np.ix_((np.isnan(y) != made).all(axis=1), made)
        for h in product([0, 1], repeat=made.sum()):
            chance = psi * np.where(h, p[cohort], 1 - p[cohort]).prod(1) + (1 - psi) * (not any(h))
            total += ((y[cohort] == h).all(1).sum() - chance.sum()) ** 2 / chance.sum()
    assert mackenzie_bailey(mle)["chi_square"] == pytest.approx(total)


@pytest.mark.parametrize(
    ("visits", "psi", "untestable"), [(71, 0.6, 0), (2000, 0.6, 0), (1, 0.6, 4), (4, 0, 4)]
)
def test_extreme_surveys(visits, psi, untestable):
    fit = fitted(op.simulate(20, visits, psi, 0.4, missing=0.1, seed=1))
    table = fit.check(draws=40)
    assert np.isfinite(table.iloc[:, :3]).all(axis=None)
    assert table.diagnosis.str.startswith("cannot tell").sum() == untestable
    assert np.isfinite(fit.residuals("detection")).all(axis=None)
    assert len(fit.plot_check(draws=40).axes) == 4


def test_removal_design_is_no_false_alarm():
    y = op.simulate(100, 4, 0.6, 0.4, seed=1).y.values
    fit = fitted(op.Survey.from_arrays(np.where(y.cumsum(1) - y > 0, np.nan, y)))
    assert fit.check(draws=40).diagnosis.str.contains("first detection").all()


@pytest.mark.parametrize("submodel", ["occupancy", "detection"])
def test_residuals_show_a_missing_covariate(submodel):
    survey = op.simulate(600, 4, 0.6, 0.4, **{submodel: {"x": 1}}, missing=0.1, seed=1)
    right = fitted(survey, *(["~ 1"] * (submodel == "detection")), "~ x")
    assert right.binned_residuals(submodel, "x").outside.mean() <= 0.2
    assert fitted(survey).binned_residuals(submodel, "x").outside.mean() >= 0.4
    table = right.residuals(submodel)
    assert table.residual.var() == pytest.approx((table.sd**2).mean(), rel=0.1)
    assert right.plot_residuals(submodel, "x").axes[0].get_xlabel() == "x"
    with pytest.raises(op.OccupriorError, match="no covariate"):
        right.binned_residuals(submodel, "rain")


def test_labels_and_gaps_are_kept():
    survey = op.simulate(200, 3, 0.6, 0.4, missing=0.3, seed=1)
    fit = fitted(survey)
    detected = fit.residuals("detection").detected
    assert detected.to_dict() == survey.y.to_series().dropna().to_dict()
    new = fit.simulate()
    assert (new.isnull() == survey.y.isnull()).all()
    assert float(new.mean()) == pytest.approx(float(survey.y.mean()), abs=0.015)
    assert new.equals(fit.simulate())


def test_random_intercept_absorbs_its_fault():
    team = np.arange(200) % 4
    y = op.simulate(200, 8, 0.7, np.array([0.05, 0.2, 0.6, 0.9])[team], seed=1).y.values
    survey = op.Survey.from_arrays(y, {"team": np.array(list("abcd"))[team]})
    fit = fitted(survey, "~ 1", "~ (1 | team)", method="population")
    assert fitted(survey).check().p_value.iloc[1] < 0.05 < fit.check().p_value.iloc[1]
    assert list(fit.binned_residuals("detection", "team").index) == list("abcd")


if __name__ == "__main__":
    print(pd.DataFrame({f: sum(alarms(f, s) for s in range(200)) / 200 for f in FAULTS}).T.to_csv())
