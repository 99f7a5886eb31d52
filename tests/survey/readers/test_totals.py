"""Tables that say on how many visits a species was detected, but not on which."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import occuprior as op
from occuprior.errors import OccupriorError, SurveyError

TEXT = "site,y,K,ele\nA,2,3,10\nB,0,2,20\nC,4,4,30\nD,,3,40"


def test_trials_in_the_table(read):
    survey = read(TEXT, detections="y", trials="K")
    assert_array_equal(survey.y.sum("visit"), [2, 0, 4, 0])
    assert_array_equal(survey.y.count("visit"), [3, 2, 4, 0])
    assert list(survey.site_covariates) == ["ele"]
    assert "at random" in survey.notes[0]
    assert read(TEXT, detections="y", trials="K").equals(survey)


def test_trials_beside_the_table(read, save):
    beside = save("site,n\nD,1\nC,5\nB,6\nA,7", "trials.csv")
    assert_array_equal(read(TEXT, detections="y", trials=beside).y.count("visit"), [7, 6, 5, 0])
    assert_array_equal(read(TEXT, detections="y", trials=4).y.count("visit"), [4, 4, 4, 0])
    survey = op.Survey.from_arrays([1, 2], trials=[2, 3])
    assert_array_equal([survey.y.sum("visit"), survey.y.count("visit")], [[1, 2], [2, 3]])


def test_totals_by_species_and_season(read):
    text = "site,year,fox,cat\nA,2020,2,0\nA,2021,1,3"
    survey = read(text, detections=["fox", "cat"], by_species=True, trials=3)
    assert list(survey.species) == ["fox", "cat"]
    assert_array_equal(survey.y.sum("visit"), [[[2, 1]], [[0, 3]]])


def test_the_order_shows_no_trend_and_cannot_be_modelled():
    survey = op.Survey.from_wide(pd.DataFrame({"y": np.ones(4000)}), detections="y", trials=4)
    assert abs(survey.y.mean("site") - 0.25).max() < 0.03
    with pytest.raises(OccupriorError, match="only totals"):
        op.OccupancyModel(survey, detection="~ visit")


def test_checks_of_the_order_do_not_pass_by_construction():
    totals = op.simulate(60, 4, 0.6, 0.5, seed=1).y.sum("visit").to_numpy()
    checks = op.OccupancyModel(op.Survey.from_arrays(totals, trials=4)).fit(1, draws=250).check()
    blind = checks[checks["diagnosis"].str.contains("only totals")]
    assert list(blind.index) == ["Freeman-Tukey by visit", "serial correlation"]
    assert blind["p_value"].isna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trials": 3}, "row 4.*more than the 3 visits"),
        ({"trials": 4.5}, "must be a number of visits"),
        ({"trials": 10**9}, "past the limit"),
        ({"trials": [4, None, 4, 4]}, "row 3.*no number of visits"),
        ({"trials": 4, "effort": np.ones((4, 4))}, "no visit_covariates= or effort="),
        ({"trials": 4, "season": [2, 2]}, "cannot be cut into seasons"),
    ],
)
def test_faults_are_named(read, options, message):
    with pytest.raises(SurveyError, match=message):
        read(TEXT, detections="y", **options)
