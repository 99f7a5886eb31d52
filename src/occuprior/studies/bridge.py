"""The marginal likelihood of a fit, by bridge sampling where the sampler's own will not do."""

import numpy as np
from scipy.special import expit, logsumexp

from occuprior.results.draws import pieces
from occuprior.results.fit import Fit

type Array = np.ndarray

_PROPOSALS = 12_000


def _points(fit: Fit) -> Array:
    """Return the draws as the samplers' points, shaped (chain, draw, coordinate)."""
    posterior = fit.idata["posterior"].dataset
    values = {str(name): np.vstack(draws.values) for name, draws in posterior.items()}
    points = fit.model._space.density.points(values)
    return points.reshape(posterior.sizes["chain"], posterior.sizes["draw"], -1)


def _bridge(fit: Fit, learn: Array, check: Array, rng: np.random.Generator) -> tuple[float, float]:
    """Bridge from a normal fitted to `learn` to the draws `check`, both (chain, draw, coordinate).

    Returns the estimate and its variance (Frühwirth-Schnatter 2004, Econometrics J 7:143).
    """
    from arviz_stats.base import array_stats

    space, chains = fit.model._space, len(check)
    learn, check = (space.enter(x.reshape(-1, space.size)) for x in (learn, check))
    # Given the coefficients and SDs the effects are taken as independent, or there would be more
    # covariances than draws.
    mean, size = learn.mean(axis=0), space.fixed
    head, tail = np.split(learn - mean, [size], axis=1)
    root, slopes = np.linalg.cholesky(np.cov(head.T)), np.linalg.lstsq(head, tail)[0]
    spread = (tail - head @ slopes).std(axis=0)
    constant = np.log(np.diag(root)).sum() + np.log(spread).sum()
    constant += space.size * np.log(2 * np.pi) / 2

    def log_ratio(u: Array) -> Array:
        head, tail = np.split(u - mean, [size], axis=1)
        z = np.hstack([np.linalg.solve(root, head.T).T, (tail - head @ slopes) / spread])
        ratio = space.log_density(u) + (z**2).sum(axis=1) / 2 + constant
        return np.where(np.isnan(ratio), -np.inf, ratio)

    def propose(count: int) -> Array:
        head, tail = np.split(rng.standard_normal((count, space.size)), [size], axis=1)
        head = head @ root.T
        return mean + np.hstack([head, head @ slopes + tail * spread])

    own = log_ratio(check)
    counts = (piece.stop - piece.start for piece in pieces(_PROPOSALS, space.size))
    other = np.concatenate([log_ratio(propose(count)) for count in counts])
    odds = np.log(len(own) / len(other))
    estimate = float(logsumexp(other)) - np.log(len(other))
    for _ in range(1000):
        above, below = expit(other - estimate + odds), expit(estimate - own - odds)
        step = np.log((above.sum() + 1e-300) / (below.sum() + 1e-300))
        estimate += step
        if abs(step) < 1e-8:
            break
    ess = float(array_stats.ess(below.reshape(chains, -1), method="mean"))
    variance = above.var() / above.mean() ** 2 / len(above) + below.var() / below.mean() ** 2 / ess
    return estimate, variance


def marginal_likelihood(fit: Fit, seed: int) -> tuple[float, float]:
    """Return the log marginal likelihood and its Monte Carlo SE.

    Where the sampler gives none, or may run low for random intercepts, it comes from the bridge
    of Meng & Wong (1996, Stat Sinica 6:831), built on each half of the draws in turn.
    """
    data, own = fit.model.data, fit.log_marginal_likelihood
    if np.isfinite(own).all() and not (data.occupancy.random or data.detection.random):
        return own
    points, rng = _points(fit), np.random.default_rng(seed)
    halves = np.array_split(points, 2, axis=0 if len(points) > 1 else 1)
    both = _bridge(fit, halves[0], halves[1], rng), _bridge(fit, halves[1], halves[0], rng)
    estimates, variances = np.array(both).T
    # The halves share their draws, so their errors are not counted as independent.
    return float(estimates.mean()), float(max(np.sqrt(variances.mean()), np.ptp(estimates) / 2))
