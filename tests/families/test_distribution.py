import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from exact import site_log_likelihood
from scipy.special import expit

import occuprior as op

Y = np.array([[1, 0, np.nan], [0, 0, 0], [np.nan, 0, np.nan], [np.nan] * 3])
PLAIN = pytensor.compile.mode.Mode(linker="py", optimizer=None)


def logp(observed=Y, **parameters):
    with pm.Model() as model:
        op.Occupancy("y", observed=observed, **parameters)
    return model.logp(sum=False)[0]


@pytest.mark.parametrize("psi_shape", [(), (4,), (4, 1)])
@pytest.mark.parametrize("p_shape", [(), (3,), (4, 1), (4, 3)])
def test_any_shape_on_either_scale(psi_shape, p_shape):
    rng = np.random.default_rng(1)
    psi, p = rng.normal(size=psi_shape), rng.normal(size=p_shape)
    expected = site_log_likelihood(Y, psi.ravel(), np.broadcast_to(p, Y.shape))
    for parameters in ({"logit_psi": psi, "logit_p": p}, {"psi": expit(psi), "p": expit(p)}):
        np.testing.assert_allclose(logp(**parameters).eval(mode=PLAIN), expected, atol=1e-12)


def test_probabilities_of_exactly_zero_and_one():
    np.testing.assert_allclose(np.exp(logp(psi=1.0, p=0.5).eval(mode=PLAIN)), [0.25, 0.125, 0.5, 1])
    np.testing.assert_allclose(np.exp(logp(psi=0.0, p=0.5).eval(mode=PLAIN)), [0, 1, 1, 1])
    np.testing.assert_allclose(np.exp(logp(psi=0.4, p=1.0).eval(mode=PLAIN)), [0, 0.6, 0.6, 1])


def test_value_and_gradient_at_extreme_logits_and_long_histories():
    y = np.array([np.zeros(2000), np.arange(2000) % 2])
    psi, p = pt.dscalars("psi", "p")
    total = logp(y, logit_psi=psi, logit_p=p).sum()
    function = pm.pytensorf.compile([psi, p], [total, *pt.grad(total, [psi, p])])

    def expected(psi, p):
        return site_log_likelihood(y, psi, np.full(y.shape, p)).sum()

    for a in (-5000.0, 0.0, 5000.0):
        for b in (-5000.0, -8.0, 0.0, 5000.0):
            by_psi = (expected(a + 1e-3, b) - expected(a - 1e-3, b)) / 2e-3
            by_p = (expected(a, b + 1e-3) - expected(a, b - 1e-3)) / 2e-3
            np.testing.assert_allclose(function(a, b), [expected(a, b), by_psi, by_p], atol=1e-4)


def test_covariates_may_be_missing_where_no_visit_was_made():
    slope = pt.dscalar()
    wind = np.where(np.isnan(Y), np.nan, 1.0)
    value = logp(psi=0.5, logit_p=slope * wind).eval({slope: 0.2}, mode=PLAIN)
    np.testing.assert_allclose(value, site_log_likelihood(Y, 0, 0.2 * wind), atol=1e-12)


def test_simulated_histories_share_their_site_state():
    dist = op.Occupancy.dist(psi=0.6, p=0.3, shape=(40_000, 3))
    y = pm.draw(dist, random_seed=1, mode=PLAIN)
    assert (y.sum(axis=1) == 0).mean() == pytest.approx(0.6058, abs=0.01)
    assert (y == [1, 0, 0]).all(axis=1).mean() == pytest.approx(0.0882, abs=0.006)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"psi": 0.5}, "either p= or logit_p="),
        ({"psi": 0.5, "logit_psi": 0.0, "p": 0.5}, "not both"),
        ({"psi": 0.5, "p": 0.5, "observed": [[0, 2]]}, "only 0, 1 and NaN"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(op.OccupriorError, match=message):
        logp(**arguments)
