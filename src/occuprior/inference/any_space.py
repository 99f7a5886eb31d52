"""Make the `Space` of any model from its graph and from draws of its priors."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Ordered, ZeroSumTransform
from pymc.logprob.transforms import ChainedTransform, SimplexTransform

from occuprior.arrays import Array
from occuprior.errors import OccupriorError, listing
from occuprior.inference.any_density import AnyDensity, AnyGraphs
from occuprior.inference.blocks import find_layout
from occuprior.inference.space import Space
from occuprior.inference.transforms import choose_transforms

MOST_COEFFICIENTS = 60  # parameters other than random effects; the search grows steeply with them
_STARTS = 8


def _forward(rv: Any, transform: Any) -> Any:
    """Return a variable on the scale of its transform. Draws ignore an ordering, so sort them."""
    steps = transform.transform_list if isinstance(transform, ChainedTransform) else [transform]
    value = rv
    for step in filter(None, steps):
        if isinstance(step, Ordered):
            value = pt.sort(abs(value) if step.positive else value, axis=-1)
            value = value if step.ascending else value[..., ::-1]
        value = step.forward(value, *rv.owner.inputs)
    return value


def _mended(draws: Array) -> Array:
    """Replace the draws that overflowed or that a transform excludes, a column at a time."""
    rng, draws = np.random.default_rng(0), draws.copy()
    for column in draws.T:
        lost = ~(np.abs(column) < 1e100)
        others = column[~lost] if (~lost).sum() >= 20 else rng.standard_normal(len(column))
        column[lost] = rng.choice(others, lost.sum())
    return draws


class ModelSpace:
    """A model made ready for the sampler, with hierarchical priors non-centred unless `centred`."""

    def __init__(
        self, model: pm.Model, prior_draws: Mapping[str, Array], centred: Collection[str] = ()
    ) -> None:
        self.model, self._prior_draws = model, prior_draws
        self.transforms = choose_transforms(model, prior_draws, centred)
        shapes = {name: draws.shape[1:] for name, draws in prior_draws.items()}
        self.natural = AnyGraphs(model, shapes, dict.fromkeys(shapes))

        forward = [_forward(rv, self.transforms[rv.name]) for rv in model.free_RVs]
        parts = self.natural.graph_of(forward)(list(prior_draws.values()), {})
        shapes = {name: part.shape[1:] for name, part in zip(shapes, parts, strict=True)}
        self.graphs = graphs = AnyGraphs(model, shapes, self.transforms)
        pool = _mended(np.hstack([part.reshape(len(part), -1) for part in parts]))
        if (constant := np.ptp(pool, axis=0) == 0).any():
            raise OccupriorError(
                f"The prior of {listing(self.names(np.flatnonzero(constant)))} allows only one "
                "value in some direction. Write what is known as a constant."
            )

        layout = find_layout(graphs, self.natural, pool)
        if layout.fixed > MOST_COEFFICIENTS:
            raise OccupriorError(
                f"op.sample takes up to {MOST_COEFFICIENTS} parameters beside random effects, and "
                f"the model has {layout.fixed:,}. Give those that are alike a hierarchical prior, "
                "or use pm.sample with priors of moderate width."
            )
        self._grams = layout.grams
        self.density = AnyDensity(
            graphs=graphs,
            order=layout.order,
            fixed=layout.fixed,
            pool=pool[:, layout.order],
            batch=min(graphs.batch_for(g, pool[0]) for g in (graphs.prior, graphs.likelihood)),
        )
        self.space = Space(self.density, self._grams)

    def names(self, coordinates: Array) -> list[str]:
        """Name the variables that hold some coordinates, counted in the graphs' own order."""
        return [
            name
            for name, place in self.graphs.places.items()
            if ((coordinates >= place.start) & (coordinates < place.stop)).any()
        ]

    @cached_property
    def starts(self) -> Array:
        """Whitened coefficients from which to look for modes: near 0, and spread about it."""
        spread = np.random.default_rng(0).normal(0, 1.5, (_STARTS, self.space.fixed))
        spread[0] = 0
        return spread / np.sqrt(max(1, self.space.fixed / 6))

    def prior_space(self) -> Space | None:
        """Return the space of the prior alone, unless its density is known to integrate to 1.

        An ordering, or a transform that cuts off part of a prior, leaves it with less.
        """
        for rv in self.model.free_RVs:
            transform = self.model.rvs_to_transforms[rv]
            if transform is not None and not self._keeps_mass(rv, transform):
                return Space(replace(self.density, prior_only=True), self._grams)
        return None

    def _keeps_mass(self, rv: Any, transform: Any) -> bool:
        if transform.ndim_supp != 0:
            return (
                isinstance(rv.owner.op, pm.Dirichlet) and isinstance(transform, SimplexTransform)
            ) or (
                isinstance(rv.owner.op, pm.ZeroSumNormal)
                and isinstance(transform, ZeroSumTransform)
            )
        draws = list(self._prior_draws.values())
        images = self.natural.graph_of([transform.forward(rv, *rv.owner.inputs)])(draws, {})[0]
        return not np.isnan(images).any()
