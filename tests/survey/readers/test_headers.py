"""The header, the labels above it, and the rows beneath it that are no data."""

import io
from pathlib import Path

import pytest

from occuprior.survey.readers.sources.files import load
from occuprior.survey.readers.table import Options

FIELD = Path(__file__).parents[1] / "field"
YEARS = {"2021.1": "2021", "2021.2": "2021", "2022.1": "2022", "2022.2": "2022"}


def table(text):
    return load(io.StringIO(text), "", Options())


def test_seasons_over_their_visits():
    found = load(FIELD / "two_header_rows.csv", "", Options())
    assert found.columns == ["Territory", *YEARS]
    assert found.over == YEARS
    assert found.frame["2022.2"].tolist() == ["-", "0", "1"]


@pytest.mark.parametrize(
    ("header", "over"),
    [
        ("site,2021,,2022,\n,1,2,1,2", YEARS),
        ("Owls,,,,\n,2021,2021,2022,2022\nsite,1,2,1,2", YEARS),
        (",wet,,dry,\nsite,1,2,3,4", {"1": "wet", "2": "wet", "3": "dry", "4": "dry"}),
        (",1,,2,\nsite,a,b,a,b", {"1.a": "1", "1.b": "1", "2.a": "2", "2.b": "2"}),
        ("Owls of 2021,,,,\nsite,y1,y2,y3,y4", {}),
        ("By,the office,,,\nsite,y1,y2,y3,y4", {}),
        ("site,y,,wind,\n,1,2,1,2", {}),
    ],
)
def test_labels_above_the_header(header, over):
    found = table(f"{header}\nA,0,1,1,0\nB,0,0,1,1")
    assert found.over == over
    assert found.frame["site"].tolist() == ["A", "B"]


def test_a_label_ends_at_an_empty_column():
    assert table(",2021,,2022,,,\nsite,1,2,1,2,,ele\nA,0,1,1,0,,5").over == YEARS
