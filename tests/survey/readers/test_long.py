import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

import occuprior as op
from occuprior.errors import DataWarning, SurveyError


def test_numbered_visits(read):
    survey = read("plot,round,seen,ele,wind\nA,10,1,5,1\nB,2,0,6,2\nA,2,0,5,3")
    assert list(survey.visits) == [2, 10]
    assert_array_equal(survey.y, [[0, 1], [0, nan]])
    assert list(survey.site_covariates["ele"]) == [5, 6]
    assert_array_equal(survey.visit_covariates["wind"], [[3, 1], [2, nan]])


def test_dated_visits_are_numbered_within_sites(read):
    survey = read("site,date,detected\nA,14/05/2009,1\nA,02/04/2009,0\nB,01/06/2009,1")
    assert_array_equal(survey.y, [[0, 1], [1, nan]])
    assert survey.visit_table()["date"][0] == pd.Timestamp("2009-04-02")


def test_named_visits_and_unusual_columns():
    frame = pd.DataFrame({"a": ["P1", "p1"], "b": ["v10", "v9"], "c": [True, False]})
    survey = op.Survey.from_long(frame, site="a", visit="b", detected="c")
    assert list(survey.visits) == ["v9", "v10"]
    assert_array_equal(survey.y, [[0, 1]])


def test_a_site_covariate_with_two_values(read):
    survey = read("site,visit,y,forest,ele\nB,1,0,0.5,7\nA,1,0,0.2,9\nA,2,1,0.3,")
    assert list(survey.site_table(["ele"])["ele"]) == [7, 9]
    with pytest.raises(SurveyError, match=r"'forest'.*'A' has 0.2, 0.3"):
        survey.site_table(["forest"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("site,visit,y\nA,1,0\nB,1,0\nA,1,1", "rows 2, 4: site 'A' has visit 1 more than once"),
        ("site,visit,y\nA,1,0\nA,,1", "row 3, column 'visit'"),
        ("site,date,y\nA,02/04/2009,0\nA,03/04/2009,1", "dayfirst="),
        ("site,date,y\nA,13/04/2009,0\nA,04/14/2009,1", "both orders"),
        ("site,date,y\nA,2009-02-30,0\nA,2009-03-01,1", "row 2, column 'date'"),
        ("site,visit,species,y\nA,1,fox,0\nA,1,cat,1", "species=: cat, fox"),
        ("site,visit,seen,count\nA,1,1,0\nA,2,0,1", "seen or count"),
    ],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(SurveyError, match=message):
        read(text)


def test_species_with_zeros(read):
    text = "site,visit,species,y\nA,1,Red fox,0\nA,1,cat,1\nA,2,red_fox,1\nA,2,cat,0"
    assert_array_equal(read(text, species="red fox").y, [[0, 1]])
    with pytest.raises(SurveyError, match="Did you mean 'cat'"):
        read(text, species="cats")
    with pytest.warns(DataWarning, match="count as not made"):
        assert_array_equal(read(text + "\nA,3,cat,1", species="red fox").y, [[0, 1, nan]])


def test_a_list_of_what_was_seen(read):
    text = "site,visit,species,distance\nA,1,fox,5\nA,1,cat,9\nA,2,cat,3\nB,1,none,"
    with pytest.warns(DataWarning, match="non-detections"):
        survey = read(text, species="fox")
    assert_array_equal(survey.y, [[1, 0], [0, nan]])
    assert not survey.visit_covariates


def test_the_kind_of_a_covariate_can_be_named(read):
    text = "site,visit,y,ele,wind\nA,1,0,9,2\nA,2,1,,2"
    survey = read(text, site_covariates=["ele"], visit_covariates=["wind"])
    assert (list(survey.site_covariates), list(survey.visit_covariates)) == (["ele"], ["wind"])
