"""The sites and visits that enter the likelihood, with their design rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from occuprior.arrays import Array
from occuprior.design.assignment import parameter_names
from occuprior.design.submodel import Submodel
from occuprior.display import Block, Displayed
from occuprior.errors import OccupriorError, suggest
from occuprior.formula import Design, Rows
from occuprior.terms import LinearPredictor, Variable
from occuprior.wording import joined


@dataclass(frozen=True, eq=False, repr=False)
class ModelData(Displayed):
    """What the likelihood needs. Each design is also an attribute, as in ``data.occupancy``.

    Attributes
    ----------
    submodels, designs, rows : dict
        By name of submodel. It has a row for each of `sites`, or for each usable visit.
    sites : integers
        Positions in the survey of the sites with a usable visit and all their covariates.
    visit_site, visit_column, y : integers
        For each usable visit, by site and then by visit: its position in `sites`, its column of
        `survey.y`, and 0 or 1.
    columns : int
        The number of columns of `survey.y`.
    """

    submodels: Mapping[str, Submodel]
    designs: Mapping[str, Design]
    rows: Mapping[str, Rows]
    sites: Array
    visit_site: Array
    visit_column: Array
    y: Array
    columns: int

    def __getattr__(self, name: str) -> Design:
        try:
            return vars(self)["designs"][name]
        except KeyError:
            raise AttributeError(f"ModelData has no attribute {name!r}") from None

    def submodel(self, name: str | None) -> Submodel:
        """Return the submodel that a user names, by default the first, or say there is none."""
        if name is None:
            return next(iter(self.submodels.values()))
        if not isinstance(name, str) or name not in self.submodels:
            known = joined(map(repr, self.submodels), "or")
            raise OccupriorError(
                f"submodel must be {known}, not {name!r}.{suggest(str(name), self.submodels)}"
            )
        return self.submodels[name]

    @cached_property
    def predictors(self) -> dict[str, LinearPredictor]:
        """The terms of each submodel."""
        return {name: LinearPredictor.of(design) for name, design in self.designs.items()}

    @property
    def variables(self) -> list[Variable]:
        """The vectors in the posterior."""
        return [variable for each in self.predictors.values() for variable in each.variables]

    @property
    def has_effects(self) -> bool:
        """Whether any submodel has random effects."""
        return any(variable.role == "effect" for variable in self.variables)

    @property
    def parameter_index(self) -> pd.MultiIndex:
        """The coefficients and SDs, by (submodel, term)."""
        names = [parameter_names(design) for design in self.designs.values()]
        codes, terms = pd.factorize(np.array([name for own in names for name in own], object))
        owners = np.repeat(np.arange(len(names)), [len(own) for own in names])
        levels = [list(self.designs), list(terms)]
        return pd.MultiIndex(levels, [owners, codes], names=["submodel", "term"])

    @cached_property
    def places(self) -> dict[str, slice]:
        """Where each submodel's coefficients and effects lie when all are joined in one vector."""
        sizes = {name: predictor.size for name, predictor in self.predictors.items()}
        ends = dict(zip(sizes, np.cumsum(list(sizes.values())).tolist(), strict=True))
        return {name: slice(end - sizes[name], end) for name, end in ends.items()}

    def row_sites(self, submodel: str) -> Array:
        """Return the position in `sites` of each row of a submodel."""
        return np.arange(len(self.sites)) if self.submodels[submodel].by_site else self.visit_site

    def survey_rows(self, submodel: str) -> Array:
        """Return the position in `survey_index` of each row of a submodel."""
        if self.submodels[submodel].by_site:
            return self.sites
        return self.sites[self.visit_site] * self.columns + self.visit_column

    def grid_rows(self, submodel: str) -> Array:
        """Return a submodel's row for each site, or by (site, visit) with 0 for an unused visit."""
        if self.submodels[submodel].by_site:
            return np.arange(len(self.sites))
        return self.on_grid(np.arange(len(self.y)))

    def on_grid(self, by_visit: Array) -> Array:
        """Lay out a value for each usable visit by (site, visit), with 0 elsewhere."""
        grid = np.zeros((len(self.sites), self.columns), by_visit.dtype)
        grid[self.visit_site, self.visit_column] = by_visit
        return grid

    @property
    def surveyed(self) -> Array:
        """Which visits are in the likelihood, by (site, visit)."""
        return self.on_grid(np.ones(len(self.y), bool))

    def take(self, sites: Array) -> Self:
        """Keep the sites at these positions, with every level and all scaling of the designs."""
        first = np.searchsorted(self.visit_site, sites)
        counts = np.searchsorted(self.visit_site, sites, "right") - first
        visits = np.arange(counts.sum()) + (first - np.cumsum(counts) + counts).repeat(counts)
        part = replace(
            self,
            rows={
                k: r.take(sites if self.submodels[k].by_site else visits)
                for k, r in self.rows.items()
            },
            sites=self.sites[sites],
            visit_site=np.arange(len(sites)).repeat(counts),
            visit_column=self.visit_column[visits],
            y=self.y[visits],
        )
        vars(part)["predictors"] = self.predictors
        return part

    def check_alignment(self) -> None:
        """Refuse parts that do not belong together, since a kernel checks no index."""

        def fits(name: str) -> bool:
            rows, design = self.rows[name], self.designs[name]
            size = len(self.sites) if self.submodels[name].by_site else len(self.y)
            shapes = rows.values.shape, rows.offset.shape, rows.groups.shape
            return shapes == ((size, len(design.terms)), (size,), (size, len(design.random)))

        steps = np.diff(self.visit_site, prepend=-1, append=len(self.sites))
        if not (
            all(map(fits, self.submodels))
            and len(self.visit_site) == len(self.y)
            and steps[0] == steps[-1] == 1
            and ((steps == 0) | (steps == 1)).all()
        ):
            raise OccupriorError(
                "The model's designs, sites and visits do not belong together. "
                "Make them with occuprior.design.apply_formulas."
            )

    def display_blocks(self) -> Sequence[Block]:
        title = f"{len(self.sites):,} sites and {len(self.y):,} visits in the likelihood"
        return [
            title,
            *(block for design in self.designs.values() for block in design.display_blocks()),
        ]
