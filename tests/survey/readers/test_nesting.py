"""Seasons and samples in the headings of a wide table."""

from pathlib import Path

import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

import occuprior as op
from occuprior.errors import SurveyError

FIELD = Path(__file__).parents[1] / "field"
Y = [[[1, 0], [0, nan]], [[0, 0], [1, nan]]]


def table(names):
    return f"site,{names}\nA,1,0,0\nB,0,0,1"


@pytest.mark.parametrize(
    "name",
    [
        "{stem}{year}_{visit}",
        "{stem}.{year}.{visit}",
        "{stem}.{visit}_{year}",
        "{year}_{stem}{visit}",
        "{stem}{year}v{visit}",
        "{stem}{year}{visit}",
        "{stem}{short}{visit}",
        "{stem}{short}0{visit}",
        "{stem}_visit{visit}_year{year}",
    ],
)
def test_years_in_names_with_covariates_named_alike(read, name):
    def names(stem, cells):
        return [name.format(stem=stem, year=y, short=str(y)[2:], visit=v) for y, v in cells]

    columns = names("det", [(2000, 1), (1999, 1), (1999, 2)])
    columns += names("wind", [(1999, 2), (2000, 1), (1999, 1)])
    text = f"site,{','.join(columns)}\nA,0,1,0,3,4,2\nB,1,0,0,6,7,5"
    survey = read(text)
    assert list(survey.seasons) == [1999, 2000]
    assert_array_equal(survey.y, Y)
    assert_array_equal(survey.visit_covariates["wind"], [[[2, 3], [4, nan]], [[5, 6], [7, nan]]])
    assert read(text, detections="det").equals(survey)
    assert read(text, detections=columns[:3]).equals(survey)
    assert op.Survey.from_wide(survey.to_wide()).equals(survey)
    pooled = read(text, season=False)
    assert_array_equal(pooled.y, [[1, 0, 0], [0, 0, 1]])
    assert_array_equal(pooled.visit_covariates["wind"], [[2, 3, 4], [5, 6, 7]])


def test_a_year_with_no_survey_stays_and_totals_are_no_visits():
    survey = op.read_survey(FIELD / "day_then_year.csv")
    assert list(survey.seasons) == [2021, 2022, 2023]
    assert_array_equal(survey.y[:2, ::2], [[[1, 1], [0, 0]], [[0, 0], [0, 1]]])
    assert survey.y[:, 1].isnull().all()
    assert_array_equal(survey.season_covariates["total"][0], [1, nan, 0])


@pytest.mark.parametrize(
    ("names", "season", "labels"),
    [
        ("y.1.1,y.1.2,y.2.1", "first", [1, 2]),
        ("y1_1,y2_1,y1_2", "last", [1, 2]),
        ("S1V1,S1V2,S2V1", True, [1, 2]),
        ("det99_1,det99_2,det00_1", "first", [1999, 2000]),
        ("y11,y12,y21", True, [1, 2]),
        ("y101,y102,y201", True, [1, 2]),
        ("det171,det172,det181", True, [2017, 2018]),
        ("det1901,det1902,det2001", True, [2019, 2020]),
        ("2020-05-01,2020-05-09,2021-05-01", "year", [2020, 2021]),
        ("v1,v2,v11", [2, 1], [1, 2]),
    ],
)
def test_what_names_leave_open_is_settled_by_the_option(read, names, season, labels):
    with pytest.raises(SurveyError, match="season="):
        read(table(names))
    survey = read(table(names), season=season)
    assert list(survey.seasons) == labels
    assert_array_equal(survey.y, Y)
    assert read(table(names), season=False).y.shape == (2, 3)


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        ("y2017,y2018,y2019", {}, "named after years.*season=True"),
        ("y2017_11,y2017_12,y2018_1", {}, "not visits that are counted from 1"),
        ("y991,y993,y001", {}, "not numbered in a row"),
        ("det991,det993,det001", {"detections": "det"}, "not numbered in a row"),
        ("y1_1,y1_2,y2_1", {"season": True}, "season='first' or 'last'"),
        ("y1,y2,y3", {"season": True}, "no column holds the season"),
        ("y1,y2,y3", {"sample": "first"}, "no column holds the sample"),
        ("y1,y2,y3", {"seasons": [2020]}, "season="),
        ("y2017_1,y2018_1,y2019", {}, "'y2019' has a year but no visit"),
        ("y2017_1,y2018_1,y_2018.1", {}, "both visit"),
    ],
)
def test_faults_are_named(read, names, options, message):
    with pytest.raises(SurveyError, match=message):
        read(table(names), **options)


def test_a_season_under_another_name_is_not_lost(read):
    with pytest.raises(SurveyError, match="could be"):
        read("det2017_1,det2018_1,det2018_2,rail2019_1,rail2019_2\n0,1,0,1,0")


def test_years_in_a_visit_covariate_are_not_pooled(read):
    text = "y1,y2,y3,year1,year2,year3\n1,0,0,2020,2020,2021\n0,0,1,2020,,2021"
    with pytest.raises(SurveyError, match=r"'year' changes.*season="):
        read(text)
    assert_array_equal(read(text, season=[2, 1]).y, Y)
    assert read(text.replace("2021", "2020")).y.shape == (2, 3)


def test_seasons_are_named_or_extended(read):
    survey = read(table("season1_v1,season1_v2,season2_v1"), seasons=["wet", "dry"])
    assert list(survey.seasons) == ["wet", "dry"]
    assert_array_equal(survey.y, Y)
    survey = read(table("y2017_1,y2017_2,y2018_1"), seasons=[2016, 2017, 2018])
    assert_array_equal(survey.y[:, 1:], Y)
    assert_array_equal(read(table("y2017,y2018,y2019"), season=True).y[0], [[1], [0], [0]])


@pytest.mark.parametrize(
    ("names", "sample"),
    [
        ("sample1_pcr1,sample1_pcr2,sample2_pcr1", True),
        ("w1_pcr1,w1_pcr2,w2_pcr1", True),
        ("y1.1,y2.1,y1.2", "last"),
        ("y11,y12,y21", True),
    ],
)
def test_samples_in_names(read, names, sample):
    with pytest.raises(SurveyError, match="sample="):
        read(table(names))
    survey = read(table(names), sample=sample)
    assert survey.y.dims == ("site", "sample", "visit")
    assert_array_equal(survey.y, Y)


def test_seasons_with_samples_or_species(read):
    names = ",".join(f"y{y}_{s}_{v}" for y in (2020, 2021) for s in (1, 2) for v in (1, 2))
    text = f"{names}\n1,0,0,0,0,0,1,1"
    assert_array_equal(read(text, sample="first").y, [[[[1, 0], [0, 0]], [[0, 0], [1, 1]]]])
    assert_array_equal(read(text, sample="last").y, [[[[1, 0], [0, 0]], [[0, 1], [0, 1]]]])
    text = "site,species,y2020_1,y2020_2,y2021_1\nA,cat,1,0,0\nA,fox,0,0,1"
    assert_array_equal(read(text, by_species=True).y[:, 0], Y)


def test_other_tables_are_joined_by_season_and_visit(read):
    text = "site,det991,det992,det001\nA,1,0,0\nB,0,0,1"
    named = pd.DataFrame({"site": ["B", "A"], "w001": [6, 3], "w991": [4, 1], "w992": [5, 2]})
    counted = pd.DataFrame({"site": ["A", "B"], "V1": [1, 4], "V2": [2, 5], "V3": [3, 6]})
    for given in (named, {"w": named}, {"w": counted}):
        survey = read(text, visit_covariates=given)
        assert_array_equal(survey.visit_covariates["w"], [[[1, 2], [3, nan]], [[4, 5], [6, nan]]])


def test_a_frame_of_nothing_but_detections():
    frame = pd.DataFrame([[1, 0, 0], [0, 0, 1]], columns=["y2020_1", "y2020_2", "y2021_1"])
    assert_array_equal(op.Survey.from_arrays(frame).y, Y)
    assert_array_equal(op.Survey.from_arrays(frame, season=False).y, frame)


def test_two_header_rows():
    survey = op.read_survey(FIELD / "two_header_rows.csv")
    assert list(survey.seasons) == [2021, 2022]
    assert_array_equal(survey.y[:, 0], [[0, 1], [0, 0], [1, 1]])
    assert_array_equal(survey.y[:, 1], [[1, nan], [0, 0], [0, 1]])


@pytest.mark.parametrize("visits", ["1,2,1,2", "1,2,3,4", "V1,V2,V1,V2"])
@pytest.mark.parametrize(
    ("above", "labels"),
    [
        ("1,,2,", [1, 2]),
        ("Season 1,,Season 2,", [1, 2]),
        ("1998 (Rounds 1-2),,1999 (Rounds 1-2),", [1998, 1999]),
        ("2019-20,,2020-21,", [2019, 2020]),
    ],
)
def test_seasons_over_the_visits(read, above, visits, labels):
    text = f",{above}\nsite,{visits}\nA,1,0,0,-\nB,0,0,1,-"
    survey = read(text)
    assert list(survey.seasons) == labels
    assert_array_equal(survey.y, Y)
    assert_array_equal(read(text, season=False).y, [[1, 0, 0, nan], [0, 0, 1, nan]])


@pytest.mark.parametrize("visits", ["1,2,1,2", "1,2,3,4"])
def test_words_over_the_visits_may_be_anything(read, visits):
    text = f",Wet,,Dry,\nsite,{visits}\nA,1,0,0,-\nB,0,0,1,-"
    with pytest.raises(SurveyError, match="season="):
        read(text)
    survey = read(text, season=True)
    assert list(survey.seasons) == ["Wet", "Dry"]
    assert_array_equal(survey.y, Y)
