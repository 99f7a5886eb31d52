"""Importance sampling from a mixture, continued until resampling barely repeats a draw."""

from typing import NamedTuple

import numpy as np

from occuprior.arrays import Array, log_sum
from occuprior.inference.mixture import Mixture, fit_mixture
from occuprior.inference.space import Space
from occuprior.inference.weights import (
    effective_size,
    normalised,
    power_for,
    resample,
)

MOST_REPEATS = 3  # of any one draw, in a chain of 1,000
MEAN_REPEATS = 1.15  # copies of the typical draw: the number of draws over their ESS


class Chain(NamedTuple):
    """The draws of one independent run, and its estimate of the marginal likelihood."""

    points: Array
    log_density: Array
    log_evidence: float
    evidence_error: float
    mixed: bool = True  # whether particles crossed freely between the parts of the posterior


class Weighted(NamedTuple):
    """Points drawn from a proposal."""

    points: Array
    log_density: Array
    log_weights: Array


def guarded(mixture: Mixture) -> Mixture:
    """Add heavy tails, without which the weights may have no variance."""
    return Mixture.blend((0.9, mixture), (0.1, mixture.widened(1.3, 4.0)))


def propose(space: Space, proposal: Mixture, size: int, rng: np.random.Generator) -> Weighted:
    points = proposal.draw(size, rng)
    log_density = space.log_density(points)
    return Weighted(points, log_density, log_density - proposal.logpdf(points))


def cost(log_weights: Array, draws: int) -> float:
    """Return how many proposals with such weights make resampling repeat few draws."""
    if not np.isfinite(log_weights.max()):
        return np.inf
    weights, draws = normalised(log_weights), max(draws, 1000)
    needed = max(draws, len(weights) * weights.max() * 1000 / MOST_REPEATS)
    while True:
        copies = weights * (draws * len(weights) / needed)
        fraction = copies - np.floor(copies)
        if (copies @ copies + fraction @ (1 - fraction)) / copies.sum() <= MEAN_REPEATS:
            return needed
        needed *= 1.15


def refitted(
    space: Space, proposal: Mixture, sample: Weighted, rng: np.random.Generator
) -> Mixture:
    """Move a proposal towards the posterior, as far as its own weighted points show the way."""
    # Flattened weights keep the fit from collapsing on a few points.
    power = power_for(sample.log_weights, max(0.15 * len(sample.points), 300))
    weights = normalised(power * sample.log_weights)
    fitted = fit_mixture(sample.points, weights, effective_size(weights), space.fixed, rng)
    return Mixture.blend((0.75, fitted), (0.25, proposal))


def importance_chain(
    space: Space, proposal: Mixture, draws: int, least: int, most: float, rng: np.random.Generator
) -> Chain | None:
    """Resample from `least` proposals or more. Give up if that needs over `most` for each draw."""
    batch = max(draws, 1000)
    sample = propose(space, proposal, max(batch, least), rng)
    while (needed := cost(sample.log_weights, draws)) > len(sample.points):
        if needed > most * batch:
            return None
        more = propose(space, proposal, int(1.08 * needed) - len(sample.points), rng)
        sample = Weighted(*map(np.concatenate, zip(sample, more, strict=True)))
    weights = normalised(sample.log_weights)
    picks = resample(weights, draws, rng)
    return Chain(
        sample.points[picks],
        sample.log_density[picks],
        float(log_sum(sample.log_weights)) - np.log(len(weights)),
        np.sqrt(max(0, 1 / effective_size(weights) - 1 / len(weights))),
    )
