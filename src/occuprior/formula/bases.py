"""Orthogonal polynomials and splines: what fixes each basis, and its columns."""

from collections.abc import Sequence

import numpy as np

from occuprior.errors import FormulaError
from occuprior.formula.functions import items, least_df, spline_degree, width
from occuprior.formula.rows import Floats
from occuprior.formula.syntax import Node


def learn_basis(node: Node, x: Floats) -> list[float]:
    """Return the numbers that fix a basis: a polynomial's recurrence, or a spline's knots."""
    columns, distinct = width(node), np.unique(x)
    if len(distinct) <= columns:
        raise FormulaError(
            f"{node.text} needs more than {columns} distinct values, but has {len(distinct)}."
        )
    if node.value == "poly":
        return _recurrence(x, columns)
    inner = sorted(float(knot.value) for knot in items(node.option("knots")))
    if not inner:
        shares = np.linspace(0, 1, columns - least_df(node) + 2)[1:-1]
        inner = np.quantile(distinct if node.value == "cr" else x, shares).tolist()
    knots = [float(distinct[0]), *inner, float(distinct[-1])]
    if not (np.diff(knots) > 0).all():
        raise FormulaError(
            f"The knots of {node.text} must differ and lie inside the covariate's range, "
            f"{knots[0]:g} to {knots[-1]:g}. Give other knots, or a lower df."
        )
    return knots


def basis(node: Node, x: Floats, state: Sequence[float]) -> list[Floats]:
    """Return each column of the basis that `learn_basis` fixed."""
    return _polynomials(x, state) if node.value == "poly" else _splines(node, x, state)


def _recurrence(x: Floats, degree: int) -> list[float]:
    """Return the constant polynomial, then the shift and the norm of each higher one."""
    state = [float(len(x)) ** -0.5]
    before, current, norm = np.zeros_like(x), np.full_like(x, state[0]), 0.0
    for _ in range(degree):
        shift = float(x @ current**2)
        following = (x - shift) * current - norm * before
        norm = float(np.linalg.norm(following))
        before, current = current, following / norm
        state += [shift, norm]
    return state


def _polynomials(x: Floats, state: Sequence[float]) -> list[Floats]:
    columns, last_norm = [np.zeros_like(x), np.full_like(x, state[0])], 0.0
    for shift, norm in zip(state[1::2], state[2::2], strict=True):
        columns.append(((x - shift) * columns[-1] - last_norm * columns[-2]) / norm)
        last_norm = norm
    return columns[2:]


def _splines(node: Node, x: Floats, state: Sequence[float]) -> list[Floats]:
    from scipy.interpolate import BSpline, CubicSpline  # slow to import, and seldom needed

    # On a unit range, the basis is the same in any units.
    knots = (np.array(state) - state[0]) / (state[-1] - state[0])
    x = (x - state[0]) / (state[-1] - state[0])
    if node.value == "cr":
        spline = CubicSpline(knots, np.eye(len(knots))[:, 1:], bc_type="natural")
    else:
        degree = spline_degree(node)
        padded = np.pad(knots, degree, mode="edge")
        weights = np.eye(len(knots) + degree - 1)[:, 1:]
        spline = BSpline(padded, weights, degree)
        if node.value == "bs":
            return list(spline(x).T)
        straight_ends = np.linalg.qr(spline([0, 1], 2).T, mode="complete").Q[:, 2:]
        spline = BSpline(padded, weights @ straight_ends, degree)
    # A natural spline goes on in a straight line beyond its knots.
    inside = np.clip(x, 0, 1)
    values, beyond = spline(inside), np.flatnonzero(x != inside)
    values[beyond] += spline(inside[beyond], 1) * (x - inside)[beyond, None]
    return list(values.T)
