"""The left half of a model: from coefficients to linear predictors. Any term suits any family."""

from occuprior.terms.base import SubmodelPriors, Term, Unseen, Variable
from occuprior.terms.group import GroupIntercepts
from occuprior.terms.predictor import LinearPredictor

__all__ = ["GroupIntercepts", "LinearPredictor", "SubmodelPriors", "Term", "Unseen", "Variable"]
