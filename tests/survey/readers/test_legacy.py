import io
from pathlib import Path

import pytest
from numpy import nan
from numpy.testing import assert_array_equal

import occuprior as op
from occuprior.errors import SurveyError

FIELD = Path(__file__).parents[1] / "field"
PAO = (
    "2\t3\n0\t1\t-\t\n0\t0\t0\t\n1\nPond\n1\n0\n1\nTemp\n5\t6.5\t-\n7\t8\t9\n"
    "3\nToads\nnorth\nsouth\n1-1\n1-2\n1-3\n0\n"
)


def test_inp_with_comments_frequencies_and_covariates(read):
    text = "/* two; lines\n of comment */\n01. 2 450.5 1.5 2 0;\r\n110 1 -3 4 5 6 ; /* end */"
    survey = read(text, "a.INP", covariates=["ele", "area.1", "area.2", "area.3"])
    assert_array_equal(survey.y, [[0, 1, nan], [0, 1, nan], [1, 1, 0]])
    assert list(survey.site_covariates["ele"]) == [450.5, 450.5, -3]
    assert_array_equal(survey.visit_covariates["area"][2], [4, 5, 6])
    assert list(read(text, "a.inp").site_covariates) == ["cov1", "cov2", "cov3", "cov4"]


def test_inp_groups_and_ids(read):
    survey = op.read_survey(io.StringIO("/* A */ 01 1 0 7;\n/* B */ 11 0 1 8;"))
    assert survey.site_covariates.to_dict("index") == {
        "A": {"group": "1", "cov1": 7},
        "B": {"group": "2", "cov1": 8},
    }
    survey = read("01 2 1;\n00 0 1;", "a.inp", groups=["wet", "dry"])
    assert list(survey.site_covariates["group"]) == ["wet", "wet", "dry", "dry"]
    assert_array_equal(survey.y[:, 1], [1, 1, 1, 0])


def test_pao(read):
    survey = read(PAO, "a.pao")
    assert_array_equal(survey.y, [[0, 1, nan], [0, 0, 0]])
    assert survey.site_covariates["Pond"].to_dict() == {"north": 1, "south": 0}
    assert_array_equal(survey.visit_covariates["Temp"], [[5, 6.5, nan], [7, 8, 9]])
    assert op.read_survey(io.StringIO(PAO.replace("\t", " "))).equals(survey)


def test_pao_seasons(read):
    text = PAO.replace("3\nToads", "2,1\nToads")
    survey = read(text, "a.pao", seasons=[2019, 2021])
    assert list(survey.seasons) == [2019, 2020, 2021]
    assert_array_equal(survey.y[1], [[0, 0], [nan, nan], [0, nan]])
    assert_array_equal(survey.visit_covariates["Temp"][1], [[7, 8], [nan, nan], [9, nan]])
    assert read(text, "a.pao", season=False).equals(read(PAO, "a.pao"))
    assert_array_equal(read(text, "a.pao", season=[1, 2]).y[0], [[0, nan], [1, nan]])


@pytest.mark.parametrize(
    ("design", "options", "sizes"),
    [
        ("4", {}, {"season": 2, "visit": 4}),
        ("8;2", {}, {"sample": 4, "visit": 2}),
        ("4,4;2", {}, {"season": 2, "sample": 2, "visit": 2}),
        ("8;2", {"sample": False}, {"visit": 8}),
        ("8;2", {"sample": [4, 4]}, {"sample": 2, "visit": 4}),
    ],
)
def test_pao_seasons_and_methods(read, design, options, sizes):
    survey = read(f"1 8\n1 0 0 1 1 1 0 -\n0\n0\n{design}\ntitle", "a.pao", **options)
    assert survey.y.sizes == {"site": 1, **sizes}
    assert_array_equal(survey.y.values.ravel(), [1, 0, 0, 1, 1, 1, 0, nan])


def test_pao_of_one_season():
    survey = op.read_survey(FIELD / "one_season.pao")
    assert_array_equal(survey.y, [[1, 0, 1], [0, 0, 0], [0, 1, nan]])
    assert not survey.notes
    survey = op.read_survey(FIELD / "frequencies.pao")
    assert_array_equal(survey.y, [[1, 0, 0], [0, 1, 0], [0, 0, 0], [1, nan, 1]])
    assert list(survey.sites) == ["unit1", "unit2", "unit3", "unit4"]
    assert not survey.notes


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("a.pao", "3 2\n1 0 2\n1 1 0\n0 0 1\n1\nele\n5\n6\n7", {}),
        ("a.inp", "10 2 5;\n11 0 6;\n00 1 7;", {"covariates": "ele"}),
    ],
)
def test_frequencies_repeat_rows_and_all_rows_are_counted(read, name, text, options):
    survey = read(text, name, **options)
    assert_array_equal(survey.y, [[1, 0], [1, 0], [0, 0]])
    assert list(survey.site_covariates["ele"]) == [5, 5, 7]
    assert survey._data.rows == {"read": 3, "used": 2, "merged": 0, "left out": 1}


def test_inp_of_two_species(read):
    text = (FIELD / "two_species.inp").read_text()
    survey = read(text, "a.inp", by_species=["spotted", "barred"])
    assert list(survey.species) == ["spotted", "barred"]
    assert_array_equal(survey.y[0], [[1, 1, nan], [0, 0, nan], [0, 1, 0], [1, nan, nan]])
    assert_array_equal(survey.y[1], [[0, 1, nan], [0, 0, nan], [0, 0, 1], [0, nan, nan]])
    assert read(text, "a.inp", by_species=False).y.shape == (4, 6)
    for shown in (text, text.partition("*/")[2]):
        with pytest.raises(SurveyError, match=r"two species.*by_species=2"):
            read(shown, "a.inp")


def test_pao_of_two_species(read):
    text = (
        "4 3\n1 0 -\n0 - -\n0 1 -\n1 - -\n2\nele\n5\n6\n5\n6\nkind\n0\n0\n1\n1\n0\n3\nt\nA\nB\nC\nD"
    )
    with pytest.raises(SurveyError, match=r"two species.*by_species=2"):
        read(text, "a.pao")
    survey = read(text, "a.pao", by_species=2)
    assert_array_equal(survey.y, [[[1, 0, nan], [0, nan, nan]], [[0, 1, nan], [1, nan, nan]]])
    assert survey.site_covariates.to_dict() == {"ele": {"A": 5, "B": 6}}
    assert "first species" in survey.unreadable["kind"]
    with pytest.raises(SurveyError, match="set of species"):
        read("2 2\n3 0\n2 1", "a.pao", by_species=2)
    with pytest.raises(SurveyError, match="3 species cannot share"):
        read(text, "a.pao", by_species=3)


def test_inp_of_several_seasons(read):
    text = "/* 2 years of 2 visits */\n100. 1;"
    with pytest.raises(SurveyError, match=r"'2 years'.*season="):
        read(text, "a.inp")
    assert_array_equal(read(text, "a.inp", season=[2, 2]).y, [[[1, 0], [0, nan]]])
    assert read(text, "a.inp", season=False).y.shape == (1, 4)


@pytest.mark.parametrize(("name", "text"), [("a.inp", "210. 1;"), ("a.pao", "1 4\n2 1 0 -")])
def test_a_two_is_a_certain_detection(read, name, text):
    survey = read(text, name, confirmed=2)
    assert_array_equal(survey.y, [[1, 1, 0, nan]])
    assert_array_equal(survey.confirmed, [[1, 0, 0, nan]])
    with pytest.raises(SurveyError, match="is not 0, 1"):
        read(text.replace("2", "3"), name, confirmed=2)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.inp", "01 1;\n10 1000000000;", "past the limit.*row 2"),
        ("a.inp", "01 2 1;\n00 3 4;", "groups="),
        ("a.inp", "01 1;\n10 -1;", "row 2.*'-1'"),
        ("a.inp", "010 3 2;\n110 1 4;\n101 0 -1;", "row 3.*negative frequency"),
        ("a.pao", "2 2\n1 0 1\n0 0 -1", "row 3.*never negative"),
        ("a.pao", PAO.replace("3\nToads", "2,2\nToads"), "season=False"),
        ("a.inp", "01 1\n01 1;", "row 1.*';'"),
        ("a.inp", "11 1\n11 1;", "row 1.*';'"),
        ("a.inp", "01 1 5;\n10 1;", "row 2: it has 2 values"),
        ("a.inp", "01 1;\n/* open\n10 1;", "row 2.*never closed"),
        ("a.inp", "01 1;\n1x 1;", "row 2.*not a history"),
        ("a.pao", "1000000000 5\n", "past the limit"),
        ("a.pao", PAO.replace("2\t3", "3\t3"), "row 4"),
        ("a.pao", PAO.replace("2\t3", "1\t3"), "row 3"),
        ("a.pao", PAO[:30], "ends where"),
    ],
)
def test_faults_are_named(read, name, text, message):
    with pytest.raises(SurveyError, match=message):
        read(text, name)
