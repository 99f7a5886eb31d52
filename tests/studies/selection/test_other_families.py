"""Selection on a family with three submodels and a log link, against quadrature."""

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import minimize
from scipy.special import expit
from toy import FlockModel, flock_survey

import occuprior as op
from occuprior.errors import DataWarning

UNIFORM = (np.arange(40) + 0.5) / 40  # the default priors of ψ and r


def likelihoods(survey, psi, rate, r):
    """Each site's likelihood without covariates, along the last axis. A rate of 0 is one bird."""
    seen, weights = survey.y.values.sum(axis=1), [1, rate, rate**2 / 2]
    given = sum(
        weight * (1 - (1 - r) ** size) ** seen * (1 - r) ** (size * (4 - seen))
        for size, weight in enumerate(weights, 1)
    )
    return psi * given / sum(weights) + (1 - psi) * (seen == 0)


def under_priors(survey, sd=1.5):
    """The likelihoods by (point, site), at equally likely points of the priors."""
    rate = np.exp(stats.norm.ppf(UNIFORM, 0, sd)) if sd else np.zeros(1)
    grid = (axis.reshape(-1, 1) for axis in np.meshgrid(UNIFORM, rate, UNIFORM))
    return likelihoods(survey, *grid)


def held_out(each, out):
    weights = each[:, ~out].prod(axis=1)
    return np.log(weights @ each[:, out] / weights.sum())


@pytest.fixture(scope="module")
def survey():
    return flock_survey()


@pytest.fixture(scope="module")
def fits(survey):
    return [model(survey).fit(1, quiet=True) for model in (FlockModel, op.OccupancyModel)]


def test_kfold(survey, fits):
    score, each = op.kfold(fits[0], 2), under_priors(survey)
    for fold in (1, 2):
        out = (score.elpd_i["fold"] == fold).values
        np.testing.assert_allclose(score.elpd_i[out], held_out(each, out), atol=0.04)


def test_families_are_ranked_together_and_named_apart(survey, fits):
    table = op.compare_models(fits).table
    for fit, sd in zip(fits, (1.5, 0), strict=True):
        each = under_priors(survey, sd)
        joint = each.prod(axis=1)
        exact = np.log(joint.sum() / (joint @ (1 / each))).sum()
        name = f"{type(fit.model).__name__}: {fit.model.formulas}"
        assert table.loc[name, "elpd"] == pytest.approx(exact, abs=0.2)


def test_bayes_factors_widen_the_intercept_that_one_family_lacks(survey, fits):
    models = dict(zip(("flocks", "single"), fits, strict=True))
    found = op.bayes_factors(models, widths=[3]).sensitivity["log_marginal_likelihood"]
    for at, sd in (((1, "flocks"), 1.5), ((3, "flocks"), 4.5), ((1, "single"), 0)):
        exact = np.log(under_priors(survey, sd).prod(axis=1).mean())
        assert found[at] == pytest.approx(exact, abs=0.05)
    assert found[3, "single"] == found[1, "single"]
    named = op.bayes_factors(models, widths=[3], vary="flock.intercept")
    assert named.sensitivity["log_marginal_likelihood"].equals(found)
    with pytest.raises(op.OccupriorError, match=r"'flock\.'"):
        op.bayes_factors(models, vary="abundance.slopes")


def test_aic():
    survey = flock_survey(300, seed=2)
    models = {"flocks": FlockModel(survey), "single": op.OccupancyModel(survey)}
    table = op.aic_table(models).table

    def cost(x):
        return -np.log(likelihoods(survey, expit(x[0]), np.exp(x[1]), expit(x[2]))).sum()

    assert table["parameters"].to_dict() == {"flocks": 3, "single": 2}
    least = min(minimize(cost, [0, start, 0]).fun for start in (-2, 0, 2))  # it has two maxima
    assert table.loc["flocks", "aic"] == pytest.approx(6 + 2 * least)


def test_common_visits_keeps_each_family(survey):
    table = survey.to_wide()
    table.loc[2, "forest"] = np.nan
    with pytest.warns(DataWarning):
        flocks = FlockModel(
            op.Survey.from_wide(table), flock="~ forest", priors={"flock.forest": "normal(0, 0.3)"}
        )
    models = {"flocks": flocks, "single": op.OccupancyModel(survey)}
    with pytest.raises(op.OccupriorError, match=r"'flocks' lacks 4 visits.*values of forest"):
        op.compare_models(models)
    for name, model in op.common_visits(models).items():
        assert type(model) is type(models[name]) and len(model.data.sites) == 59
        assert model.prior_table().equals(models[name].prior_table())


def test_tuning_covers_the_slopes_of_every_submodel(survey):
    model = FlockModel(survey, flock="~ forest", detection="~ wind")
    tuning = op.tune_prior(model, scales=[0.05, 1], seed=1)
    assert list(tuning.coefficients.loc[1].index) == [("flock", "forest"), ("detection", "wind")]
    # The data hardly move a prior this narrow.
    np.testing.assert_allclose(tuning.coefficients.loc[0.05, "sd"], 0.05, rtol=0.15)
    assert str(tuning.best) == "normal(0, 1)" and "log and logit scales" in repr(tuning)
    assert "log or logit" in tuning.plot_coefficients().axes[0].get_ylabel()
