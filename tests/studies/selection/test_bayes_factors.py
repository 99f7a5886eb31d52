import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logsumexp

import occuprior as op
from occuprior.studies.prior_edits import widened
from occuprior.studies.selection.bayes_factors import bayes_factors


def quadrature(survey, intercept, slope=None):
    """The log marginal likelihood on asinh grids, with p uniform."""

    def axis(prior, size):
        u = np.linspace(-1, 1, size) * np.arcsinh(prior.ppf(1 - 1e-8))
        return np.sinh(u), prior.pdf(np.sinh(u)) * np.cosh(u) * (u[1] - u[0])

    a, weights = axis(intercept, 61 if slope else 601)
    logits, y = a[:, None], survey.y.values
    if slope:
        b, more = axis(slope, 61)
        logits = a[:, None, None] + np.outer(b, survey.site_covariates["x"])
        weights = np.outer(weights, more)
    psi, seen, total = expit(logits), y.sum(axis=1), []
    for p in (np.arange(60) + 0.5) / 60:
        each = psi * p**seen * (1 - p) ** (y.shape[1] - seen) + (1 - psi) * (seen == 0)
        total.append(logsumexp(np.log(each + 1e-300).sum(axis=-1), b=weights))
    return logsumexp(total) - np.log(60)


@pytest.fixture(scope="module")
def survey():
    return op.simulate(60, 4, 0.6, 0.4, occupancy={"x": 1}, seed=1)


@pytest.fixture(scope="module")
def models(survey):
    priors = {"occupancy.slopes": "normal(0, 1.4)"}
    return {name: op.OccupancyModel(survey, f"~ {name}", "~ 1", priors, False) for name in "1x"}


def test_bayes_factors_match_quadrature_at_each_width(survey, models):
    result = bayes_factors(models, "1", widths=[0.5, 100], seed=1)
    null = quadrature(survey, stats.logistic())
    for width in (0.5, 1, 100):
        row = result.sensitivity.loc[width, "x"]
        exact = quadrature(survey, stats.logistic(), stats.norm(0, 1.4 * width))
        assert row["log_marginal_likelihood"] == pytest.approx(exact, abs=0.1)
        assert 0 < row["log_bf_mcse"] < 0.05
        assert row["log_bf"] == pytest.approx(exact - null, abs=5 * row["log_bf_mcse"])
    row = result.table.loc["x"]
    assert row["probability"] == pytest.approx(row["bf"] / (1 + row["bf"]))
    assert "depends on the prior" in repr(result)
    assert len(result.plot().axes[0].get_yticks()) == 2
    assert result.plot_sensitivity().axes[0].get_legend_handles_labels()[1] == ["x"]


def test_wide_intercepts_with_a_plateau():
    survey = op.simulate(100, 10, 0.9, 0.2, seed=1)
    null = op.OccupancyModel(survey)
    models = {sd: null.with_priors({"occupancy.intercept": f"normal(0, {sd})"}) for sd in (2, 100)}
    table = bayes_factors(models, widths=[10], seed=1).sensitivity
    for (width, sd), found in table["log_marginal_likelihood"].items():
        exact = quadrature(survey, stats.norm(0, width * int(sd)))
        assert found == pytest.approx(exact, abs=0.1)


def test_refusals(models):
    for options, message in (
        ({"reference": "y"}, "No model is called"),
        ({"widths": [0]}, "above 0"),
        ({"vary": "occupancy.z"}, "No model has a parameter"),
    ):
        with pytest.raises(op.OccupriorError, match=message):
            bayes_factors(models, **options)


def test_a_fit_without_its_own_estimate_is_bridged(survey, models):
    fit = models["x"].fit(1)
    fit.idata["posterior"].attrs |= {"method": "nuts", "log_marginal_likelihood": np.nan}
    row = bayes_factors(models | {"x": fit}, widths=()).table.loc["x"]
    exact = quadrature(survey, stats.logistic(), stats.norm(0, 1.4))
    assert row["log_marginal_likelihood"] == pytest.approx(exact, abs=0.03)


def test_random_intercepts_match_quadrature():
    p = expit(np.random.default_rng(1).normal(0, 1.2, (30, 1))) * np.ones(6)
    survey = op.simulate(30, 6, 0.6, p, seed=1)
    models = {
        "mixed": op.OccupancyModel(survey, "~ 1", "~ (1 | site)"),
        "null": op.OccupancyModel(survey),
    }
    table = bayes_factors(models, widths=(), seed=1).table
    seen, psi = survey.y.values.sum(axis=1), (np.arange(40)[:, None, None, None] + 0.5) / 40
    a, sd, z = np.arange(-6, 6, 0.2), np.arange(0.05, 6, 0.1), np.arange(-6, 6, 0.1)
    p = expit(a[:, None, None] + np.outer(sd, z))
    given = np.stack([(p**k * (1 - p) ** (6 - k)) @ stats.norm.pdf(z) * 0.1 for k in seen], -1)
    likelihood = (psi * given + (1 - psi) * (seen == 0)).prod(axis=-1).mean(axis=0)
    exact = np.log(stats.logistic.pdf(a) @ likelihood @ stats.halfnorm.pdf(sd, 0, 1.4) * 0.02)
    assert table.loc["mixed", "log_marginal_likelihood"] == pytest.approx(exact, abs=0.1)


@pytest.mark.parametrize("factor", [0.1, 4, 100])
@pytest.mark.parametrize("text", ["beta(5, 1)", "uniform(1, 3)", "student_t(9, 1, 2)"])
def test_widening_keeps_the_centre(text, factor):
    prior = op.priors.resolve(text)
    before, after = (each.draw(100_000, 1) for each in (prior, widened(prior, factor)))
    assert after.std() == pytest.approx(factor * before.std(), rel=0.02)
    assert after.mean() == pytest.approx(before.mean(), abs=0.02 * max(after.std(), before.std()))
