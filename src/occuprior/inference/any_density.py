"""The log density of a model that a user wrote, of which nothing is known beforehand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.basic import transformed_conditional_logp
from pymc.logprob.utils import local_check_parameter_to_ninf_switch, replace_rvs_by_values
from pytensor.compile import SharedVariable
from pytensor.compile.mode import Mode
from pytensor.gradient import NullTypeGradError
from pytensor.graph import clone_replace, rewrite_graph, vectorize_graph
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.scalar import GammaLn
from pytensor.scan.op import Scan
from pytensor.tensor import TensorType
from pytensor.tensor.elemwise import Elemwise

from occuprior.arrays import Array
from occuprior.errors import OccupriorError
from occuprior.inference.density import Density, ModelGraphs
from occuprior.inference.graph import Graph, Rounding, inlined, stabilised
from occuprior.inference.transforms import Standardised

_BATCH_NUMBERS = 500_000  # held at once; more would leave the cache, and gain nothing
_HUGE = 1e11  # log Γ of more than this is wrong in its fourth decimal


class LoopedGraph(Graph):
    """A graph that cannot be batched, such as a scan, compiled and run a point at a time."""

    def __init__(self, inputs: Sequence[Any], outputs: Sequence[Any], mode: Any = None) -> None:
        self._function = pytensor.function(inputs, outputs, mode=mode, on_unused_input="ignore")

    def __call__(self, inputs: Sequence[Array], data: Mapping[str, Array]) -> list[Any]:
        with np.errstate(all="ignore"):
            results = [self._function(*point) for point in zip(*inputs, strict=True)]
        return [np.array(output) for output in zip(*results, strict=True)]

    def footprint(self, inputs: Sequence[Array], data: Mapping[str, Array]) -> int:
        return sum(part.size for part in (*inputs, *self(inputs, data)))

    def compares_nan(self, inputs: Sequence[Array], data: Mapping[str, Array]) -> bool:
        """Assume so, since compiled steps cannot be looked into."""
        return True

    def with_rounding(
        self, inputs: Sequence[Array], data: Mapping[str, Array], rounding: Rounding
    ) -> list[Any]:
        raise NotImplementedError("Compiled steps cannot be rounded one by one.")


def _frozen(outputs: Sequence[Any]) -> list[Any]:
    """Copy a graph, with data as constants. Rewrites then leave the user's model alone."""
    constants = {
        variable: pt.constant(variable.get_value())
        for variable in graph_inputs(outputs)
        if isinstance(variable, SharedVariable) and isinstance(variable.type, TensorType)
    }
    return clone_replace(list(outputs), constants)


def _without_checks(outputs: list[Any]) -> list[Any]:
    """Give -inf for an impossible parameter, where an error would stop the whole batch."""
    return rewrite_graph(outputs, (), in2out(local_check_parameter_to_ninf_switch))


def _without_huge_gammas(outputs: list[Any]) -> list[Any]:
    """Give NaN for log Γ of a huge number.

    Densities take differences of these, which are then rounding noise of any size. A search for
    distant mass would find its peaks, as at a Beta's concentration of 1e300.
    """
    copies: dict[Any, Any] = {}
    for node in toposort(outputs):
        inputs = [copies.get(variable, variable) for variable in node.inputs]
        results = node.clone_with_new_inputs(inputs).outputs
        if isinstance(node.op, Elemwise) and isinstance(node.op.scalar_op, GammaLn):
            results = [pt.switch(inputs[0] > _HUGE, np.nan, results[0])]
        copies.update(zip(node.outputs, results, strict=True))
    return [copies.get(output, output) for output in outputs]


def _has_scan(outputs: Sequence[Any]) -> bool:
    return any(isinstance(node.op, Scan) for node in toposort(outputs))


class AnyGraphs(ModelGraphs):
    """The graphs of any model, with each free variable on the scale of its `transforms`."""

    def __init__(
        self, model: pm.Model, shapes: Mapping[str, tuple[int, ...]], transforms: Mapping[str, Any]
    ) -> None:
        super().__init__(model, shapes)
        self.transforms = transforms
        self._sources: dict[Graph, Sequence[Any]] = {}  # of the graphs that were batched
        self._as_values["rvs_to_transforms"] |= {model[name]: transforms[name] for name in shapes}

    def _graph(self, outputs: Sequence[Any]) -> Graph:
        if not _has_scan(outputs):
            try:
                batches = dict(zip(self._values, self._batches, strict=True))
                batched = vectorize_graph(outputs, batches)
                # An output that no variable moves would come back without the axis of points.
                count = self._batches[0].shape[0]
                batched = [
                    pt.alloc(many, count, *many.shape) if many.ndim == one.ndim else many
                    for one, many in zip(outputs, batched, strict=True)
                ]
                graph = Graph(self._batches, inlined(batched))
                self._sources[graph] = outputs
                return graph
            except NotImplementedError:
                pass
        return LoopedGraph(self._values, outputs)

    def _with_gradient(self, total: Any) -> Graph:
        gradients = pt.grad(total, self._values, disconnected_inputs="ignore")
        return self._graph(inlined(stabilised(_frozen([total, *gradients]))))

    def graph_of(self, expressions: Sequence[Any]) -> Graph:
        """Return the graph from the parts of a point to expressions in the model's variables."""
        return self.graph_of_parts(replace_rvs_by_values(expressions, **self._as_values))

    def graph_of_parts(self, expressions: Sequence[Any]) -> Graph:
        """Return the graph of expressions in the `inputs`, such as pieces of the `terms`."""
        return self._graph(inlined(_without_checks(_frozen(expressions))))

    @property
    def inputs(self) -> list[Any]:
        """The tensors that stand for the parts of one point."""
        return self._values

    @cached_property
    def terms(self) -> tuple[list[Any], list[Any]]:
        """The terms of the log prior and of the log likelihood, as they were written."""
        variables = [*self.variables, *self.model.observed_RVs]
        try:
            terms = transformed_conditional_logp(variables, **self._as_values)
        except (NotImplementedError, RuntimeError, ValueError) as error:
            raise OccupriorError(f"PyMC cannot derive the model's log density. {error}") from error
        terms += replace_rvs_by_values(self.model.potentials, **self._as_values)
        for i, (rv, value) in enumerate(zip(self.variables, self._values, strict=True)):
            transform = self.transforms[rv.name]
            if isinstance(transform, Standardised):
                term = transform.log_density(value, *rv.owner.inputs)
                if term is not None:
                    [terms[i]] = replace_rvs_by_values([term], **self._as_values)
        terms = _frozen(terms)
        return terms[: len(self.variables)], terms[len(self.variables) :]

    @cached_property
    def _totals(self) -> tuple[Any, Any]:
        prior, likelihood = self.terms
        terms = _frozen([term.sum().astype("float64") for term in (*prior, *likelihood)])
        terms = _without_huge_gammas(inlined(stabilised(_without_checks(terms))))
        zero = pt.zeros((), "float64")
        return sum(terms[: len(prior)], zero), sum(terms[len(prior) :], zero)

    @cached_property
    def backward(self) -> Graph:
        return self.graph_of(self.variables)

    def is_faithful(self, graph: Graph, points: Array) -> bool:
        """Tell whether a batched graph gives what PyTensor itself gives, a point at a time."""
        if graph not in self._sources:
            return True
        own = LoopedGraph(self._values, self._sources[graph], Mode("py", None))
        pairs = zip(graph(self.split(points), {}), own(self.split(points), {}), strict=True)
        return all(
            ours.shape == theirs.shape and np.allclose(ours, theirs, 1e-5, 1e-5, equal_nan=True)
            for ours, theirs in pairs
        )

    def batch_for(self, graph: Graph, point: Array) -> int:
        """Return how many points a graph may take at once."""
        one, two = (graph.footprint(self.split(np.tile(point, (n, 1))), {}) for n in (1, 2))
        return max(1, _BATCH_NUMBERS // max(1, two - one))


@dataclass(frozen=True, kw_only=True)
class AnyDensity(Density):
    """A density whose points hold the graphs' coordinates in another `order`.

    The first `fixed` are coefficients and the rest random effects. `pool` holds prior draws.
    """

    graphs: AnyGraphs
    order: Array
    fixed: int
    pool: Array
    prior_only: bool = False  # whether to leave the likelihood out
    data: Mapping[str, Array] = field(default_factory=dict)
    prior_sampler: Any = None

    def restored(self, points: Array) -> Array:
        """Return points in the graphs' own order."""
        return points[:, np.argsort(self.order)]

    def evaluate(
        self, graph: Graph, points: Array, rounding: Rounding | None = None
    ) -> list[Array]:
        """Run one of the graphs on these points, a batch at a time."""
        run = partial(graph.with_rounding, rounding=rounding) if rounding else graph
        pieces = np.array_split(self.restored(points), max(1, -(-len(points) // self.batch)))
        results = [run(self.graphs.split(piece), self.data) for piece in pieces]
        return [np.concatenate(result) for result in zip(*results, strict=True)]

    def _run(self, graph: Graph, points: Array) -> list[Array]:
        # Linear algebra may raise on NaN, which would stop the whole batch.
        finite = np.isfinite(points).all(axis=1)
        if finite.all():
            return self.evaluate(graph, points)
        value, *rest = self.evaluate(graph, np.where(finite[:, None], points, self.pool[0]))
        return [np.where(finite, value, -np.inf), *rest]

    def log_likelihood(self, points: Array) -> Array:
        return np.zeros(len(points)) if self.prior_only else super().log_likelihood(points)

    @cached_property
    def _differentiable(self) -> bool:
        try:
            for graph in (self.graphs.prior_gradient, self.graphs.likelihood_gradient):
                self.evaluate(graph, self.pool[:2])
        except (NotImplementedError, NullTypeGradError):
            return False
        return True

    def _with_gradient(self, part: str, points: Array) -> tuple[Array, Array]:
        """Gradients only steer proposals, so a poor or missing one costs time and no accuracy."""
        if self._differentiable:
            value, gradient = getattr(super(), f"log_{part}_and_gradient")(points)
            gradient = gradient[:, self.order]
        else:
            log_density = getattr(self, f"log_{part}")
            value, steps = log_density(points), 1e-6 * self.pool.std(axis=0).clip(max=1)
            with np.errstate(invalid="ignore"):
                gains = [log_density(points + step) - value for step in np.diag(steps)]
            gradient = np.column_stack(gains) / steps
        return value, np.where(np.isfinite(gradient), gradient, 0)

    def log_prior_and_gradient(self, points: Array) -> tuple[Array, Array]:
        return self._with_gradient("prior", points)

    def log_likelihood_and_gradient(self, points: Array) -> tuple[Array, Array]:
        if self.prior_only:
            return np.zeros(len(points)), np.zeros_like(points)
        return self._with_gradient("likelihood", points)

    def values(self, points: Array) -> dict[str, Array]:
        """Return the coordinates themselves, which is what the sampler's own checks need."""
        return {"coefficients": points[:, : self.fixed], "effects": points[:, self.fixed :]}

    def draw_prior(self, size: int, rng: np.random.Generator) -> Array:
        return self.pool[np.resize(rng.permutation(len(self.pool)), size)]
