"""Run what a family writes in PyTensor on arrays of draws."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import vectorize_graph

from occuprior.arrays import Array
from occuprior.design import Submodel
from occuprior.design.submodel import LEVELS
from occuprior.inference.graph import Graph, inlined, stabilised

#: From linear predictors by submodel, the histories and the visits made, to a tensor.
type OfHistories = Callable[[Mapping[str, Any], Any, Any], Any]


class OnDraws:
    """A function of one draw's tensors, as a function of arrays whose first axis is the draw.

    The histories have that axis too, which may be of length 1.
    """

    def __init__(self, function: OfHistories, submodels: Sequence[Submodel]) -> None:
        self._names = [submodel.name for submodel in submodels]
        single = [pt.tensor(shape=(None,) * len(LEVELS[each.level])) for each in submodels]
        y, surveyed = pt.matrix(dtype="int64"), pt.matrix(dtype="bool")
        output = function(dict(zip(self._names, single, strict=True)), y, surveyed)
        batches = {
            each: pt.tensor(dtype=each.dtype, shape=(None, *each.type.shape))
            for each in (*single, y)
        }
        outputs = inlined(vectorize_graph(inlined(stabilised([output])), batches))
        self._graph = Graph([*batches.values(), surveyed], outputs)

    def __call__(self, predictors: Mapping[str, Array], y: Array, surveyed: Array) -> Array:
        values = [predictors[name] for name in self._names]
        y = np.broadcast_to(y.astype(np.int64), (len(values[0]), *surveyed.shape))
        return self._graph([*values, y, surveyed], {})[0]


def score_of(log_likelihood: OfHistories, submodel: str) -> OfHistories:
    """Return the derivative of the log likelihood with respect to a submodel's predictor."""

    def score(predictors: Mapping[str, Any], y: Any, surveyed: Any) -> Any:
        [total] = inlined(stabilised([log_likelihood(predictors, y, surveyed).sum()]))
        return pt.grad(total, predictors[submodel])

    return score
