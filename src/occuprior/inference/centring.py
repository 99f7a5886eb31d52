"""Decide which hierarchical variables to sample centred, from a short pilot run.

Non-centred effects have no funnel, but lie on a thin curved ridge once the data pin them down.
Centred effects suit that case, and there the neck of the funnel holds no mass.
"""

import numpy as np

from occuprior.inference.any_space import ModelSpace
from occuprior.inference.mixture import fit_evenly
from occuprior.inference.moves import Particles
from occuprior.inference.tempering import temper
from occuprior.inference.transforms import Standardised

PINNED = 2.0  # times the prior's precision, which the data must give the typical effect
_NECK = 0.02  # of the pilot's particles may fall short of that
_PARTICLES = 200
_STEP = 1e-4


def pinned_by_data(ready: ModelSpace, rng: np.random.Generator) -> list[str]:
    """Name the variables that `ready` has non-centred, and that would be better centred."""
    names = [name for name, each in ready.transforms.items() if isinstance(each, Standardised)]
    if not names:
        return []
    space, density = ready.space, ready.density
    start = fit_evenly(space.draw_diffuse(_PARTICLES, rng), 0.25, space.fixed, rng)
    particles = Particles(space, start, rng, start.draw(_PARTICLES, rng))
    temper(particles, None, False, 2, lambda _: None)
    points = space.leave(particles.points)[0]
    gradient = density.log_likelihood_and_gradient(points)[1]

    def is_pinned(name: str) -> bool:
        place = ready.graphs.places[name]
        own = (density.order >= place.start) & (density.order < place.stop)
        # Random signs give the Hessian's diagonal from one more gradient, on average.
        signs = rng.choice([-1, 1], points.shape) * own
        moved = density.log_likelihood_and_gradient(points + _STEP * signs)[1]
        information = ((gradient - moved) * signs / _STEP)[:, own]
        return bool(np.quantile(np.median(information, axis=1), _NECK) > PINNED)

    return list(filter(is_pinned, names))
