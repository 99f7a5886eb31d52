import numpy as np
import pytest

import occuprior as op
from occuprior.errors import ConvergenceWarning, PriorWarning
from occuprior.studies.sensitivity.simulation import simulation_study

LOGISTIC, TIGHT, WIDE = "logistic(0, 1)", "normal(0, 0.25)", "normal(0, 1000)"


@pytest.fixture(scope="module")
def study():
    priors = [TIGHT, WIDE, LOGISTIC]
    return simulation_study(sites=[50, 400], priors=priors, replicates=4, chains=2, seed=1)


def test_a_row_can_be_repeated_from_its_seed(study):
    row = study.table.loc[0.9, 0.2, 10, 400, 3, TIGHT]
    model = op.OccupancyModel(op.simulate(400, 10, 0.9, 0.2, seed=row["seed"]))
    with pytest.warns(PriorWarning, match="conflict"):
        fit = model.with_priors({"occupancy.intercept": TIGHT}).fit(row["seed"] + 1, chains=2)
    assert row["upper"] == pytest.approx(fit.probabilities().loc["psi", "upper"])
    assert row["mle"] == model.mle(quiet=True).probabilities["psi"]
    assert study.table["seed"].nunique() == 8


def test_more_replicates_keep_the_earlier_ones(study):
    short = simulation_study(sites=[50, 400], priors=TIGHT, chains=2, seed=1).table
    assert list(short["median"]) == list(study.table.loc[short.index, "median"])


def test_the_summary_is_bias_coverage_and_two_modes(study):
    summary = study.summary().loc[0.9, 0.2, 10, 400]
    for prior in (TIGHT, WIDE, LOGISTIC):
        rows, found = study.table.xs((400, prior), level=["sites", "prior"]), summary.loc[prior]
        assert found["bias"] == pytest.approx(rows["median"].mean() - 0.9)
        assert found["bias_se"] == pytest.approx(rows["median"].std() / 2)
        assert found["coverage"] == ((rows["lower"] < 0.9) & (rows["upper"] > 0.9)).mean()
        assert found["two_modes"] == rows["two_modes"].mean()
    assert summary.loc[TIGHT, "coverage"] == 0
    assert summary.loc[TIGHT, "bias"] < -0.05


def test_statements_come_from_the_studys_own_numbers(study):
    statements = study.statements
    assert list(statements["finding"].iloc[:3]) == ["holds", "not tested", "not tested"]
    two = study.table["two_modes"].xs(WIDE, level="prior")
    assert statements["share"].iloc[3] == two.mean() < 1
    assert f"in {two.sum()} of 8 fits" in study.verdict
    # Where nearly every occupied site is found, even the widest prior does no harm.
    easy = simulation_study(0.5, 0.6, 10, 100, [WIDE, LOGISTIC], chains=2, seed=1).statements
    assert list(easy["finding"].iloc[[3, 5]]) == ["fails", "fails"]


def test_figures_have_a_panel_per_design_and_per_measure(study):
    assert [ax.get_title() for ax in study.plot().axes] == ["50 sites", "400 sites"]
    assert len(study.plot_summary().axes) == 3
    varied = simulation_study([0.3, 0.9], sites=50, priors=LOGISTIC, chains=2, seed=1)
    assert [ax.get_title() for ax in varied.plot().axes] == ["ψ = 0.3", "ψ = 0.9"]


def test_a_failed_fit_is_counted_and_left_out(monkeypatch):
    fit = op.OccupancyModel.fit

    def fragile(model, *args, **kwargs):
        if str(model.priors["occupancy.intercept"]) == TIGHT:
            raise FloatingPointError("overflow")
        return fit(model, *args, **kwargs)

    monkeypatch.setattr(op.OccupancyModel, "fit", fragile)
    with pytest.warns(ConvergenceWarning, match="2 of 4 fits failed"):
        study = simulation_study(sites=50, priors=[TIGHT, LOGISTIC], replicates=2, seed=1)
    summary = study.summary()
    assert list(summary["left_out"]) == [2, 0]
    assert np.isnan(summary["coverage"].iloc[0])
    assert "overflow" in repr(study)
    assert study.plot().axes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"psi": 90}, "psi"),
        ({"p": "low"}, "p must"),
        ({"sites": []}, "sites"),
        ({"sites": [50, 0.5]}, "sites"),
        ({"sites": 10**12}, "sites"),
        ({"replicates": 10**12}, "limit"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(op.OccupriorError, match=message):
        simulation_study(**arguments)
