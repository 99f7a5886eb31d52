from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit

import occuprior as op
from occuprior.errors import ConvergenceWarning, PriorError
from occuprior.studies.sensitivity.simulation import simulation_study
from occuprior.studies.sensitivity.study import prior_sensitivity
from occuprior.studies.sensitivity.table import describe, modes

REFERENCE = Path(__file__).parents[2] / "reference"
BOTH = ["occupancy.intercept", "occupancy.slopes"]
T, LOGISTIC = "student_t(7.763, 0, 1.566)", "logistic(0, 1)"


def simulated(name, occupancy="~ 1"):
    survey = op.read_survey(REFERENCE / f"simulated_{name}.csv")
    return op.OccupancyModel(survey, occupancy, standardize=False)


@cache
def null_study(sites):
    return prior_sensitivity(simulated(sites), seed=1)


def from_counts(counts):
    """Build a survey with this many sites for each number of detections."""
    seen = np.repeat(np.arange(len(counts)), counts)
    return op.Survey.from_arrays(np.arange(len(counts) - 1) < seen[:, None])


@pytest.fixture(scope="module")
def clear():
    return op.OccupancyModel(op.simulate(150, 4, 0.5, 0.6, occupancy={"x": 1.0}, seed=1), "~ x")


@pytest.mark.parametrize("sites", [50, 100, 200, 400])
def test_the_table_matches_quadrature(sites):
    study = null_study(sites)
    exact = pd.read_csv(REFERENCE / "null_posteriors.csv", index_col=[0, 1])
    exact = exact.loc[f"simulated_{sites}.csv"]
    assert list(study.fits) == list(exact.index)
    for label, row in exact.iterrows():
        psi = study.table.loc[label, "psi"]
        ess, above = psi["ess"], row.prob_psi_above_099
        assert psi["near_1"] == pytest.approx(
            above, abs=4 * (above * (1 - above) / ess) ** 0.5 + 1e-3
        )
        assert psi["mean"] == pytest.approx(row.psi_mean, abs=0.005)
        quantiles = row[["logit_psi_q025", "logit_psi_q50", "logit_psi_q975"]].to_numpy(float)
        for name, expected in (("psi", expit(quantiles)), ("occupancy.Intercept", quantiles)):
            found = study.table.loc[label, name]
            ends = found[["lower", "median", "upper"]].to_numpy(float)
            assert ends == pytest.approx(expected, abs=4 * found["mcse"] + 1e-3)


def test_modes_are_defined_by_mass():
    psi = null_study(200).table.xs("psi", level="quantity")
    for label in (T, "normal(0, 5)"):
        assert psi.loc[label, "mode"] == pytest.approx(0.89, abs=0.021)
    assert psi.loc["normal(0, 1000)", "mode"] == 0.99
    assert list(psi.index[psi["two_modes"]]) == [f"normal(0, {sd})" for sd in (100, 500, 1000)]
    # By quadrature, a low hill of 0.023 a bin falls to 0.013 before the pile at 1. With 100 sites
    # the mass rises all the way.
    assert null_study(50).summary().loc["normal(0, 100)", "two_modes"]
    assert not null_study(100).summary()["two_modes"].any()


def test_prior_mass_and_distance_from_the_mle():
    study = null_study(200)
    row = study.table.loc["normal(0, 10)", "psi"]
    assert row["prior_near_1"] == pytest.approx(stats.norm.sf(logit(0.99), 0, 10), abs=5e-4)
    assert row["mle"] == pytest.approx(expit(study.mle.point[0]))
    assert row["mode_minus_mle"] == pytest.approx(row["mode"] - row["mle"])


def test_xarray_holds_the_table():
    study = null_study(200)
    data = study.to_xarray()
    assert list(data["prior"].values) == list(study.fits)
    cell = data.sel(prior="normal(0, 100)", quantity="psi")
    assert cell["upper"] == study.table.loc[("normal(0, 100)", "psi"), "upper"]
    assert cell["two_modes"] == 1


def test_the_verdict_tells_tight_from_vague():
    study = null_study(200)
    assert study.sensitive is True
    lines = study.verdict.split("\n")
    [vague], [tight] = ([line for line in lines if word in line] for word in ("be vague", "tight"))
    assert "0.06 under normal(0, 1000)" in vague
    assert "normal(0, 0.25)" in tight
    assert "normal(0, 0.25)" not in vague
    assert lines[0] in repr(study)
    assert "<table" in study._repr_html_()


def test_tight_priors_alone_do_not_make_a_result_sensitive(clear):
    study = prior_sensitivity(clear, ["normal(0, 0.05)", "normal(0, 100)"], BOTH, seed=1)
    assert study.sensitive is False
    assert "No. Robust to vague priors" in study.verdict
    assert "Only tight priors change its conclusion" in study.verdict
    only = prior_sensitivity(clear, "normal(0, 0.05)", seed=1)
    assert only.sensitive is None


def test_thresholds_can_be_set():
    def sensitive(**thresholds):
        return prior_sensitivity(simulated(200), "normal(0, 500)", seed=1, **thresholds).sensitive

    assert sensitive(shift=0.2) is True  # the second mode
    assert sensitive(shift=0.2, peak_mass=0.4) is False
    assert sensitive(shift=0.03, peak_mass=0.4) is True


def test_two_vague_priors_that_agree_are_not_called_robust():
    study = prior_sensitivity(simulated(100), ["normal(0, 500)", "normal(0, 1000)"], seed=1)
    assert list(study.fits) == ["normal(0, 500)", "normal(0, 1000)", LOGISTIC]
    assert study.sensitive is True


def test_a_close_call_gets_more_draws_and_says_so():
    study = prior_sensitivity(simulated(200), "normal(0, 500)", seed=1, shift=0.0565, peak_mass=0.4)
    assert study.fits[LOGISTIC].idata["posterior"].sizes["draw"] == 4000
    assert "close call" in study.verdict


def test_an_interval_that_ends_at_zero_under_every_prior_is_no_flip():
    model = op.OccupancyModel(op.simulate(150, 4, 0.5, 0.6, occupancy={"x": 0.3}, seed=1), "~ x")
    model = model.with_priors({"occupancy.slopes": "normal(0, 1.4)"})
    above = (model.fit(seed=9, draws=10_000).draws.coefficients["occupancy"][:, 1] > 0).mean()
    priors, level = [f"normal(0, {sd})" for sd in (1.5, 1.6, 1.7, 1.8, 1.9, 2)], 2 * above - 1
    studies = [
        prior_sensitivity(model, priors, BOTH[0], seed=s, level=level, chains=2) for s in (1, 2)
    ]
    assert [study.sensitive for study in studies] == [False, False]
    assert any("so near zero" in study.verdict for study in studies)


def test_the_sparse_survey_is_sensitive_and_a_conclusion_flips():
    study = prior_sensitivity(simulated("sparse", "~ x1 + x2"), "normal(0, 10)", BOTH, seed=1)
    exact = pd.read_csv(REFERENCE / "sparse_posteriors.csv", index_col=1).loc["normal(0, 10)"]
    table = study.table.loc["normal(0, 10)"]
    assert table.loc["psi_intercept", "near_1"] == pytest.approx(exact.prob_psi_above_099, abs=0.03)
    assert table.loc["occupancy.x1", "above_0"] == pytest.approx(exact.prob_x1_positive, abs=0.02)
    assert study.sensitive is True
    assert f"occupancy.x1 is above zero under {LOGISTIC} but includes zero under" in study.verdict


def test_crossbill_drifts_from_the_mle_under_wide_priors(crossbill):
    model = op.OccupancyModel(crossbill, "~ forest + ele", "~ date")
    study = prior_sensitivity(model, "normal(0, 100)", BOTH, seed=1)
    drift = study.table["median_minus_mle"]
    assert abs(drift[LOGISTIC, "psi"]) < 0.03
    assert drift["normal(0, 100)", "psi"] > 0.3
    assert drift["normal(0, 100)", "occupancy.forest"] > 5
    assert study.sensitive is True
    coefficients = study.fits[LOGISTIC].draws.coefficients["occupancy"]
    by_draw = expit(coefficients @ model.data.rows["occupancy"].values.T).mean(axis=1)
    assert study.table.loc[(LOGISTIC, "psi"), "median"] == pytest.approx(np.median(by_draw))


@pytest.mark.parametrize("key", ["occupancy.x", "occupancy. x", "occupancy.slopes"])
def test_the_users_own_prior_does_not_shield_a_coefficient(clear, key):
    model = clear.with_priors({key: "normal(0, 0.1)", "detection.intercept": "normal(0, 1)"})
    study = prior_sensitivity(model, "normal(0, 3)", "occupancy.slopes", seed=1)
    used = study.fits["normal(0, 3)"].model.prior_table()["prior"]
    assert list(used) == [LOGISTIC, "normal(0, 3)", "normal(0, 1)"]
    assert f"override the model's own {key} = normal(0, 0.1)" in study.verdict


def test_a_detection_key_is_judged_on_detection_too():
    model = op.OccupancyModel(from_counts([30, 0, 0, 6]))  # never missed, so the MLE of p is 1
    study = prior_sensitivity(model, "normal(0, 100)", "detection.intercept", seed=1)
    assert study.summary()["shift"].max() < 0.05
    assert study.sensitive is True
    assert "interval of detection by" in study.verdict


def test_an_mle_on_the_boundary():
    study = prior_sensitivity(
        op.OccupancyModel(from_counts([60, 32, 5, 0])), "normal(0, 10)", seed=1
    )
    mle = study.table.loc[LOGISTIC, "mle"]
    assert mle["psi"] == pytest.approx(1, abs=1e-3)
    assert mle["occupancy.Intercept"] == np.inf
    assert study.sensitive is True
    assert "on the boundary" in study.verdict
    assert study.plot().axes
    assert study.plot_coefficients().axes


@pytest.mark.filterwarnings("ignore::occuprior.errors.ConvergenceWarning")
def test_the_sd_of_random_intercepts_with_an_offset_and_no_mle():
    rng = np.random.default_rng(1)
    sites = pd.DataFrame({"region": list("abc") * 10, "area": rng.normal(0, 0.2, 30)})
    y = op.simulate(30, 4, 0.6, 0.5, seed=1, missing=0.1).y.values
    model = op.OccupancyModel(op.Survey.from_arrays(y, sites), "~ offset(area) + (1 | region)")
    options = {"method": "population", "draws": 300, "chains": 2}
    study = prior_sensitivity(model, "normal(0, 0.1)", "occupancy.sd", seed=1, **options)
    sd = study.table["upper"].xs("occupancy.sd(region)", level="quantity")
    assert sd["normal(0, 0.1)"] < 0.3 < 1 < sd[LOGISTIC]
    assert study.mle is None
    assert study.table["mle"].isna().all()
    assert "no MLE" in study.verdict
    assert len(study.plot_coefficients().axes) == 3
    assert study.fits[LOGISTIC].power_scaling().loc["occupancy.sd(region)", "prior"] > 0.05


@pytest.mark.parametrize("broken", [["normal(0, 5)"], [LOGISTIC], ["normal(0, 5)", LOGISTIC]])
def test_a_failed_fit_is_reported_and_never_robust(clear, monkeypatch, broken):
    fit = op.OccupancyModel.fit

    def fragile(model, *args, **kwargs):
        if str(model.priors.get("occupancy.intercept")) in broken:
            raise FloatingPointError("overflow")
        return fit(model, *args, **kwargs)

    monkeypatch.setattr(op.OccupancyModel, "fit", fragile)
    with pytest.warns(ConvergenceWarning, match="failed"):
        study = prior_sensitivity(clear, "normal(0, 5)", seed=1)
    assert study.failures == dict.fromkeys(broken, "FloatingPointError: overflow")
    assert len(study.fits) == 2 - len(broken)
    assert study.sensitive is None
    assert "Inconclusive" in repr(study)
    assert "overflow" in study.verdict
    for figure in (study.plot(), study.plot_coefficients("occupancy.x")):
        marks = [text for text in figure.axes[0].texts if text.get_text() == "unreliable fit"]
        assert len(marks) == len(broken)


def test_failed_diagnostics_are_never_robust(clear):
    with pytest.warns(ConvergenceWarning):
        study = prior_sensitivity(clear, "normal(0, 5)", seed=1, draws=10, chains=2)
    assert study.sensitive is None
    assert "Raise draws=" in study.verdict


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"vary": "occupancy.xx"}, "Did you mean 'x'"),
        ({"vary": "detection.slopes"}, "covers no parameter"),
        ({"vary": "intercept"}, "must be 'occupancy.'"),
        ({"vary": 3}, "vary must be"),
        ({"priors": []}, "at least one"),
        ({"priors": [5]}, "not a prior"),
        ({"shift": -1}, "shift"),
        ({"level": 95}, "level"),
        ({"draws": 0}, "draws"),
        ({"method": "gibbs"}, "method"),
        ({"executor": 4}, "executor"),
    ],
)
def test_bad_input_names_its_cause(clear, arguments, message):
    with pytest.raises(op.OccupriorError, match=message):
        prior_sensitivity(clear, **arguments)


def test_a_beta_prior_cannot_be_tried_on_an_sd(crossbill):
    model = op.OccupancyModel(crossbill, detection="~ (1 | visit)")
    with pytest.raises(PriorError, match="standard deviation"):
        prior_sensitivity(model, "jeffreys", "detection.sd")


def test_noise_rarely_makes_a_second_mode_and_a_spike_holds_its_own_mass():
    rng = np.random.default_rng(1)
    # A flat posterior is the worst case, and about 1 in 100 shows two modes by chance.
    assert np.mean([modes(rng.random(4000), 4000)[1] >= 0.05 for _ in range(1000)]) < 0.02
    hill = rng.normal(0.61, 0.04, 4000)
    for spike in (0.03, 0.2):
        mixed = np.where(np.arange(4000) < 4000 * spike, 1.0, hill)
        assert modes(mixed, 4000)[1] == pytest.approx(spike, abs=0.002)


def test_the_mode_of_a_coefficient_is_where_it_is_densest():
    draws = np.random.default_rng(1).gamma(3, size=40_000)
    assert describe(draws, 0.95, 40_000, None)["mode"] == pytest.approx(2, abs=0.2)


def dask_client():
    from distributed import Client

    return Client(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None)


@pytest.mark.parametrize(
    "start",
    [
        lambda: ThreadPoolExecutor(2),
        lambda: ProcessPoolExecutor(1, get_context("spawn")),
        dask_client,
    ],
    ids=["threads", "processes", "dask"],
)
def test_executors_give_the_same_results(start):
    priors = ["normal(0, 1)", "normal(0, 1000)"]

    def tables(executor):
        options = {"priors": priors, "seed": 1, "executor": executor, "chains": 2}
        study = prior_sensitivity(simulated(50), **options)
        assert study.fits[LOGISTIC].summary().shape == (2, 9)
        return study.table, simulation_study(sites=[30, 40], **options).table

    with start() as executor:
        for there, here in zip(tables(executor), tables(None), strict=True):
            pd.testing.assert_frame_equal(there, here, check_exact=True)
