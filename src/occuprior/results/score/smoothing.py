"""Pareto-smoothed importance sampling for many sites at once."""

import numpy as np
from scipy.special import softmax

from occuprior.arrays import Array, log_sum


def log_mean(log_values: Array) -> Array:
    """Return the log of each row's mean."""
    return log_sum(log_values, 1) - np.log(log_values.shape[1])


def smoothed_scores(log_likelihood: Array, r_eff: float) -> Array:
    """Return elpd, Pareto k and the in-sample score for each row of draws, as ArviZ would.

    ArviZ loops over rows: with its `psislw` (arviz-stats 1.3.3), `Fit.loo` took 2.7 times the CPU
    time at 300 sites × 4,000 draws and 3.2 times at 30,000 sites; with its `loo`, 3.7 and 4.8.
    It also raises on a flat tail, which a site whose likelihood is saturated has.

    The tail is fitted as in Zhang & Stephens (2009, Technometrics 51:316).
    """
    draws = log_likelihood.shape[1]
    size = int(3 * np.sqrt(draws / r_eff)) if draws * r_eff > 225 else draws // 5
    ordered = np.partition(log_likelihood, size, axis=1)
    lowest = ordered[:, :size].min(axis=1, keepdims=True)
    log_tail = np.sort(lowest - ordered[:, :size], axis=1)
    body = np.exp(lowest - ordered[:, size:])
    excess = np.exp(log_tail) - body[:, :1]
    quartile, count = excess[:, [int(size / 4 - 0.5)]], 30 + int(np.sqrt(size))
    with np.errstate(all="ignore"):
        rates = (np.sqrt(count / (np.arange(count) + 0.5)) - 1) / (3 * quartile)
        rates -= 1 / excess[:, -1:]
        shapes = np.column_stack([np.log1p(r[:, None] * excess).mean(axis=1) for r in rates.T])
        weights = softmax(size * (np.log(rates / shapes) - shapes), axis=1)
        rate = (weights * rates).sum(axis=1, keepdims=True)
        shape = np.log1p(rate * excess).mean(axis=1, keepdims=True)
        k = (size * shape + 5) / (size + 10)
        growth = np.expm1(-k * np.log1p(-(np.arange(size) + 0.5) / size)) / k
        smooth = np.minimum(np.log(body[:, :1] + shape / rate * growth), 0)
    fitted = (quartile > excess[:, :1]) & np.isfinite(smooth).all(axis=1, keepdims=True)
    smooth = np.where(fitted, smooth, log_tail)
    # Outside the tail, weight × likelihood is the same in every draw.
    above = np.logaddexp(np.log(draws - size), log_sum(smooth - log_tail, 1))
    elpd = lowest[:, 0] + above - np.log(body.sum(axis=1) + np.exp(smooth).sum(axis=1))
    # A tail that has no fit is harmless only if all weights are alike.
    k = np.where(fitted[:, 0], k[:, 0], np.where(body.min(axis=1) > 0.999, 0, np.inf))
    return np.column_stack([elpd, k, log_mean(log_likelihood)])
