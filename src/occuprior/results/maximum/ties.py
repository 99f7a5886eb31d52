"""Other points where the likelihood is as high as at the MLE, which show what it leaves open.

Curvature cannot tell. It is 0 both where ψ must be 0, and where ψ may be anything because p is 0.
"""

import numpy as np

from occuprior.arrays import Array
from occuprior.inference.maximum import Maximum
from occuprior.inference.optimiser import Objective, climb

_STARTS = 4
_AS_HIGH = 1e-4  # log likelihood units


def find_ties(objective: Objective, best: Maximum, blocks: list[Array]) -> Array:
    """Climb again from other places along the flat directions. Returns points by row."""
    if not best.flat.size:
        return np.empty((0, len(best.point)))
    along, rng = best.flat @ best.flat.T, np.random.default_rng(0)

    def fresh() -> Array:
        return best.point + (1.5 * rng.standard_normal((_STARTS, len(along))) - best.point) @ along

    def tied(starts: Array) -> Array:
        found = climb(objective, starts, 1e-9, 150 + 10 * len(along), np.inf)
        return found.points[found.values > best.value - _AS_HIGH]

    first = tied(fresh())
    # With one submodel further out on its boundary, the others may be free to stay anywhere.
    far = np.resize(np.vstack([best.point, first]), (_STARTS, len(along)))
    far += 2 * far @ along
    mixed = [np.where(kept, far, fresh()) for kept in blocks]
    return np.vstack([first, tied(np.vstack(mixed))])
