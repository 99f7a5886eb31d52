import numpy as np
import pandas as pd
import pytest
import xarray as xr

import occuprior as op
from occuprior.errors import DataWarning

LEGEND = "Outside the surveyed range"


@pytest.fixture(scope="module")
def model(crossbill):
    return op.OccupancyModel(crossbill, "~ log(ele) + forest", "~ visit + date")


@pytest.fixture(scope="module")
def fit(model):
    return model.fit(1, draws=100, quiet=True)


@pytest.fixture(scope="module", params=["fit", "mle"])
def result(request, model, fit):
    return fit if request.param == "fit" else model.mle()


def legends(figure):
    return [text.get_text() for ax in figure.axes if ax.legend_ for text in ax.legend_.get_texts()]


def test_rows_are_marked_and_the_range_is_named(result):
    new = {"ele": [900, 900, 900, 900, np.nan], "forest": [0, 99, 4000, -1, 4000]}
    with pytest.warns(DataWarning, match=r"surveyed range of forest \(0 to 99\)\."):
        table = result.predict(new)
    assert table["extrapolated"].tolist() == [False, False, True, True, False]
    assert legends(result.plot_predictions(table)) == [LEGEND]
    assert legends(result.plot_predictions(table.iloc[[0, 2] * 30])) == [LEGEND]
    assert legends(result.plot_predictions(table[:2])) == []
    with pytest.warns(DataWarning, match="detection model .* date"):
        assert result.predict({"visit": 1, "date": 400}, "detection")["extrapolated"].item()


def test_cells_are_marked(result):
    grid = xr.Dataset({"ele": (("y", "x"), [[500, np.nan], [9e3, 900]]), "forest": ("x", [9, 200])})
    with pytest.warns(DataWarning, match="ele .* and forest"):
        found = result.predict(grid)
    assert found["extrapolated"].values.tolist() == [[False, False], [True, True]]
    assert legends(result.plot_predictions(found)) == [LEGEND]


def test_curves_are_marked(result):
    assert not result.effect("forest", by="ele")["extrapolated"].any()
    with pytest.warns(DataWarning, match="extrapolated"):
        assert result.effect("forest", [50, 150])["extrapolated"].tolist() == [False, True]
        assert result.effect("forest", at={"ele": 1})["extrapolated"].all()
        assert legends(result.plot_effect("forest", [50, 150])) == [LEGEND]


def test_draws_contrasts_and_effort_are_marked(fit):
    with pytest.warns(DataWarning, match="extrapolated") as caught:
        drawn = fit.predict({"ele": 900, "forest": [50, 150]}, draws=5)
        assert drawn["extrapolated"].values.tolist() == [False, True]
        for average in (False, True):
            table = fit.contrast("forest", [10, 50, 150], average=average)
            assert table["extrapolated"].tolist() == [False, True, True]
        assert fit.cumulative_detection(at={"date": 400}).attrs["extrapolated"]
        assert LEGEND.lower() in fit.plot_visits_needed(at={"ele": 1}).axes[0].get_title("left")
    assert len(caught) == 5


def test_the_range_is_that_of_the_sites_with_a_visit():
    y = op.simulate(40, 4, 0.6, 0.5, seed=1).y.values.copy()
    y[-1] = np.nan
    mle = op.OccupancyModel(op.Survey.from_arrays(y, {"x": np.arange(40.0)}), "~ x").mle()
    for table in (mle.predict(), mle.site_occupancy()):
        assert table["extrapolated"].tolist() == [False] * 39 + [True]


def test_dates_count_as_the_formula_reads_them():
    days = pd.date_range("2024-04-01", periods=60)
    survey = op.Survey.from_arrays(op.simulate(60, 4, 0.6, 0.5, seed=1).y.values, {"day": days})
    new = {"day": ["2024-04-20", "2025-04-20", "2024-09-01"]}
    with pytest.warns(DataWarning, match=r"day \(2024-04-01 to 2024-05-30\)"):
        marks = op.OccupancyModel(survey, "~ day").mle().predict(new)["extrapolated"]
    assert marks.tolist() == [False, True, True]
    with pytest.warns(DataWarning, match=r"yday\(day\) \(92 to 151\)"):
        marks = op.OccupancyModel(survey, "~ yday(day)").mle().predict(new)["extrapolated"]
    assert marks.tolist() == [False, False, True]
