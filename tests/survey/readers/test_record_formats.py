"""What a record means, and the tables of Camtrap DP, Wildlife Insights and BirdNET."""

import gzip
import io
import json
import zipfile
from pathlib import Path

import pytest
from numpy import nan
from numpy.testing import assert_array_equal

import occuprior as op
from occuprior.errors import DataWarning, SurveyError

FIELD = Path(__file__).parents[1] / "field"
STATIONS = "site,recorder,start,end\nA,R_1,2024-05-01,2024-05-03\nB,R_2,2024-05-01,2024-05-03"


def build(records, species="owl", occasion=1, **options):
    tables = io.StringIO(records), io.StringIO(STATIONS)
    return op.Survey.from_records(*tables, species, occasion, **options)


def marked(heading, *cells, **options):
    """Read an owl at site A on each of three days, with one more column."""
    rows = [f"A,owl,2024-05-0{day},{cell}" for day, cell in enumerate(cells, 1)]
    return build("\n".join([f"site,species,date,{heading}", *rows]), **options)


def test_records_of_nothing():
    tables = FIELD / "not_detected_records.csv", FIELD / "recorders.csv"
    assert_array_equal(op.Survey.from_records(*tables, "owl", 7).y, [[1, 0], [0, 0]])
    survey = op.Survey.from_records(
        FIELD / "zero_count_records.csv", FIELD / "stations.csv", "owl", 2
    )
    assert_array_equal(survey.y, [[0, 0], [0, 1]])
    assert survey._data.rows == {"read": 3, "used": 1, "merged": 0, "left out": 2}


@pytest.mark.parametrize(
    ("heading", "yes", "no"),
    [
        ("Present", "TRUE", "FALSE"),
        ("occurrenceStatus", "present", "absent"),
        ("individualCount", ">5", "0"),
        ("n_individuals", "", "0.0"),
        ("valid", "", "no"),
        ("false_positive", "0", "1"),
        ("rejected", "", "yes"),
        ("review_status", "pending", "Rejected"),
        ("verification", "correct", "false positive"),
    ],
)
def test_a_column_may_deny_a_record(heading, yes, no):
    assert_array_equal(marked(heading, yes, no, yes).y[0], [1, 0, 1])


def test_the_user_may_say_which_column_decides():
    assert_array_equal(marked("Anzahl", 2, 0, 1, detected="Anzahl").y[0], [1, 0, 1])
    assert_array_equal(marked("count", 2, 0, 1, detected=False).y[0], [1, 1, 1])
    assert_array_equal(marked("juvenile_count", 2, 0, 1).y[0], [1, 1, 1])


@pytest.mark.parametrize(
    ("heading", "cells", "options", "message"),
    [
        ("verified", (1, 0), {}, "row 3.*detected='verified'.*confirmed='verified'"),
        ("verified", (1, 0, ""), {"confirmed": "verified"}, "row 3.*detected='verified' too"),
        ("verified", ("ja", "nein"), {}, "row 2.*neither"),
        ("manual_id", ("owl", "", "crow"), {}, "row 4.*species_column="),
        ("detected", (1, ""), {}, "row 3.*no answer"),
        ("detected", (1, "maybe"), {}, "row 3.*neither"),
        ("count", (1, -9), {}, "row 3.*missing="),
        ("count,group_size", ("1,0",), {}, "contradicts"),
        ("confidence", (0.9, 0.1), {}, "0.1 to 0.9.*threshold="),
        ("confidence", (0.9,), {"threshold": 80}, "on that scale"),
        ("confidence", (0.9,), {"threshold": "high"}, "is a number"),
        ("confidence", (0.9,), {"threshold": {"fox": 0.5}}, "no number for owl"),
        ("sureness", (0.9,), {"threshold": 0.5}, "confidence="),
    ],
)
def test_what_is_unclear_is_asked(heading, cells, options, message):
    with pytest.raises(SurveyError, match=message):
        marked(heading, *cells, **options)


def test_odd_scores_are_reported():
    with pytest.warns(DataWarning, match="row 3: there is no score"):
        assert_array_equal(marked("score", 0.1, "", threshold=0.5).y[0], [0, 1, 0])
    with pytest.warns(DataWarning, match="percentages"):
        marked("score", 10, 90, threshold=0.5)


def test_verified_records():
    survey = marked("verified", 1, 0, confirmed="verified")
    assert_array_equal(survey.y[0], [1, 1, 0])
    assert_array_equal(survey._data.confirmed[0], [1, 0, 0])
    options = {"confirmed": "verified", "detected": "verified", "threshold": 0.5}
    survey = marked("score,verified", "0.2,1", "0.9,0", "0.5,", **options)
    assert_array_equal(survey.y[0], [1, 0, 1])
    assert_array_equal(survey._data.confirmed[0], [1, 0, 0])


BIRDNET = """Start (s),End (s),Scientific name,Common name,Confidence,File
0.0,3.0,Strix aluco,Tawny Owl,0.9,/data/R_1_20240501_233000.wav
1803.0,1806.0,Bubo bubo,Eagle-Owl,0.6,/data/R_1_20240501_233000.wav
3.0,6.0,Strix aluco,Tawny Owl,0.6,/data/R_2_20240503_040000.wav
3.0,6.0,Pica pica,Magpie,0.1,/data/R_2_20240503_040000.wav
6.0,9.0,Engine,Engine,0.9,/data/R_2_20240503_040000.wav"""


def test_birdnet_with_a_threshold_for_each_species():
    limits = {"Tawny Owl": 0.8, "Bubo bubo": 0.6, "Pica pica": 0.5}
    survey = build(BIRDNET, None, by_species=True, threshold=limits)
    assert survey.y["species"].values.tolist() == ["Bubo bubo", "Strix aluco"]
    assert_array_equal(survey.y, [[[0, 1, 0], [0, 0, 0]], [[1, 0, 0], [0, 0, 0]]])
    assert_array_equal(build(BIRDNET, "Tawny Owl", threshold=0.5).y, [[1, 0, 0], [0, 0, 1]])


@pytest.mark.parametrize(
    "table",
    [
        "Selection\tBegin Time (s)\tCommon Name\tSpecies Code\tConfidence\tBegin Path\t"
        "File Offset (s)\n1\t99999\towl\ttawowl1\t0.9\tD:\\B\\20240501_235900.WAV\t60",
        "INDIR,FOLDER,IN FILE,OFFSET,DURATION,scientific_name,common_name,confidence\n"
        "/data,B,20240501T235900.wav,60.0,3.0,Strix aluco,owl,0.9",
        "filepath,start,end,scientific_name,common_name,confidence\n"
        "x/B_2024-05-01_23-59-00.flac,60,63,Strix aluco,owl,0.9",
        "site,File,Start (s),species,Confidence\nB,20240501_235900.wav,60,owl,0.9",
    ],
)
def test_other_layouts_of_birdnet(table):
    assert_array_equal(build(table, threshold=0.5).y, [[0, 0, 0], [0, 1, 0]])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("R_2_", "R_3_", "row 4.*exactly one of"), ("20240503_040000", "dawn", "row 4.*time=")],
)
def test_a_recording_must_say_where_and_when(old, new, message):
    with pytest.raises(SurveyError, match=message):
        build(BIRDNET.replace(old, new), "Strix aluco", threshold=0.5)


def test_a_time_beside_an_offset_is_asked_about():
    table = "site,species,datetime,Start (s)\nA,owl,2024-05-01 23:59,60"
    with pytest.raises(SurveyError, match="offset="):
        build(table)
    assert_array_equal(build(table, offset="Start (s)").y[0], [0, 1, 0])
    assert_array_equal(build(table, offset=False).y[0], [1, 0, 0])


WEEK = "2020-01-01T00:00:00Z,2020-01-08T00:00:00Z"
DAY = "2020-01-02T10:00:00Z"


@pytest.fixture
def package(save, tmp_path):
    def package(*rows, place="NA", issues="false", schema=None, suffix="", **options):
        head = "deploymentID,locationID,deploymentStart,deploymentEnd,timestampIssues"
        save(f"{head}\nd1,{place},{WEEK},false\nd2,{place},{WEEK},{issues}", "deployments.csv")
        head = "deploymentID,observationLevel,observationType,scientificName,"
        lines = [f"{head}classificationProbability,eventStart", *(f"{r},{DAY}" for r in rows)]
        data = "\n".join(lines).encode()
        save(gzip.compress(data) if suffix else data, f"observations.csv{suffix}")
        paths = {"deployments": "deployments.csv", "observations": f"observations.csv{suffix}"}
        resources = [{"name": n, "path": path, "schema": schema} for n, path in paths.items()]
        taxa = [{"scientificName": "Sus scrofa", "vernacularNames": {"eng": "boar"}}]
        save(json.dumps({"resources": resources, "taxonomic": taxa}), "datapackage.json")
        return op.read_survey(tmp_path, **{"species": "boar", "occasion": 7} | options)

    return package


BOAR = "d1,event,animal,Sus scrofa,"


def test_a_missing_location_is_no_site(package):
    assert list(package(BOAR).sites) == ["d1", "d2"]
    assert list(package(BOAR, place="-99", schema={"missingValues": ["-99"]}).sites) == ["d1", "d2"]


def test_events_overrule_media(package):
    guess = "d2,media,animal,Sus scrofa,0.02"
    assert_array_equal(package(BOAR, guess, "d2,event,blank,,").y, [[1], [0]])
    with pytest.raises(SurveyError, match="threshold="):
        package(BOAR, guess)
    assert_array_equal(package(BOAR, guess, threshold={"boar": 0.5}).y, [[1], [0]])
    assert_array_equal(package(BOAR, guess, threshold=0.01).y, [[1], [1]])


def test_unclassified_pictures_show_no_absence(package):
    with pytest.warns(DataWarning, match="row 3.*unclassified"):
        assert_array_equal(package(BOAR, "d2,event,unclassified,,").y, [[1], [nan]])


def test_a_wrong_clock_is_reported(package):
    with pytest.warns(DataWarning, match="row 3: 'timestampIssues'"):
        package(BOAR, issues="true")


def test_gzipped_observations(package):
    assert_array_equal(package(BOAR, suffix=".gz").y, [[1], [0]])


PLACES = """project_id,deployment_id,placename,start_date,end_date,camera_functioning
1,d1,P,2024-05-01 00:00:00,2024-05-15 00:00:00,Camera Functioning
1,d2,Q,2024-05-01 00:00:00,2024-05-15 00:00:00,Camera Functioning
"""
HEAD = "project_id,deployment_id,is_blank,identified_by,genus,species,common_name,cv_confidence"
LYNX = "Lynx,canadensis,Canada Lynx"


def download(species="Canada Lynx", threshold=None, **tables):
    upload = io.BytesIO()
    with zipfile.ZipFile(upload, "w") as archive:
        for name, text in ({"deployments": PLACES} | tables).items():
            archive.writestr(f"wildlife-insights/{name}.csv", text)
    upload.seek(0)
    return op.read_survey(upload, species=species, occasion=7, threshold=threshold)


def test_images_in_parts_and_a_persons_word():
    parts = {
        "images_1": f"{HEAD},timestamp\n1,d1,0,Ana,{LYNX},0.1,2024-05-02 10:00:00",
        "images_2": f"{HEAD},timestamp\n1,d2,0,Computer vision,{LYNX},0.7,2024-05-09 10:00:00",
    }
    assert_array_equal(download(threshold=0.6, **parts).y, [[1, 0], [0, 1]])
    assert_array_equal(download(threshold=0.8, **parts).y, [[1, 0], [0, 0]])
    with pytest.raises(SurveyError, match="threshold="):
        download(**parts)


def test_sequences_stand_for_their_images():
    sequences = f"{HEAD},start_time\n1,d1,0,Ana,{LYNX},,2024-05-02 10:00:00"
    images = f"{HEAD},timestamp\n1,d1,0,Ana,{LYNX},,2024-05-09 10:00:00"
    assert_array_equal(download(sequences=sequences, images=images).y, [[1, 0], [0, 0]])
    images += f"\n1,d2,0,Ana,{LYNX},,2024-05-09 10:00:00"
    assert_array_equal(download(sequences=sequences, images=images).y, [[1, 0], [0, 1]])


def test_projects_choose_their_own_names():
    images = f"{HEAD},timestamp\n2,d1,0,Ana,{LYNX},,2024-05-02 10:00:00"
    places = PLACES.replace("1,d2", "2,d1")
    assert_array_equal(download(images=images, deployments=places).y, [[0, 0], [1, 0]])
    with pytest.raises(SurveyError, match="site='placename'"):
        download(images=images, deployments=places.replace("Q", "P"))


def test_a_failed_camera_is_reported():
    images = f"{HEAD},timestamp\n1,d1,0,Ana,{LYNX},,2024-05-02 10:00:00"
    with pytest.warns(DataWarning, match="row 2: 'camera_functioning'"):
        download(images=images, deployments=PLACES.replace("Camera Functioning", "Theft", 1))
