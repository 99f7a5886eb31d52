import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

import occuprior as op
from occuprior.errors import DataWarning, SurveyError

STATIONS = """Station,ele,Setup_date,Retrieval_date,Problem1_from,Problem1_to
A,5,02/04/2009,22/04/2009,09/04/2009,17/04/2009
B,6,03/04/2009,09/04/2009,,"""


def build(records, deployments=STATIONS, occasion="7D", head="Station,Species,Date", **options):
    tables = io.StringIO(f"{head}\n{records}"), io.StringIO(deployments)
    return op.Survey.from_records(*tables, species="fox", occasion=occasion, **options)


@pytest.mark.parametrize("occasion", ["7D", "7 days", "1W", "168h", 7, pd.Timedelta(days=7)])
def test_zeros_only_where_a_camera_ran(occasion):
    survey = build("A,fox,2009-04-22 23:00\nB,cat,2009-04-04", occasion=occasion)
    assert_array_equal(survey.y, [[0, nan, 1], [0, nan, nan]])
    assert_array_equal(survey.visit_covariates["effort"], [[7, 0, 5], [7, 0, 0]])
    assert list(survey.site_covariates) == ["ele"]


@pytest.mark.parametrize(
    "moment",
    [
        "2009-04-18T09:05:00.250",
        "2009:04:18 09:05:00",
        "18.04.2009 9:05",
        "4/18/09 9:05:00 AM",
        "18 Apr 2009",
        '"April 18, 2009"',
        "39921.38",
        "20090418",
    ],
)
def test_forms_of_date(moment):
    assert np.nanargmax(build(f"A,fox,{moment}", occasion=1).y[0].values) == 16


def test_date_and_time_in_two_columns():
    records = "B,fox,04/04/2009,3:46:00 PM\nA,cat,20/04/2009,1:00:00 AM"
    survey = build(records, occasion="12h", head="Station,Species,Date,Time")
    assert np.nanargmax(survey.y[1].values) == 3


def test_a_bare_date_on_the_set_up_day():
    survey = build("A,fox,2020-01-01", "site,start,end\nA,2020-01-01 14:00,2020-01-15 14:00")
    assert_array_equal(survey.y, [[1, 0]])


def test_zones_are_compared_as_instants():
    deployments = "site,start,end\nA,2020-06-01T01:00:00+02:00,2020-06-03T01:00:00+02:00"
    assert_array_equal(build("A,fox,2020-05-31T23:00:00Z", deployments, 1).y, [[1, 0]])
    assert_array_equal(build("A,fox,2020-06-02T23:00:00Z", deployments, 1).y, [[0, 1]])
    with pytest.raises(SurveyError, match="timezone="):
        build("A,fox,2020-06-02 00:30", deployments, 1)
    local = build("A,fox,2020-06-02 00:30", deployments, 1, timezone="Europe/Zurich")
    assert_array_equal(local.y, [[1, 0]])


def test_records_outside_are_reported():
    with pytest.warns(DataWarning, match="rows 3, 4: the record lies outside"):
        survey = build("B,fox,2009-04-03\nA,fox,2009-04-01\nA,fox,2009-04-16")
    assert_array_equal(survey.y, [[0, nan, 0], [1, nan, nan]])


def test_a_common_start():
    survey = build("B,fox,2009-04-09", start="survey")
    assert_array_equal(survey.y[1], [0, 1, nan])
    assert survey.equals(build("B,fox,2009-04-09", start="2009-04-02"))


@pytest.mark.parametrize(
    ("records", "deployments", "options", "message"),
    [
        ("C,fox,2009-04-04", STATIONS, {}, "row 2, column 'Station': 'C' has no deployment"),
        ("A,fox,", STATIONS, {}, "row 2.*missing"),
        ("A,fox,04/05/2009", STATIONS, {}, "dayfirst="),
        ("A,fox,2009-04-04", STATIONS.replace("22/04/2009", "22/04/9009"), {}, "row 2.*limit"),
        ("A,fox,2009-04-04", STATIONS.replace("22/04", "22/03"), {}, "earlier"),
        ("A,fox,2009-04-04", STATIONS.replace("17/04/2009", ""), {}, "'Problem1_to'.*missing"),
        ("A,fox,2009-04-04 10:00", STATIONS, {"occasion": "1s"}, "past the limit"),
        ("A,fox,2009-04-04", STATIONS, {"occasion": "1M"}, "occasion='7D'"),
        ("A,fox,2009-04-04", STATIONS, {"timezone": "Mars"}, "not a time zone"),
    ],
)
def test_faults_are_named(records, deployments, options, message):
    with pytest.raises(SurveyError, match=message):
        build(records, deployments, **options)


@pytest.mark.filterwarnings("ignore:.*outside its deployment")
def test_against_an_hourly_calendar():
    rng = np.random.default_rng(1)
    site, start = np.arange(15) % 5, rng.integers(0, 300, 15)
    end = start + rng.integers(1, 200, 15)
    unit, hour = rng.integers(0, 15, 80), rng.integers(0, 500, 80)
    zero, h = pd.Timestamp("2020-01-01", tz="UTC"), np.timedelta64(1, "h")
    survey = op.Survey.from_records(
        pd.DataFrame(
            {"deploymentID": unit, "timestamp": pd.Series(hour * h) + zero + pd.Timedelta("30min")}
        ),
        pd.DataFrame(
            {
                "deploymentID": range(15),
                "site": site,
                "start": pd.Series(start * h) + zero,
                "end": pd.Series(end * h) + zero,
            }
        ),
        occasion="50h",
        start=zero,
    )
    running, seen = np.zeros((2, 5, 50 * len(survey.visits)))
    for d in range(15):
        running[site[d], start[d] : end[d]] += 1
        seen[site[d], hour[(unit == d) & (start[d] <= hour) & (hour < end[d])]] = 1
    running, seen = running.reshape(5, -1, 50), seen.reshape(5, -1, 50)
    assert_array_equal(survey.y, np.where(running.any(2), seen.max(2), nan))
    assert_allclose(survey.visit_covariates["effort"], (running > 0).sum(2) / 24)
    assert_allclose(survey.visit_covariates["device_days"], running.sum(2) / 24)


PACKAGE = {
    "deployments.csv": "deploymentID,locationID,deploymentStart,deploymentEnd,baitUse\n"
    "d1,L,2020-01-01T00:00:00Z,2020-01-08T00:00:00Z,true\n"
    "d2,L,2020-01-15T00:00:00Z,2020-01-22T00:00:00Z,false\n"
    "d3,,2020-01-01T00:00:00Z,2020-01-08T00:00:00Z,false\n",
    "observations.csv": "deploymentID,eventStart,scientificName\n"
    "d2,2020-01-16T10:00:00Z,Vulpes vulpes\nd1,2020-01-02T10:00:00Z,\n",
    "datapackage.json": json.dumps(
        {
            "resources": [{"name": n, "path": f"{n}.csv"} for n in ("deployments", "observations")],
            "taxonomic": [{"scientificName": "Vulpes vulpes", "vernacularNames": {"eng": "fox"}}],
        }
    ),
}


def test_camtrap_dp_as_folder_descriptor_and_zip(save, tmp_path):
    upload = io.BytesIO()
    with zipfile.ZipFile(upload, "w") as archive:
        for name, text in PACKAGE.items():
            archive.write(save(text, name), f"study/{name}")
    upload.seek(0)
    for source in (tmp_path, tmp_path / "datapackage.json", upload):
        survey = op.read_survey(source, species="fox", occasion="7D")
        assert list(survey.sites) == ["L", "d3"]
        assert_array_equal(survey.y, [[0, nan, 1], [0, nan, nan]])
        assert list(survey.visit_covariates["baitUse"].values[0, ::2]) == ["true", "false"]


def test_a_package_stays_inside_its_folder(save):
    text = PACKAGE["datapackage.json"].replace("deployments.csv", "../deployments.csv")
    with pytest.raises(SurveyError, match="not a file inside it"):
        op.read_survey(save(text, "datapackage.json"), species="fox", occasion=7)


def test_records_alone_are_no_survey(read):
    with pytest.raises(SurveyError, match="deployments="):
        read("Station,Species,Date\nA,fox,2009-04-04", species="fox")


def test_a_bare_date_is_in_the_zone_of_its_deployment():
    deployments = "site,start,end\nA,2020-06-01T01:00:00+10:00,2020-06-03T01:00:00+10:00"
    assert_array_equal(build("A,fox,2020-06-01", deployments, 1).y, [[1, 0]])
