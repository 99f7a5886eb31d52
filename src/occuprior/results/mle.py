"""The maximum-likelihood fit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import expit

from occuprior.design import ModelData
from occuprior.design.assignment import SUBMODELS
from occuprior.display import Block, Displayed
from occuprior.errors import listing
from occuprior.inference.maximum import RIVAL, Maximum
from occuprior.results import presence, wald
from occuprior.results.draws import Draws
from occuprior.results.extrapolation import SurveyedRange, mark_sites
from occuprior.results.parameters import design_of, parameter_index
from occuprior.results.predictions import Estimates
from occuprior.results.predictor import QUANTITY, Predictor, new_data
from occuprior.results.saving import Saved
from occuprior.results.ties import disputed, find_ties
from occuprior.results.units import to_units

if TYPE_CHECKING:
    from occuprior.model import OccupancyModel

type Array = np.ndarray

_SATURATED = 9.0  # logits, beyond which a probability is within 0.0001 of 0 or 1


def _rows(data: ModelData) -> tuple:
    return data.occupancy_rows, data.detection_rows


def _by_submodel(data: ModelData, array: Array, axis: int = 0) -> list[Array]:
    return np.split(array, [len(data.occupancy.terms)], axis)


@dataclass(frozen=True, eq=False, repr=False)
class MLE(Estimates, Saved, Displayed):
    """The highest maximum of the likelihood that was found.

    Attributes
    ----------
    log_likelihood : float
    point : array
        The occupancy, then the detection coefficients where the search stopped. Always finite.
    covariance : array
        Of `point`. NaN for coefficients that the data do not pin down.
    boundary : bool
        Whether the likelihood keeps rising as some coefficients go to infinity.
    notes : tuple of str
        What to know before relying on the estimates: a boundary, a ridge, a rival maximum.
    ties : array
        Other points with the same likelihood, by row. What differs among them is left open.
    """

    model: "OccupancyModel"
    log_likelihood: float
    point: Array
    covariance: Array
    boundary: bool
    notes: tuple[str, ...]
    ties: Array = field(default_factory=lambda: np.empty(0))

    @property
    def _points(self) -> Array:
        return np.append(self.point, self.ties).reshape(-1, len(self.point))

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return 2 * len(self.point) - 2 * self.log_likelihood

    @property
    def coefficients(self) -> pd.DataFrame:
        """Estimates on the logit scale with SEs and 95% Wald intervals, by (submodel, term).

        They are on the model's scale, standardised or not. A coefficient that runs off to the
        boundary is ±inf, and one that the data leave open is NaN.
        """
        return self.summary()

    def summary(self, level: float = 0.95, *, units: str = "model") -> pd.DataFrame:
        """Return `coefficients` at any level; ``units="original"`` undoes the standardising."""
        data, matrix = self.model.data, to_units(self.model.data, units)
        matrix = np.eye(len(self.point)) if matrix is None else matrix
        point, se = matrix @ self.point, wald.standard_errors(matrix, self.covariance)
        undo = _by_submodel(data, np.linalg.inv(matrix))
        reach = sum(
            np.abs(r.values @ u).max(axis=0) for r, u in zip(_rows(data), undo, strict=True)
        )
        least = (self._points @ matrix.T * np.sign(point)).min(axis=0)
        runs_off = self.boundary & (least * reach > _SATURATED / 2)
        open_ended = np.where(runs_off, np.copysign(np.inf, point), np.nan)
        values = wald.interval(np.where(np.isnan(se), open_ended, point), se, level)
        return pd.DataFrame(values.T, parameter_index(data), list(wald.COLUMNS))

    @property
    def probabilities(self) -> pd.Series:
        """Mean ψ over the sites and mean p over the visits; NaN if the data leave it open."""
        data = self.model.data
        open_ended = _by_submodel(data, np.isnan(np.diag(self.covariance)) & (not self.boundary))
        means = [
            np.nan
            if unknown.any() or disputed(rows, points).any()
            else expit(rows.values @ points[0] + rows.offset).mean()
            for rows, points, unknown in zip(
                _rows(data), _by_submodel(data, self._points, 1), open_ended, strict=True
            )
        ]
        return pd.Series(means, index=["psi", "p"], name="mle")

    def _probabilities(
        self, submodel: str, frame: pd.DataFrame, level: float, strict: bool = True
    ) -> Array:
        design = design_of(self.model.data, submodel)
        own = _by_submodel(self.model.data, np.arange(len(self.point)))[SUBMODELS.index(submodel)]
        estimates = self._points[:, own], self.covariance[np.ix_(own, own)], self.boundary
        return wald.probabilities(design, *estimates, frame, level, strict)

    def predict(self, data: Any = None, submodel: str = "occupancy", *, level: float = 0.95) -> Any:
        """Predict ψ or p for the data that `Fit.predict` takes: estimate, se, lower and upper.

        The SE is by the delta method, and the interval is a Wald interval of the logit. What the
        data leave open is NaN. `extrapolated` marks what lies outside the surveyed range.
        """
        new, strict = new_data(self.model, data, submodel)
        values = self._probabilities(submodel, new.frame, level, strict)
        surveyed = SurveyedRange(self.model.survey, self.model.data, submodel)
        outside = surveyed.mark(new.frame, new.predicted(values[0]), quiet=data is None)
        return new.summaries(
            values, wald.COLUMNS, outside, {"quantity": QUANTITY[submodel], "level": level}
        )

    def _estimate(
        self, level: float, submodel: str, frame: pd.DataFrame, typical: list[str]
    ) -> dict[str, Any]:
        return dict(zip(wald.COLUMNS, self._probabilities(submodel, frame, level), strict=True))

    def _at_point(self) -> tuple[Draws, Predictor]:
        parts = (part[None] for part in _by_submodel(self.model.data, self.point))
        draws = Draws(self.model, dict(zip(SUBMODELS, parts, strict=True)))
        return draws, Predictor(draws, "occupancy")

    def site_occupancy(self) -> pd.DataFrame:
        """Return P(z = 1 | history) at the MLE as column `mean`, like `Fit.site_occupancy`.

        If the data leave ψ open, it is NaN at the sites without a detection.
        """
        table = presence.site_occupancy(*self._at_point(), 0.95)
        if np.isnan(self.probabilities["psi"]):
            table["mean"] = table["mean"].where(table["detected"])
        table = table[["mean", "detected", "visits_used"]]
        return mark_sites(table, self.model.survey, self.model.data, "occupancy")

    def sites_occupied(self) -> pd.Series:
        """Return the expected number and share of surveyed sites that are occupied."""
        expected, _, surveyed = presence.count_occupied(*self._at_point(), 0)
        number = np.nan if np.isnan(self.probabilities["psi"]) else expected[0]
        return pd.Series({"number": number, "share": number / surveyed}, name="mle")

    def _blocks(self) -> Sequence[Block]:
        return [
            f"Maximum likelihood: {self.model.formulas}",
            f"log L = {self.log_likelihood:.3f}, AIC = {self.aic:.2f}",
            self.coefficients,
            *self.notes,
        ]


def _saturation(data: ModelData, points: Array, flat: Array) -> list[str]:
    """Describe the probabilities that the flat directions move, and that are 0 or 1 in any tie."""
    found = []
    parts = _rows(data), _by_submodel(data, points, 1), _by_submodel(data, flat)
    for symbol, unit, rows, coefs, directions in zip(
        "ψp", ("sites", "visits"), *parts, strict=True
    ):
        logits = rows.values @ coefs[0] + rows.offset
        free = (np.abs(rows.values @ directions).sum(axis=1) > 0.01) & ~disputed(rows, coefs)
        for end, stuck in enumerate([logits < -_SATURATED, logits > _SATURATED]):
            if count := np.count_nonzero(stuck & free):
                share = "all" if count == len(rows) else f"{count:,} of"
                found.append(f"{symbol} = {end} at {share} {len(rows):,} {unit}")
    return found


def describe(model: "OccupancyModel", maxima: list[Maximum], inverse: Array) -> MLE:
    """Turn the optimiser's result, in whitened coordinates, into estimates and plain words."""
    best, *rivals = maxima
    data, point = model.data, inverse @ best.point
    covariance = inverse @ best.covariance @ inverse.T
    loose = np.linalg.norm(inverse @ best.flat, axis=1) > 0.01 * np.linalg.norm(inverse, axis=1)
    # At the end of a ridge the likelihood bends across it, so only the ties show it.
    points = np.vstack([point, find_ties(model, best, inverse)])
    loose |= np.ptp(points, axis=0) ** 2 > 0.01 * np.diag(covariance)
    covariance[loose] = covariance[:, loose] = np.nan
    designs = zip(SUBMODELS, (data.occupancy, data.detection), strict=True)
    names = np.array([f"{name} {term}" for name, design in designs for term in design.terms])
    saturated = _saturation(data, points, inverse @ best.flat)
    notes = list(model.notes)
    if saturated:
        notes.append(
            f"The maximum is on the boundary, with {' and '.join(saturated)}. There is no finite "
            f"estimate or SE for {listing(names[loose])}. A Bayesian fit will give one, but it "
            "will depend on the prior."
        )
    elif loose.any():
        notes.append(
            f"The likelihood is flat along {listing(names[loose])}: the data cannot tell many "
            "values apart, so there is no estimate or SE."
        )
    for rival in rivals:
        other = inverse @ rival.point
        j = int(np.argmax(np.abs(other - point) / np.linalg.norm(inverse, axis=1)))
        place = " and ".join(_saturation(data, other[None], inverse @ rival.flat))
        place = f"on the boundary, with {place}" if place else f"where {names[j]} is {other[j]:.3g}"
        gap = best.value - rival.value
        notes.append(
            f"A rival maximum lies {gap:.2g} below this one (log L = {rival.value:.3f}), {place}. "
            + (
                "The data support it almost as well."
                if gap <= RIVAL
                else "It is the highest with finite estimates, and other software may stop there."
            )
        )
    return MLE(model, best.value, point, covariance, bool(saturated), tuple(notes), points[1:])
