"""The Beta distribution as a function of the logit, where SciPy's underflows."""

from typing import Any

import numpy as np
from scipy.special import betainc, betaincc, betaln, expit

from occuprior.priors.base import Array


def log_kernel(x: Any, a: Any, b: Any, xp: Any = np) -> Any:
    """Return log(θ^a (1 − θ)^b) at x = logit θ.

    Parameters
    ----------
    x, a, b : array or tensor
    xp : module
        NumPy or `pytensor.tensor`.

    Returns
    -------
    array or tensor
    """
    negative = x < 0
    # `where` instead of `abs` keeps the second derivative right at 0 too.
    below = xp.where(negative, x, -x)
    return xp.where(negative, a, b) * below - (a + b) * xp.log1p(xp.exp(below))


def _far_tail(x: Array, a: float, b: float) -> Array:
    """Return the log CDF far below the mean, by the continued fraction of DLMF 8.17.22."""
    p, fraction = expit(x), np.ones_like(x)
    for m in range(20, -1, -1):
        even = (m + 1) * (b - m - 1) / ((a + 2 * m + 1) * (a + 2 * m + 2))
        odd = -(a + m) * (a + b + m) / ((a + 2 * m) * (a + 2 * m + 1))
        fraction = 1 + odd * p / (1 + even * p / fraction)
    return log_kernel(x, a, b) - betaln(a, b) - np.log(a * fraction)


def beta_logcdf(x: Array, a: float, b: float) -> Array:
    """Return log P(logit θ < x) for θ ~ Beta(a, b).

    Parameters
    ----------
    x : ndarray
    a, b : float

    Returns
    -------
    ndarray
    """
    x = np.asarray(x)
    low, nearer_end = x < 0, expit(-np.abs(x))
    result = np.empty(x.shape)
    result[low] = np.log(betainc(a, b, nearer_end[low]))
    result[~low] = np.log(betaincc(b, a, nearer_end[~low]))
    if (tiny := (result < -600) | (x < -600)).any():
        result[tiny] = _far_tail(x[tiny], a, b)
    if (high := x > 600).any():
        result[high] = np.log(-np.expm1(_far_tail(-x[high], b, a)))
    return result
