"""Which columns a formula has, and which covariates can be centred without changing the model.

Each column is a constant, times powers of covariates, times indicators of factor levels. Centring
a covariate mixes a column with those of lower power, so it is safe just when the model spans them.
That is settled by algebra on the formula, never by a tolerance on the data.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from occuprior.errors import FormulaError
from occuprior.formula.functions import (
    BASES,
    MAX_DEGREE,
    Floats,
    calls,
    factor_source,
    whole,
    width,
)
from occuprior.formula.parsing import MAX_COLUMNS, Formula
from occuprior.formula.syntax import Node

#: Pairs of a covariate and its power, or of a factor and the position of a level.
type Pairs = tuple[tuple[str, int], ...]


@dataclass(frozen=True)
class Column:
    """One column of a design matrix, in the covariates' own units."""

    name: str
    term: str
    constant: float
    powers: Pairs
    cell: Pairs


def display_name(node: Node) -> str:
    """Return the name of a component in the name of a column."""
    source = factor_source(node)
    return str(source.value) if source.kind == "column" else node.text


def term_name(term: tuple[Node, ...]) -> str:
    """Return a term as the formula has it, without backticks around a plain column."""
    return ":".join(n.text if n.kind == "call" else str(n.value) for n in term) or "Intercept"


def _monomial(node: Node) -> tuple[float, list[Node]]:
    """Split an expression into a constant and the covariates that it multiplies, with repeats."""
    constant = math.nan
    parts: list[Node] = []
    if node.kind == "number":
        constant = float(node.value)
    elif calls(node, "I"):
        constant, parts = _monomial(node.args[0])
    elif node.kind == "operator" and node.value in ("*", "/", "^", "-"):
        (left, above), *rest = map(_monomial, node.args)
        right, below = rest[0] if rest else (-1.0, [])
        if node.value == "*" or not rest:
            constant, parts = left * right, above + below
        elif node.value == "/" and not below:
            constant, parts = left / right, above
        elif node.value == "^" and not below and right in range(1, MAX_DEGREE + 1):
            constant, parts = math.prod([left] * int(right)), above * int(right)
    if len(parts) > MAX_DEGREE:
        raise FormulaError(f"{node.text} is of a degree above {MAX_DEGREE}.")
    return (constant, parts) if math.isfinite(constant) and constant else (1.0, [node])


def _codings(factors: list[str], spanned: set[frozenset[str]]) -> list[dict[str, bool]]:
    """Code a term's factors so as to add just what earlier terms lack: True keeps every level."""
    codings: list[dict[str, bool]] = []
    for size in range(len(factors) + 1):
        for subset in combinations(factors, size):
            if frozenset(subset) not in spanned:
                spanned.add(frozenset(subset))
                codings.append(dict.fromkeys(subset, False))
    while True:
        for short, long in combinations(codings, 2):
            extra = long.keys() - short.keys()
            if len(extra) == 1 and short.items() <= long.items() and not long[min(extra)]:
                long[min(extra)] = True
                codings.remove(short)
                break
        else:
            return codings


class Layout:
    """The columns of a formula, given the levels of its factors."""

    def __init__(self, formula: Formula, levels: Mapping[str, Sequence[str]]) -> None:
        self.levels = levels
        #: The expression behind each covariate, and its place if it is a column of a basis.
        self.covariates: dict[str, tuple[Node, int | None]] = {}
        self.factors = {n.text: n for term in formula.terms for n in term if n.text in levels}
        self.columns: list[Column] = []
        spanned: dict[tuple[str, ...], set[frozenset[str]]] = defaultdict(set)
        for term in formula.terms:
            numeric = tuple(node.text for node in term if node.text not in levels)
            factors = [node.text for node in term if node.text in levels]
            for coding in _codings(factors, spanned[numeric]):
                self._add(term, coding)
        self._by_powers: dict[Pairs, dict[Pairs, int]] = defaultdict(dict)
        for j, column in enumerate(self.columns):
            self._by_powers[column.powers][column.cell] = j
        self._solved: dict[tuple[Pairs, Pairs], dict[int, float] | None] = {}

    def _pieces(self, node: Node) -> list[tuple[str, float, list[str]]]:
        """Return the name, constant and covariates of each column of a numeric component."""
        names = [f"{node.text}[{j + 1}]" for j in range(width(node))] if calls(node, *BASES) else []
        if names and not whole(node, "raw", 0, 0, 1):
            self.covariates |= {name: (node, j) for j, name in enumerate(names)}
            return [(name, 1.0, [name]) for name in names]
        constant, parts = _monomial(node.args[0] if names else node)
        if not parts:
            raise FormulaError(f"{node.text} is constant.")
        self.covariates |= {part.text: (part, None) for part in parts}
        return [
            (name, math.prod([constant] * power), [part.text for part in parts] * power)
            for power, name in enumerate(names or [display_name(node)], 1)
        ]

    def _add(self, term: tuple[Node, ...], coding: dict[str, bool]) -> None:
        choices: list[list[tuple[str, float, list[str], Pairs]]] = []
        for node in term:
            if node.text not in self.levels:
                choices.append([(*piece, ()) for piece in self._pieces(node)])
            elif node.text in coding:
                kept = list(enumerate(self.levels[node.text]))[0 if coding[node.text] else 1 :]
                name = display_name(node)
                choices.append(
                    [(f"{name}[{text}]", 1.0, [], ((node.text, i),)) for i, text in kept]
                )
        if len(self.columns) + math.prod(map(len, choices)) > MAX_COLUMNS:
            many = [f"{f} has {len(self.levels[f]):,} levels" for f in coding]
            hint = f": {', '.join(many)}. A random intercept may suit" if many else ""
            raise FormulaError(f"It has more than {MAX_COLUMNS} columns{hint}.")
        label = term_name(term)
        for backwards in product(*reversed(choices)):  # as in R, the first varies fastest
            pieces = backwards[::-1]
            powers = Counter(covariate for piece in pieces for covariate in piece[2])
            if powers.total() > MAX_DEGREE:
                raise FormulaError(f"{label} is of a degree above {MAX_DEGREE}.")
            name = ":".join(piece[0] for piece in pieces) or "Intercept"
            constant = math.prod(piece[1] for piece in pieces)
            cell = tuple(sorted(pair for piece in pieces for pair in piece[3]))
            self.columns.append(Column(name, label, constant, tuple(sorted(powers.items())), cell))

    def _without_references(self, cell: Pairs) -> Iterator[tuple[Pairs, int]]:
        """Expand a cell, writing each reference level as one minus the other levels."""
        sums = [
            [((factor, level), 1)]
            if level
            else [(None, 1), *(((factor, i), -1) for i in range(1, len(self.levels[factor])))]
            for factor, level in cell
        ]
        for parts in product(*sums):
            yield tuple(pair for pair, _ in parts if pair), math.prod(sign for _, sign in parts)

    def _solve(self, powers: Pairs, cell: Pairs) -> dict[int, float] | None:
        """Write a product as a sum of the model's columns, if it is one."""
        alike = self._by_powers.get(powers, {})
        if cell in alike:
            return {alike[cell]: 1.0}
        if alike and (powers, cell) not in self._solved:
            # Solve for every cell that may be asked for at once: one factorisation serves them all.
            wanted = list({cell, *(column.cell for column in self.columns)} - alike.keys())
            rows: dict[Pairs, Floats] = defaultdict(lambda: np.zeros(len(alike) + len(wanted)))
            for j, each in enumerate([*alike, *wanted]):
                for key, sign in self._without_references(each):
                    rows[key][j] = sign
            have, want = np.hsplit(np.array(list(rows.values())), [len(alike)])
            weights = np.linalg.lstsq(have, want)[0].round()
            for each, found, exact in zip(
                wanted, weights.T, (have @ weights == want).all(0), strict=True
            ):
                sums = {j: w for j, w in zip(alike.values(), found, strict=True) if w}
                self._solved[powers, each] = sums if exact else None
        return self._solved.get((powers, cell))

    def _lowers(self, column: Column, covariate: str) -> bool:
        """Say whether the model spans this column with every lower power of a covariate."""
        powers = dict(column.powers)
        return all(
            self._solve(_nonzero(powers | {covariate: lower}), column.cell)
            for lower in range(powers.get(covariate, 0))
        )

    def centred(self) -> list[set[str]]:
        """Return for each column the covariates that can be centred in it."""
        blocked = {
            covariate
            for column in self.columns
            for covariate, _ in column.powers
            if not self._lowers(column, covariate)
        }
        return [
            {
                covariate
                for covariate, _ in column.powers
                if covariate not in blocked
                or (len(column.powers) == 1 and self._lowers(column, covariate))
            }
            for column in self.columns
        ]

    def to_original(self, scalings: Sequence[Sequence[tuple[float, float]]]) -> Floats:
        """Return T with raw @ T == standardised, given each column's centres and scales."""
        matrix = np.zeros((len(self.columns),) * 2)
        for j, (column, scaling) in enumerate(zip(self.columns, scalings, strict=True)):
            binomials = [
                [
                    (
                        name,
                        k,
                        math.comb(power, k)
                        * np.float64(-centre / scale) ** (power - k)
                        / np.float64(scale) ** k,
                    )
                    for k in range(0 if centre else power, power + 1)
                ]
                for (name, power), (centre, scale) in zip(column.powers, scaling, strict=True)
            ]
            for parts in product(*binomials):
                weight = math.copysign(1, column.constant) * math.prod(part[2] for part in parts)
                sums = self._solve(_nonzero({name: k for name, k, _ in parts}), column.cell)
                assert sums is not None  # `centred` allows nothing else
                for i, sign in sums.items():
                    matrix[i, j] += sign * weight / self.columns[i].constant
        return matrix


def _nonzero(powers: dict[str, int]) -> Pairs:
    return tuple(pair for pair in powers.items() if pair[1])
