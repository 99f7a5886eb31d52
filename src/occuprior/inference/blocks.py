"""Find the linear predictors of any model, and so the blocks of coefficients that `Space` needs.

A linear predictor is what goes into an inverse link, such as a sigmoid. Its design is its
Jacobian, which is measured, so it does not matter how the user spelt the product. Whatever is
found here only shapes proposals: a poor guess costs time, and weights keep the result exact.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from pytensor import scalar as ps
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.special import LogAddExp, LogSoftmax, LogSumExp, Softmax
from scipy.sparse.csgraph import connected_components

from occuprior.arrays import Array
from occuprior.inference.any_density import AnyGraphs
from occuprior.inference.transforms import is_hierarchical

LEAST_EFFECTS = 4  # elements of a variable; fewer are sampled as coefficients
_MOST_ENTRIES = 4_000_000  # of the Jacobian of one predictor, whose rows are thinned beyond
_LINKS = ps.Sigmoid, ps.Softplus, ps.Exp, ps.Expm1, ps.Tanh, ps.Erf, ps.Erfc, ps.Erfcx
_VECTOR_LINKS = Softmax, LogSoftmax, LogSumExp, LogAddExp
_DISTANCES = ps.Sqr, ps.Pow, ps.Abs  # of residuals, under the identity link


class Layout(NamedTuple):
    """Coordinates in the order that `Space` needs: the blocks, then the random effects."""

    order: Array
    grams: list[Array]

    @property
    def fixed(self) -> int:
        return sum(map(len, self.grams))


def predictors(natural: AnyGraphs) -> list[tuple[int, Any]]:
    """Return the inputs of the likelihood's links, each with a rank, the innermost lowest.

    `natural` has no transforms, whose sigmoids and exponentials would pass for links.
    """
    depth: dict[Any, int] = dict.fromkeys(natural.inputs, 0)
    links, residuals = {}, {}
    for node in toposort(natural.terms[1]):
        if moved := [v for v in node.inputs if v in depth and v.dtype.startswith("float")]:
            deepest = max(depth[variable] for variable in moved)
            scalar = node.op.scalar_op if isinstance(node.op, Elemwise) else None
            if isinstance(scalar, _LINKS) or isinstance(node.op, _VECTOR_LINKS):
                links.update(dict.fromkeys(moved, deepest))
                deepest += 1
            elif isinstance(scalar, _DISTANCES) and node.inputs[0] in depth:
                residuals[node.inputs[0]] = deepest
            depth.update(dict.fromkeys(node.outputs, deepest))
    last = 1 + max(links.values(), default=0)
    return [(rank, v) for v, rank in links.items()] + [(last, v) for v in residuals]


def _designs(graphs: AnyGraphs, graph: Any, at: Array, steps: Array) -> list[Array]:
    """Return the Jacobian of each predictor at a point, with a row for each of its elements."""

    def evaluate(point: Array) -> list[Array]:
        outputs = graph(graphs.backward(graphs.split(point[None]), {}), {})
        return [x.ravel()[:: 1 + x.size * len(at) // _MOST_ENTRIES] for x in outputs]

    moved = zip(*(evaluate(at + step) for step in np.diag(steps)), strict=True)
    with np.errstate(all="ignore"):
        slopes = [
            (np.array(x) - base).T / steps for x, base in zip(moved, evaluate(at), strict=True)
        ]
    # A visit that was not made may have NaN covariates. Slopes below the floor are rounding.
    return [np.where(np.isfinite(x) & (np.abs(x) * steps > 1e-13), x, 0) for x in slopes]


def _effects(graphs: AnyGraphs, rescaled: Array) -> Array:
    """Mark the coordinates of variables that are hierarchical, centred or not."""
    effects = np.zeros(graphs.size, bool)
    for rv in graphs.variables:
        place = graphs.places[rv.name]
        if place.stop - place.start >= LEAST_EFFECTS:
            by_hand = graphs.transforms[rv.name] is None and rescaled[place].mean() > 0.5
            effects[place] = is_hierarchical(graphs.model, rv) or by_hand
    return effects if not effects.all() else ~effects


def _rescaled(ranks: Sequence[int], designs: list[Array], others: list[Array], size: int) -> Array:
    """Mark the coordinates whose first predictor multiplies them by another, as z by an SD."""
    seen, rescaled = np.zeros(size, bool), np.zeros(size, bool)
    for i in np.argsort(ranks, kind="stable"):
        here, there = (np.linalg.norm(x[i], axis=0) for x in (designs, others))
        new = ~seen & (here + there > 0)
        rescaled[new] = (np.abs(here - there) > 1e-3 * here)[new]
        seen |= new
    return rescaled


def find_layout(graphs: AnyGraphs, natural: AnyGraphs, pool: Array) -> Layout:
    """Group the coordinates by the first predictors that they move. `pool` holds prior draws."""
    lowest, highest = np.quantile(pool, [0.01, 0.99], axis=0)
    half_width, origin = (highest - lowest) / 2, np.clip(0, lowest, highest)
    unit = np.minimum(1, half_width)
    ranks: Sequence[int] = ()
    designs, others = [], []
    if found := predictors(natural):
        ranks, variables = zip(*found, strict=True)
        graph = natural.graph_of_parts(variables)
        designs, others = (
            _designs(graphs, graph, at, 1e-4 * unit) for at in (origin, origin + 0.1 * unit)
        )
    effects = _effects(graphs, _rescaled(ranks, designs, others, graphs.size))

    left, blocks = ~effects, []
    for rank in sorted(set(ranks)):
        level = [design for own, design in zip(ranks, designs, strict=True) if own == rank]
        moves = np.array([design.any(axis=0) & left for design in level])
        group = connected_components(moves.T @ moves)[1]
        for label in np.unique(group[moves.any(axis=0)]):
            members = np.flatnonzero(group == label)
            rows = np.vstack([x[:, members] for x in level if x[:, members].any()])
            blocks.append((members, rows.T @ rows / len(rows)))
            left[members] = False
    blocks += [(np.array([j]), np.eye(1)) for j in np.flatnonzero(left)]
    # The prior's own scale stands in where the design has none, as with collinear columns.
    grams = [gram + np.diag(half_width[members] ** -2.0) for members, gram in blocks]
    order = np.concatenate([*(members for members, _ in blocks), np.flatnonzero(effects)])
    return Layout(order, grams)
