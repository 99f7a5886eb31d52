import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

import occuprior as op
from occuprior.errors import DataWarning, SurveyError


@pytest.mark.parametrize(
    "stem", ["y.", "y", "y_", "V", "o", "Survey.", "Observed", "Visit ", "", "fox_", "2020-05-0"]
)
def test_visit_names(read, stem):
    survey = read(f"site,{stem}1,{stem}2,{stem}3\nA,0,1,\nB,1,0,0")
    assert_array_equal(survey.y, [[0, 1, nan], [1, 0, 0]])
    assert survey.site_covariates.empty


@pytest.mark.parametrize(
    "text",
    [
        "0,1,.,1,0\n0,0,1,0,0",
        "A,0,1,-,1,0\nB,0,0,1,0,0",
        "7,0,1,-,1,0\n8,0,0,1,0,0",
        "1,2,3,4,5\n0,1,.,1,0\n0,0,1,0,0",
        "01.10\n00100",
        "A,01.10\nB,00100",
        "site,history\nA,01.10\nB,00100",
        "site,anything\nA,01-10\nB,00100",
    ],
)
def test_no_header_and_whole_histories(read, text):
    assert_array_equal(read(text).y, [[0, 1, nan, 1, 0], [0, 0, 1, 0, 0]])


def test_ids_stay_text(read):
    survey = read("site,ch\n0012,0010\n211202.10,1000\n211202.1,0000\nNA,0001")
    assert list(survey.sites) == ["0012", "211202.10", "211202.1", "NA"]
    assert_array_equal(survey.y[0], [0, 0, 1, 0])


def test_visits_are_ordered_by_number():
    frame = pd.DataFrame({f"y.{j}": [int(j == 10)] for j in sorted(range(1, 13), key=str)})
    assert_array_equal(op.Survey.from_wide(frame).y[0], np.arange(1, 13) == 10)


def test_camtrapr_with_effort(read):
    survey = read('"",detection_history.o1,detection_history.o2,effort.o1,effort.o2\nA,1,NA,7,NA')
    assert_array_equal(survey.visit_covariates["effort"], [[7, nan]])


def test_two_possible_sets_are_listed(read):
    text = "v1,v2,rain1,rain2\n1,0,0,1"
    with pytest.raises(SurveyError, match="v1 … v2 or rain1 … rain2"):
        read(text)
    assert_array_equal(read(text, detections="v").visit_covariates["rain"], [[0, 1]])
    assert_array_equal(read(text, detections=["rain1", "rain2"]).y, [[0, 1]])


def test_numbered_site_covariates(read):
    survey = read("x1,x2,bio1,bio2,bio3,y.1,y.2,Wind_1,wind_2\n1,2,3,4,5,0,1,6,7")
    assert list(survey.site_covariates) == ["x1", "x2", "bio1", "bio2", "bio3"]
    assert_array_equal(survey.visit_covariates["Wind"], [[6, 7]])


def test_visit_covariate_with_fewer_columns(read):
    with pytest.warns(DataWarning, match="'wind' has no column for visit 2"):
        survey = read("y.1,y.2,y.3,wind.1,wind.3\n1,0,0,5,6")
    assert_array_equal(survey.visit_covariates["wind"], [[5, nan, 6]])


def test_kinds_of_covariate(read):
    table = read(
        "y1,temp,wet,harm,notes,when,block\n"
        "1,12.5,TRUE,None,,02/04/2009,1\n0,.,FALSE,low,,14/05/2009,2\n0,14,TRUE,low,,,2",
        factors="block",
    ).site_covariates
    assert_array_equal(table["temp"], [12.5, nan, 14])
    assert list(table["wet"]) == ["TRUE", "FALSE", "TRUE"]
    assert list(table["harm"]) == ["None", "low", "low"]
    assert table["notes"].isna().all()
    assert table["when"].iloc[0] == pd.Timestamp("2009-04-02")
    assert list(table["block"].cat.categories) == ["1", "2"]


def test_counts_and_codes(read):
    with pytest.warns(DataWarning, match="counts"):
        assert_array_equal(read("y1,y2,y3\n0,3,1").y, [[0, 1, 1]])
    assert_array_equal(read("y1,y2\n0,-9", missing=-9).y, [[0, nan]])
    with pytest.warns(DataWarning, match="missing=-9999"):
        read("y1,ele\n0,-9999\n1,20")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("site,y1,y2\nA,0,1\nB,1,-9", "row 3, column 'y2': '-9' is not a detection"),
        ("site,V1,V2\nA,0,0.5\nB,1,0", "row 2, column 'V2': '0.5'"),
        ("site,y1\nA,0\nA,1", "rows 2, 3.*'A'"),
        ("site,y1\nA,0\n,1", "row 3.*empty"),
        ("y1,y_1\n0,1", "both visit 1"),
        ("history\n0010\n10\n0000", "row 3.*leading zeros"),
        ("0,1,450\n0,0,500\n1,1,450", "column 3"),
        ("v1,v2,v5\n0,1,0", "not numbered in a row.*season=False"),
        ("site,sp1,sp2\nA,0,1", "look like species.*repeat visits"),
        ("site,fox,cat\nA,0,1", "column for each species needs repeat visits"),
        ("a,b\n1,2", "no columns look like detections"),
    ],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(SurveyError, match=message):
        read(text)


def test_a_typing_error_in_a_covariate_waits_for_its_use(read):
    survey = read("y1,temp\n0,12.5\n1,13..1\n0,14")
    assert "row 3, column 'temp': '13..1'" in survey.unreadable["temp"]


@pytest.mark.parametrize("options", [{"by_species": True}, {"species": "fox"}])
def test_a_column_for_each_species_needs_visits(read, options):
    with pytest.raises(SurveyError, match="needs repeat visits"):
        read("site,fox,cat\nA,0,1\nB,1,1", **options)


@pytest.mark.parametrize("joint", ["", "."])
def test_coordinates_do_not_win_over_detections(read, joint):
    text = (Path(__file__).parents[1] / "field" / "corners.csv").read_text()
    text = text.replace(",x", f",x{joint}").replace(",y", f",y{joint}")
    with pytest.raises(SurveyError, match="as in detections='v'"):
        read(text)
    assert_array_equal(read(text, detections="v").y, [[1, 0, 1], [0, 0, 0], [0, 1, 0]])


def test_confirmations_are_a_code_or_columns_matched_by_visit(read):
    survey = read("y1,y2,y3,y4\n2,1,0,", confirmed=2)
    assert_array_equal(survey.y, [[1, 1, 0, nan]])
    assert_array_equal(survey.confirmed, [[1, 0, 0, nan]])
    text = "y2020_1,y2021_1,confirmed2021_1,confirmed2020_1\n1,1,1,0"
    assert_array_equal(read(text, confirmed=True).confirmed, [[[0], [1]]])


@pytest.mark.parametrize(
    "labels",
    [["early", "late", "x"], ["2017_1", "2017_2", "2018_1"], [2017, 2018, 2019], [11, 12, 21]],
)
def test_visits_keep_labels_of_any_kind(labels):
    rows = {"site": [*"AAABBB"], "visit": labels * 2, "y": [1, 0, 0, 0, 0, 1], "wind": range(6)}
    survey = op.Survey.from_long(rows, season=False)
    assert op.Survey.from_wide(survey.to_wide()).equals(survey)
    assert survey.with_detections(survey.y).equals(survey)


def test_a_heading_that_pandas_renamed():
    with pytest.raises(SurveyError, match="both visit 1"):
        op.Survey.from_wide(pd.read_csv(io.StringIO("y.1,y.1,y.2\n0,1,0")))


def test_joined_by_id(read, save):
    places = save("code,ele\nC,3\nB,2\nA,1", "places.csv")
    effort = save('"",o2,o1\nC,4,3\nA,2,1', "effort.csv")
    with pytest.warns(DataWarning, match="left out: B"):
        survey = read("site,y1,y2\nA,1,0\nC,0,0", site_covariates=places, effort=effort)
    assert survey.visit_table().to_dict("list") == {"ele": [1, 1, 3, 3], "effort": [1, 2, 3, 4]}
    with pytest.warns(DataWarning, match="missing: D"):
        survey = read("site,y1\nA,1\nB,0\nD,0\nC,0", site_covariates=places)
    assert_array_equal(survey.site_covariates["ele"], [1, 2, nan, 3])
    with pytest.raises(SurveyError, match="none of the site IDs"):
        read("site,y1\nE,1", site_covariates=pd.DataFrame({"site": ["A"], "ele": [1]}))


def test_joined_by_position_only_when_safe(read, save):
    places = save("site,ele\nB,2\nA,1", "places.csv")
    assert list(read("1,0\n0,0", site_covariates=places).sites) == ["B", "A"]
    with pytest.raises(SurveyError, match=r"has 3 rows and places.csv has 2"):
        read("1,0\n0,0\n0,1", site_covariates=places)
    y = pd.DataFrame({"y.1": [1, 0]})
    with pytest.raises(SurveyError, match="different orders"):
        op.Survey.from_arrays(y, pd.DataFrame({"ele": [1, 2]}, index=[1, 0]))


def test_arrays():
    places = pd.DataFrame({"plot": ["p", "p"], "ele": [2, 1]}, index=["B", "A"])
    y = pd.DataFrame([[1, 0], [0, None]], index=["A", "B"])
    survey = op.Survey.from_arrays(y, places, {"who": [["x", "z"], ["z", None]]})
    assert survey.site_covariates.to_dict("list") == {"plot": ["p", "p"], "ele": [1, 2]}
    assert list(survey.visit_table()["who"].cat.codes) == [0, 1, 1, -1]
    with pytest.raises(SurveyError, match=r"3 columns.*2 visits"):
        op.Survey.from_arrays(y, None, {"wind": np.ones((2, 3))})
    with pytest.raises(SurveyError, match="differ in length"):
        op.Survey.from_arrays([[1, 0], [1]])


def test_a_row_per_site_and_species(read):
    assert_array_equal(read("site,species,y1,y2\nA,fox,0,1\nA,cat,0,0", species="fox").y, [[0, 1]])
