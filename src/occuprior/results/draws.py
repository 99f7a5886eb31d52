"""Arithmetic on draws of the coefficients, in pieces that fit in memory."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Self

import numpy as np
import xarray as xr

from occuprior.design import ModelData, Rows
from occuprior.design.assignment import SUBMODELS
from occuprior.errors import OccupriorError
from occuprior.likelihood.kernel import evaluate
from occuprior.likelihood.packing import effect_positions
from occuprior.likelihood.simd import expit_in_place
from occuprior.results.parameters import design_of
from occuprior.threads import split

if TYPE_CHECKING:
    from occuprior.model import OccupancyModel

type Array = np.ndarray

CELLS = 1_000_000  # the size of one piece of a draws × rows array


def pieces(size: int, across: int, cells: int = CELLS) -> Iterator[slice]:
    """Cut `range(size)` so that a piece × `across` holds about `cells` numbers."""
    step = max(1, cells // max(across, 1))
    return (slice(start, min(start + step, size)) for start in range(0, size, step))


def some_sites(data: ModelData, sites: Array) -> ModelData:
    """Keep the sites at these positions, with every level and all scaling of the designs."""
    first = np.searchsorted(data.visit_site, sites)
    counts = np.searchsorted(data.visit_site, sites, "right") - first
    visits = np.arange(counts.sum()) + (first - np.cumsum(counts) + counts).repeat(counts)
    return replace(
        data,
        sites=data.sites[sites],
        occupancy_rows=data.occupancy_rows.take(sites),
        detection_rows=data.detection_rows.take(visits),
        visit_site=np.arange(len(sites)).repeat(counts),
        visit_column=data.visit_column[visits],
        y=data.y[visits],
    )


def interval_levels(level: float) -> tuple[float, float, float]:
    """Return the quantile levels of an equal-tailed interval, with the median between them."""
    if not isinstance(level, Real) or not 0 < level < 1:
        raise OccupriorError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    return (1 - level) / 2, 0.5, (1 + level) / 2


def summarise(draws: Array, level: float = 0.95) -> dict[str, Array]:
    """Return mean, sd, lower, median and upper along the first axis."""
    lower, median, upper = np.quantile(draws, interval_levels(level), axis=0)
    mean, sd = draws.mean(axis=0), draws.std(axis=0, ddof=min(1, len(draws) - 1))
    return {"mean": mean, "sd": sd, "lower": lower, "median": median, "upper": upper}


def to_probability(logits: Array) -> Array:
    """Apply the inverse logit, in place if the array allows. Several times faster than SciPy's."""
    logits = np.require(logits, float, ["C", "W"])
    expit_in_place(logits.reshape(-1))
    return logits


@dataclass(frozen=True, eq=False)
class Draws:
    """Coefficients with a row per draw: each submodel's terms, then its random intercepts.

    A single row serves for the MLE.
    """

    model: "OccupancyModel"
    coefficients: Mapping[str, Array]

    @classmethod
    def from_posterior(cls, model: "OccupancyModel", posterior: xr.Dataset) -> Self:
        """Join the chains end to end."""

        def joined(submodel: str) -> Array:
            names = (f"{submodel}_{kind}" for kind in ("coef", "effect"))
            values = np.concatenate([posterior[n].values for n in names if n in posterior], -1)
            return values.reshape(-1, values.shape[-1])

        return cls(model, {submodel: joined(submodel) for submodel in SUBMODELS})

    def __len__(self) -> int:
        return len(self.coefficients["occupancy"])

    @property
    def _both(self) -> tuple[Array, Array]:
        return self.coefficients["occupancy"], self.coefficients["detection"]

    def take(self, index: slice | Array) -> Self:
        """Return some of the draws."""
        return type(self)(self.model, {k: v[index] for k, v in self.coefficients.items()})

    def logits(self, submodel: str, rows: Rows | None = None) -> Array:
        """Return logits shaped (draw, row), by default for the rows in the likelihood.

        Every level of a random intercept in `rows` must be one that the model knows.
        """
        design, coefs = design_of(self.model.data, submodel), self.coefficients[submodel]
        rows = getattr(self.model.data, f"{submodel}_rows") if rows is None else rows
        logits = coefs[:, : len(design.terms)] @ rows.values.T
        if rows.offset.any():
            logits += rows.offset
        for positions in effect_positions(rows, map(len, design.random.values())).T:
            logits += coefs[:, positions]
        return logits

    def mean_probability(self, submodel: str) -> Array:
        """Return the mean of ψ over sites, or of p over visits, in each draw."""
        rows = getattr(self.model.data, f"{submodel}_rows")
        if not any(np.ptp(part, axis=0).any() for part in (rows.values, rows.offset, rows.groups)):
            rows = rows.take(slice(1))
        total = np.zeros(len(self))

        def add(part: slice) -> None:
            draws = self.take(part)
            for piece in pieces(len(rows), len(draws), 60_000):
                total[part] += to_probability(draws.logits(submodel, rows.take(piece))).sum(axis=1)

        split(add, len(self), 2e-9 * len(self) * len(rows))
        return total / len(rows)

    @cached_property
    def mean_psi(self) -> Array:
        return self.mean_probability("occupancy")

    @cached_property
    def mean_p(self) -> Array:
        return self.mean_probability("detection")

    def log_likelihood(self) -> Array:
        """Return the log likelihood of the whole survey in each draw."""
        return evaluate(self.model._packed[0], *self._both).total

    def by_site(self) -> tuple[Array, Array]:
        """Return log L and P(z = 1 | history), shaped (draw, site in the likelihood).

        These take 32 bytes for each draw and site: on a large survey, `take` a few draws at a time.
        """
        packed, place = self.model._packed
        values = evaluate(packed, *self._both, sites=True).by_site
        return values[:, 0, place], values[:, 1, place]
