import io

import pytest
from numpy import nan
from numpy.testing import assert_array_equal

import occuprior as op
from occuprior.errors import DataWarning, SurveyError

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
    with pytest.warns(DataWarning, match="seasons"):
        read(PAO.replace("3\nToads", "2,1\nToads"), "a.pao")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.inp", "01 1;\n10 1000000000;", "past the limit.*row 2"),
        ("a.inp", "01 2 1;\n00 3 4;", "groups="),
        ("a.inp", "01 1;\n10 -1;", "row 2.*'-1'"),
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
