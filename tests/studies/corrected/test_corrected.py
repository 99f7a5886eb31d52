import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import occuprior as op
from occuprior.errors import DataWarning, PriorWarning
from occuprior.studies.corrected.comparison import compare_corrected

REFERENCE = Path(__file__).parents[2] / "reference"


def survey_of(*groups):
    labels = np.repeat(list("abc")[: len(groups)], [len(y) for y in groups])
    return op.Survey.from_arrays(np.vstack(groups), site_covariates=pd.DataFrame({"group": labels}))


def histories(sites, visits, psi, p, seed, missing=0.0):
    return op.simulate(sites, visits, psi, p, seed=seed, missing=missing).y.to_numpy()


GAPPY = histories(40, 4, 0.7, 0.5, 1, missing=0.3), histories(30, 4, 0.6, 0.3, 2, missing=0.3)


def grid_posterior(groups, dists, shared, cells=1201):
    """Brute force, site by site: ψ on a grid, and the masses (ψ1, ψ2) of prior × likelihood."""
    edges = np.sinh(np.linspace(-10, 10, cells + 1))
    psi = special.expit((edges[1:] + edges[:-1]) / 2)[:, None]
    p = (np.arange(400) + 0.5) / 400
    tables = []
    for y, dist in zip(groups, dists, strict=True):
        table = np.diff(dist.cdf(edges))[:, None]
        rows = np.c_[(y == 1).sum(axis=1), (y == 0).sum(axis=1)]
        for (hits, misses), n in zip(*np.unique(rows, axis=0, return_counts=True), strict=True):
            table = table * (psi * p**hits * (1 - p) ** misses + (1 - psi) * (hits == 0)) ** n
        tables.append(table)
    if shared:
        return psi[:, 0], tables[0] @ tables[1].T / len(p)
    return psi[:, 0], np.outer(tables[0].mean(axis=1), tables[1].mean(axis=1))


@pytest.mark.parametrize("detection", ["separate", "shared"])
@pytest.mark.parametrize(
    ("prior", "dists"),
    [
        ("uniform", [stats.logistic()] * 2),
        ("normal(0, 1000)", [stats.norm(0, 1000)] * 2),
        (("normal(1, 1)", "normal(0, 100)"), [stats.norm(1, 1), stats.norm(0, 100)]),
    ],
)
@pytest.mark.filterwarnings("ignore:The priors decide")
def test_matches_brute_force(detection, prior, dists):
    result = compare_corrected(survey_of(*GAPPY), prior=prior, detection=detection)
    psi, mass = grid_posterior(GAPPY, dists, detection == "shared")
    mass /= mass.sum()
    assert result.posterior_h1 == pytest.approx(np.tril(mass).sum() - np.trace(mass) / 2, abs=2e-4)
    first, second = np.meshgrid(psi, psi, indexing="ij")
    for value, row in zip(
        (first, second, first - second), result.summary().to_numpy(), strict=True
    ):
        mean = (mass * value).sum()
        assert row[:2] == pytest.approx([mean, (mass * (value - mean) ** 2).sum() ** 0.5], abs=2e-4)
        for level, found in zip((0.025, 0.5, 0.975), row[2:], strict=True):
            assert mass[value < found - 0.003].sum() < level < mass[value < found + 0.003].sum()


@pytest.mark.parametrize("detection", ["separate", "shared"])
def test_point_null_matches_brute_force(detection):
    result = compare_corrected(survey_of(*GAPPY), detection=detection, null="point")
    _, mass = grid_posterior(GAPPY, [stats.logistic()] * 2, detection == "shared")
    prior = np.diff(stats.logistic.cdf(np.sinh(np.linspace(-10, 10, len(mass) + 1))))
    together = (np.diag(mass)[prior > 0] / prior[prior > 0]).sum()
    assert result.bf10 == pytest.approx(mass.sum() / together, rel=1e-3)


def test_a_ridge_gives_smooth_marginals():
    groups = histories(1500, 1, 0.6, 0.5, 1), histories(1500, 1, 0.5, 0.5, 2)
    with pytest.warns(DataWarning, match="detected twice"):
        result = compare_corrected(survey_of(*groups), detection="shared")
    psi, p = (np.arange(2000)[:, None] + 0.5) / 2000, (np.arange(1000) + 0.5) / 1000
    first, second = (stats.binom.pmf(y.sum(), len(y), psi * p) for y in groups)
    below = np.cumsum(first @ second.sum(axis=0))
    expected = np.interp([0.025, 0.5, 0.975], below / below[-1], psi[:, 0] + 0.00025)
    assert result.summary().iloc[0, 2:].to_numpy() == pytest.approx(expected, abs=3e-4)


@pytest.mark.parametrize("prior", ["normal(0, 100)", "normal(0, 1000)"])
def test_the_plateau_has_its_reference_weight(prior):
    y = pd.read_csv(REFERENCE / "simulated_200.csv").filter(like="y.").to_numpy()
    rows = pd.read_csv(REFERENCE / "null_posteriors.csv")
    row = rows.set_index(["table", "occupancy_intercept_prior"]).loc["simulated_200.csv", prior]
    result = compare_corrected(survey_of(y, y), prior=prior)
    found = 1 - np.interp(special.logit(0.99), *result.posterior.cdfs[0][0])
    assert found == pytest.approx(row.prob_psi_above_099, abs=1e-3)
    assert result.evidence == "no evidence either way"


@pytest.mark.parametrize("null", ["directional", "point"])
@pytest.mark.parametrize("prior", ["haldane", "normal(0, 1000)", "gelman", "beta(12, 10)"])
@pytest.mark.filterwarnings("ignore:The priors decide")
def test_perfect_detection_gives_the_naive_answer(prior, null):
    result = compare_corrected(survey_of(*GAPPY), prior=prior, detection=1, null=null)
    counts = [(int((y == 1).any(axis=1).sum()), int((y >= 0).any(axis=1).sum())) for y in GAPPY]
    assert result.naive.counts == tuple(counts)
    naive = op.compare_occupancy(*counts, prior=prior, null=null)
    assert result.log_bf10 == pytest.approx(naive.log_bf10, abs=1e-6)


def test_known_detection_is_the_limit_of_a_tight_prior():
    known = compare_corrected(survey_of(*GAPPY), detection=(0.5, 0.3))
    tight = compare_corrected(
        survey_of(*GAPPY), detection_prior=("beta(5e6, 5e6)", "beta(3e6, 7e6)")
    )
    assert known.log_bf10 == pytest.approx(tight.log_bf10, abs=1e-4)
    np.testing.assert_allclose(known.detection(), tight.detection(), atol=1e-3)


def test_unequal_detection_fools_only_the_naive_test():
    results = [
        compare_corrected(
            survey_of(histories(132, 4, 0.5, 0.6, seed), histories(132, 4, 0.5, 0.3, seed + 200))
        )
        for seed in range(200)
    ]
    assert np.mean([result.posterior_h1 for result in results]) == pytest.approx(0.5, abs=0.07)
    assert np.mean([result.naive.posterior_h1 for result in results]) > 0.8


def test_detection_of_a_full_group_is_binomial():
    y = np.tile([[1, 1, 0, np.nan], [1, 0, 0, 0]], (10, 1))
    for detection, a, b in (("separate", 31, 41), ("shared", 61, 81)):
        found = compare_corrected(survey_of(y, y), detection=detection).detection().iloc[0]
        exact = stats.beta(a, b)
        expected = [exact.mean(), exact.std(), *exact.ppf([0.025, 0.5, 0.975])]
        assert found.to_numpy() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("detection", ["separate", "shared"])
def test_two_of_three_groups_in_either_order(detection):
    three = survey_of(*GAPPY, np.ones((5, 4)))
    with pytest.raises(op.OccupriorError, match="has 3: a, b, c"):
        compare_corrected(three)
    swapped = compare_corrected(three, groups=("b", "a"), detection=detection)
    straight = compare_corrected(survey_of(*GAPPY), detection=detection)
    assert swapped.log_bf10 == pytest.approx(-straight.log_bf10, abs=1e-6)
    assert "naive" in repr(pickle.loads(pickle.dumps(swapped)))


def test_conflict_is_judged_on_true_occupancy():
    groups = histories(300, 4, 0.8, 0.15, 1), histories(300, 4, 0.2, 0.6, 2)
    with pytest.warns(PriorWarning, match="data of b conflict") as caught:
        result = compare_corrected(survey_of(*groups), prior="beta(40, 10)")
    assert len(caught) == 1 and len(result.naive.conflicts) == 2


def test_no_detection_at_all_is_said():
    with pytest.warns(DataWarning, match="a, b"):
        result = compare_corrected(survey_of(np.zeros((9, 3)), np.zeros((9, 3))), prior="haldane")
    assert result.bf10 == pytest.approx(1)
    assert "rests on the priors" in repr(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": "grop"}, "Did you mean 'group'"),
        ({"detection": "own"}, "'separate', 'shared'"),
        ({"detection": 0}, "above 0"),
        ({"detection": 0.5, "detection_prior": "jeffreys"}, "no detection_prior"),
        ({"detection": "shared", "detection_prior": ("jeffreys", "uniform")}, "one prior"),
        ({"prior": ("jeffreys", "uniform"), "null": "point"}, "shared_prior"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(op.OccupriorError, match=message):
        compare_corrected(survey_of(*GAPPY), **options)
