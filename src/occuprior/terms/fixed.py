"""Fixed effects and offsets."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from occuprior.arrays import Array
from occuprior.formula import Rows
from occuprior.priors.variables import add_vector
from occuprior.terms.base import PriorDraws, SubmodelPriors, Term, Variable, latin_hypercube


@dataclass(frozen=True)
class Fixed(Term):
    """A coefficient for each column of the design matrix."""

    count: int
    labels: tuple[str, ...] = field(compare=False)

    @property
    def variables(self) -> tuple[Variable, ...]:
        name, dim = f"{self.submodel}_coef", f"{self.submodel}_term"
        return (Variable(name, dim, self.labels, "coefficient"),)

    def add_to_model(self, priors: SubmodelPriors, labelled: bool) -> Any:
        [variable] = self.variables
        return add_vector(priors.coefficients, variable.name, variable.dim if labelled else None)

    def share(self, coefficients: Any, rows: Rows) -> Any:
        return rows.values @ coefficients

    def draw_prior(
        self, priors: SubmodelPriors, size: int, rng: np.random.Generator
    ) -> Mapping[str, Array]:
        return {self.variables[0].name: latin_hypercube(priors.coefficients, size, rng)}

    def prior_share(self, priors: SubmodelPriors, rows: Rows, draws: PriorDraws) -> Array:
        return self.share(np.stack([draws(prior) for prior in priors.coefficients], 1), rows)


@dataclass(frozen=True)
class Offset(Term):
    """A known addend, with no coefficient."""

    def share(self, coefficients: Any, rows: Rows) -> Any:
        return rows.offset[..., None]

    def prior_share(self, priors: SubmodelPriors, rows: Rows, draws: PriorDraws) -> Array:
        return self.share(None, rows)
