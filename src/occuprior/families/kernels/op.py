"""Any kernel as a PyTensor operation, with its gradient, batching and numba form."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Op

from occuprior.families.kernels.base import Kernel
from occuprior.families.kernels.caching import source_digest


class FusedLikelihood(Op):
    """The coefficients of all submodels and a packed survey → log L and its gradient."""

    __props__ = ("kernel",)

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel

    def make_node(self, coefficients: Any, *packed: Any) -> Apply:
        inputs = [coefficients, *map(pt.as_tensor_variable, packed)]
        return Apply(self, inputs, [pt.dscalar(), coefficients.type()])

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: Sequence[list[Any]]) -> None:
        results = self.perform_batch([True, True], *(array[None] for array in inputs))
        for output, result in zip(outputs, results, strict=True):
            output[0] = result[0, ...]

    def perform_batch(self, wanted: Sequence[bool], *inputs: Any) -> Sequence[Any]:
        """Evaluate many draws at once. Every input has a first axis, of length 1 for the data."""
        coefficients, *packed = inputs
        return self.kernel.evaluate([array[0] for array in packed], coefficients, wanted[1])[:2]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[position == 0] * 2 for position in range(len(node.inputs))]

    def pullback(
        self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Sequence[Any]
    ) -> list[Any]:
        if not isinstance(cotangents[1].type, DisconnectedType):
            raise NotImplementedError("The fused likelihood has no second derivative.")
        return [cotangents[0][..., None] * outputs[1], *(DisconnectedType()() for _ in inputs[1:])]

    @classmethod
    def register_numba(cls) -> None:
        """Teach PyTensor's numba back end the operation. Importing that back end is slow."""
        from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

        @register_funcify_and_cache_key(cls)
        def funcify(op: FusedLikelihood, **_: Any) -> tuple[Callable[..., Any], str]:
            accumulate = op.kernel.accumulate

            @numba_njit
            def fused_likelihood(coefficients: Any, *packed: Any) -> Any:
                row = coefficients.copy().reshape(1, -1)
                total, gradient = np.zeros(1), np.zeros_like(row)
                accumulate(row, total, gradient, np.empty((1, 0, 0)), *packed)
                return np.array(total[0]), gradient[0]

            return fused_likelihood, source_digest(__name__) + source_digest(accumulate.__module__)
