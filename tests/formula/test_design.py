import json
import pickle

import numpy as np
import pandas as pd
import pytest

from occuprior.design import prepare
from occuprior.errors import FormulaError
from occuprior.formula import Design
from occuprior.survey import Survey

RICH = "~ poly(x, 2)*soil + ns(z, 3) + scale(w) + factor(year) + day + offset(wet) + (1 | habitat)"


def test_new_rows_use_what_was_remembered(build, sites):
    design, rows = build(RICH, sites)
    again, expected = design.rows(sites.iloc[[7, 7]]), rows.take([7, 7])
    for name in ("values", "offset", "groups", "complete"):
        np.testing.assert_array_equal(getattr(again, name), getattr(expected, name))
    assert design.rows(sites[:0]).values.shape == (0, len(design.terms))
    assert design.variables == ("x", "soil", "z", "w", "year", "day", "wet", "habitat")
    assert design.levels == {"soil": ("clay", "sand"), "year": ("1999", "2000", "2001", "2002")}


def test_types_of_new_data_are_forgiven(build, sites):
    design, rows = build(RICH, sites)
    loose = sites.astype({"year": str, "x": object, "wet": bool, "w": "Float64", "day": str})
    loose["soil"] = pd.Categorical(sites.soil, ["sand", "peat", "clay"])
    np.testing.assert_array_equal(design.rows(loose.set_index("z")).values, rows.values)


def test_gaps(build, sites):
    design, rows = build(RICH, sites)
    new = sites[:4].assign(soil=[None, *sites.soil[1:4]], x=[*sites.x[:3], np.nan])
    found = design.rows(new)
    assert found.complete.tolist() == [False, True, True, False]
    assert np.isnan(found.values[[0, 3]]).all()
    np.testing.assert_array_equal(found.values[1:3], rows.values[1:3])
    assert not design.rows(new.assign(day=None)).complete.any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"soil": "peat"}, "soil has the level 'peat'"),
        ({"x": "high"}, "x must be a number, but is 'high' at row 0"),
        ({"x": 0}, r"log\(x\) is -inf.* at row 0 and 119 more"),
        ({"x": np.inf}, "x is inf"),
        ({"day": 150}, "must hold dates"),
        ({"day": "02/04/2024"}, "must hold dates"),
    ],
)
def test_bad_new_data(build, sites, change, message):
    with pytest.raises(FormulaError, match=message):
        build("~ log(x) + soil + day", sites)[0].rows(sites.assign(**change))


def test_a_missing_column_is_named(build, sites):
    with pytest.raises(FormulaError, match=r"needs the column 'soil'.*'soils'"):
        build("~ soil", sites)[0].rows(sites.rename(columns={"soil": "soils"}))


def test_rows_that_cannot_be_evaluated_may_become_gaps(build, sites):
    new = pd.DataFrame({"x": [0, 5, 5, None], "soil": ["clay", "peat", "sand", "sand"]})
    rows = build("~ log(x) + soil", sites, False)[0].rows(new, strict=False)
    assert rows.complete.tolist() == [False, False, True, False]
    np.testing.assert_allclose(rows.values[2], [1, np.log(5), 1])


def test_new_groups_are_numbered_after_the_known_ones(build, sites):
    design = build("~ (1 | soil) + (1 | wet)", sites)[0]
    assert design.random == {"soil": ("clay", "sand"), "wet": ("0", "1")}
    new = pd.DataFrame({"soil": ["peat", "sand", "rock", "peat"], "wet": [1, 0, 7, 1]})
    assert design.rows(new).groups.tolist() == [[2, 1], [1, 0], [3, 2], [2, 1]]


def test_a_categorical_sets_the_reference_and_loses_unused_levels(build, sites):
    sites["soil"] = pd.Categorical(sites.soil, ["peat", "sand", "clay"])
    assert build("~ soil", sites)[0].terms == ("Intercept", "soil[clay]")


def test_find_terms(build, sites):
    design = build("~ x*soil + I(x^2) + factor(year)", sites)[0]
    assert design.term_groups["factor(year)"] == design.find_terms("year") == (4, 5, 6)
    assert design.find_terms("I( x ** 2 )") == (3,)
    assert design.find_terms("soil : x") == design.find_terms("x:soil[T.sand]") == (7,)
    with pytest.raises(FormulaError, match="Did you mean 'soil'"):
        design.find_terms("soill")


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("soil + x", [1, 0, 0]),
        ("0 + x + soil + habitat", [0, 1, 1, 0, 0]),
        ("0 + soil:factor(wet)", [1, 1, 1, 1]),
        ("0 + x:soil", [0, 0]),
    ],
)
def test_intercepts(build, sites, formula, expected):
    assert build(formula, sites)[0].intercepts.tolist() == expected


@pytest.mark.parametrize("formula", ["~ 1", RICH, "bs(x, 5) + cr(z, 3) + I(soil == 'clay')"])
@pytest.mark.parametrize("standardize", [True, False])
def test_round_trips_are_exact(build, sites, formula, standardize):
    design, rows = build(formula, sites, standardize)
    saved = json.loads(json.dumps(design.to_dict(), allow_nan=False, sort_keys=True))
    for copy in (Design.from_dict(saved), pickle.loads(pickle.dumps(design))):
        assert copy == design
        np.testing.assert_array_equal(copy.rows(sites).values, rows.values)
        np.testing.assert_array_equal(copy.to_original, design.to_original)


def test_damaged_designs_are_refused(build, sites):
    saved = build(RICH, sites)[0].to_dict()
    damaged = [None, [], saved | {"formula": "~ print(1)"}, saved | {"formula": "~ x"}]
    for key, value in saved.items():
        damaged += [saved | {key: 3}, {k: v for k, v in saved.items() if k != key}]
        for name in value if isinstance(value, dict) else ():
            wrong = (None, [], ["a", "a"], [np.nan, 1], [0.0] * len(value[name]))
            damaged += [saved | {key: value | {name: each}} for each in wrong]
            damaged.append(saved | {key: {k: v for k, v in value.items() if k != name}})
    for data in damaged:
        with pytest.raises(FormulaError, match="damaged"):
            Design.from_dict(data)


def test_display_keeps_text_as_text(build, sites):
    design = build("~ `<b>`", sites.rename(columns={"x": "<b>"}))[0]
    assert "<b>" in repr(design)
    assert "<b>" not in design._repr_html_()


@pytest.mark.parametrize("answers", [(True, False), ("TRUE", "FALSE"), ("yes", "no")])
def test_a_yes_no_factor_predicts_for_booleans(answers):
    survey = Survey.from_arrays([[1, 0], [0, 0]], {"burnt": answers})
    new = pd.DataFrame({"burnt": [False, True]})
    assert prepare(survey, "~ burnt").occupancy.rows(new).values[:, 1].tolist() == [0, 1]
    flipped = prepare(survey, "~ relevel(burnt, ref = 'TRUE')").occupancy
    assert flipped.rows(new).values[:, 1].tolist() == [1, 0]


def test_true_and_false_count_as_numbers_in_arithmetic():
    survey = Survey.from_arrays([[1, 0], [0, 0]], {"burnt": ["TRUE", "FALSE"]})
    assert prepare(survey, "~ I(!burnt)").rows["occupancy"].values[:, 1].tolist() == [0, 1]


def test_north_is_not_no():
    survey = Survey.from_arrays([[1, 0], [0, 0]], {"aspect": ["N", "S"]})
    with pytest.raises(FormulaError, match="does not know"):
        prepare(survey, "~ aspect").occupancy.rows(pd.DataFrame({"aspect": [0]}))


def test_a_submodel_may_have_any_name(sites):
    design, rows = Design.learn("abundance", "~ x", True, {"x": sites.x}, len(sites), str)
    copy = Design.from_dict(design.to_dict())
    assert copy.submodel == "abundance"
    np.testing.assert_array_equal(copy.rows(sites).values, rows.values)
