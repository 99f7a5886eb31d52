"""Random intercepts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import add
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from occuprior.arrays import Array
from occuprior.errors import OccupriorError
from occuprior.formula import Rows
from occuprior.priors import Normal
from occuprior.priors.variables import AboveZero, add_vector
from occuprior.terms.base import (
    PriorDraws,
    SubmodelPriors,
    Term,
    Unseen,
    Variable,
    latin_hypercube,
)


class NonCentred(Transform):
    """Sample Normal effects as multiples of their SD, while the variable holds the effects."""

    name = "noncentred"
    ndim_supp = 0

    def forward(self, value: Any, *inputs: Any) -> Any:
        return value / inputs[-1]

    def backward(self, value: Any, *inputs: Any) -> Any:
        return value * inputs[-1]

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.log(inputs[-1])


@dataclass(frozen=True)
class GroupIntercepts(Term):
    """A Normal effect for each level of each grouping, with an SD for each grouping."""

    counts: tuple[int, ...]
    levels: Mapping[str, tuple[str, ...]] = field(compare=False)

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        name = self.submodel
        labels = [f"{grouping}[{level}]" for grouping, own in self.levels.items() for level in own]
        return (
            Variable(f"{name}_sd", f"{name}_grouping", list(self.levels), "scale"),
            Variable(f"{name}_effect", f"{name}_level", labels, "effect"),
        )

    def add_to_model(self, priors: SubmodelPriors, labelled: bool) -> Any:
        scales, effects = self.variables
        positive = tuple(map(AboveZero, priors.scales))
        sd = add_vector(positive, scales.name, scales.dim if labelled else None)
        return pm.Normal(
            effects.name,
            sigma=sd[np.repeat(np.arange(len(self.counts)), self.counts)],
            shape=self.size,
            dims=effects.dim if labelled else None,
            default_transform=NonCentred(),
        )

    def positions(self, rows: Rows) -> Array:
        """Return the place among the effects of each row's level, by (row, grouping)."""
        groups = rows.groups
        if groups.shape[1] != len(self.counts) or ((groups < 0) | (groups >= self.counts)).any():
            raise OccupriorError(
                "The rows have a group for which the design has no random intercept. "
                "Carry a model to other data with model.with_survey(survey)."
            )
        return groups + np.cumsum(self.counts) - self.counts

    def share(self, coefficients: Any, rows: Rows) -> Any:
        return reduce(add, (coefficients[column] for column in self.positions(rows).T))

    def predict(self, coefficients: Array, rows: Rows, unseen: Unseen) -> Array:
        total = np.zeros((1, 1))
        by_grouping = np.split(coefficients, np.cumsum(self.counts)[:-1])
        for j, (grouping, effects) in enumerate(zip(self.levels, by_grouping, strict=True)):
            if grouping not in unseen.typical:
                codes = rows.groups[:, j]
                added = effects.take(codes, axis=0, mode="clip")
                for i in np.flatnonzero(codes >= len(effects)):
                    added[i] = unseen.effect(j, codes[i])
                total = np.add(added, total, out=added)
        return total

    def draw_prior(
        self, priors: SubmodelPriors, size: int, rng: np.random.Generator
    ) -> Mapping[str, Array]:
        scales, effects = self.variables
        sd = latin_hypercube(list(map(AboveZero, priors.scales)), size, rng)
        return {scales.name: sd, effects.name: rng.normal(0, sd.repeat(self.counts, axis=1))}

    def prior_share(self, priors: SubmodelPriors, rows: Rows, draws: PriorDraws) -> Array:
        total = np.zeros(1)
        for j, prior in enumerate(priors.scales):
            sd, scores = draws(AboveZero(prior)), draws(Normal(0, 1))
            # Each group reads the same Normal scores from a place of its own.
            place = np.arange(scores.size).reshape(sd.shape)[:, None] + 67 * rows.groups[..., [j]]
            total = total + sd[:, None] * scores.take(place % scores.size)
        return total
