"""What a cell means, and which site it belongs to, is settled by the file or asked."""

import io
from pathlib import Path

import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

import occuprior as op
from occuprior.errors import DataWarning, SurveyError

FIELD = Path(__file__).parents[1] / "field"


@pytest.mark.parametrize("name", ["one_or_blank.csv", "x_or_blank.csv"])
def test_blanks_with_no_zero_are_asked_about(name):
    with pytest.raises(SurveyError, match=r"What does a blank mean.*blank='not detected'"):
        op.read_survey(FIELD / name)


def test_blanks_as_the_user_says():
    y = op.read_survey(FIELD / "one_or_blank.csv", blank="not detected").y
    assert (y.shape, int(y.max("visit").sum()), bool(y.isnull().any())) == ((30, 3), 7, False)
    ticks = FIELD / "x_or_blank.csv"
    assert_array_equal(op.read_survey(ticks, blank="not detected").y[:2], [[1, 0, 1], [0, 0, 0]])
    assert_array_equal(op.read_survey(ticks, blank="not surveyed").y[0], [1, nan, 1])
    frame = pd.DataFrame({"y1": [1, nan], "y2": [nan, 1]})
    assert_array_equal(op.read_survey(frame, blank="not detected").y, [[1, 0], [0, 1]])


def test_blanks_in_other_places(read):
    with pytest.raises(SurveyError, match="blank="):
        read("site,visit,y\nA,1,1\nA,2,")
    assert_array_equal(read("site,y1,y2,y3\nA,1,,NA", blank="not detected").y, [[1, 0, nan]])
    with pytest.raises(SurveyError, match="Add a column of site IDs"):
        read("y1,y2\n1,\n,\n,1", blank="not detected")
    with pytest.raises(SurveyError, match="'x' is not a detection"):
        read("site,y1,y2\nA,1,x\nB,0,")


def test_dashes_with_no_zero_are_asked_about(read):
    text = "site,y1,y2\nA,1,-"
    with pytest.raises(SurveyError, match=r"marks=\{'-': 0\}.*missing='-'"):
        read(text)
    assert_array_equal(read(text, marks={"-": 0}).y, [[1, 0]])
    assert_array_equal(read(text, missing="-").y, [[1, nan]])


def test_stated_gaps_stay_visits_not_made(read):
    survey, file = read("site,y1,y2\nA,1,NA"), io.StringIO()
    assert_array_equal(survey.y, [[1, nan]])
    assert_array_equal(read("site,history\nA,1.1\nB,.11").y, [[1, nan, 1], [nan, 1, 1]])
    survey.to_csv(file)
    for copy in (io.StringIO(file.getvalue()), survey.to_wide(), survey.to_long()):
        assert op.read_survey(copy).equals(survey)
    assert_array_equal(op.Survey.from_arrays([[1, nan]]).y, [[1, nan]])


def test_marks_in_another_language():
    with pytest.raises(SurveyError, match=r"'ja', 'nein' are not known.*marks="):
        op.read_survey(FIELD / "ja_nein.csv")
    survey = op.read_survey(FIELD / "ja_nein.csv", marks={"Ja": 1, "nein": 0})
    assert_array_equal(survey.y, [[1, 0, 1], [0, 0, 0]])


@pytest.mark.parametrize(("yes", "no"), [("sí", "no"), ("P", "A"), ("+", "-"), ("+", "−")])
def test_other_marks(read, yes, no):
    text = f"site,y.1,y.2\nS1,{yes},{no}\nS2,{no},NA"
    with pytest.raises(SurveyError, match="marks="):
        read(text)
    assert_array_equal(read(text, marks={yes: 1, no: 0}).y, [[1, 0], [0, nan]])


@pytest.mark.parametrize("options", [{"marks": ["ja"]}, {"marks": {"ja": 2}}, {"blank": 0}])
def test_bad_options(read, options):
    with pytest.raises(SurveyError, match="must"):
        read("y1,y2\n1,0", **options)


@pytest.mark.parametrize("name", ["ponds_other_heading.csv", "ponds_same_heading.csv"])
def test_ids_under_unknown_headings(name):
    ponds = FIELD / "ponds_detections.csv"
    with pytest.raises(SurveyError, match=r"another order.*site='PondNo'"):
        op.read_survey(ponds, site_covariates=FIELD / name)
    survey = op.read_survey(ponds, site="PondNo", site_covariates=FIELD / name)
    assert survey.site_covariates["depth"].to_dict() == {"101": 1, "102": 2, "103": 3}


def test_ids_of_a_visit_covariate():
    source, wind = FIELD / "standort_detections.csv", {"wind": FIELD / "standort_wind.csv"}
    with pytest.raises(SurveyError, match="site='Standort'"):
        op.read_survey(source, visit_covariates=wind)
    survey = op.read_survey(source, site="Standort", visit_covariates=wind)
    assert_array_equal(survey.visit_covariates["wind"][:, 0], range(20))


def test_ids_in_frames_and_in_one_table_only():
    y = pd.DataFrame({"pond": [1, 2, 3], "y1": [1, 0, 0], "y2": 0})
    places = pd.DataFrame({"depth": [0.3, 0.1, 0.2], "nr": [3.0, 1.0, 2.0]})
    for site in (None, "pond"):
        with pytest.raises(SurveyError, match="another order"):
            op.read_survey(y, site=site, site_covariates=places)
    survey = op.read_survey(y, site=False, site_covariates=places)
    assert survey.site_covariates["nr"].tolist() == [3, 1, 2]
    with pytest.raises(SurveyError, match="the index holds the same values as 'nr'"):
        op.Survey.from_arrays(y[["y1", "y2"]].set_axis([1, 2, 3]), places)


def test_ids_that_differ_by_a_blank_or_an_abbreviation(read, save):
    places = save('site,sal\n"Big River ",7\n"Creek N",2', "places.csv")
    with pytest.warns(DataWarning) as said:
        survey = read("site,y1,y2\nCreek North,0,0\nBig River,1,0", site_covariates=places)
    assert_array_equal(survey.site_covariates["sal"], [nan, 7])
    assert [str(each.message).split(": ")[-1] for each in said] == ["Creek N.", "Creek North."]


@pytest.mark.parametrize("separator", ["\t", ",", "|", " "])
def test_thousands_or_decimals(read, separator):
    text = (FIELD / "thousands.tsv").read_text().replace("\t", separator)
    with pytest.raises(SurveyError, match="decimal="):
        read(text)
    assert read(text, decimal=",").site_covariates["ele"].tolist() == [1250, 980, 2100]
    assert read(text, decimal=".").site_covariates["ele"].tolist() == [1.25, 980, 2.1]


def test_the_order_of_a_date_is_asked_at_once(read):
    with pytest.raises(SurveyError, match="dayfirst="):
        read("site,y1,mown\nA,1,02/04/2024")


def test_codes_that_may_be_gaps(read):
    with pytest.warns(DataWarning, match="NA in 'cont' was read as missing"):
        op.read_survey(FIELD / "continent.csv")
    survey = op.read_survey(FIELD / "continent.csv", missing="NA")
    assert survey.site_covariates["cont"].isna().tolist() == [True, False, True]
    with pytest.warns(DataWarning, match="missing=-9999"):
        read("y1,cold\n0,-9999\n1,-3\n0,4")


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ((FIELD / "unused_typo.csv").read_text(), "lat", "row 3, column 'lat': '#VALUE!'"),
        ((FIELD / "unused_twice.csv").read_text(), "trail", "more than one column named 'trail'"),
        ("y1,temp\n0,12.5\n1,13..1\n0,14", "temp", "row 3, column 'temp': '13..1'"),
        ("Title\n\nsite,ele,y1\nA,1,1\nB,3..0,0", "ele", "survey.csv, row 5, column 'ele': '3..0'"),
    ],
)
def test_a_bad_column_fails_when_it_is_used(read, text, name, message):
    survey = read(text)
    assert name not in survey.site_covariates
    with pytest.raises(SurveyError, match=message):
        op.OccupancyModel(survey, occupancy=f"~ {name}")


@pytest.mark.parametrize(
    "text", ["site,v1,v1,v2\nA,1,0,0", "site,site,y1\nA,B,0", "site,visit,y,y\nA,1,0,1"]
)
def test_a_repeated_heading_that_is_needed(read, text):
    with pytest.raises(SurveyError, match="more than one column named"):
        read(text)


def test_occasions_headed_by_their_first_and_last_day():
    survey = op.read_survey(FIELD / "date_ranges.csv")
    assert_array_equal(survey.y, [[0, 1, nan], [1, 1, 0]])
    assert list(survey.sites) == ["A", "B"]


@pytest.mark.parametrize("form", ["%Y%m%d_%H%M%S", "%Y%m%dT%H%M%S", "%Y-%m-%d_%H-%M-%S"])
def test_timestamps_from_file_names(read, form):
    times = pd.to_datetime(["2024-05-02 23:10:05", "2024-05-02 04:00:00"])
    survey = read("site,date,y\nA,{},0\nA,{},1".format(*times.strftime(form)))
    assert_array_equal(survey.y, [[1, 0]])
    assert list(survey.visit_table()["date"]) == sorted(times)
