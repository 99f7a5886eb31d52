"""Detection histories with their covariates: the container, its readers and simulation."""

from occuprior.survey.container import Survey
from occuprior.survey.readers.dispatch import read_survey
from occuprior.survey.simulation import simulate

__all__ = ["Survey", "read_survey", "simulate"]
