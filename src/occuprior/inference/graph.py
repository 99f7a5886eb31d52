"""Run a PyTensor graph on NumPy arrays, with no compile step."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from pytensor.compile import SharedVariable
from pytensor.compile.ops import ViewOp
from pytensor.graph import Apply, Constant, Variable, rewrite_graph
from pytensor.graph.traversal import toposort
from pytensor.scalar import Cast, Identity, Pow, Second, Softplus
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise
from scipy import special


def stabilised(outputs: Sequence[Variable]) -> list[Variable]:
    """Rewrite what would overflow at large logits, such as log(sigmoid(x)). It takes a moment."""
    return rewrite_graph(list(outputs), include=("canonicalize", "stabilize"), clone=False)


def _perform(op: Any, node: Apply, *inputs: Any) -> list[Any]:
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    op.perform(node, inputs, storage)
    return [cell[0] for cell in storage]


def _array_function(op: Elemwise, inputs: int) -> Callable[..., Any] | None:
    """Return NumPy's or SciPy's form of an elementwise operation, if it has one."""
    if isinstance(op.scalar_op, Second):
        return lambda like, value: np.broadcast_arrays(like, value)[1]
    if isinstance(op.scalar_op, Cast | Identity):
        return np.asarray
    if isinstance(op.scalar_op, Softplus):
        return partial(np.logaddexp, 0)
    if isinstance(op.scalar_op, Pow):  # NumPy is quick only with a plain number as the power
        return lambda base, power: base ** (float(power.item()) if power.size == 1 else power)
    name, arity, _ = op.nfunc_spec or getattr(op.scalar_op, "nfunc_spec", None) or ("", 0, 0)
    function = getattr(special if "scipy" in name else np, name.rpartition(".")[2], None)
    if function and arity == 2 < inputs:
        return lambda *terms: reduce(function, terms)
    return function if arity == inputs else None


def _step(node: Apply, used: set[Variable]) -> Callable[..., Any]:
    """Return a node as a function of arrays, avoiding PyTensor's loops in Python."""
    op = node.op
    if isinstance(op, Blockwise) and hasattr(op.core_op, "perform_batch"):
        return partial(op.core_op.perform_batch, [output in used for output in node.outputs])
    if isinstance(op, Blockwise) and isinstance(op.core_op, ViewOp):
        return lambda value: [value]
    if isinstance(op, Elemwise) and (function := _array_function(op, len(node.inputs))):
        dtype = node.outputs[0].dtype
        return lambda *inputs: [np.asarray(function(*inputs), dtype)]
    return partial(_perform, op, node)


class Graph:
    """A graph as a list of NumPy calls.

    Unlike a `pytensor.function`, it takes under a millisecond to make and keeps no state, so
    threads can share it, each with its own `data` for the shared variables.
    """

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        self._inputs, self._outputs = list(inputs), list(outputs)
        nodes = list(toposort(outputs, blockers=inputs))
        used = {variable for node in nodes for variable in node.inputs} | set(outputs)
        self._shared = [v for v in used if isinstance(v, SharedVariable)]
        self._known = {v: v.data for v in used if isinstance(v, Constant)}
        self._steps = []
        for node in nodes:
            step = _step(node, used)
            if all(variable in self._known for variable in node.inputs):
                results = step(*(self._known[variable] for variable in node.inputs))
                self._known.update(zip(node.outputs, results, strict=True))
            else:
                self._steps.append((step, node.inputs, node.outputs))

    def __call__(self, inputs: Sequence[np.ndarray], data: Mapping[str, np.ndarray]) -> list[Any]:
        values = self._known | dict(zip(self._inputs, inputs, strict=True))
        values.update((v, data[v.name] if data else v.get_value(borrow=True)) for v in self._shared)
        with np.errstate(all="ignore"):
            for step, arguments, outputs in self._steps:
                values.update(zip(outputs, step(*[values[v] for v in arguments]), strict=True))
        return [values[variable] for variable in self._outputs]
