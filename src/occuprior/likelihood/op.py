"""The fused kernel as a PyTensor operation, with its gradient, batching and numba form."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Op

from occuprior.likelihood.caching import source_digest
from occuprior.likelihood.kernel import Packed, accumulate, evaluate


class FusedLikelihood(Op):
    """Coefficients of both submodels and a packed survey → log L and its two gradients."""

    __props__ = ()

    def make_node(self, occupancy: Any, detection: Any, *packed: Any) -> Apply:
        inputs = [occupancy, detection, *map(pt.as_tensor_variable, packed)]
        return Apply(self, inputs, [pt.dscalar(), occupancy.type(), detection.type()])

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: Sequence[list[Any]]) -> None:
        results = self.perform_batch([True] * 3, *(array[None] for array in inputs))
        for output, result in zip(outputs, results, strict=True):
            output[0] = result[0, ...]

    def perform_batch(self, wanted: Sequence[bool], *inputs: Any) -> Sequence[Any]:
        """Evaluate many draws at once. Every input has a first axis, of length 1 for the data."""
        occupancy, detection, *packed = inputs
        survey = Packed(*(array[0] for array in packed))
        return evaluate(survey, occupancy, detection, any(wanted[1:]))[:3]

    def register_numba(self) -> None:
        register_numba()

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[position < 2] * 3 for position in range(len(node.inputs))]

    def pullback(
        self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Sequence[Any]
    ) -> list[Any]:
        if not all(isinstance(cotangent.type, DisconnectedType) for cotangent in cotangents[1:]):
            raise NotImplementedError("The fused likelihood has no second derivative.")
        gradients = [cotangents[0][..., None] * gradient for gradient in outputs[1:]]
        return [*gradients, *(DisconnectedType()() for _ in inputs[2:])]


def register_numba() -> None:
    """Teach PyTensor's numba back end the operation. Importing that back end is slow."""
    from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

    key = source_digest(__name__)

    @register_funcify_and_cache_key(FusedLikelihood)
    def funcify(op: FusedLikelihood, **_: Any) -> tuple[Callable[..., Any], str]:
        @numba_njit
        def fused_likelihood(occupancy: Any, detection: Any, *packed: Any) -> Any:
            psi, p = occupancy.copy().reshape(1, -1), detection.copy().reshape(1, -1)
            total, d_psi, d_p = np.zeros(1), np.zeros_like(psi), np.zeros_like(p)
            accumulate(psi, p, total, d_psi, d_p, np.empty((1, 0, 0)), *packed)
            return np.array(total[0]), d_psi[0], d_p[0]

        return fused_likelihood, key
