import numpy as np
import pytest
from scipy.optimize import minimize_scalar

import occuprior as op
from occuprior.errors import DataWarning
from occuprior.studies.selection import cross_validation
from occuprior.studies.selection.aic import aic_table
from occuprior.studies.selection.bayes_factors import bayes_factors
from occuprior.studies.selection.ranking import compare_models
from occuprior.studies.selection.visits import common_visits


@pytest.fixture(scope="module")
def survey():
    return op.simulate(80, 4, 0.5, 0.5, occupancy={"x": 0.7}, detection={"date": 0.3}, seed=4)


@pytest.fixture(scope="module")
def fits(survey):
    backwards = survey.subset(survey.sites[::-1])
    models = {
        "$x$": op.OccupancyModel(survey, "~ x"),
        "date": op.OccupancyModel(backwards, "~ 1", "~ date"),
    }
    return {name: model.fit(1) for name, model in models.items()}


def test_ranking_pairs_sites_by_id(fits):
    ranking = compare_models(fits)
    best, other = (fits[name].loo().elpd_i for name in ranking.table.index)
    other = other.sel(site=best["site"])
    gap = (other - best).values
    assert gap.sum() < 0
    assert ranking.table.iloc[1]["elpd_diff"] == pytest.approx(gap.sum())
    assert ranking.table.iloc[1]["dse"] == pytest.approx(gap.std() * np.sqrt(80))
    stacked = minimize_scalar(lambda w: -np.log(w + (1 - w) * np.exp(gap)).sum(), bounds=(0, 1))
    assert ranking.table.iloc[0]["weight"] == pytest.approx(stacked.x, abs=0.01)
    assert "not clearly better" in repr(ranking)
    assert r"\$x\$" in [text.get_text() for text in ranking.plot().axes[0].get_yticklabels()]
    assert len(ranking.plot_sites().axes[0].lines[1].get_ydata()) == 80


def test_folds_take_over_when_loo_cannot_be_mended(monkeypatch):
    survey = op.simulate(6, 4, 0.5, 0.5, occupancy={"x": 1}, seed=2)
    null = op.OccupancyModel(survey)
    loose = op.OccupancyModel(survey, "~ x").with_priors({"occupancy.x": "normal(0, 6)"})
    fits = [null.fit(1, quiet=True), loose.fit(1, quiet=True)]
    fits[1].posterior.remember("smoothed", lambda: np.tile([-2.0, 2, -2], (6, 1)))  # k = 2
    monkeypatch.setattr(cross_validation, "REFITS", 1)
    ranking = compare_models(fits)
    assert ranking.method.startswith("6-fold") and "Pareto k" in ranking.method
    assert ranking.table.loc[null.formulas, "elpd"] == pytest.approx(fits[0].loo().elpd, abs=0.2)


@pytest.mark.parametrize("compare", [compare_models, aic_table, bayes_factors])
def test_models_of_different_data_are_refused(survey, compare):
    table = survey.to_wide()
    table.loc[table["site"] == "7", "date.2"] = np.nan
    gappy, null = op.Survey.from_wide(table), op.OccupancyModel(survey)
    with pytest.warns(DataWarning):
        dated = op.OccupancyModel(gappy, detection="~ date")
    with pytest.raises(op.OccupriorError, match=r"'b' lacks 1 visit \(site 7, visit 2\).* of date"):
        compare({"a": null, "b": dated})
    shared = common_visits({"a": null, "b": dated})
    assert [len(model.data.y) for model in shared.values()] == [319, 319]

    y = survey.y.values.copy()
    y[2, 0] = 1 - y[2, 0]
    with pytest.raises(op.OccupriorError, match=r"detections differ on 1 visit \(site 3, visit 1"):
        compare([null, op.OccupancyModel(survey.with_detections(y))])
    halves = [op.OccupancyModel(survey.subset(np.arange(80) % 2 == i)) for i in (0, 1)]
    with pytest.raises(op.OccupriorError, match="different surveys"):
        compare(halves)
    with pytest.raises(op.OccupriorError, match="two or more"):
        compare([null])
    with pytest.raises(op.OccupriorError, match="not str"):
        compare({"a": null, "b": "~ x"})


def test_aic_matches_unmarked(crossbill):
    models = [
        op.OccupancyModel(crossbill),
        op.OccupancyModel(crossbill, "~ forest + ele", "~ date"),
    ]
    result = aic_table(models)
    height, size = np.array([-230.915019, -253.626904]), np.array([5, 2])
    np.testing.assert_allclose(result.table["aic"], 2 * size - 2 * height, atol=1e-3)
    assert result.table["weight"].iloc[1] == pytest.approx(np.exp(-19.711885), rel=1e-3)
    assert result.plot().axes[0].get_xlabel().startswith("ΔAIC")
    quasi, size = aic_table(models, small_sample=True, c_hat=2), size + 1
    assert quasi.criterion == "QAICc"
    np.testing.assert_allclose(
        quasi.table["aic"], 2 * size * 245 / (244 - size) - height, atol=1e-3
    )


def test_bad_options(fits, survey):
    for options in ({"method": "waic"}, {"weights": "x"}, {"method": "loo", "folds": 3}):
        with pytest.raises(op.OccupriorError, match=next(iter(options))):
            compare_models(fits, **options)
    with pytest.raises(op.OccupriorError, match="c_hat"):
        aic_table(fits, c_hat=0.5)
    with pytest.raises(op.OccupriorError, match=r"'re' has no AIC.*random"):
        aic_table(fits | {"re": op.OccupancyModel(survey, "~ (1 | site)")})
