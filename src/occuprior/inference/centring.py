"""Decide which hierarchical variables to sample centred, and which cannot be trusted so.

Non-centred effects have no funnel, but lie on a thin curved ridge once the data pin them down.
Centred effects suit that case, and there the neck of the funnel holds no mass.
"""

import numpy as np

from occuprior.arrays import Array
from occuprior.inference.any_space import ModelSpace
from occuprior.inference.mixture import fit_evenly
from occuprior.inference.moves import Particles
from occuprior.inference.tempering import temper
from occuprior.inference.transforms import Standardised, may_have_funnel

PINNED = 2.0  # times the prior's precision, which the data must give the typical effect
_NECK = 0.005  # of the posterior may fall short of that
_PARTICLES = 200
_STEP = 1e-4


def _information(
    ready: ModelSpace, name: str, points: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return, at each point, the prior's and the data's precision for a typical element."""
    place, density = ready.graphs.places[name], ready.density
    own = (density.order >= place.start) & (density.order < place.stop)
    # Random signs give the Hessian's diagonal from one more gradient, on average.
    steps = _STEP * rng.choice([-1, 1], points.shape) * own
    prior, data = (
        np.median(((f(points)[1] - f(points + steps)[1]) * steps)[:, own], axis=1) / _STEP**2
        for f in (density.log_prior_and_gradient, density.log_likelihood_and_gradient)
    )
    return prior, data


def pinned_by_data(ready: ModelSpace, rng: np.random.Generator) -> list[str]:
    """Name the variables that `ready` has non-centred, and that would be better centred.

    A short pilot run shows where the posterior lies.
    """
    names = [name for name, each in ready.transforms.items() if isinstance(each, Standardised)]
    if not names:
        return []
    space = ready.space
    start = fit_evenly(space.draw_diffuse(_PARTICLES, rng), 0.25, space.fixed, rng)
    particles = Particles(space, start, rng, start.draw(_PARTICLES, rng))
    temper(particles, None, False, 2, lambda _: None)
    points = space.leave(particles.points)[0]
    # Non-centred, the prior's precision is about 1.
    least = {name: np.quantile(_information(ready, name, points, rng)[1], _NECK) for name in names}
    return [name for name in names if least[name] > PINNED]


def open_funnels(ready: ModelSpace, points: Array, rng: np.random.Generator) -> list[str]:
    """Name the variables that had to stay centred, although the data do not pin them down.

    Every chain misses the neck of such a funnel alike, so no other diagnostic shows it.
    """
    points, found = points[:: 1 + len(points) // 1000], []
    for rv in ready.model.free_RVs:
        if may_have_funnel(ready.model, rv):
            prior, data = _information(ready, rv.name, points, rng)
            if np.mean(data <= PINNED * np.abs(prior)) > _NECK:
                found.append(rv.name)
    return found
