"""The model that users hold: a survey, two formulas and their priors."""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from occuprior.arguments import settle_seed, whole_number
from occuprior.design import ModelData, prepare
from occuprior.design.assignment import SUBMODELS, SubmodelPriors, assign, read_priors
from occuprior.design.grouping import inestimable_groupings
from occuprior.display import Block, Displayed
from occuprior.errors import (
    ConvergenceWarning,
    DataWarning,
    OccupriorError,
    PriorWarning,
    suggest,
    warn,
)
from occuprior.inference.maximum import maximise
from occuprior.inference.sampling import METHODS, sample
from occuprior.inference.space import Space, whitening
from occuprior.likelihood.packing import Packed, pack
from occuprior.priors import Prior
from occuprior.progress import progress_bar
from occuprior.pymc_models import fused_space, open_model, refuse_overflow
from occuprior.results.fit import Fit
from occuprior.results.implied import implied_priors, plot_implied, warn_about_mass
from occuprior.results.mle import MLE, describe
from occuprior.results.parameters import design_of, parameter_index, variables
from occuprior.starts import starting_points
from occuprior.survey import Survey
from occuprior.threads import quiet_blas

if TYPE_CHECKING:
    import pymc as pm
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_NUMBERS = 200_000_000  # chains × draws × parameters


class OccupancyModel(Displayed):
    """The single-season occupancy model of MacKenzie et al. (2002, Ecology 83:2248).

    Parameters
    ----------
    survey : Survey
    occupancy, detection : str
        Formulas for logit ψ and logit p, such as ``"~ ele + I(ele^2) + (1 | region)"``.
    priors : dict, optional
        Priors, or their text, keyed ``<submodel>.intercept``, ``<submodel>.slopes``,
        ``<submodel>.<term>``, ``<submodel>.sd`` or ``<submodel>.sd(<grouping>)``. The defaults are
        ``logistic(0, 1)`` for intercepts, ``student_t(3, 0, 0.9)`` for slopes and
        ``normal(0, 1.4)``, above 0, for SDs.
    standardize : bool
        Centre and scale continuous covariates. Priors and coefficients are then per SD.

    Examples
    --------
    >>> import occuprior as op
    >>> survey = op.simulate(200, 4, psi=0.6, p=0.4, occupancy={"forest": 1.0}, seed=1)
    >>> model = op.OccupancyModel(survey, "~ forest", priors={"occupancy.forest": "normal(0, 1)"})
    >>> model.fit(seed=1).summary().shape
    (3, 9)
    """

    def __init__(
        self,
        survey: Survey,
        occupancy: str = "~ 1",
        detection: str = "~ 1",
        priors: Mapping[str, Any] | None = None,
        standardize: bool = True,
    ) -> None:
        given = read_priors(priors)
        self._set(survey, prepare(survey, occupancy, detection, standardize), given)
        warn_about_mass(self)

    def _set(self, survey: Survey, data: ModelData, given: dict[str, Prior]) -> None:
        self._survey, self._data, self._given = survey, data, given
        self._assigned = {name: assign(design_of(data, name), given) for name in SUBMODELS}

    @classmethod
    def from_data(
        cls, survey: Survey, data: ModelData, priors: Mapping[str, Any] | None = None
    ) -> Self:
        """Build a model on designs that are already made, without any warning."""
        model = cls.__new__(cls)
        model._set(survey, data, read_priors(priors))
        return model

    def with_priors(self, priors: Mapping[str, Any], keep: bool = True) -> Self:
        """Return the model with these priors added to its own, or with `keep=False` in their place.

        It gives no warning about them.
        """
        twin = copy(self)
        twin._set(self.survey, self.data, (self._given if keep else {}) | read_priors(priors))
        vars(twin)["_packed"] = self._packed
        return twin

    def with_survey(self, survey: Survey) -> Self:
        """Return the model for another survey, keeping its scaling, knots, levels and priors.

        Parameters
        ----------
        survey : Survey
            A site or visit that lacks a covariate of the model is left out, with a warning. A
            random intercept gains the groups that are new; a new level of a factor is an error.

        Returns
        -------
        OccupancyModel
        """
        occupancy, detection = (design_of(self.data, name) for name in SUBMODELS)
        data = prepare(survey, designs=(occupancy, detection))
        return self.from_data(survey, data, self._given)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_space"}

    @property
    def survey(self) -> Survey:
        return self._survey

    @property
    def data(self) -> ModelData:
        """The designs, and the sites and visits that enter the likelihood."""
        return self._data

    @property
    def priors(self) -> Mapping[str, Prior]:
        """The priors that were given, by key. `prior_table` has the defaults too."""
        return MappingProxyType(self._given)

    @property
    def submodel_priors(self) -> Mapping[str, SubmodelPriors]:
        """The prior in force for each coefficient and SD of each submodel."""
        return MappingProxyType(self._assigned)

    @property
    def formulas(self) -> str:
        """Both formulas on one line."""
        texts = (design_of(self.data, name).formula.strip().removeprefix("~") for name in SUBMODELS)
        return ", ".join(f"{n} ~ {text.strip()}" for n, text in zip(SUBMODELS, texts, strict=True))

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What these data cannot tell apart, in plain words."""
        notes = list(self._confounding())
        for name in SUBMODELS:
            rows, unit = self.data.rows(name), self.data.unit(name)
            notes += inestimable_groupings(design_of(self.data, name), rows, unit)
        return tuple(notes)

    def _confounding(self) -> tuple[str, ...]:
        detections = np.bincount(self.data.visit_site, self.data.y)
        if not detections.any():
            cause = "The species was never detected, so the data cannot tell absence (low ψ) from "
            cause += "a species that is hard to detect (low p)"
        elif len(self.data.y) == len(detections):
            cause = "Each site has one visit, so the data show only ψ × p and cannot tell "
            cause += "occupancy from detection"
        elif detections.max() == 1:
            cause = "No site has two detections, so the data cannot tell a common species that is "
            cause += "hard to detect from a rarer one that is easier"
        else:
            return ()
        return (f"{cause}. Separate estimates of ψ and p rest on the priors and the formulas.",)

    def prior_table(self) -> pd.DataFrame:
        """Return the prior of every parameter and its source, by (submodel, term)."""
        priors = [p for s in self._assigned.values() for p in (*s.coefficients, *s.scales)]
        columns = {"prior": list(map(str, priors)), "source": [p.source or "" for p in priors]}
        return pd.DataFrame(columns, index=parameter_index(self.data))

    def implied_priors(self, level: float = 0.95) -> pd.DataFrame:
        """Summarise what the priors say about ψ at a site and p on a visit, before any data.

        `near_0` and `near_1` are the mass below 0.01 and above 0.99. Building a model warns if
        their sum, `outside`, is over 0.3.
        """
        return implied_priors(self, level)

    def plot_priors(self, *, ax: "Axes | None" = None) -> "Figure":
        """Draw the priors of ψ and p on the probability scale, through the design matrices."""
        return plot_implied(self, ax)

    def to_pymc(self) -> "pm.Model":
        """Return a new, ordinary `pm.Model`, to sample or extend.

        Its observed variable `y` has the dimensions (site, visit) and one log likelihood per site.
        Visits that were not made are 0 in it and in predictive draws, and count for nothing.
        """
        return open_model(self.survey, self.data, self._assigned)

    @cached_property
    def _packed(self) -> tuple[Packed, np.ndarray]:
        return pack(self.data)

    @cached_property
    def _space(self) -> Space:
        return fused_space(self.data, self._packed[0], self._assigned)

    def fit(
        self,
        seed: int | np.random.Generator | None = None,
        *,
        draws: int = 1000,
        chains: int = 4,
        method: str = "auto",
        progress: bool = True,
        quiet: bool = False,
    ) -> Fit:
        """Draw from the posterior.

        Parameters
        ----------
        seed : int, optional
            The same seed gives the same draws.
        draws, chains : int
            Draws in each chain, and the number of chains, which are independent runs.
        method : {"auto", "population", "nuts"}
            "auto" takes the population sampler, except for over 40 coefficients or over 50
            random intercepts under priors narrow enough for NUTS.
        progress : bool
            Show a bar if the fit takes more than two seconds.
        quiet : bool
            Give no warning; `Fit.problems`, `Fit.prior_conflicts` and `OccupancyModel.notes` still
            hold their text.
        """
        draws, chains = whole_number("draws", draws, 10), whole_number("chains", chains, 1)
        if method not in METHODS:
            raise OccupriorError(
                f"method must be one of {METHODS}, not {method!r}.{suggest(str(method), METHODS)}"
            )
        refuse_overflow(self._assigned)
        seed, space = settle_seed(seed), self._space
        if draws * chains * space.size > MOST_NUMBERS:
            raise OccupriorError(
                f"{chains:,} chains × {draws:,} draws × {space.size:,} parameters is over the "
                f"limit of {MOST_NUMBERS:,} numbers. Ask for fewer draws."
            )
        with quiet_blas(), progress_bar("Sampling", progress) as report:
            size = len(self.data.occupancy.terms) + len(self.data.detection.terms)
            starts = starting_points(self.data, space.basis[:size, :size], 6)
            posterior = sample(
                space,
                starts,
                [n for n in variables(self.data) if not n.endswith("_effect")],
                method,
                draws,
                chains,
                seed,
                report,
            )
        fit = Fit.from_posterior(self, posterior, seed)
        if self.notes and not quiet:
            warn(" ".join(self.notes), DataWarning)
        if fit.problems and not quiet:
            warn(" ".join(fit.problems), ConvergenceWarning)
        if not quiet and fit.prior_conflicts:
            warn(" ".join(fit.prior_conflicts), PriorWarning)
        return fit

    def mle(self, *, quiet: bool = False) -> MLE:
        """Maximise the likelihood from several starts. The priors play no part.

        A maximum on the boundary or along a ridge gives a warning, unless `quiet`. `MLE.notes`
        holds its text, and mentions any rival maximum close below.
        """
        if self.data.occupancy.random or self.data.detection.random:
            raise OccupriorError(
                "mle() does not cover random intercepts. Use fit(), or write the grouping as an "
                "ordinary factor."
            )
        space = self._space
        basis = whitening(space.gram, np.arange(space.size))
        inverse = np.linalg.inv(basis)

        def objective(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            value, gradient = space.density.log_likelihood_and_gradient(points @ inverse.T)
            return value, gradient @ inverse

        # Rival maxima are a trait of small surveys, where more starts cost least.
        work = len(self._packed[0].visit_count)
        count = int(np.clip(100_000 // work, 8, 36))
        with quiet_blas():
            starts = starting_points(self.data, basis, count)
            blocks = [space.block == 0, space.block == 1]
            mle = describe(self, maximise(objective, starts, blocks, count * 2 // 3), inverse)
        if (self.notes or np.isnan(mle.covariance).any()) and not quiet:
            warn(" ".join(mle.notes), DataWarning)
        return mle

    def _blocks(self) -> Sequence[Block]:
        scale = "standardised" if self.data.occupancy.standardize else "as given"
        return [
            f"Occupancy model: {self.formulas}",
            f"{len(self.data.sites):,} sites and {len(self.data.y):,} visits; covariates {scale}",
            self.prior_table(),
            *self.notes,
        ]
