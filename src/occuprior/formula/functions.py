"""What a formula's functions accept, and the polynomial and spline bases."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from occuprior.errors import FormulaError
from occuprior.formula.syntax import Node

type Floats = NDArray[np.float64]

MAX_DEGREE = 8
MAX_DF = 50
BASES = ("poly", "bs", "ns", "cr")
FACTORS = ("factor", "as.factor", "C", "relevel")
LOGICAL = ("TRUE", "True", "FALSE", "False")


def calls(node: Node, *names: str) -> bool:
    """Say whether a node is a call of one of these functions."""
    return node.kind == "call" and node.value in names


def whole(node: Node, name: str, default: int, least: int, most: int) -> int:
    """Return an option that must be a whole number in a range."""
    given = node.option(name)
    if given is None:
        return default
    if most == 1 and given.text in ("T", "F"):
        raise FormulaError(f"In {node.text}, write TRUE or FALSE in full.")
    if given.kind != "number" or given.value not in range(least, most + 1):
        wanted = "TRUE or FALSE" if most == 1 else f"a whole number from {least} to {most}"
        raise FormulaError(f"In {node.text}, {name} must be {wanted}.")
    return int(given.value)


def items(node: Node | None) -> tuple[Node, ...]:
    """Return the members of `c(...)`, or a lone value."""
    return () if node is None else node.args if node.kind == "list" else (node,)


def degree(node: Node) -> int:
    """Return the degree of a polynomial or of a spline's pieces."""
    if node.value == "poly":
        return whole(node, "degree", 1, 1, MAX_DEGREE)
    return whole(node, "degree", 3, 1, 5)


def width(node: Node) -> int:
    """Return the number of columns of a basis."""
    if node.value == "poly":
        return degree(node)
    least = degree(node) if node.value == "bs" else 1
    knots = items(node.option("knots"))
    if knots and node.option("df"):
        raise FormulaError(f"In {node.text}, give df or knots, not both.")
    if len(knots) + least > MAX_DF or any(knot.kind != "number" for knot in knots):
        raise FormulaError(f"In {node.text}, knots must be at most {MAX_DF - least} numbers.")
    return whole(node, "df", least + len(knots), least, MAX_DF)


def factor_source(node: Node) -> Node:
    """Return what a factor is made of."""
    return factor_source(node.args[0]) if calls(node, *FACTORS) else node


def reference_level(node: Node) -> Node | None:
    """Return the reference level that this call of a factor function asks for."""
    chosen = node.option("ref")
    return chosen.args[0] if chosen and calls(chosen, "Treatment") else chosen


def scale_option(node: Node, name: str) -> bool | float:
    """Return `center` or `scale` as R reads it: whether to learn it, or the number to use."""
    given = node.option(name)
    if given is None:
        return True
    if given.text in LOGICAL:
        return bool(given.value)
    if given.text in ("T", "F"):
        raise FormulaError(f"In {node.text}, write TRUE or FALSE in full.")
    least, wanted = (0, "a number above 0") if name == "scale" else (-np.inf, "a number")
    if given.kind != "number" or not least < float(given.value) < np.inf:
        raise FormulaError(f"In {node.text}, {name} must be TRUE, FALSE or {wanted}.")
    return float(given.value)


def check_term(node: Node) -> Node:
    """Refuse a component whose functions are misused, before any data are touched."""
    inner = node
    if calls(node, *FACTORS):
        while calls(inner, *FACTORS):
            levels = *items(inner.option("levels")), reference_level(inner)
            if any(level and level.kind not in ("number", "text") for level in levels):
                raise FormulaError(f'In {node.text}, put levels in quotes, as in ref = "forest".')
            inner = inner.args[0]
    elif calls(node, *BASES, "offset"):
        inner = node.args[0]
        if node.value != "offset":
            width(node)
            whole(node, "raw", 0, 0, 1)
    for part in inner.walk():
        if calls(part, *BASES, *FACTORS, "offset", "Treatment"):
            raise FormulaError(f"{part.text} cannot stand inside another expression.")
        if calls(part, "pmin", "pmax") and not part.options:
            raise FormulaError(f"{part.text} needs two arguments.")
        if calls(part, "scale"):
            scale_option(part, "center")
            scale_option(part, "scale")
        if (part.kind, part.value) == ("operator", "^"):
            power = part.args[1]
            if power.kind == "number" and abs(float(power.value)) > MAX_DEGREE:
                raise FormulaError(f"The power in {part.text} is above {MAX_DEGREE}.")
    return node


def learn_basis(node: Node, x: Floats) -> list[float]:
    """Return the numbers that fix a basis: a polynomial's recurrence, or a spline's knots."""
    columns, distinct = width(node), np.unique(x)
    if len(distinct) <= columns:
        raise FormulaError(
            f"{node.text} needs more than {columns} distinct values, but has {len(distinct)}."
        )
    if node.value == "poly":
        state = [float(len(x)) ** -0.5]
        before, current, norm = 0.0 * x, np.full_like(x, state[0]), 0.0
        for _ in range(columns):
            shift = float(x @ current**2)
            following = (x - shift) * current - norm * before
            norm = float(np.linalg.norm(following))
            before, current = current, following / norm
            state += [shift, norm]
        return state
    inner = sorted(float(knot.value) for knot in items(node.option("knots")))
    if not inner:
        count = columns - (degree(node) if node.value == "bs" else 1)
        shares = np.linspace(0, 1, count + 2)[1:-1]
        inner = np.quantile(distinct if node.value == "cr" else x, shares).tolist()
    knots = [float(distinct[0]), *inner, float(distinct[-1])]
    if not (np.diff(knots) > 0).all():
        raise FormulaError(
            f"The knots of {node.text} must differ and lie inside the covariate's range, "
            f"{knots[0]:g} to {knots[-1]:g}. Give other knots, or a lower df."
        )
    return knots


def basis(node: Node, x: Floats, state: Sequence[float]) -> Sequence[Floats]:
    """Evaluate each column of a basis."""
    if node.value == "poly":
        columns, last = [0.0 * x, np.full_like(x, state[0])], 0.0
        for shift, norm in zip(state[1::2], state[2::2], strict=True):
            columns.append(((x - shift) * columns[-1] - last * columns[-2]) / norm)
            last = norm
        return columns[2:]
    from scipy.interpolate import BSpline, CubicSpline

    # On a unit range, the basis is the same in any units.
    knots = (np.array(state) - state[0]) / (state[-1] - state[0])
    x = (x - state[0]) / (state[-1] - state[0])
    if node.value == "cr":
        spline = CubicSpline(knots, np.eye(len(knots))[:, 1:], bc_type="natural")
    else:
        order = degree(node)
        padded = np.pad(knots, order, mode="edge")
        weights = np.eye(len(knots) + order - 1)[:, 1:]
        spline = BSpline(padded, weights, order)
        if node.value == "bs":
            return list(spline(x).T)
        straight_ends = np.linalg.qr(spline([0, 1], 2).T, mode="complete").Q[:, 2:]
        spline = BSpline(padded, weights @ straight_ends, order)
    inside = np.clip(x, 0, 1)
    values, beyond = spline(inside), np.flatnonzero(x != inside)
    values[beyond] += spline(inside[beyond], 1) * (x - inside)[beyond, None]
    return list(values.T)
