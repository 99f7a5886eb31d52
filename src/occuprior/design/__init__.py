"""From formulas and a survey to design matrices, with remembered scaling."""

from occuprior.design.data import ModelData, covariate_table, prepare
from occuprior.formula import Design, Rows

__all__ = ["Design", "ModelData", "Rows", "covariate_table", "prepare"]
