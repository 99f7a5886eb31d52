"""A family's likelihood of one model's data, for draws of the coefficients."""

from collections.abc import Mapping

import numpy as np

from occuprior.arrays import Array, pieces
from occuprior.design import ModelData
from occuprior.families.base import Family
from occuprior.families.evaluation import OnDraws
from occuprior.families.kernels.base import Kernel

#: Visits × draws that a plain family is given at once. It may multiply them by its latent states.
PLAIN_CELLS = 100_000


def by_row(data: ModelData, coefficients: Array) -> dict[str, Array]:
    """Return each linear predictor by (draw, row), from all coefficients by (draw, coefficient)."""
    return {
        name: np.ascontiguousarray(each.evaluate(coefficients[:, place].T, data.rows[name]).T)
        for (name, each), place in zip(data.predictors.items(), data.places.values(), strict=True)
    }


def on_grid(data: ModelData, predictors: Mapping[str, Array]) -> dict[str, Array]:
    """Lay out linear predictors as a family takes them: by (draw, site) or (draw, site, visit)."""
    return {name: values.take(data.grid_rows(name), 1) for name, values in predictors.items()}


class Likelihood:
    """The likelihood as the family writes it. Coefficients are by (draw, coefficient).

    Attributes
    ----------
    kinds : array
        A number for each site. Sites that share one have the same covariates and history.
    work : int
        Roughly how many numbers one draw takes.
    """

    def __init__(self, family: Family, data: ModelData) -> None:
        self._family, self._data = family, data
        self.kinds = np.arange(len(data.sites))
        self.work = len(data.sites) * (6 + 2 * data.columns)

    def _by_site(self, function: OnDraws, coefficients: Array) -> Array:
        data = self._data
        y, surveyed = data.on_grid(data.y), data.surveyed
        out = np.empty((len(coefficients), len(data.sites)))
        for part in pieces(len(coefficients), y.size, PLAIN_CELLS):
            out[part] = function(on_grid(data, by_row(data, coefficients[part])), y, surveyed)
        return out

    def by_site(self, coefficients: Array) -> Array:
        """Return log L by (draw, site). On a large survey, give a few draws at a time."""
        return self._by_site(self._family.log_likelihood_by_draw, coefficients)

    def presence(self, coefficients: Array) -> Array:
        """Return P(occupied | history) by (draw, site)."""
        return self._by_site(self._family.presence_by_draw, coefficients)

    def total(self, coefficients: Array) -> Array:
        """Return log L of the whole survey in each draw."""
        parts = pieces(len(coefficients), len(self.kinds))
        return np.concatenate([self.by_site(coefficients[part]).sum(axis=1) for part in parts])


class KernelLikelihood(Likelihood):
    """The same numbers from the family's kernel."""

    def __init__(self, kernel: Kernel, data: ModelData) -> None:
        self.kernel = kernel
        self.arrays, self.kinds = kernel.pack(data)
        self.work = kernel.work(self.arrays)

    def by_site(self, coefficients: Array) -> Array:
        return self.kernel.evaluate(self.arrays, coefficients, sites=True).by_site[:, 0, self.kinds]

    def presence(self, coefficients: Array) -> Array:
        return self.kernel.evaluate(self.arrays, coefficients, sites=True).by_site[:, 1, self.kinds]

    def total(self, coefficients: Array) -> Array:
        return self.kernel.evaluate(self.arrays, coefficients).total


def likelihood_of(family: Family, data: ModelData) -> Likelihood:
    """Return the fastest form of the likelihood that the family has."""
    return KernelLikelihood(family.kernel, data) if family.kernel else Likelihood(family, data)
