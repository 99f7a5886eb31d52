"""The occupancy model as a `pm.Model`: one for users to extend, and its twin that `fit` runs."""

from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from occuprior.design import Design, ModelData, Rows
from occuprior.design.assignment import SUBMODELS, SubmodelPriors
from occuprior.errors import PriorError
from occuprior.inference.density import Density, ModelGraphs
from occuprior.inference.space import Space
from occuprior.likelihood.distribution import Occupancy
from occuprior.likelihood.op import FusedLikelihood
from occuprior.likelihood.packing import Packed, effect_positions
from occuprior.priors import Prior
from occuprior.priors.variables import AboveZero, add_vector
from occuprior.results.parameters import coordinates
from occuprior.starts import grams
from occuprior.survey import Survey


class _Submodel(NamedTuple):
    name: str
    coefficients: tuple[Prior, ...]
    scales: tuple[Prior, ...]
    levels: tuple[int, ...]  # of each grouping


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


def _outlines(data: ModelData, priors: Mapping[str, SubmodelPriors]) -> tuple[_Submodel, ...]:
    return tuple(
        _Submodel(
            name,
            priors[name].coefficients,
            tuple(map(AboveZero, priors[name].scales)),
            tuple(map(len, getattr(data, name).random.values())),
        )
        for name in SUBMODELS
    )


def _parameters(submodel: _Submodel, named: bool) -> Any:
    """Add the priors to the enclosing model; return the coefficients followed by the effects."""
    name = submodel.name

    def dims(kind: str) -> str | None:
        return f"{name}_{kind}" if named else None

    coefficients = add_vector(submodel.coefficients, f"{name}_coef", dims("term"))
    if not submodel.levels:
        return coefficients
    sd = add_vector(submodel.scales, f"{name}_sd", dims("grouping"))
    grouping = np.repeat(np.arange(len(submodel.levels)), submodel.levels)
    effects = pm.Normal(
        f"{name}_effect",
        sigma=sd[grouping],
        shape=len(grouping),
        dims=dims("level"),
        default_transform=NonCentred(),
    )
    return pt.concatenate([coefficients, effects])


def _draw_prior(
    submodels: tuple[_Submodel, ...], size: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Draw a Latin hypercube, whose quantiles are the priors' own."""
    levels = (np.arange(size) + 0.5) / size

    def columns(priors: tuple[Prior, ...]) -> np.ndarray:
        quantiles = {prior: prior.ppf(levels) for prior in set(priors)}
        return np.column_stack([rng.permutation(quantiles[prior]) for prior in priors])

    draws = {}
    for name, coefficients, scales, counts in submodels:
        draws[f"{name}_coef"] = columns(coefficients)
        if scales:
            sd = draws[f"{name}_sd"] = columns(scales)
            draws[f"{name}_effect"] = rng.normal(0, sd.repeat(counts, axis=1))
    return draws


def _logits(design: Design, rows: Rows, coefficients: Any) -> Any:
    logits = pt.dot(rows.values, coefficients[: len(design.terms)]) + rows.offset
    for positions in effect_positions(rows, map(len, design.random.values())).T:
        logits += coefficients[positions]
    return logits


def open_model(survey: Survey, data: ModelData, priors: Mapping[str, SubmodelPriors]) -> pm.Model:
    """Build the model from ordinary tensors, with the histories as an observed variable."""
    coords = coordinates(data) | {"site": survey.sites[data.sites], "visit": survey.visits}
    shape = len(data.sites), len(survey.visits)
    y, row = np.full(shape, np.nan), np.zeros(shape, np.int64)
    y[data.visit_site, data.visit_column] = data.y
    row[data.visit_site, data.visit_column] = np.arange(len(data.y))
    with pm.Model(coords={name: list(labels) for name, labels in coords.items()}) as model:
        occupancy, detection = (_parameters(each, True) for each in _outlines(data, priors))
        Occupancy(
            "y",
            logit_psi=_logits(data.occupancy, data.occupancy_rows, occupancy),
            logit_p=_logits(data.detection, data.detection_rows, detection)[row],
            observed=y,
            dims=("site", "visit"),
        )
    return model


@lru_cache(maxsize=64)
def _graphs(submodels: tuple[_Submodel, ...], layout: tuple[tuple[str, int], ...]) -> ModelGraphs:
    """Build the fused model. It holds no data, so surveys with the same priors share it."""
    with pm.Model(model=None) as model:
        packed = [
            pytensor.shared(np.zeros((2,) * ndim, dtype), name=name)
            for name, (dtype, ndim) in zip(Packed._fields, layout, strict=True)
        ]
        vectors = (_parameters(submodel, False) for submodel in submodels)
        pm.Potential("y", FusedLikelihood()(*vectors, *packed)[0])
    shapes = {f"{s.name}_coef": (len(s.coefficients),) for s in submodels}
    coefficients = list(shapes)
    shapes |= {f"{s.name}_sd": (len(s.scales),) for s in submodels if s.scales}
    shapes |= {f"{s.name}_effect": (sum(s.levels),) for s in submodels if s.scales}
    return ModelGraphs(model, shapes, untransformed=coefficients, stable=True)


def refuse_overflow(priors: Mapping[str, SubmodelPriors]) -> None:
    """Refuse priors whose draws no sampler could hold in floating point."""
    for prior in {p for each in priors.values() for p in (*each.coefficients, *each.scales)}:
        if not (np.abs(prior.ppf([1e-9, 1 - 1e-9])) < 1e120).all():
            raise PriorError(
                f"{prior} puts real mass on logits beyond 1e120, which overflow. "
                "Use a prior with lighter tails."
            )


def fused_space(data: ModelData, packed: Packed, priors: Mapping[str, SubmodelPriors]) -> Space:
    """Return the same priors with the fused likelihood, ready for the samplers."""
    outlines = _outlines(data, priors)
    layout = tuple((array.dtype.name, array.ndim) for array in packed)
    density = Density(_graphs(outlines, layout), packed._asdict(), partial(_draw_prior, outlines))
    return Space(density, grams(data) + [np.eye(1) for each in outlines for _ in each.scales])
