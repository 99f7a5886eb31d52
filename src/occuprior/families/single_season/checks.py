"""Posterior predictive checks and residuals of the single-season model."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from occuprior.arrays import Array
from occuprior.design import ModelData
from occuprior.families.checks import ByRow, Check, Checks, Residuals, serial_check
from occuprior.families.single_season.chances import Chances
from occuprior.families.single_season.cohorts import Cohorts


def _freeman_tukey(counts: Array, expected: Array) -> Array:
    return ((np.sqrt(counts) - np.sqrt(expected)) ** 2).sum(axis=1)


def _serial(chances: Chances, y: Array, occupied: Array) -> Array:
    """Correlate residuals on successive visits, less what any two visits to a site share.

    Taking that away keeps differences in p among sites from passing as serial correlation.
    """
    residuals = y - chances.p
    lengths = np.diff(chances.starts, append=residuals.shape[1])
    products = np.empty_like(residuals)
    np.multiply(residuals[:, 1:], residuals[:, :-1], out=products[:, 1:])
    products[:, chances.starts] = 0
    squares, counted = chances.per_site(residuals**2), occupied & (lengths > 2)
    excess = chances.per_site(products) - (chances.per_site(residuals) ** 2 - squares) / lengths
    spread = (squares * counted) @ (1 - 1 / lengths)
    return (excess * counted).sum(axis=1) / np.maximum(spread, 1e-12)


def _residual_parts(chances: Chances, submodel: str) -> list[Array]:
    """Return the residual, and `own` and `shared`, which give its variance.

    The sum of some residuals from one site has the variance Σ own − (Σ shared)². The second
    term is what is lost by not knowing whether a site with no detection is occupied.
    """
    psi = np.exp(chances.log_psi)
    log_absent = chances.log_psi - chances.logit_psi
    doubt = np.exp((chances.log_overlooked + log_absent - chances.log_blank) / 2)
    if submodel == "occupancy":
        return [chances.occupied - psi, psi * (1 - psi), doubt]
    p, (psi, doubt, occupied) = chances.p, map(chances.per_visit, (psi, doubt, chances.occupied))
    return [chances.data.y - occupied * p, psi * p * (1 - p), doubt * p]


@dataclass(frozen=True, eq=False)
class SingleSeasonChecks(Checks):
    """The χ² of MacKenzie & Bailey (2004), and three checks of detection at occupied sites."""

    data: ModelData

    checks = (
        Check("MacKenzie-Bailey", "log χ²", "some histories are too common or too rare"),
        Check("Freeman-Tukey by site", "distance", "p differs among sites more than modelled"),
        Check(
            "Freeman-Tukey by visit",
            "distance",
            "p differs among visits more than modelled",
            needs_order=True,
        ),
        serial_check("correlation"),
    )

    @cached_property
    def _cohorts(self) -> Cohorts:
        return Cohorts.of(self.data, max(64, 1_000_000 // len(self.data.sites)))

    @cached_property
    def _by_column(self) -> csr_array:
        size = len(self.data.y)
        return csr_array((np.ones(size), (self.data.visit_column, np.arange(size))))

    @property
    def work(self) -> int:
        return len(self.data.y) + self._cohorts.pairs // 6

    def statistics(self, predictors: ByRow, rng: np.random.Generator) -> Array:
        chances, y = Chances(self.data, predictors), self.data.y[None] > 0
        found = np.empty((len(chances.p), len(self.checks), 2))
        new, if_occupied = chances.replicate(rng)
        found[:, 0] = np.transpose(self._cohorts.log_chi_square(chances, y, new))
        # The other checks are of detection, so data and replicate share their occupied sites.
        occupied = rng.random(chances.occupied.shape) < chances.occupied
        present = chances.per_visit(occupied)
        expected = chances.p * present
        at_sites, at_visits = chances.per_site(expected), (self._by_column @ expected.T).T
        for side, seen in enumerate([y, if_occupied & present]):
            found[:, 1, side] = _freeman_tukey(chances.per_site(seen), at_sites)
            found[:, 2, side] = _freeman_tukey((self._by_column @ seen.T).T, at_visits)
            found[:, 3, side] = _serial(chances, seen, occupied)
        return found

    def residuals(self, batches: Iterable[ByRow], submodel: str) -> Residuals:
        sums, draws = np.zeros(1), 0
        for predictors in batches:
            parts = _residual_parts(Chances(self.data, predictors), submodel)
            sums, draws = sums + np.array([x.sum(0) for x in parts]), draws + len(parts[0])
        values, own, shared = sums / draws

        def variance(groups: Array) -> Array:
            return np.maximum(np.bincount(groups, own) - np.bincount(groups, shared) ** 2, 0)

        return Residuals(values, variance)


def log_chi_square(data: ModelData, predictors: ByRow) -> Array:
    """Return the log of the MacKenzie–Bailey statistic in each draw, with no cohort cut up."""
    return Cohorts.of(data).log_chi_square(Chances(data, predictors), data.y[None] > 0)[0]
