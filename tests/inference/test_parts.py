import numpy as np
import pytest
from scipy import stats
from scipy.optimize import approx_fprime

import occuprior as op
from occuprior.inference.mixture import Mixture
from occuprior.inference.weights import resample


@pytest.fixture(scope="module", params=["radial", "by axis"])
def space(request):
    survey = op.simulate(30, 3, 0.6, 0.4, occupancy={"x": 1}, detection={"w": 1}, seed=1)
    model = op.OccupancyModel(survey, "~ x", "~ w + (1 | visit)")
    priors = {"occupancy.intercept": "normal(0, 100)", "occupancy.x": "gelman"}
    space = model.with_priors(priors).space
    return space if request.param == "radial" else space.by_axis()


def test_the_map_is_one_to_one_with_the_stated_jacobian(space):
    u = np.random.default_rng(1).normal(size=(1, space.size))
    points, log_jacobian = space.leave(u)
    np.testing.assert_allclose(space.enter(points), u, atol=1e-10)
    numerical = approx_fprime(u[0], lambda v: space.leave(v[None])[0][0])
    assert log_jacobian[0] == pytest.approx(np.linalg.slogdet(numerical)[1], abs=1e-5)


def test_the_tempered_gradient(space):
    u = np.random.default_rng(2).normal(0, 0.5, (1, space.size))

    def tempered(v):
        log_likelihood = space.density.log_likelihood(space.leave(v[None])[0])
        return (space.log_density(v[None]) - 0.7 * log_likelihood)[0]

    numerical = approx_fprime(u[0], tempered)
    np.testing.assert_allclose(space.gradient(u, 0.3)[0], numerical[2:], atol=1e-4)


def test_a_mixture_has_its_density_and_keeps_it_under_a_pcn_step():
    rng = np.random.default_rng(1)
    roots = np.array([[[1, 0], [0.5, 2]], [[0.2, 0], [0, 0.3]]])
    centres = np.array([[0.0, 1], [1, 0]])
    mixture = Mixture(np.array([0.7, 0.3]), centres, roots, np.array([4.0, 9]))
    points = mixture.draw(20_000, rng)
    density = 0.7 * stats.multivariate_t.pdf(points, centres[0], roots[0] @ roots[0].T, 4)
    density += 0.3 * stats.multivariate_t.pdf(points, centres[1], roots[1] @ roots[1].T, 9)
    np.testing.assert_allclose(mixture.logpdf(points), np.log(density))
    for _ in range(10):
        points, _ = mixture.pcn_step(points, 0.6, slice(1), 2, rng)

    def cdf(x):
        return 0.7 * stats.t.cdf(x, 4) + 0.3 * stats.t.cdf(x, 9, 1, 0.2)

    assert stats.kstest(points[:, 0], cdf).pvalue > 0.01


def test_resampling_keeps_copies_side_by_side():
    picks = resample(np.array([0.5, 0, 0.25, 0.25]), 8, np.random.default_rng(1))
    assert picks.tolist() == [0, 0, 0, 0, 2, 2, 3, 3]
