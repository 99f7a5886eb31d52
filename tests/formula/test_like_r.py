"""Columns that R 4.2's model.matrix gives for these data, or a refusal."""

import numpy as np
import pandas as pd
import pytest

from occuprior.errors import FormulaError
from occuprior.formula import Design

DATA = pd.DataFrame(
    {
        "x": [1.0, 2, 4, 9],
        "k": [2, 3, 5, 5],
        "rank": [1, 2, 3, 3],
        "year": [1999, 2001, 2001, 2002],
        "f": list("abcc"),
        "burnt": [True, False, True, False],
    }
)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("scale(x, center=1)", [0, 0.20134682, 0.60404045, 1.61077453]),
        ("scale(x, center=0)", [0.17149859, 0.34299717, 0.68599434, 1.54348727]),
        ("scale(x, scale=1)", [-3, -2, 0, 5]),
        ("scale(x, 5, 2)", [-2, -1.5, -0.5, 2]),
        ("scale(x, center=-2, scale=FALSE)", [3, 4, 6, 11]),
    ],
)
def test_a_number_in_scale_is_the_centre_or_the_scale(build, term, expected):
    np.testing.assert_allclose(build(f"~ {term}", DATA, False)[1].values[:, 1], expected, atol=1e-8)


@pytest.mark.parametrize(
    ("term", "levels"),
    [
        ('relevel(factor(k), ref="3")', ("3", "2", "5")),
        ("relevel(factor(rank), ref=2)", ("2", "1", "3")),
        ('relevel(relevel(f, "c"), "b")', ("b", "c", "a")),
        ('factor(relevel(f, "b"), levels=c("c", "a", "b"))', ("c", "a", "b")),
        ("relevel(factor(year), ref=2001)", ("2001", "1999", "2002")),  # an error in R
    ],
)
def test_the_order_of_levels(build, term, levels):
    assert list(build(f"~ {term}", DATA)[0].levels.values()) == [levels]


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("relevel(factor(k), ref=2)", 'position 2, which is "3"'),
        ("relevel(f, 3)", 'position 3, which is "c"'),
        ("relevel(factor(burnt), ref=TRUE)", 'not for a level called "TRUE"'),
        ("scale(x, scale=0)", "above 0"),
        ("scale(x, center=k)", "or a number"),
    ],
)
def test_what_r_reads_otherwise_is_refused(build, term, message):
    with pytest.raises(FormulaError, match=message):
        build(f"~ {term}", DATA)


def test_a_saved_design_keeps_the_meaning_that_it_was_fitted_with():
    saved = {
        "submodel": "occupancy",
        "formula": "~ relevel(factor(k), ref=2) + scale(x, center=1)",
        "standardize": False,
        "terms": ["Intercept", "k[3]", "k[5]", "scale(x, center = 1)"],
        "levels": {"relevel(factor(k), ref = 2)": ["2", "3", "5"]},
        "groups": {},
        "transforms": {"scale(x, center = 1)": [4.0, 2.0]},
        "scaling": {"scale(x, center = 1)": [0.0, 1.0]},
        "dates": [],
    }
    assert Design.from_dict(saved).rows(DATA).values[1].tolist() == [1, 1, 0, -1]
