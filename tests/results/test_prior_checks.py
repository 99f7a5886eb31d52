import arviz_stats as azs
import numpy as np
import pytest
import xarray as xr
from scipy import stats

import occuprior as op


def test_power_scaling_equals_arviz_on_a_plain_log_density():
    survey = op.simulate(60, 4, 0.6, 0.4, occupancy={"x": 1.0}, seed=2)
    model = op.OccupancyModel(survey, "~ x", priors={"occupancy.x": "normal(0, 0.3)"})
    fit = model.fit(seed=1)
    posterior = fit.idata["posterior"].dataset
    beta, alpha = posterior["occupancy_coef"].values, posterior["detection_coef"].values
    psi = stats.logistic.cdf(beta @ model.data.rows["occupancy"].values.T)
    p, seen = stats.logistic.cdf(alpha), survey.y.values.sum(axis=1)
    likelihood = np.log(psi * p**seen * (1 - p) ** (4 - seen) + (1 - psi) * (seen == 0)).sum(-1)
    prior = stats.logistic.logpdf(beta[..., 0]) + stats.logistic.logpdf(alpha[..., 0])
    prior += stats.norm.logpdf(beta[..., 1], 0, 0.3)
    groups = {
        name: xr.Dataset({"all": (("chain", "draw"), values)})
        for name, values in (("log_prior", prior), ("log_likelihood", likelihood))
    }
    tree = xr.DataTree.from_dict({"posterior": posterior, **groups})
    table = fit.power_scaling()
    for group in ("prior", "likelihood"):
        expected = azs.psense(tree, group=group)["occupancy_coef"].values
        found = table.loc[["occupancy.Intercept", "occupancy.x"], group]
        assert found.to_numpy() == pytest.approx(expected, rel=0.01)
    assert table.loc["occupancy.x", "diagnosis"] == "prior and data may conflict"
    assert set(fit.power_scaling(threshold=5)["diagnosis"]) == {"no local sensitivity"}
    with pytest.raises(op.OccupriorError, match="threshold"):
        fit.power_scaling("high")


def test_a_flat_prior_has_no_local_sensitivity(crossbill):
    flat = dict.fromkeys(["occupancy.intercept", "detection.intercept"], "uniform(-4, 4)")
    table = op.OccupancyModel(crossbill, priors=flat).fit(seed=1).power_scaling()
    assert (table["prior"] == 0).all()
    assert (table["likelihood"] > 0.05).all()
