"""Apply a model's formulas afresh to another survey."""

from collections.abc import Mapping

from occuprior.design import apply_formulas
from occuprior.models import Model
from occuprior.priors import Prior
from occuprior.survey import Survey


def rebuilt(model: Model, survey: Survey, priors: Mapping[str, Prior]) -> Model:
    """Return a model of the same class and formulas, with the survey's own scaling and levels.

    The class is not called, since a subclass may take other arguments.
    """
    formulas = {name: design.formula for name, design in model.data.designs.items()}
    data = apply_formulas(survey, model.family.submodels, formulas, model.standardize)
    return model.from_data(survey, data, priors)
