"""Run the fits and checks that a report shows."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from occuprior.design import prepare
from occuprior.errors import DataWarning, OccupriorError, warn
from occuprior.inference.sampling import MOST_FOR_POPULATION
from occuprior.models import MLE, Fit, OccupancyModel
from occuprior.priors import Prior
from occuprior.priors.comparing import by_label
from occuprior.results.prior.implied import warn_about_mass
from occuprior.studies.sensitivity.study import PriorSensitivity, prior_sensitivity

#: A prior of each kind that the verdict tells apart. The study adds the Logistic as its reference.
GRID = ("normal(0, 1)", "normal(0, 2)", "normal(0, 10)", "normal(0, 100)")
#: With random intercepts each wide prior is slow. Many groups need one narrow enough for NUTS.
FEW_GROUPS, MANY_GROUPS = ("normal(0, 100)",), ("normal(0, 3)",)
LARGE = 20_000  # visits, beyond which refits take a quarter of the draws; close calls get them all


@contextmanager
def recording() -> Iterator[list[warnings.WarningMessage]]:
    """Collect every warning, whatever the user's filters say."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield caught


def earlier_warnings(model: OccupancyModel) -> list[str]:
    """Return what reading the survey and building the model had to say, however long ago."""
    occupancy, detection = model.data.occupancy, model.data.detection
    with recording() as caught:
        # Designs borrowed from another survey may not be learnable here, but gaps are told first.
        with suppress(OccupriorError):
            prepare(model.survey, occupancy.formula, detection.formula, occupancy.standardize)
        warn_about_mass(model)
    return [*model.survey.notes, *(str(each.message) for each in caught)]


@dataclass(frozen=True)
class Analysis:
    """A fit, and the fits that it is compared with."""

    fit: Fit
    seed: int
    mle: MLE | None
    study: PriorSensitivity | None


def _checked(
    model: OccupancyModel, sensitivity: Any, grid: tuple[str, ...]
) -> PriorSensitivity | list[Prior] | None:
    """Return a finished study of this model, the priors for a new one, or None for neither."""
    if sensitivity is False:
        return None
    if not isinstance(sensitivity, PriorSensitivity):
        return list(by_label(list(grid) if sensitivity is True else sensitivity).values())
    other = sensitivity.model
    if not (
        other.formulas == model.formulas
        and other.data.occupancy.standardize == model.data.occupancy.standardize
        and other.submodel_priors == model.submodel_priors
        and other.survey.equals(model.survey)
    ):
        raise OccupriorError("sensitivity= is a study of another survey, model or priors.")
    return sensitivity


def analyse(subject: OccupancyModel | Fit, seed: int, sensitivity: Any, progress: bool) -> Analysis:
    """Fit the model if need be, then refit it by maximum likelihood and under other priors."""
    model = subject.model if isinstance(subject, Fit) else subject
    random = any(priors.scales for priors in model.submodel_priors.values())
    small = sum(len(each.labels) for each in model.data.variables) <= MOST_FOR_POPULATION
    grid = GRID if not random else FEW_GROUPS if small else MANY_GROUPS
    study = _checked(model, sensitivity, grid)
    fit = subject if isinstance(subject, Fit) else model.fit(seed, progress=progress)
    options: dict[str, Any] = {"seed": seed, "progress": progress}
    if len(model.data.y) > LARGE and not random:
        options["draws"] = 250
    if isinstance(study, list):
        study = prior_sensitivity(fit, study, **options)
    mle = study.mle if study else None if random else model.mle(quiet=True)
    if mle and mle.boundary:
        warn(" ".join(note for note in mle.notes if note not in model.notes), DataWarning)
    return Analysis(fit, seed, mle, study)
