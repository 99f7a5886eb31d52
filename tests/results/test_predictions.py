import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.special import expit, logit

import occuprior as op
from occuprior.design import prepare
from occuprior.errors import DataWarning
from occuprior.inference.sampling import Sample
from occuprior.loading import load
from occuprior.results.posterior import Posterior
from occuprior.results.summaries import summarise


def with_draws(model, **values):
    arrays = {k: np.broadcast_to(v, (2, 2000, np.shape(v)[-1])) for k, v in values.items()}
    posterior = Sample("population", arrays, ())
    vars(posterior)["diagnostics"] = {}
    return op.Fit.of(Posterior.from_sample(model, posterior, 1))


@pytest.fixture(scope="module")
def fit(crossbill):
    return op.OccupancyModel(crossbill, "~ ele + forest", "~ visit").fit(1, quiet=True)


@pytest.mark.parametrize("level", [0.95, 1e-6, 0.999999])
def test_predictions_follow_the_coefficients(fit, level):
    new = pd.DataFrame({"ele": [500, 500, np.nan, 900], "forest": 30}, list("abcd"))
    coefs = fit.draws.coefficients["occupancy"] @ fit.model.data.occupancy.to_original.T
    psi = expit(coefs @ np.column_stack([np.ones(4), new]).T)
    expected = pd.DataFrame(summarise(psi, level), new.index).assign(extrapolated=False)
    pd.testing.assert_frame_equal(fit.predict(new, level=level), expected, rtol=1e-10)
    np.testing.assert_allclose(fit.predict(new, draws=100), psi[::40])
    np.testing.assert_allclose(fit.summary(units="original")["mean"][:3], coefs.mean(0))
    change = fit.contrast("ele", [500, 900], at={"forest": 30})
    assert change["mean"].item() == pytest.approx((psi[:, 3] - psi[:, 0]).mean())
    np.testing.assert_allclose(
        fit.effect("ele", [900], at={"forest": 30}, level=level).astype(float),
        expected[3:].astype(float),
    )


def test_a_grid_keeps_its_gaps(fit):
    grid = xr.Dataset({"ele": (("y", "x"), [[500, np.nan], [700, 900]]), "forest": ("x", [9, 30])})
    psi = fit.predict(grid)["mean"]
    assert np.isnan(psi[0, 1])
    assert psi[1, 1] == pytest.approx(fit.predict({"ele": 900, "forest": 30})["mean"].item())
    assert fit.plot_predictions(grid).axes


def test_bad_requests_are_named(fit):
    with pytest.raises(op.OccupriorError, match="level '7'"):
        fit.predict({"visit": 7}, "detection")
    with pytest.raises(op.OccupriorError, match="limit"):
        fit.predict({"ele": np.ones(30_000), "forest": 1}, draws=True)
    with pytest.raises(op.OccupriorError, match="Did you mean 'forest'"):
        fit.effect("forrest")


def test_derived_quantities_by_hand():
    y = [[0, 0, 0], [1, 0, 0], [np.nan] * 3, [0, 1, 1]]
    wind = np.arange(12.0).reshape(4, 3)
    wind[1, 0] = np.nan
    with pytest.warns(DataWarning):
        model = op.OccupancyModel(op.Survey.from_arrays(y, None, {"w": wind}), "~ 1", "~ w")
    fit = with_draws(model, occupancy_coef=[logit(0.6)], detection_coef=[logit(0.3), 0])
    np.testing.assert_allclose(fit.site_occupancy()["mean"], [0.3397, 1, 0.6, 1], atol=1e-4)
    assert fit.sites_occupied().loc["share", "mean"] == pytest.approx(2.3397 / 3, abs=1e-4)
    assert set(fit.sites_occupied(draws=True).values) == {2, 3}
    np.testing.assert_allclose(fit.cumulative_detection(3)["mean"], [0.3, 0.51, 0.657])
    assert fit.visits_needed().values.tolist() == [[10] * 4, [9] * 4]


def test_random_intercepts(tmp_path):
    survey = op.Survey.from_arrays([[0, 1], [1, 1], [0, 0]], {"g": ["a", "b", "b"]})
    model = op.OccupancyModel(survey, "~ (1 | g)")
    values = {"occupancy_coef": [0.5], "occupancy_sd": [2.0], "occupancy_effect": [-1.0, 1.0]}
    fit = with_draws(model, **values, detection_coef=[0.0])
    fit.save(tmp_path / "fit.nc")
    with pytest.warns(DataWarning, match="new effect"):
        logits = logit(fit.predict({"g": ["b", "c", "d"]}, draws=True).values)
        alone = logit(load(tmp_path / "fit.nc").predict({"g": ["d"]}, draws=True).values)
    np.testing.assert_allclose(logits.mean(0), [1.5, 0.5, 0.5], atol=0.1)
    np.testing.assert_allclose(logits.std(0), [0, 2, 2], atol=0.1)
    assert np.array_equal(alone[:, 0], logits[:, 2])
    np.testing.assert_allclose(fit.predict(typical=True)["mean"], expit(0.5))
    np.testing.assert_allclose(fit.effect("g")["mean"], expit([-0.5, 1.5]))


def test_the_mle_in_original_units(fit):
    data = prepare(fit.model.survey, "~ ele + forest", "~ visit", standardize=False)
    raw = op.OccupancyModel.from_data(fit.model.survey, data).mle()
    mle = fit.model.mle()
    np.testing.assert_allclose(mle.summary(units="original"), raw.coefficients, rtol=1e-3)
    with pytest.warns(DataWarning, match="extrapolated"):
        at_zero = mle.predict({"ele": 0, "forest": 0})[["estimate", "lower", "upper"]]
    np.testing.assert_allclose(logit(at_zero.iloc[0]), raw.coefficients.iloc[0, [0, 2, 3]], 1e-3)
    # At the maximum, the score of the intercept equates these two sums.
    assert mle.site_occupancy()["mean"].sum() == pytest.approx(
        mle.predict()["estimate"].sum(), 1e-4
    )
    assert mle.plot().axes and mle.plot_effect("ele").axes and mle.plot_site_occupancy().axes


@pytest.mark.parametrize("formula", ["~ 1", "~ ele"])
def test_every_table_has_a_plot(crossbill, formula):
    fit = op.OccupancyModel(crossbill, formula).fit(1, draws=200, quiet=True)
    names = "probabilities predictions site_occupancy sites_occupied cumulative_detection"
    for name in [*names.split(), "visits_needed"]:
        assert getattr(fit, f"plot_{name}")().axes[0].has_data()
    assert len(fit.plot().axes[0].get_yticklabels()) == len(fit.summary())


def test_methods_text_states_priors_and_sources(fit):
    for part in ("scale = 0.9", "Northrup & Gerber 2018", "R-hat", "245 sites"):
        assert part in fit.methods_text()


def test_sites_that_lack_a_covariate_keep_their_place():
    y = [[0, 0, 0], [1, 0, 0], [0, 0, 0], [0, 1, 1]]
    with pytest.warns(DataWarning):
        model = op.OccupancyModel(op.Survey.from_arrays(y, {"x": [1, np.nan, np.nan, 2]}), "~ x")
    fit = with_draws(model, occupancy_coef=[logit(0.6), 0], detection_coef=[logit(0.3)])
    np.testing.assert_allclose(fit.site_occupancy()["mean"], [0.3397, 1, np.nan, 1], atol=1e-4)
    with pytest.warns(DataWarning, match="average site"):
        assert fit.sites_occupied().loc["number", "mean"] == pytest.approx(2.6794, abs=1e-3)
