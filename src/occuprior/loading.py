"""Open a saved file. It may hold any result, so this module stands above them all."""

import os
from typing import Any

from occuprior import storage
from occuprior.models import MLE, Fit
from occuprior.studies.planning.result import SurveyPlan
from occuprior.studies.selection.aic import AICTable
from occuprior.studies.selection.bayes_factors import BayesFactors
from occuprior.studies.selection.ranking import ModelRanking
from occuprior.studies.selection.tuning import Tuning
from occuprior.studies.sensitivity.simulation import SimulationStudy
from occuprior.studies.sensitivity.study import PriorSensitivity
from occuprior.studies.updating.carrying import CarriedPriors

CLASSES = {
    cls.__name__: cls
    for cls in (
        Fit,
        MLE,
        AICTable,
        BayesFactors,
        CarriedPriors,
        ModelRanking,
        PriorSensitivity,
        SimulationStudy,
        SurveyPlan,
        Tuning,
    )
}


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote. The file holds data only: no pickle, and no code is run from it.

    Parameters
    ----------
    path : str or Path
        If its model is of a family of your own, define or import that family's `Model` first.

    Returns
    -------
    Fit, MLE, Model, study or dict
        Whichever was saved.
    """
    return storage.read(path, CLASSES)
