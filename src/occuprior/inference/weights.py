"""Arithmetic on importance weights."""

import numpy as np
from scipy.optimize import brentq

from occuprior.arrays import Array


def normalised(log_weights: Array) -> Array:
    """Return weights that sum to 1 along the first axis."""
    weights = np.exp(log_weights - log_weights.max(axis=0))
    return weights / weights.sum(axis=0)


def effective_size(weights: Array) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def resample(weights: Array, size: int, rng: np.random.Generator) -> Array:
    """Resample systematically. Copies come out side by side, where ArviZ's ESS sees them."""
    ends = np.cumsum(weights)
    picks = np.searchsorted(ends, (np.arange(size) + rng.random()) * (ends[-1] / size), "right")
    return np.minimum(picks, len(weights) - 1)


def power_for(log_weights: Array, size: float, most: float = 1.0) -> float:
    """Return the highest power of the weights, up to `most`, that leaves this effective size."""
    finite = log_weights[np.isfinite(log_weights)]
    finite, size = finite - finite.max(), min(size, 0.9 * len(finite))

    def excess(log_power: float) -> float:
        return effective_size(np.exp(np.exp(log_power) * finite)) - size

    if len(finite) < 2 or excess(np.log(most)) >= 0:
        return most
    return float(np.exp(brentq(excess, np.log(1e-3 / -finite.min()), np.log(most), xtol=0.03)))
