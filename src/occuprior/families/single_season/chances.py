"""The single-season probabilities that checks and residuals are built on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from occuprior.arrays import Array
from occuprior.design import ModelData
from occuprior.families.checks import ByRow


def _log_probability(logits: Array) -> Array:
    """Return log expit, in a third of SciPy's time."""
    tail = np.minimum(np.abs(logits), 600)  # underflow is slow
    np.log1p(np.exp(np.negative(tail, out=tail), out=tail), out=tail)
    return np.subtract(np.minimum(logits, 0), tail, out=tail)


@dataclass(frozen=True, eq=False)
class Chances:
    """The model's probabilities in a few draws, each shaped (draw, site) or (draw, visit made)."""

    data: ModelData
    predictors: ByRow

    @cached_property
    def starts(self) -> Array:
        """The position of each site's first visit."""
        return np.flatnonzero(np.diff(self.data.visit_site, prepend=-1))

    def per_site(self, values: Array) -> Array:
        """Add up the visits of each site."""
        return np.add.reduceat(values, self.starts, axis=-1, dtype=float)

    def per_visit(self, values: Array) -> Array:
        """Repeat each site's value for its visits."""
        return np.take(values, self.data.visit_site, axis=-1)

    @property
    def logit_psi(self) -> Array:
        return self.predictors["occupancy"]

    @property
    def logit_p(self) -> Array:
        return self.predictors["detection"]

    @cached_property
    def log_psi(self) -> Array:
        return _log_probability(self.logit_psi)

    @cached_property
    def _log_miss(self) -> Array:
        return _log_probability(-self.logit_p)

    @cached_property
    def p(self) -> Array:
        return -np.expm1(self._log_miss)

    @cached_property
    def log_overlooked(self) -> Array:
        """Log P(occupied, and missed on every visit)."""
        return self.log_psi + self.per_site(self._log_miss)

    @cached_property
    def log_blank(self) -> Array:
        """Log P(no detection)."""
        absent = self.log_psi - self.logit_psi
        return absent - _log_probability(absent - self.log_overlooked)

    @cached_property
    def occupied(self) -> Array:
        """P(z = 1), given the visits in the likelihood."""
        seen = self.per_site(self.data.y) > 0
        return np.where(seen, 1.0, np.exp(self.log_overlooked - self.log_blank))

    def replicate(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return new histories, and those that there would be if every site were occupied."""
        if_occupied = rng.random(self.p.shape) < self.p
        occupied = rng.random(self.log_psi.shape) < np.exp(self.log_psi)
        return if_occupied & self.per_visit(occupied), if_occupied
