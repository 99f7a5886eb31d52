"""Detection histories with their covariates: the container, its readers and simulation."""

from occuprior.survey.simulation import simulate
from occuprior.survey.survey import Survey, read_survey

__all__ = ["Survey", "read_survey", "simulate"]
