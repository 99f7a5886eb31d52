"""The verbs of a fit that predict and derive quantities."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

from occuprior.arguments import settle_seed
from occuprior.results import effects, effort, predictor, presence
from occuprior.results.base import FitBase
from occuprior.results.draws import interval_levels
from occuprior.results.extrapolation import mark_sites
from occuprior.results.predictor import Predictor
from occuprior.results.summaries import COLUMNS
from occuprior.results.units import axis_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plots() -> Any:
    """Return the module of figures, which loads matplotlib."""
    from occuprior.plots import estimates

    return estimates


class Estimates:
    """What a Bayesian fit and the MLE share. Each figure takes its table's arguments."""

    def effect(
        self: Any,
        covariate: str,
        values: Any = None,
        *,
        by: Any = None,
        at: Mapping[str, Any] | None = None,
        submodel: str | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Summarise ψ or p along one covariate (Fox 2003, J Stat Softw 8:15).

        Parameters
        ----------
        covariate : str
            A column of the survey, or an interaction such as ``"ele:habitat"``.
        values : list, optional
            By default each level, or 100 points across the surveyed range.
        by : str, list or dict, optional
            A curve for each level, or at the 10th, 50th and 90th percentiles, of these covariates.
            A dict gives the values.
        at : dict, optional
            Values of other covariates. The rest are at their median or commonest level, and
            random intercepts at 0; ``attrs["held"]`` of the result lists them.
        submodel : str, optional
            By default the one that has the covariate, and occupancy if both have.
        """
        estimate = partial(self._estimate, level)
        table = effects.effect(self.model, estimate, covariate, values, by, at, submodel)
        table.attrs["level"] = level
        return table

    def plot(
        self: Any, level: float = 0.95, *, units: str = "model", ax: "Axes | None" = None
    ) -> "Figure":
        """Draw `summary`: each coefficient's mean or estimate, and its interval."""
        table = self.summary(level, units=units)
        table.attrs["level"] = level
        return plots().plot_coefficients(table, axis_name(self.model.data, units), ax)

    def plot_predictions(
        self: Any, data: Any = None, *args: Any, ax: "Axes | None" = None, **options: Any
    ) -> "Figure":
        """Draw `predict`: a map for a grid, else an interval for each row.

        `data` may also be a result of `predict`. For a map, ``show=`` names the layer to draw.
        """
        show = options.pop("show", None)
        if "quantity" not in getattr(data, "attrs", ()):
            data = self.predict(data, *args, **options)
        return plots().plot_predictions(data, show, ax)

    def plot_effect(self: Any, *args: Any, ax: "Axes | None" = None, **options: Any) -> "Figure":
        """Draw `effect`: curves with bands, or an interval for each level of a factor."""
        return plots().plot_effect(self.effect(*args, **options), ax)

    def plot_site_occupancy(
        self: Any, *args: Any, ax: "Axes | None" = None, **options: Any
    ) -> "Figure":
        """Draw `site_occupancy`."""
        return plots().plot_predictions(self.site_occupancy(*args, **options), None, ax)


class Predictions(FitBase, Estimates):
    """The verbs of a fit that predict and derive quantities.

    Examples
    --------
    >>> import occuprior as op
    >>> survey = op.simulate(200, 4, psi=0.6, p=0.4, occupancy={"forest": 1.0}, seed=1)
    >>> fit = op.OccupancyModel(survey, "~ forest").fit(seed=1)
    >>> fit.predict({"forest": [-1, 0, 1]}).shape, fit.effect("forest").shape
    ((3, 6), (100, 6))
    >>> fit.contrast("forest", [-1, 1])["prob_positive"].item() > 0.99
    True
    >>> fit.site_occupancy()["mean"].max().item()
    1.0
    """

    def predict(
        self,
        data: Any = None,
        submodel: str = "occupancy",
        *,
        level: float = 0.95,
        draws: bool | int = False,
        typical: bool = False,
        seed: int | None = None,
    ) -> Any:
        """Predict ψ, or p, from covariates in their own units.

        Parameters
        ----------
        data : DataFrame, dict, xarray.Dataset or Survey, optional
            By default every site, or site and visit, of the fitted survey. A gap gives NaN.
        submodel : {"occupancy", "detection"}
        level : float
            Of the equal-tailed interval.
        draws : bool or int
            Return all draws, or this many, in place of summaries: at most 100 million numbers.
        typical : bool
            Set random intercepts to 0. Otherwise a known group has its own effect, and a new
            group draws one, with a warning.
        seed : int, optional
            For new groups; by default the fit's.

        Returns
        -------
        DataFrame, xarray.Dataset or xarray.DataArray
            mean, sd, lower, median and upper with the labels of `data`, or a DataArray of draws.
            `extrapolated` marks each row or cell with a covariate outside the surveyed range.
        """
        return predictor.predict(self, data, submodel, level, draws, typical, seed)

    def _estimate(
        self, level: float, submodel: str, frame: pd.DataFrame, typical: list[str]
    ) -> dict[str, Any]:
        source = Predictor.of(self, submodel, typical=typical)
        columns = dict(zip(COLUMNS, source.summaries(frame, level), strict=True))
        source.announce()
        return columns

    def contrast(
        self,
        covariate: str,
        values: Any = None,
        *,
        at: Mapping[str, Any] | None = None,
        average: bool = False,
        submodel: str | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Summarise the change in ψ or p from one value of a covariate to another, for each pair.

        `values` are by default the levels of a factor, or the quartiles of a number. Other
        covariates are held as in `effect`; with `average`, the change is instead averaged over the
        fitted sites or visits as they are (Gelman & Pardoe 2007, Sociol Methodol 37:23).
        `prob_positive` is the posterior probability of a rise.
        """
        return effects.contrast(self, covariate, values, at, average, submodel, level)

    def site_occupancy(self, level: float = 0.95, *, seed: int | None = None) -> pd.DataFrame:
        """Summarise P(z = 1 | history) for every site (MacKenzie et al. 2006, section 4.4).

        Column `mean` is the probability that the site is occupied. It is 1 wherever the survey has
        a detection, ψ at a site with no usable visit, and NaN if ψ cannot be predicted either.
        `detected` and `visits_used` show which case holds. `extrapolated` marks a ψ that is
        predicted outside the surveyed range.
        """
        table = presence.site_occupancy(self.draws, Predictor.of(self, "occupancy", seed), level)
        return mark_sites(table, self.model.survey, self.model.data, "occupancy")

    def sites_occupied(
        self, level: float = 0.95, *, draws: bool = False, seed: int | None = None
    ) -> Any:
        """Summarise the number and share of surveyed sites that are occupied.

        This is the finite-sample occupancy of Royle & Kéry (2007, Ecology 88:1813): each draw
        settles every site, so none is below the number with a detection. With `draws`, return the
        number in each draw.
        """
        interval_levels(level)
        seed = self.seed if seed is None else settle_seed(seed)
        counts = presence.count_occupied(self.draws, Predictor.of(self, "occupancy", seed), seed)
        if draws:
            return xr.DataArray(counts[1], dims="draw", name="number", attrs={"sites": counts[2]})
        return presence.occupied_table(*counts, level)

    def cumulative_detection(
        self, visits: Any = 10, *, at: Mapping[str, Any] | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """Summarise 1 − (1 − p)^k, the chance of a detection in k visits to an occupied site.

        `visits` is the largest k, or a list. Covariates are held as in `effect`.
        """
        return effort.cumulative_detection(self, visits, at, level)

    def visits_needed(
        self,
        confidence: float = 0.95,
        *,
        at: Mapping[str, Any] | None = None,
        psi: float | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Return the visits without a detection that it takes to be sure of absence.

        Row "absent if not detected" makes P(z = 0 | no detection) reach `confidence` (Wintle et
        al. 2012, Divers Distrib 18:417). It depends on ψ, which `psi` can replace. Row "detected if
        present" makes 1 − (1 − p)^k reach it (McArdle 1990, Oikos 57:276).

        Column `visits` is the answer, allowing for the uncertainty in ψ and p. The other columns
        are quantiles of the answer if they were known. Covariates are held as in `effect`.
        """
        return effort.visits_needed(self, confidence, at, psi, level)

    def plot_contrast(self, *args: Any, ax: "Axes | None" = None, **options: Any) -> "Figure":
        """Draw `contrast`."""
        return plots().plot_contrast(self.contrast(*args, **options), ax)

    def plot_sites_occupied(
        self, level: float = 0.95, *, seed: int | None = None, ax: "Axes | None" = None
    ) -> "Figure":
        """Draw the posterior of `sites_occupied`, beside the number with a detection."""
        drawn = self.sites_occupied(level, draws=True, seed=seed)
        table = presence.occupied_table(drawn.values, drawn.values, drawn.attrs["sites"], level)
        detected = int((self.model.survey.y == 1).any("visit").sum())
        return plots().plot_sites_occupied(drawn, table, detected, ax)

    def plot_cumulative_detection(
        self, *args: Any, ax: "Axes | None" = None, **options: Any
    ) -> "Figure":
        """Draw `cumulative_detection`."""
        return plots().plot_effect(self.cumulative_detection(*args, **options), ax)

    def plot_visits_needed(self, *args: Any, ax: "Axes | None" = None, **options: Any) -> "Figure":
        """Draw `visits_needed`."""
        return plots().plot_visits_needed(self.visits_needed(*args, **options), ax)
