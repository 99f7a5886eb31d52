"""Other points where the likelihood is as high as at the MLE, which show what it leaves open.

Curvature cannot tell. It is 0 both where ψ must be 0, and where ψ may be anything because p is 0.
"""

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from occuprior.design import Rows
from occuprior.inference.maximum import Maximum
from occuprior.inference.optimiser import climb
from occuprior.results.draws import Array

if TYPE_CHECKING:
    from occuprior.model import OccupancyModel

_STARTS = 4
_AS_HIGH = 1e-4  # log likelihood units
_SAME = 0.01  # probabilities


def find_ties(model: "OccupancyModel", best: Maximum, inverse: Array) -> Array:
    """Climb again from other places along the flat directions. Returns coefficients by row."""
    if not best.flat.size:
        return np.empty((0, len(inverse)))
    along, rng = best.flat @ best.flat.T, np.random.default_rng(0)

    def objective(points: Array) -> tuple[Array, Array]:
        value, gradient = model._space.density.log_likelihood_and_gradient(points @ inverse.T)
        return value, gradient @ inverse

    def fresh() -> Array:
        return best.point + (1.5 * rng.standard_normal((_STARTS, len(along))) - best.point) @ along

    def tied(starts: Array) -> Array:
        found = climb(objective, starts, 1e-9, 150 + 10 * len(along), np.inf)
        return found.points[found.values > best.value - _AS_HIGH]

    first = tied(fresh())
    # With one submodel further out on its boundary, the other may be free to stay anywhere.
    far = np.resize(np.vstack([best.point, first]), (_STARTS, len(along)))
    far += 2 * far @ along
    mixed = [np.where(model._space.block == kept, far, fresh()) for kept in (0, 1)]
    return np.vstack([first, tied(np.vstack(mixed))]) @ inverse.T


def disputed(rows: Rows, points: Array) -> Array:
    """Mark the rows whose probability differs among equally good coefficients."""
    return np.ptp(expit(points @ rows.values.T + rows.offset), axis=0) > _SAME
