from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit

import occuprior as op
from occuprior.design import prepare
from occuprior.errors import PriorWarning
from occuprior.studies.updating.carrying import priors_from_fit
from occuprior.studies.updating.matching import match

FORMULA = "~ ele * habitat + I(ele^2)"


def survey(seed, centre, spread, habitats=("bog", "wood"), sites=400):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"ele": rng.normal(centre, spread, sites)})
    frame["habitat"] = rng.choice(habitats, sites)
    z = (frame["ele"] - 1000) / 300
    psi = expit(0.3 + 0.6 * z - 0.3 * z**2 + 0.5 * (frame["habitat"] == "wood"))
    y = op.simulate(sites, 4, psi.to_numpy(), 0.5, seed=seed).y.values
    return op.Survey.from_arrays(y, frame)


@pytest.fixture(scope="module")
def fit():
    return op.OccupancyModel(survey(1, 1000, 300), FORMULA).fit(1)


@pytest.fixture(scope="module")
def later():
    return survey(2, 1200, 150)


@pytest.mark.parametrize(
    ("formula", "standardize"),
    [
        (FORMULA, True),
        (FORMULA, False),
        ("~ poly(ele, 2) + habitat + I(ele * (habitat == 'wood'))", True),
        ("~ ele * relevel(habitat, ref='wood') + I(ele^2)", True),
    ],
)
def test_the_same_logits_in_any_scaling(fit, later, formula, standardize):
    data = prepare(later, formula, "~ 1", standardize)
    carried = priors_from_fit(fit, op.OccupancyModel.from_data(later, data))
    places = pd.DataFrame({"ele": [500, 900, 1700] * 2, "habitat": ["bog"] * 3 + ["wood"] * 3})
    before = fit.draws.linear("occupancy", fit.model.data.occupancy.rows(places)).T
    draws = carried.draws.values
    np.testing.assert_allclose(
        draws[:, :5] @ data.occupancy.rows(places).values.T, before, atol=1e-7
    )
    in_force = carried.model.submodel_priors["occupancy"].coefficients
    for prior, values in zip(in_force, draws.T, strict=False):
        assert stats.kstest(values, prior.cdf).statistic < 0.04


def test_sources_widening_loss_and_plots(fit, later):
    carried = priors_from_fit(fit, later, source="survey of 2023")
    assert carried.table["carried"].all()
    sources = carried.model.prior_table()["source"]
    assert sources.str.contains("survey of 2023.*(?:Gerber|default)").all()
    wide = priors_from_fit(fit, later, widen=2).priors["detection.intercept"]
    assert wide.sd == pytest.approx(2 * carried.priors["detection.intercept"].sd)

    draws, rows = carried.draws.values[:, :5], carried.model.data.rows["occupancy"].values
    apart = np.random.default_rng(0).normal(draws.mean(axis=0), draws.std(axis=0), (4000, 5))
    expected = [expit(each @ rows.T).mean(axis=1).std() for each in (draws, apart)]
    np.testing.assert_allclose(carried.loss.loc["mean ψ"][:2], expected, rtol=0.05)
    assert f"{carried.loss['ratio'].max():.2f} times" in repr(carried)
    assert len(carried.plot().axes) == 6
    assert carried.plot_correlation().axes[0].images[0].get_array().shape == (6, 6)
    assert len(carried.plot_loss().axes[0].get_yticks()) == len(carried.loss)


def test_updating_in_two_steps_is_close_to_one_fit():
    whole = op.simulate(400, 6, 0.5, 0.6, occupancy={"x": 0.8}, seed=3)
    first, second = (whole.subset(np.arange(400) % 2 == i) for i in (0, 1))
    model = priors_from_fit(op.OccupancyModel(first, "~ x").fit(1), second).model
    stepwise, joint = model.fit(1).summary(), model.with_priors({}, False).with_survey(whole).fit(1)
    np.testing.assert_allclose(stepwise["mean"], joint.summary()["mean"], atol=0.025)
    np.testing.assert_allclose(stepwise["sd"], joint.summary()["sd"], rtol=0.08)


def test_what_the_earlier_survey_never_saw_is_not_carried(fit):
    with pytest.warns(PriorWarning, match=r"habitat\[yard\].*level that the earlier survey lacked"):
        carried = priors_from_fit(fit, survey(2, 1100, 200, ("bog", "wood", "yard")))
    assert list(carried.table.index[~carried.table["carried"]].get_level_values("term")) == [
        "habitat[yard]",
        "ele:habitat[yard]",
    ]
    with pytest.warns(PriorWarning, match="occupancy.intercept"):  # a new reference level
        carried = priors_from_fit(fit, survey(2, 1100, 200, ("alp", "bog", "wood")))
    assert set(carried.priors) == {"occupancy.I(ele^2)", "detection.intercept"}


def test_an_added_factor_widens_the_intercept(later):
    null = op.OccupancyModel(survey(1, 1000, 300)).fit(1)
    model = op.OccupancyModel(later, "~ habitat", priors={"occupancy.slopes": "normal(0, 1.4)"})
    with pytest.warns(PriorWarning, match="not in the earlier model"):
        carried = priors_from_fit(null, model)
    share = (later.site_covariates["habitat"] == "wood").mean()
    expected = np.hypot(null.summary()["sd"].iloc[0], 1.4 * share)
    assert carried.priors["occupancy.intercept"].sd == pytest.approx(expected, rel=0.05)


def test_refusals_and_doubts(fit, later):
    for formula, lost in (("~ ele", "habitat"), ("~ ele * habitat", r"I\(ele\^2\)")):
        with pytest.raises(op.OccupriorError, match=f"cannot express {lost}"):
            priors_from_fit(fit, op.OccupancyModel(later, formula))
    with pytest.raises(op.OccupriorError, match="Survey or an OccupancyModel"):
        priors_from_fit(fit, None)
    with pytest.warns(PriorWarning, match="count twice"):
        priors_from_fit(fit, fit.model)
    in_km = later.site_covariates.assign(ele=lambda frame: frame["ele"] / 1000)
    with pytest.warns(PriorWarning, match="units"):
        priors_from_fit(fit, op.Survey.from_arrays(later.y, in_km))


@pytest.mark.parametrize("sd", [100, 1000])
def test_a_plateau_is_not_passed_off_as_a_normal(later, sd):
    model = op.OccupancyModel(
        op.read_survey(Path(__file__).parents[2] / "reference/simulated_200.csv")
    )
    fit = model.with_priors({"occupancy.intercept": f"normal(0, {sd})"}).fit(1)
    with pytest.warns(PriorWarning, match="Not carried.*occupancy.intercept"):
        carried = priors_from_fit(fit, later)
    assert list(carried.priors) == ["detection.intercept"]
    assert carried.table["prior"].iloc[0] == "logistic(0, 1)"
    assert "not carried" in carried.plot().axes[0].get_title()


def test_shapes():
    rng = np.random.default_rng(1)
    noise = rng.normal(size=4000)
    assert "two parts" in match(noise + 4 * (rng.random(4000) < 0.3), 0.1).reason
    assert "plateau" in match(100 * np.abs(noise), 1, probability=True).reason
    skewed = match(logit(rng.beta(20, 1.2, 4000)), 1, probability=True).prior
    assert (skewed.alpha, skewed.beta) == pytest.approx((20, 1.2), rel=0.1)
    assert match(rng.standard_t(3, 4000), 0.1).prior.df == pytest.approx(3, abs=0.5)
    half = match(0.7 * np.abs(noise), 1, positive=True).prior
    assert (half.mean, half.sd) == pytest.approx((0, 0.7), abs=0.1)
