"""Species, seasons, samples and the time of day, in tables of records."""

import io
from datetime import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from exact import FOLDERS
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

import occuprior as op
from occuprior.errors import DataWarning, SurveyError

FIELD = Path(__file__).parents[1] / "field"
PUBLISHED = FOLDERS[-1].parent / "files"
published = pytest.mark.skipif(not PUBLISHED.is_dir(), reason="needs the published files")

STATIONS = "site,ele,start,end\nA,5,2024-05-01,2024-05-14\nB,6,2024-05-01,2024-05-07"
YEARS = """site,session,ele,bait,start,end
A,2021,5,yes,2021-05-01,2021-05-14
A,2023,5,no,2023-06-03,2023-06-09
B,2023,6,no,2023-06-10,2023-06-16"""
FOXES = "site,species,date\nA,fox,2021-05-09\nA,fox,2023-06-03\nB,cat,2023-06-11"
BY_YEAR = [[[0, 1], [nan, nan], [1, nan]], [[nan, nan], [nan, nan], [0, nan]]]
PAIRS = """site,camera,height,start,end
A,a1,30,2024-05-01,2024-05-14
A,a2,90,2024-05-08,2024-05-14
B,b1,30,2024-05-01,2024-05-07
B,b2,90,2024-05-01,2024-05-07"""


def build(records, deployments=STATIONS, species=None, occasion=7, **options):
    tables = io.StringIO(records), io.StringIO(deployments)
    return op.Survey.from_records(*tables, species, occasion, **options)


def field(records, deployments, *given, **options):
    return op.Survey.from_records(FIELD / records, FIELD / deployments, *given, **options)


def labels(survey, axis):
    return survey.y[axis].values.tolist()


def test_species_share_their_covariates():
    records = "site,species,date\nA,fox,2024-05-09\nA,Fox,2024-05-10\nB,cat,2024-05-02"
    survey = build(records + "\nB,blank,2024-05-02", by_species=True)
    assert labels(survey, "species") == ["cat", "fox"]
    assert_array_equal(survey.y, [[[0, 0], [1, nan]], [[0, 1], [0, nan]]])
    assert survey.visit_covariates["effort"].dims == ("site", "visit")
    assert survey.site_covariates["ele"].tolist() == [5, 6]
    assert survey._data.rows == {"read": 4, "used": 2, "merged": 1, "left out": 1}
    assert labels(build(records, by_species=["fox", "cat"]), "species") == ["fox", "cat"]


@pytest.mark.parametrize(
    "label", ["", "blank", "Unknown", "unknown bird", "Homo sapiens", "Human", "Vehicle", "Aves"]
)
def test_what_is_no_species_gets_no_history(label):
    records = f"site,scientificName,date\nA,Sus scrofa,2024-05-09\nB,{label},2024-05-02"
    assert labels(build(records, by_species=True), "species") == ["Sus scrofa"]


def test_people_can_be_asked_for():
    records = "site,species,date\nA,fox,2024-05-09\nB,human,2024-05-02"
    assert "no species: human" in " ".join(build(records, by_species=True).notes)
    assert_array_equal(build(records, by_species=["human"]).y, [[[0, 0], [1, nan]]])


def test_an_epithet_is_read_with_its_genus():
    tables = "epithet_images.csv", "epithet_deployments.csv"
    assert_array_equal(field(*tables, "Ursus americanus", 7).y, [[1, 0], [0, 0], [0, 0]])
    both = field(*tables, occasion=7, by_species=True)
    assert labels(both, "species") == ["Lepus americanus", "Ursus americanus"]
    with pytest.raises(SurveyError, match=r"fits Lepus americanus, Ursus americanus.*species="):
        field(*tables, "americanus", 7)


def test_names_beside_a_genus():
    names = ["Alces,alces", "Sus,Sus scrofa", "Seiurus,OVEN", "Canis,", "Unknown,unknown", ",blank"]
    records = "\n".join(["genus,species,site,date", *(f"{name},A,2024-05-02" for name in names)])
    survey = build(records, by_species=True)
    assert labels(survey, "species") == ["Alces alces", "OVEN", "Sus scrofa"]


def test_a_subspecies_counts_as_its_species():
    tables = "subspecies.csv", "stations.csv"
    survey = field(*tables, "Sus scrofa", 2)
    assert_array_equal(survey.y, [[1, 0], [0, 1]])
    assert "Sus scrofa scrofa" in " ".join(survey.notes)
    assert_array_equal(field(*tables, occasion=2, by_species=True).y, [survey.y])
    apart = field(*tables, occasion=2, by_species=["Sus scrofa", "Sus scrofa scrofa"])
    assert_array_equal(apart.y, [[[1, 0], [0, 0]], [[0, 0], [0, 1]]])


@pytest.mark.parametrize(
    ("name", "other"),
    [("Canis lupus", "Canis lupus familiaris"), ("Gray fox", "Gray fox squirrel")],
)
def test_a_longer_name_need_not_be_a_subspecies(name, other):
    records = f"site,species,date\nA,{name},2024-05-09\nB,{other},2024-05-02"
    assert_array_equal(build(records, species=name).y, [[0, 1], [0, nan]])


def test_seasons_that_the_file_states():
    survey = build(FOXES, YEARS, "fox")
    assert labels(survey, "season") == [2021, 2022, 2023]
    assert_array_equal(survey.y, BY_YEAR)
    assert survey._data.levels == {"ele": "site", "bait": "season", "effort": "visit"}
    assert_array_equal(build(FOXES, YEARS, "fox", start="survey").y[1, 2], [nan, 0])
    assert_array_equal(build(FOXES, YEARS, by_species=True).y[1], BY_YEAR)
    with pytest.raises(SurveyError, match="afresh"):
        build(FOXES, YEARS, "fox", start="2021-05-01")


def test_a_long_gap_asks_for_seasons():
    deployments = YEARS.replace("session", "round")
    with pytest.raises(SurveyError, match=r"'A' between 2021-05-15 and 2023-06-03.*season="):
        build(FOXES, deployments, "fox")
    for season in ("round", "year"):
        assert_array_equal(build(FOXES, deployments, "fox", season=season).y, BY_YEAR)
    assert build(FOXES, YEARS, "fox", season=False).y.dims == ("site", "visit")


def test_named_seasons_follow_their_dates_or_a_list():
    deployments = YEARS.replace(",2021,", ",wet,").replace(",2023,", ",dry,")
    assert labels(build(FOXES, deployments, "fox"), "season") == ["wet", "dry"]
    assert_array_equal(build(FOXES, deployments, "fox", seasons=["wet", "x", "dry"]).y, BY_YEAR)


def test_years_are_cut_at_local_new_year():
    deployments = "site,start,end\nA,2023-12-25T12:00+10:00,2024-01-09T00:00+10:00"
    survey = build("site,date\nA,2023-12-31T15:00Z", deployments, season="year")
    assert_array_equal(survey.y, [[[0, nan], [1, 0]]])
    assert_allclose(survey.visit_covariates["effort"], [[[6.5, 0], [7, 1]]])


def test_devices_as_samples():
    records = "site,camera,date\nA,a2,2024-05-09\nB,b1,2024-05-02"
    survey = build(records, PAIRS, sample="camera")
    assert survey.y.dims == ("site", "sample", "visit")
    assert_array_equal(survey.y, [[[0, 0], [nan, 1]], [[1, nan], [0, nan]]])
    assert survey._data.levels["height"] == "sample"
    with pytest.raises(SurveyError, match=r"samples 1, 2.*column of devices"):
        build("site,date\nA,2024-05-09", PAIRS, sample="camera")


def test_a_device_that_moves_is_placed_by_time():
    deployments = "site,camera,start,end\nA,c,2024-05-01,2024-05-07\nB,c,2024-05-08,2024-05-14"
    assert_array_equal(build("camera,date\nc,2024-05-09", deployments).y, [[0], [1]])
    with pytest.raises(SurveyError, match="sites A, B"):
        build("camera,date\nc,2024-05-09", deployments.replace("05-08", "05-07"))


@pytest.mark.parametrize("start", ["12:00", time(12), "survey 12:00", "2024-07-01 12:00"])
def test_a_night_is_one_occasion(start):
    survey = field("nights_records.csv", "nights_stations.csv", "bat", 1, start=start)
    assert_array_equal(survey.y, [[1, 0, 0, 0]])
    assert_allclose(survey.visit_covariates["effort"], [[1, 1, 1, 0.5]])


def test_noon_is_local_and_loses_no_morning():
    deployments = "site,start,end\nA,2024-07-01T09:00+10:00,2024-07-02T12:00+10:00"
    survey = build("site,date\nA,2024-07-01T01:00Z", deployments, occasion=1, start="12:00")
    assert_array_equal(survey.y, [[1, 0]])
    with pytest.warns(DataWarning, match="before the first occasion: row 2"):
        build("site,date\nA,2024-05-01 09:00", start="12:00")


def test_a_bare_date_does_not_say_which_night():
    with pytest.raises(SurveyError, match="row 2: there is no time of day"):
        build("site,date\nA,2024-05-02", start="12:00")


def test_a_record_on_the_day_of_a_failure_counts():
    survey = field("failure_day_records.csv", "failure_day_stations.csv", "fox", 7)
    assert_array_equal(survey.y, [[0, 1, 0]])
    assert_allclose(survey.visit_covariates["effort"], [[7, 2 / 24, 5]], atol=1e-4)


def test_effort_does_not_depend_on_the_species():
    stations = (FIELD / "failure_day_stations.csv").read_text()
    records = "Station,Species,Date\nA,fox,2024-04-17 18:00\nA,cat,2024-04-09 06:00"
    fox, both = build(records, stations, "fox"), build(records, stations, by_species=True)
    assert_array_equal(fox.y, [[0, 0, 1]])
    assert_allclose(fox.visit_covariates["effort"], [[7, 0.25, 5.25]], atol=1e-4)
    assert_array_equal(both.visit_covariates["effort"], fox.visit_covariates["effort"])


def test_a_last_day_written_as_midnight():
    deployments = "site,start,end\nA,2024-05-01 00:00:00,2024-05-08 00:00:00"
    assert_array_equal(build("site,date\nA,2024-05-08 09:00", deployments).y, [[0, 1]])
    with pytest.warns(DataWarning, match="outside"):
        assert_array_equal(build("site,date\nA,2024-05-09 09:00", deployments).y, [[0]])


def test_a_deployment_with_no_end_is_left_out():
    with pytest.warns(DataWarning, match=r"row 3: the deployment was left out.*no end"):
        survey = build("site,date\nB,2024-05-02", STATIONS.removesuffix("2024-05-07"))
    assert_array_equal(survey.y, [[0, 0], [nan, nan]])


def test_every_axis_against_a_daily_calendar():
    rng = np.random.default_rng(1)
    shape, one = (3, 4, 2, 2, 5), np.timedelta64(1, "D")
    truth = rng.integers(0, 3, shape)  # 2 is a verified detection
    first = np.array(["2021-03-01", "2022-04-01"], "datetime64[D]")
    species, site, season, sample, day = np.nonzero(truth)
    records = {"species": np.array([*"abc"])[species], "site": site, "camera": sample}
    records |= {"date": first[season] + (day + site) * one, "ok": truth[truth > 0] - 1}
    site, season, sample = np.indices(shape[1:4]).reshape(3, -1)
    start = first[season] + site * one
    deployments = {"site": site, "camera": sample, "start": start, "end": start + 4 * one}
    survey = op.Survey.from_records(
        pd.DataFrame(records).sample(frac=1, random_state=1),
        deployments,
        occasion=1,
        by_species=True,
        season="year",
        sample="camera",
        confirmed="ok",
    )
    assert_array_equal(survey.y, truth > 0)
    assert_array_equal(survey._data.confirmed, truth == 2)


@published
def test_camtrapr_sessions():
    names = "recordTableSampleMultiSeason.csv", "camtrapsMultiSeason.csv"
    records, stations = (PUBLISHED / "seasons" / name for name in names)
    survey = op.Survey.from_records(records, stations, "PBE", 7)
    assert labels(survey, "season") == [2009, 2010]
    names = "records.csv", "stations.csv"
    single = op.Survey.from_records(*(PUBLISHED / "camtrapR" / name for name in names), "PBE", 7)
    assert_array_equal(survey.y[:3, 0, : len(single.visits)], single.y)
    assert np.isnan(survey.y[3, 0]).all()


@published
def test_lynx_in_a_wildlife_insights_download():
    options = {"species": "Lynx canadensis", "occasion": 7, "season": False}
    with pytest.warns(DataWarning):
        survey = op.read_survey(PUBLISHED / "wildlife_insights", **options)
    assert survey.y.sum() == 51
