import numpy as np
import pytest
from scipy import special, stats

from occuprior import priors

TWINS = {
    "normal(1, 2)": stats.norm(1, 2),
    "student_t(7.763, -1, 1.566)": stats.t(7.763, -1, 1.566),
    "logistic(0.5, 2)": stats.logistic(0.5, 2),
    "cauchy(1, 2.5)": stats.cauchy(1, 2.5),
    "laplace(-1, 2)": stats.laplace(-1, 2),
    "uniform(-2, 5)": stats.uniform(-2, 7),
}
X = np.linspace(-12.1, 12, 41)
LEVELS = np.array([0, 1e-12, 0.01, 0.3, 0.5, 0.9, 1 - 1e-9, 1])


@pytest.mark.parametrize(("text", "twin"), TWINS.items())
def test_logit_families_match_scipy(text, twin):
    prior, p = priors.resolve(text), special.expit(X)
    for method in ("logpdf", "pdf", "cdf", "logcdf", "logsf"):
        np.testing.assert_allclose(getattr(prior, method)(X), getattr(twin, method)(X), atol=1e-14)
    np.testing.assert_allclose(prior.ppf(LEVELS), twin.ppf(LEVELS), rtol=1e-6)
    np.testing.assert_allclose(prior.pdf(p, "probability"), twin.pdf(X) / (p * (1 - p)))
    assert list(prior.cdf([-1, 0, 1, 2], "probability")) == [0, 0, 1, 1]
    assert list(prior.pdf([-1, 2], "probability")) == [0, 0]
    assert stats.kstest(prior.draw(5000, 1), twin.cdf).pvalue > 0.001


@pytest.mark.parametrize("shapes", [(1, 1), (0.5, 0.5), (12, 40), (3, 0.2)])
def test_beta_matches_scipy(shapes):
    prior, twin, p = priors.Beta(*shapes), stats.beta(*shapes), special.expit(X)
    np.testing.assert_allclose(prior.pdf([0, *p, 1], "probability"), twin.pdf([0, *p, 1]))
    np.testing.assert_allclose(prior.pdf(X), twin.pdf(p) * p * (1 - p))
    np.testing.assert_allclose(prior.cdf(X), twin.cdf(p))
    np.testing.assert_allclose(prior.ppf(LEVELS, "probability"), twin.ppf(LEVELS))
    assert stats.kstest(prior.draw(5000, 1, "probability"), twin.cdf).pvalue > 0.001


def test_haldane_is_nearly_laplace_far_out():
    prior, twin = priors.resolve("haldane"), stats.laplace(0, 1000)
    x = np.array([-1e5, -5000, -601, -599, -50, 50, 599, 601, 5000, 1e5])
    for method in ("logpdf", "logcdf", "logsf"):
        np.testing.assert_allclose(getattr(prior, method)(x), getattr(twin, method)(x), atol=1e-5)
    np.testing.assert_allclose(prior.ppf(prior.cdf(x[:-1])), x[:-1])
    assert stats.kstest(prior.draw(5000, 1), twin.cdf).pvalue > 0.001


def test_tails_that_underflow_in_scipy():
    # P(Beta(a, b) < p) = P(Binomial(a + b − 1, p) ≥ a)
    for a, b, p in ((1300, 30, 0.01), (50_000, 50_000, 0.44)):
        exact = special.logsumexp(stats.binom.logpmf(np.arange(a, a + b), a + b - 1, p))
        assert priors.Beta(a, b).logcdf(p, "probability") == pytest.approx(exact, rel=1e-10)
    assert priors.StudentT(2, 0, 1).logcdf(-1e200) == pytest.approx(-np.log(2) - 400 * np.log(10))


@pytest.mark.parametrize("text", ["normal(1, 2)", "dorazio", "laplace(0, 1)", "beta(2, 5)"])
def test_isf_reaches_where_ppf_cannot(text):
    prior = priors.resolve(text)
    assert prior.isf(0.3, "probability") == pytest.approx(prior.ppf(0.7, "probability"))
    assert prior.logsf(prior.isf(1e-30)) == pytest.approx(np.log(1e-30))
