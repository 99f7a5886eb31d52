from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import occuprior as op
from occuprior.priors import resolve
from occuprior.studies.planning.plans import best_design, plan_comparison, plan_survey
from occuprior.studies.planning.posterior import Updater

REFERENCE = Path(__file__).parents[2] / "reference"


def posterior(survey, prior, detection="logistic(0, 1)"):
    y = survey.y.values.astype(int)
    update = Updater(len(y), resolve(prior), resolve(detection))
    return update(y.shape[1], np.array([y.any(1).sum()]), np.array([y.sum()]))


@pytest.mark.parametrize("sites", [50, 100, 200, 400])
def test_reference_posteriors(sites):
    name = f"simulated_{sites}.csv"
    survey, table = op.read_survey(REFERENCE / name), pd.read_csv(REFERENCE / "null_posteriors.csv")
    for row in table[table["table"] == name].itertuples():
        found = posterior(survey, row.occupancy_intercept_prior)
        assert found.mean[0] == pytest.approx(row.psi_mean, abs=3e-4)
        assert found.quantile(0.025)[0] == pytest.approx(row.logit_psi_q025, rel=0.02)
        assert found.quantile(0.5)[0] == pytest.approx(row.logit_psi_q50, rel=0.02)


@pytest.mark.parametrize("detection", ["normal(0, 100)", "normal(-2, 0.2)", "beta(20, 30)"])
def test_agrees_with_the_sampler(detection):
    survey = op.simulate(100, 4, 0.6, 0.3, seed=1)
    priors = {"occupancy.intercept": "normal(0, 100)", "detection.intercept": detection}
    psi = op.OccupancyModel(survey).with_priors(priors).fit(1, quiet=True).draws.mean("occupancy")
    found = posterior(survey, *priors.values())
    assert [found.mean[0], found.variance[0] ** 0.5] == pytest.approx(
        [psi.mean(), psi.std()], abs=0.015
    )


def test_large_surveys_follow_mackenzie_and_royle():
    seen = 1 - 0.7**5
    se = np.sqrt(0.6 / 2000 * (0.4 + (1 - seen) / (seen - 5 * 0.3 * 0.7**4)))
    plan = plan_survey(0.6, 0.3, 2000, 5)
    row = plan.table.iloc[0]
    assert [row.sd, row.rmse, row.width / 3.92, row.asymptotic_se] == pytest.approx([se] * 4, 0.02)
    assert row.coverage == pytest.approx(0.95, abs=0.01)
    assert all(plan.plot(column).axes[0].get_ylabel() for column in plan.table)


def test_best_design_weighs_costs():
    assert best_design(0.4, 0.5, 900).best == (300, 3)
    plan = best_design(0.4, 0.5, 900, site_cost=10)
    assert plan.best[1] > 3
    assert plan.table["cost"].max() <= 900
    assert plan.plot().axes[0].get_ylabel() == "Expected error in ψ"


def test_power_follows_the_wald_test():
    se = np.hypot(*(plan_survey(x, 0.5, 600, 5).table.asymptotic_se.iloc[0] for x in (0.5, 0.44)))
    power = plan_comparison((0.5, 0.44), 0.5, 600, 5).table.power.iloc[0]
    assert power == pytest.approx(ndtr(0.06 / se - 1.96), abs=0.015)
    null = plan_comparison((0.5, 0.5), 0.5, 600, 5).table.power.iloc[0]
    assert null == pytest.approx(0.05, abs=0.007)


@pytest.mark.parametrize(("psi", "p"), [(1, 1), (0.001, 0.001)])
def test_extremes(psi, p):
    table = plan_survey(psi, p, [1, 20], [1, 3], detection_prior="normal(0, 2)").table
    assert np.isfinite(table.drop(columns="asymptotic_se")).all(axis=None)


@pytest.mark.parametrize(
    "bad",
    [
        {"psi": 2},
        {"p": "a"},
        {"sites": 10**9},
        {"visits": []},
        {"visits": range(1, 10**12)},
        {"level": 1},
    ],
)
def test_bad_input(bad):
    with pytest.raises(op.OccupriorError):
        plan_survey(**{"psi": 0.5, "p": 0.5} | bad)


def test_thousands_of_visits():
    row = plan_survey(0.5, 0.002, 100, 2000).table.iloc[0]
    assert row.sd == pytest.approx(row.asymptotic_se, rel=0.03)
