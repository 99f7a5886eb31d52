"""Tables as other programs, languages and dtypes deliver them."""

import numpy as np
import pandas as pd
import pytest

import occuprior as op


@pytest.mark.parametrize("name", ["🦊✓", "µ°", "a→²", "Ё€🐸", "é森", "°🦊°", "² charset=cp1251"])
def test_valid_utf8_is_never_read_as_anything_else(read, name):
    survey = read(f"site,y1\n{name},1\n")
    assert list(survey.sites) == [name]
    assert not survey.notes


def test_a_guessed_encoding_is_named(read):
    assert "read as cp1252" in read("site,y1\nForêt,1\n".encode("cp1252")).notes[0]


@pytest.mark.parametrize("form", ["%d.%m.%y", "%d. %m. %Y", "%Y. %m. %d.", "%d.%m.%y %H:%M"])
def test_dotted_dates_order_the_visits(read, form):
    days = pd.to_datetime(["2024-06-02", "2024-05-21"])
    survey = read("site;date;detected\nA;{};0\nA;{};1\n".format(*days.strftime(form)))
    assert survey.y.values.tolist() == [[1, 0]]
    assert list(survey.visit_table()["date"]) == sorted(days)


def test_spreadsheets_in_other_languages(read):
    german = read("site;y1;y2;soil\nA;WAHR;#NV;#NV\nB;FALSCH;WAHR;Ton\n")
    assert german.equals(read("site,y1,y2,soil\nA,1,,\nB,0,1,Ton\n"))


def test_checklists_of_one_day_are_ordered_by_time(read):
    survey = read(
        "site,observation_date,time_observations_started,observation_count,species_observed\n"
        "L1,2019-06-01,09:00:00,0,FALSE\nL1,2019-06-01,06:00:00,X,TRUE\n"
    )
    assert survey.y.values.tolist() == [[1, 0]]


def test_durations_are_days():
    hours = pd.to_timedelta([6, None], "h")
    survey = op.read_survey(pd.DataFrame({"y.1": [1, 0], "y.2": 0, "t.1": hours, "t.2": hours * 2}))
    np.testing.assert_array_equal(survey.visit_covariates["t"], [[0.25, 0.5], [np.nan, np.nan]])


def test_arrow_dates_serve_as_deployments():
    pytest.importorskip("pyarrow")
    records = {"site": ["A"], "species": ["fox"], "date": ["2024-05-09"]}
    placed = pd.DataFrame({"start": ["2024-05-01"], "end": ["2024-05-14"]}, dtype="datetime64[s]")
    placed = placed.astype("date32[pyarrow]").assign(site="A")
    survey = op.Survey.from_records(records, placed, "fox", "7D")
    assert survey.y.values.tolist() == [[0, 1]]
    assert survey.visit_covariates["effort"].values.tolist() == [[7, 7]]


@pytest.mark.parametrize("factors", [None, ["by", "wood"]])
def test_levels_sort_as_in_a_dictionary(read, factors):
    survey = read("site,y1,y2,by1,by2,wood\nA,1,0,Zoe,amy,Pine\nB,0,0,amy,Zoe,ash", factors=factors)
    assert list(survey.visit_table()["by"].cat.categories) == ["amy", "Zoe"]
    assert list(survey.visit_table()["wood"].cat.categories) == ["ash", "Pine"]


def test_numbers_named_as_factors_sort_by_value(read):
    survey = read("site,y1,block\nA,1,10\nB,0,2\nC,0,09\nD,0,", factors="block")
    assert list(survey.site_covariates["block"].cat.categories) == ["2", "09", "10"]
    assert survey.site_covariates["block"].tolist()[:3] == ["10", "2", "09"]


def test_long_ids_are_cut_before_they_are_escaped(read):
    figure = read(f"site,y1\n{'a' * 29}$b,1\n").plot()
    assert figure.axes[0].get_yticklabels()[0].get_text() == "a" * 29 + r"\$"
