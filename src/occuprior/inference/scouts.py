"""A check on the search: is there posterior mass where the proposal hardly ever goes?

Chains that share a proposal agree with each other whatever it misses. Scouts are independent
Metropolis walkers on the posterior itself. They are neither tempered nor resampled, and learn
nothing from the proposal, so a part is found by the size of its basin and not by its mass on the
way from the prior.
"""

import numpy as np

from occuprior.arrays import Array
from occuprior.inference.mixture import Mixture, fit_evenly
from occuprior.inference.moves import Particles
from occuprior.inference.space import Space
from occuprior.inference.tempering import temper

RARE = 30  # times less often than the posterior, for the proposal to be said to miss a place
NEGLIGIBLE = 0.005  # of the posterior
_SURVEYORS = 300  # particles that measure what the scouts have found


def _walk(walkers: Particles, steps: int) -> Array:
    """Alternate rescaling with local steps of each walker's own size. Return the second half."""
    count, fixed, rng = len(walkers.points), walkers.space.fixed, walkers.rng
    lengths, seen = np.full((count, 1), 0.5 / np.sqrt(fixed)), []
    for step in range(steps):
        if step % 2 == 0:
            walkers.rescaling_step()
        elif fixed < walkers.space.size and step % 8 == 1:
            walkers.hmc_step(walkers.start)
        else:
            proposed = walkers.points.copy()
            proposed[:, :fixed] += lengths * rng.standard_normal((count, fixed))
            lengths *= np.where(walkers.accept(proposed, 0.0), 1.6, 0.8)[:, None]
        if 2 * step >= steps and (steps - step) % (1 + steps // 16) == 0:
            seen.append(walkers.points.copy())
    return np.vstack([*seen, walkers.points])


def find_missed_mass(
    space: Space,
    proposal: Mixture,
    draws: Array,
    log_density: Array,
    log_evidence: float,
    thorough: bool,
    rng: np.random.Generator,
) -> Mixture | None:
    """Return a mixture on the mass that the draws lack, or None if the scouts find none.

    Some scouts start from the draws, to follow their tails, and the rest from logits of any size.
    """
    log_weights = log_density - proposal.logpdf(draws)
    ceiling = max(np.quantile(log_weights, 1 - NEGLIGIBLE), log_evidence + np.log(RARE))
    # The space makes parts of like size, so one of far lower density than the draws has no mass.
    floor = np.quantile(log_density, 0.01) - 5 - space.fixed

    def log_missed(points: Array) -> Array:
        values = space.log_density(points)
        with np.errstate(all="ignore"):
            missed = (values - proposal.logpdf(points) > ceiling) & (values > floor)
        return np.where(missed, values, -np.inf)

    count = 128 if thorough else 32
    steps = 30 + 10 * space.fixed if thorough else 50 if space.wide.any() else 8
    starts = np.vstack([draws[rng.choice(len(draws), count)], space.draw_diffuse(count, rng)])
    scouts = Particles(space, proposal, rng, starts, power=1, fitted_start=True)
    seen = _walk(scouts, steps) if thorough else _walk(scouts, steps)[-len(starts) :]
    found = seen[np.isfinite(log_missed(seen))]
    if not len(found):
        return None

    # A scout may sit on a peak with no mass, so what they found is mapped and weighed.
    starts = found[rng.choice(len(found), _SURVEYORS)]
    surveyors = Particles(space, proposal, rng, starts, 1, True, log_missed)
    sketch = fit_evenly(_walk(surveyors, 16), 0.5, space.fixed, rng)
    surveyors = Particles(space, sketch, rng, sketch.draw(2 * _SURVEYORS, rng), 0, True, log_missed)
    if not np.isfinite(surveyors.log_ratio).any():
        return None
    log_mass = temper(surveyors, None, False, 2, lambda _: None).log_evidence
    if np.exp(log_mass - log_evidence) < np.mean(log_weights > ceiling) + NEGLIGIBLE:
        return None
    return Mixture.blend((1, fit_evenly(surveyors.points, 1, space.fixed, rng)), (1, sketch))
