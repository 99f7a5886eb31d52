import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import occuprior as op
from occuprior.errors import SurveyError
from occuprior.survey.levels import alphabetical


@pytest.fixture(scope="module")
def awkward():
    return op.Survey.from_wide(
        pd.DataFrame(
            {
                "site": ["007", "NA", "=1+1"],
                "a/b (m²)": [0.1 + 0.2, np.nan, 3],
                "@note": ["<b>$x$", None, 'say "hi", twice\nor more'],
                "size": pd.Categorical(["small", "big", None], ["small", "medium", "big"]),
                "y": pd.Categorical(["1", "NA", "2"]),
                "y.1": [1, 0, None],
                "y.2": [1, None, None],
                "visit.1": ["b", "a", None],
                "visit.2": ["a", None, None],
                "date.1": pd.to_datetime(["2020-01-02 10:30", None, "2020-03-04 00:00"]),
                "date.2": pd.to_datetime(["2020-02-01", None, None]),
                "steady.1": [1, 2, 3],
                "steady.2": [1, 2, 3],
            }
        )
    )


@pytest.mark.parametrize("visits", [None, [2], [2, 1]])
def test_round_trips(awkward, tmp_path, visits):
    survey = awkward.subset(visits=visits)
    survey.to_xarray().to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    assert op.Survey.from_xarray(xr.load_dataset(tmp_path / "a.nc")).equals(survey)
    assert op.Survey.from_wide(survey.to_wide()).equals(survey)
    assert op.Survey.from_long(survey.to_long()).equals(survey)
    assert pickle.loads(pickle.dumps(survey)).equals(survey)


def test_csv_keeps_text_as_text(awkward, tmp_path):
    survey = op.Survey.from_wide(awkward.to_wide().drop(columns="size"))
    survey.to_csv(tmp_path / "a.csv")
    cells = pd.read_csv(tmp_path / "a.csv", header=None, dtype=str, na_filter=False).stack()
    assert not cells.str.match("[=@]").any()
    assert op.read_survey(tmp_path / "a.csv").equals(survey)


@settings(max_examples=25)
@given(
    st.lists(
        st.text("aA1.,;'\"=- é", min_size=1).map(str.strip).filter(bool),
        min_size=1,
        max_size=4,
        unique=True,
    )
)
def test_any_text_survives_csv(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("csv") / "a.csv"
    texts = ["plain", *texts]
    kind = pd.Categorical(texts, alphabetical(texts))  # CSV cannot hold any other order
    survey = op.Survey.from_wide({"site": texts, "kind": kind, "y.1": 0})
    survey.to_csv(path)
    assert op.read_survey(path).equals(survey)


def test_it_never_changes():
    y, frame = np.zeros((2, 2)), pd.DataFrame({"x": [1.0, 2.0]})
    survey = op.Survey.from_arrays(y, frame, {"w": y})
    y[:] = frame["x"] = 1
    survey.site_covariates.pop("x")
    for array in (survey.y, survey.visit_covariates["w"]):
        with pytest.raises(ValueError, match="read-only"):
            array.values[0, 0] = 1
    assert survey.y.sum() == 0
    assert survey.visit_table().to_dict("list") == {"x": [1, 1, 2, 2], "w": [0] * 4}


def test_subset_and_other_detections(awkward):
    part = awkward.subset(["NA", "007"], [False, True])
    assert_array_equal(part.y, [[np.nan], [1]])
    assert_array_equal(part.visit_covariates["steady"], [[2], [1]])
    assert list(awkward.subset(awkward.y.sum("visit") > 0).sites) == ["007"]
    assert awkward.with_detections(awkward.y[::-1].T).equals(awkward)
    assert not awkward.with_detections(np.zeros((3, 2))).equals(awkward)
    with pytest.raises(SurveyError, match="no site 7"):
        awkward.subset([7])
    with pytest.raises(SurveyError, match="shape"):
        awkward.with_detections([[1, 0]])
    with pytest.raises(SurveyError, match="Did you mean 'steady'"):
        awkward.visit_table(["stedy"])


def test_description(awkward, crossbill):
    assert list(awkward.summary()) == [3, 2, 3, 3, 2, 1, 1, 0.5, 3, 3, 0, 0]
    assert "naive occupancy 0.500" in repr(awkward)
    assert "<b>" not in awkward._repr_html_()
    assert crossbill.summary()["sites surveyed"] == 245


def test_plot(awkward):
    image = awkward.subset(awkward.sites[::-1]).plot().axes[0].images[0].get_array()
    assert_array_equal(image[:, :, 0].round(1), [[0, 0], [0.8, 1], [1, 1]])
    many = op.simulate(5000, 2, 0.5, 0.5, seed=1).plot()
    assert many.axes[0].images[0].get_array().shape == (400, 2, 3)
