"""Rows that hold no data are left out, and counted."""

import io
from pathlib import Path

import pandas as pd
import pytest

import occuprior as op
from occuprior.errors import DataWarning, SurveyError

FILE = Path(__file__).parents[1] / "field" / "total_row.csv"
HEADER, *SITES, TOTAL = FILE.read_text().split()


@pytest.mark.parametrize("place", range(5))
def test_a_total_is_no_site_wherever_it_stands(read, place):
    survey = read("\n".join([HEADER, *SITES[:place], TOTAL, *SITES[place:]]))
    assert list(survey.sites) == list("ABCD")
    assert survey.y.values.tolist() == [[1, 0, 0], [0, 0, 1], [0, 1, 0], [0, 0, 0]]


@pytest.mark.parametrize("label", ["Yhteensä", "E", ""])
def test_a_total_is_no_site_whatever_its_label(read, label):
    with pytest.warns(DataWarning, match="row 6 is the sum of 4 other rows"):
        survey = read(FILE.read_text().replace("Gesamt", label))
    assert list(survey.sites) == list("ABCD")


def test_totals_that_do_not_all_add_up(read):
    stale = "\n".join([HEADER, *SITES[:2], "Gesamt,7,1,1,1", *SITES[2:]])
    assert list(read(stale).sites) == list("ABCD")
    with pytest.raises(SurveyError, match="totals=True"):
        read(FILE.read_text().replace("Gesamt,1000", "Kokku,250"))


def test_a_total_in_a_frame():
    assert list(op.read_survey(pd.read_csv(FILE)).sites) == list("ABCD")


def test_subtotals(read):
    text = "site,y1,y2\nA,1,0\nB,1,1\nSubtotal,2,1\nC,0,1\nD,0,0\nSubtotal,0,1\nTotal,2,2"
    assert list(read(text).sites) == list("ABCD")


def test_sums_that_could_be_chance(read):
    text = "site,y1,y2\nP1,1,0\nP2,0,1\nP3,0,0\nKokku,1,1"
    with pytest.raises(SurveyError, match=r"row 5.*totals=True"):
        read(text)
    assert len(read(text, totals=True).sites) == 3
    assert len(read(text, totals=False).sites) == 4
    assert len(read(text.replace("Kokku", "P4")).sites) == 4
    assert read("site,visit,y\nA,1,0\nA,2,1\nA,3,1").y.values.tolist() == [[0, 1, 1]]
    assert len(read("site,y1,y2\nAisne,1,0\nOise,0,1\nSomme,0,1").sites) == 3


def test_an_exported_survey_keeps_every_site():
    survey, file = op.read_survey(FILE, totals=False), io.StringIO()
    survey.to_csv(file)
    assert len(survey.sites) == 5
    assert op.read_survey(io.StringIO(file.getvalue())).equals(survey)
    assert op.read_survey(survey.to_wide()).equals(survey)


def test_the_rows_add_up_to_the_file(read):
    rows = ["Toads", HEADER, ",(m),,,", *SITES, "", TOTAL, "", "Source: our notebooks"]
    summary = read("\n".join(rows)).summary()
    assert [summary[f"rows {what}"] for what in ("read", "used", "left out")] == [7, 4, 3]
