"""Tables that tempt a reader to pool seasons, lose zeros or put a covariate in the wrong place."""

from io import StringIO

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy import nan
from numpy.testing import assert_array_equal

import occuprior as op
from occuprior.errors import SurveyError


def file(text):
    return StringIO(text.replace("|", "\n"))


def read(text, **options):
    return op.read_survey(file(text), **options)


UNEVEN = "site,date,y|A,2021-05-01,0|A,2021-05-08,0|B,2021-05-08,1"
BY_SPECIES = "site,species,y1,y2|A,fox,1,0|A,hare,0,1|B,hare,1,1|C,none,0,0"
SIGHTINGS = {"by_species": True, "unlisted": "not detected"}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (
            "site,year,season,visit,y|A,2019,spring,1,1|A,2019,autumn,1,0|A,2022,spring,2,0",
            {},
            "tells all seasons apart",
        ),
        (
            "site,season,date,y|A,spring,2019-04-01,1|A,autumn,2019-10-01,0|A,spring,2022-04-01,0",
            {},
            "tells all seasons apart",
        ),
        ("site,year,visit,y|A,98,1,1|A,99,1,0|A,00,1,0", {}, "codes.*seasons="),
        ("site,session,visit,y|A,201911,1,1|A,202005,1,0", {}, "codes.*seasons="),
        ("site,season,date,y|A,2,2019-04-01,1|A,1,2020-04-01,0", {}, "order of their dates"),
        (
            "site,season,visit,y|A,summer,1,1|A,fall,1,0|B,spring,1,0|B,summer,1,0",
            {},
            "same order at every site",
        ),
        (
            "site,season,y.1,y.2,date.1,date.2|A,wet,1,0,2020-11-01,2020-11-05"
            "|A,dry,0,0,2020-05-01,2020-05-05",
            {},
            "not in the order of 'date'",
        ),
        (UNEVEN, {"season": [1, 1]}, "numbered within each site"),
        ("site,visit,date,species|A,1,2019-05-01,fox|A,1,2023-05-01,hare", SIGHTINGS, "six months"),
        (
            "site,sample,pcr,date,y|A,1,1,2019-05-01,1|A,1,2,2019-05-01,0|A,2,1,2023-05-01,0",
            {},
            "no visit between",
        ),
        (
            "site,visit,date,y|A,1,2019-05-01,1|A,2,2019-05-3x,0|A,3,2023-05-01,0",
            {},
            "several years",
        ),
        (BY_SPECIES, {"species": "fox"}, "row of zeros"),
        (BY_SPECIES, {"by_species": True}, "row of zeros"),
        (UNEVEN, {"effort": {"site": [*"AB"], "2021-05-01": 1, "2021-05-08": 2}}, "other times"),
        (
            "site,y2015_1,y2015_2,y2016_1,y2016_2|A,1,0,0,0",
            {"effort": {"site": ["A"], "e2016_1": 1, "e2016_2": 1, "e2017_1": 1, "e2017_2": 1}},
            "other times",
        ),
        (
            "site,y1_2015,y1_2016,y2_2015,y2_2016|A,1,0,0,0",
            {"effort": {"site": ["A"], "e15_1": 1, "e15_2": 1, "e16_1": 1, "e16_2": 1}},
            "other times",
        ),
        (
            "site,y2019_1,y2020_1|A,1,0|B,0,0",
            {"season_covariates": {"yr": [2019, 2020], "rain": [500, 900]}},
            "called 'season'",
        ),
        (UNEVEN, {"site_covariates": {"ele": [1.5, 2.5, 3.5]}}, "no IDs"),
    ],
)
def test_what_the_table_leaves_open_is_asked(text, options, message):
    with pytest.raises(SurveyError, match=message):
        read(text, **options)


def test_a_species_that_was_not_looked_for():
    assert read(BY_SPECIES, species="fox", unlisted="not surveyed").sites.tolist() == ["A"]


@pytest.mark.parametrize("labels", [("Q4 2019", "Q1 2020"), ("11/2019", "05/2020")])
def test_seasons_whose_names_sort_wrongly(labels):
    rows = "site,season,date,y|A,{1},2020-03-01,0|A,{0},2019-11-01,1".format(*labels)
    assert read(rows).seasons.tolist() == list(labels)
    rows = "site,season,visit,y|A,{},1,1|A,{},1,0".format(*labels)
    assert read(rows).seasons.tolist() == list(labels)


def test_numbers_in_the_names_of_seasons_keep_their_gaps():
    survey = read("site,season,visit,y|A,Summer 2021,1,1|A,Summer 2019,1,0")
    assert survey.seasons.tolist() == ["Summer 2019", "Summer 2020", "Summer 2021"]
    assert_array_equal(survey.y.values.ravel(), [0, nan, 1])


def test_pooled_seasons_keep_their_visits_apart():
    text = "site,year,visit,species|A,2019,1,fox|A,2019,2,hare|A,2022,1,hare|A,2022,2,hare"
    assert_array_equal(read(text, season=False, **SIGHTINGS).y[0], [[1, 0, 0, 0]])


def test_the_times_of_sightings_make_no_visits():
    text = "site,date,time,species|A,2021-05-01,06:00,fox|A,2021-05-01,06:07,hare"
    assert_array_equal(read(text, **SIGHTINGS).y, [[[1]], [[1]]])


def test_named_visits_follow_their_dates_and_their_names():
    text = "site,visit,date,y|A,June,2021-06-01,1|B,May,2021-05-01,0|B,June,2021-06-01,0"
    survey = read(text, effort={"site": [*"AB"], "june": [2, 3], "may": [nan, 1]})
    assert survey.visits.tolist() == ["May", "June"]
    assert_array_equal(survey.visit_covariates["effort"], [[nan, 2], [1, 3]])


def test_a_mask_is_matched_by_integer_labels():
    survey = read("site,y2019_1,y2020_1|101,1,0|102,0,0|103,0,1")
    assert survey.subset(seasons=pd.Series({2020: True, 2019: False})).seasons.tolist() == [2020]
    assert survey.subset(pd.Series({103: True, 101: False, 102: False})).sites.tolist() == ["103"]


def test_labelled_arrays_are_matched_by_their_labels():
    labels = {"species": ["wren", "crow"], "site": [*"AB"], "season": ["2020", "2022"]}
    y = xr.DataArray(np.ones((2, 2, 2, 1)), labels, [*labels, "visit"])
    rain = xr.DataArray([[3, 1], [4, 2]], {"season": [2020, 2022], "site": [*"BA"]})
    survey = op.Survey.from_arrays(
        y,
        season_covariates={"rain": rain, "snow": rain.T.to_pandas()},
        species_covariates={"mass": pd.Series({"crow": 500, "wren": 9})},
    )
    for values in survey.season_covariates.values():
        assert_array_equal(values, [[1, nan, 2], [3, nan, 4]])
    assert survey.species_covariates["mass"].tolist() == [9, 500]
    with pytest.raises(SurveyError, match="has the labels"):
        op.Survey.from_arrays(y, season_covariates={"rain": rain.to_pandas()})
    flat = pd.DataFrame([[1, 1], [1, 1]], [*"AB"])
    marks = pd.DataFrame([[0, 0], [1, 0]], [*"BA"])
    assert_array_equal(op.Survey.from_arrays(flat, confirmed=marks).confirmed, [[1, 0], [0, 0]])


def test_a_code_for_confirmed_survives_csv():
    survey, text = read("site,y1,y2|A,2,1|B,0,1", confirmed=2), StringIO()
    survey.to_csv(text)
    assert op.read_survey(StringIO(text.getvalue()), confirmed=2).equals(survey)


def test_cameras_keep_their_own_covariates():
    cameras = pd.DataFrame({"site": [*"AABB"], "camera": [2, 3, 4, 5]})
    survey = op.Survey.from_records(
        {"site": ["A"], "camera": [3], "species": ["fox"], "date": ["2024-05-02"]},
        cameras.assign(start="2024-05-01", end="2024-05-07"),
        "fox",
        "7D",
        sample="camera",
        sample_covariates=cameras.assign(height=[20, 30, 40, 50]).iloc[::-1],
    )
    assert_array_equal(survey.sample_covariates["height"], [[20, 30], [40, 50]])


def test_covariates_by_season():
    text = "site,season1_visit1,season1_visit2,season2_visit1,season2_visit2"
    text += ",t_visit1_season1,t_visit2_season1,t_visit1_season2,t_visit2_season2|A,1,0,0,1,5,6,7,8"
    assert_array_equal(read(text).visit_covariates["t"], [[[5, 6], [7, 8]]])
    text = "site,y2019_1,y2020_1|A,1,0|B,0,0"
    for table in (
        "pond,season,n|B,2019,3|B,2020,4|A,2019,1|A,2020,2",
        "site,n_2019,n_2020|B,3,4|A,1,2",
    ):
        survey = read(text, season_covariates=file(table))
        assert_array_equal(survey.season_covariates["n"], [[1, 2], [3, 4]])


def test_pooling_adds_up_effort_however_it_is_written():
    survey = read("site,y.1,y.2,Effort.1,Effort.2|A,1,0,2,3").pool_visits(2)
    assert survey.visit_covariates["Effort"].item() == 5
