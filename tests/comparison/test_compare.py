import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import occuprior as op
from occuprior import priors
from occuprior.comparison import evidence, priors_from_table, simulated_plants
from occuprior.errors import DataWarning, PriorWarning

quiet = pytest.mark.filterwarnings("ignore::occuprior.errors.PriorWarning")
COUNTS = pd.DataFrame(
    {
        "species": ["x", "x", "y", "y"],
        "group": ["valley", "coast"] * 2,
        "occupied": [30, 40, 31, 20],
        "sites": 132,
    }
)


def test_every_layout_gives_the_same_answer():
    long = simulated_plants().sample(frac=1, random_state=1)
    wide = long.pivot(index=["plot", "group"], columns="species", values="occupied").reset_index()
    totals = long.groupby(["species", "group"]).occupied.agg(seen="sum", n="size").reset_index()
    name = "Inventia minor"
    vectors = [wide[name][wide.group == group] for group in ("coast", "valley")]
    expected = op.compare_occupancy(*((v.sum(), 132) for v in vectors)).log_bf10
    found = [
        op.compare_occupancy(*vectors),
        op.compare_occupancy(*(list(v == 1) for v in vectors)),
        op.compare_occupancy(*([v.sum(), 132] for v in vectors)),
        op.compare_occupancy(long)[name],
        op.compare_occupancy(wide, species=["Fictaria alba", name])[name],
        op.compare_occupancy(wide, occupied=name),
        op.compare_occupancy(totals, occupied="seen", sites="n")[name],
    ]
    assert [result.log_bf10 for result in found] == pytest.approx([expected] * 7)
    assert op.compare_occupancy(long, groups=["valley", "coast"])[name].log_bf01 == pytest.approx(
        expected
    )


def test_a_missing_value_is_not_an_absence():
    with pytest.warns(DataWarning, match="position 1 of group 1"):
        result = op.compare_occupancy(pd.Series([True, None, False], dtype="boolean"), (1, 4))
    assert result.counts == ((1, 2), (1, 4))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([(5, 4), (1, 4)], {}, "more occupied.*group 1 has 5 occupied of 4"),
        ([(1, 4), (-1, 4)], {}, "negative: group 2"),
        ([(1.5, 4), (1, 4)], {}, "fractional"),
        ([(np.nan, 4), (1, 4)], {}, "finite"),
        ([(0, 0), (1, 4)], {}, "empty: group 1"),
        ([[], (1, 4)], {}, "empty"),
        ([(1, 10**12), (1, 4)], {}, "at most"),
        ([(1, 4)] * 3, {}, "two groups.*got 3"),
        ([[0, 2, 1], (1, 4)], {}, "position 1 of group 1 is 2"),
        ([[1, 1], (1, 4)], {}, "counts or two sites"),
        ([["yes", "no", "no"], (1, 4)], {}, "must hold numbers"),
        ([np.ones((3, 3)), (1, 4)], {}, "repeat visits"),
        ([(1, 4)] * 2, {"prior": "beta(0, 0)"}, "improper"),
        ([(1, 4)] * 2, {"prior": ["jeffreys"] * 3}, "priors="),
        ([(1, 4)] * 2, {"prior": ("uniform(0, 1)", "uniform(1, 2)")}, "before any data"),
        ([(1, 4)] * 2, {"prior": ("normal(0, 1e-7)", "normal(1, 1e-7)")}, "too narrow|before any"),
        ([(1, 4)] * 2, {"prior": "normal(1, 1e-20)"}, "too narrow"),
        ([(1, 4)] * 2, {"prior": "student_t(0.01, 0, 1)"}, "too heavy"),
        ([(1, 4)] * 2, {"prior": ("jeffreys", "uniform"), "null": "point"}, "shared_prior"),
        ([(1, 4)] * 2, {"shared_prior": "jeffreys"}, "null='point'"),
        ([COUNTS.assign(group=list("abcc"))], {}, "has 3: a, b, c"),
        ([COUNTS.assign(group=["a", None, "a", "b"])], {}, "'group' is missing for 1"),
        ([COUNTS[:3]], {}, "empty: y in coast"),
        ([COUNTS[:0]], {}, "two groups"),
        ([COUNTS.assign(occupied=[1, 200, 1, 1])], {}, "row 1"),
        ([COUNTS.drop(columns="sites")], {}, "0 or 1"),
        ([COUNTS], {"group": "grup"}, "Did you mean 'group'"),
        ([COUNTS], {"groups": ("coast", "vally")}, "Did you mean 'valley'"),
        ([COUNTS], {"prior": {"x": "jeffreys"}}, "no prior for y"),
    ],
)
def test_bad_input_is_named(data, options, message):
    with pytest.raises(op.OccupriorError, match=message):
        op.compare_occupancy(*data, **options)


def test_words():
    factors = [1, 1.01, 2.99, 3, 10, 30, 100, 1 / 3, 1 / 50]
    assert [words.replace(" evidence", "") for words in evidence.in_words(np.log(factors))] == [
        "no either way",
        *(f"{grade} for H1" for grade in ["anecdotal", *evidence.GRADES]),
        "moderate for H0",
        "very strong for H0",
    ]


def test_a_factor_past_the_largest_float_is_still_shown():
    result = op.compare_occupancy((2000, 2000), (0, 2000))
    assert (result.bf10, result.bf01) == (np.inf, 0)
    assert "e+1202" in repr(result)
    assert 0 < op.compare_occupancy((130, 132), (2, 132)).posterior_h0 < 1e-70


@pytest.mark.filterwarnings("ignore:The priors decide")
def test_opposite_directions_and_conflict_are_said():
    with pytest.warns(PriorWarning, match="<b> conflict"):
        result = op.compare_occupancy(
            (40, 132), (30, 132), prior=("beta(12, 40)", "beta(30.5, 29.5)"), groups=("a", "<b>")
        )
    assert result.bf10 > 100 and result.posterior_h1 < 0.5 and result.opposed
    assert "opposite ways" in repr(pickle.loads(pickle.dumps(result)))
    assert "<b>" not in result._repr_html_()


def test_the_chance_of_a_conflict_is_the_predictive_tail():
    with pytest.warns(PriorWarning) as caught:
        op.compare_occupancy((9, 132), (66, 132), prior="beta(12, 40)")
    tails = stats.betabinom.cdf(9, 132, 12, 40), stats.betabinom.sf(65, 132, 12, 40)
    for warning, tail in zip(caught, tails, strict=True):
        assert f"chance of {tail:.2g}." in str(warning.message)


@pytest.mark.parametrize("prior", ["uniform", "jeffreys", "haldane", "gelman", "normal(0, 1000)"])
@pytest.mark.filterwarnings("ignore:The priors decide")
def test_vague_priors_never_conflict(prior):
    for counts in ((0, 5000), (2500, 5000), (1, 132), (1, 1)):
        assert op.compare_occupancy(counts, (40, 132), prior=prior).conflicts == []


@pytest.mark.parametrize("null", ["directional", "point"])
def test_the_table_agrees_with_single_comparisons(null):
    choices = {
        "informed": {"x": {"valley": "beta(20, 80)", "coast": "beta(50, 50)"}, "y": "dorazio"},
        "mixed": ("gelman", "haldane"),
        "flat": "uniform",
    }
    options = {"null": null, "shared_prior": "normal(0, 2)" if null == "point" else None}
    with pytest.warns(PriorWarning, match=r"x \(informed\)"):
        result = op.compare_occupancy(COUNTS, priors=choices, **options)
    assert result["x", "informed"].priors == (priors.Beta(50, 50), priors.Beta(20, 80))
    for key, row in result.table.iterrows():
        single = result[key]
        assert row.log_bf10 == pytest.approx(single.log_bf10, abs=1e-6)
        assert result.bayes_factors.loc[key] == pytest.approx(single.bf10)
        assert result.posteriors.loc[key].to_numpy() == pytest.approx(
            single.summary().iloc[:2, :2].to_numpy().ravel()
        )
    if null == "directional":
        assert result.bayes_factors.decision_changes.to_dict() == {"x": True, "y": False}
        assert "opposite ways: x (informed)" in repr(result)


def test_a_long_table_keeps_its_rows_apart():
    occupied = np.random.default_rng(1).integers(0, 133, (150, 2))
    table = pd.DataFrame({"species": np.arange(150).repeat(2), "group": [1, 2] * 150})
    result = op.compare_occupancy(
        table.assign(occupied=occupied.ravel(), sites=132), priors=["jeffreys", "gelman"]
    )
    for row in range(0, 150, 21):
        single = op.compare_occupancy(*((k, 132) for k in occupied[row]), prior="gelman")
        assert result.table.log_bf10[row, "gelman"] == pytest.approx(single.log_bf10, abs=1e-6)


@quiet
def test_a_grid_by_name():
    result = op.compare_occupancy((40, 132), (30, 132), priors="sd_grid")
    assert list(result.bayes_factors)[:-1] == [str(prior) for prior in priors.SD_GRID]


def test_a_posterior_carries_on_as_a_prior():
    earlier = op.compare_occupancy((10, 50), (12, 59), prior="jeffreys")
    later = op.compare_occupancy((40, 132), (30, 132), prior=earlier.as_priors())
    together = op.compare_occupancy((50, 182), (42, 191), prior="jeffreys")
    assert earlier.log_bf10 + later.log_bf10 == pytest.approx(together.log_bf10, abs=1e-6)
    assert "10 of 50" in later.priors[0].source
    matched = op.compare_occupancy((10, 50), (12, 59), prior="logistic").as_priors(discount=0.5)
    assert matched[0].parameters == pytest.approx({"alpha": 5.5, "beta": 20.5}, rel=1e-5)


@quiet
def test_strength_is_the_discount_and_finds_the_tip():
    def compare(discount):
        pair = (
            priors.from_counts(19, 50, discount=discount),
            priors.from_counts(7, 59, discount=discount),
        )
        return op.compare_occupancy((34, 132), (30, 132), prior=pair)

    table = compare(1).prior_strength()
    [tip] = table.index[table.tips]
    assert compare(tip * 0.99).bf10 > 1 > compare(tip * 1.01).bf10
    assert table.log_bf10[0.1] == pytest.approx(compare(0.1).log_bf10)


def test_strength_narrows_other_priors():
    found = op.compare_occupancy((4, 12), (7, 12), prior=("normal(1, 2)", "uniform(-2, 2)"))
    narrow = op.compare_occupancy((4, 12), (7, 12), prior=("normal(1, 1)", "uniform(-1, 1)"))
    assert found.prior_strength([4]).log_bf10[4] == pytest.approx(narrow.log_bf10)


def test_the_simulated_table_has_the_shape_of_the_study():
    current, earlier = simulated_plants(), simulated_plants("earlier")
    assert list(current.groupby(["species", "group"]).size()) == [132] * 8
    assert list(earlier.groupby("species").size()) == [109] * 4
    assert set(current.origin) == set(earlier.origin) == {"simulated"}
    seen = earlier.query("species == 'Inventia minor' and group == 'coast'").occupied.sum()
    prior = priors_from_table(earlier, source="Simulated")["Inventia minor"]["coast"]
    assert prior == priors.Beta(1 + seen, 51 - seen) and prior.source.startswith("Simulated")


def test_nothing_heavy_is_imported():
    code = (
        "import sys, occuprior as op; repr(op.compare_occupancy((4, 9), (3, 9), prior='dorazio'));"
        "assert not {'pymc', 'pytensor', 'matplotlib', 'scipy.stats'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_capitals_neither_pool_species_nor_reorder_groups():
    table = pd.DataFrame(
        {"Group": ["Valley", "coast"] * 2, "Species": [*"aabb"], "Occupied": [0, 1, 1, 0]}
    )
    found = op.compare_occupancy(table.assign(Sites=9))
    assert found.groups == ("coast", "Valley")
    assert found["a"].bf10 == pytest.approx(op.compare_occupancy((1, 9), (0, 9)).bf10)
