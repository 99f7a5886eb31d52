import pytest

import occuprior as op
from occuprior.studies.selection.tuning import tune_prior


def model(slopes, **priors):
    survey = op.simulate(150, 4, 0.5, 0.5, occupancy=dict(zip("abc", slopes, strict=True)), seed=2)
    return op.OccupancyModel(survey, "~ a + b + c", priors=priors)


def test_strong_effects_get_a_wide_scale_and_own_priors_stay():
    strong = model([2, -2, 0], **{"occupancy.c": "normal(0, 0.3)"})
    tuning = tune_prior(strong, "lasso", [0.05, 1], seed=1)
    assert str(tuning.best) == "laplace(0, 1)" and "leave-one-site-out" in tuning.best.source
    table = tuning.model.prior_table().loc["occupancy"]
    assert list(table["prior"][1:]) == ["laplace(0, 1)", "laplace(0, 1)", "normal(0, 0.3)"]
    assert table.loc["a", "source"] == tuning.best.source
    direct = strong.with_priors({"occupancy.slopes": "laplace(0, 0.05)"}).fit(5, quiet=True).loo()
    assert tuning.table.loc[0.05, "elpd"] == pytest.approx(direct.elpd, abs=0.5)
    assert "largest tried" in repr(tuning)
    assert tuning.plot().axes[0].get_xlabel() == "Scale of the Laplace prior"
    labels = tuning.plot_coefficients().axes[0].get_legend_handles_labels()[1]
    assert labels == ["best scale", "occupancy: a", "occupancy: b"]


def test_noise_is_shrunk_away_by_folds():
    tuning = tune_prior(model([0, 0, 0]), scales=[0.05, 1.4], folds=3, seed=1)
    assert str(tuning.best) == "normal(0, 0.05)" and tuning.method.startswith("3-fold")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "horseshoe"}, "family"),
        ({"scales": [1, 1]}, "two different"),
        ({"scales": [1, -1]}, "above 0"),
        ({"scales": range(1, 10**9)}, "at most"),
        ({"vary": "detection.slopes"}, "nothing to tune"),
        ({"vary": "occupancy.d"}, "no term"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(op.OccupriorError, match=message):
        tune_prior(model([0, 0, 0]), **options)
