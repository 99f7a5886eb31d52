"""Wide tables and legacy files as they were published, against their twins with a row per visit."""

import os
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import occuprior as op
from occuprior.errors import SurveyError

# The published surveys are not ours to ship. Their tests run if this names a folder of them.
DATA = Path(os.environ.get("OCCUPRIOR_TABLES", __file__)).parent
pytestmark = pytest.mark.skipif(not (DATA / "files").is_dir(), reason="needs the published files")


@pytest.mark.parametrize(
    ("name", "options", "twin"),
    [
        ("NSO.csv", {}, "spotted_owl"),
        ("nso.pao", {"seasons": range(1997, 2002)}, "spotted_owl"),
        ("nso.inp", {"season": [8] * 5, "seasons": range(1997, 2002)}, "spotted_owl"),
        ("GrandSkinks.xls", {}, "grand_skink"),
        ("SalamanderMultiSeason.xls", {}, "salamander_seasons"),
    ],
)
def test_seasons(name, options, twin):
    y = op.read_survey(DATA / "files" / "seasons" / name, **options).y.to_series().dropna()
    rows = pd.read_csv(DATA / "long" / f"{twin}.csv")
    found = {(int(site.split()[-1]), *rest): value for (site, *rest), value in y.items()}
    assert found == rows.set_index(["site", "season", "visit"])["y"].to_dict()


def test_samples():
    y = op.read_survey(DATA / "files" / "edna" / "gobyDetectiondata.csv").y
    rows = pd.read_csv(DATA / "long" / "goby_edna.csv")
    assert y.to_series().dropna().to_dict() == dict(
        zip(zip(rows["site"], rows["sample"], rows["visit"], strict=True), rows["y"], strict=True)
    )


def test_owls_are_the_same_in_both_formats():
    paths = [
        DATA / "files" / "species" / name
        for name in ("SpottedAndBarredOwl.inp", "spottedandbarredowl.pao")
    ]
    mark, presence = (op.read_survey(path, by_species=2).y for path in paths)
    assert mark.shape == (2, 151, 10)
    assert_array_equal(mark, presence)
    for path in paths:
        with pytest.raises(SurveyError, match="by_species="):
            op.read_survey(path)
