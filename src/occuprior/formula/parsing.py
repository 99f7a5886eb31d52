"""From the text of a formula to its terms, offsets and random intercepts."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any

from occuprior.errors import FormulaError
from occuprior.formula.functions import MAX_DEGREE, check_term
from occuprior.formula.syntax import Node, Reader

MAX_COLUMNS = 500
MAX_ORDER = 6


@dataclass(frozen=True)
class Formula:
    """A formula's parts. The intercept is the term with no components."""

    terms: tuple[tuple[Node, ...], ...]
    offsets: tuple[Node, ...]
    groupings: tuple[Node, ...]
    variables: tuple[str, ...]
    nodes: tuple[Node, ...]  # every expression in it, and every part of one


@contextmanager
def blaming(submodel: str, formula: object) -> Iterator[None]:
    """Say which formula an error is about."""
    try:
        yield
    except FormulaError as error:
        shown = (
            formula if not isinstance(formula, str) or len(formula) < 120 else formula[:117] + "…"
        )
        raise FormulaError(f"In the {submodel} formula {shown!r}: {error}") from None


def _bounded(combine: Callable[..., Any], left: Any, right: Any) -> Any:
    if not left or not right:
        raise FormulaError("One side of an interaction has no terms.")
    if len(left) * len(right) > 4 * MAX_COLUMNS or len(terms := combine(left, right)) > MAX_COLUMNS:
        raise FormulaError(f"It expands to more than {MAX_COLUMNS} terms.")
    return terms


@cache
def _algebra() -> Any:
    """Return formulaic's parser, with products that stop before they explode."""
    from formulaic.parser import DefaultFormulaParser

    parser = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.NONE)
    table = parser.operator_resolver.operator_table
    for symbol in "*:/":
        table[symbol][0]._to_terms = partial(_bounded, table[symbol][0]._to_terms)

    def power(terms: Any, exponent: Any) -> Any:
        result = terms
        for _ in range(int(str(next(iter(exponent)))) - 1):
            result = table[":"][0]._to_terms(result, terms)
        return result

    table["^"][0]._to_terms = power
    return parser


def _grouping(reader: Reader) -> Node:
    """Read `(1 | column)`."""
    tokens = [reader.take() for _ in range(5) if reader.peek()]
    if len(tokens) < 5 or tokens[3].kind != "column" or tokens[4].text != ")":
        raise FormulaError(
            "A random intercept groups by one column, as in (1 | observer). For nested groups, "
            "give each inner group a label of its own and write (1 | region) + (1 | plot)."
        )
    return Node("grouping", f"(1 | {tokens[3].text})", args=(tokens[3],))


def _skeleton(text: str) -> tuple[str, list[Node]]:
    """Swap each component for a numbered name, so that formulaic sees none of the user's text."""
    reader = Reader(text)
    if reader.peek() == "~":
        reader.take()
    if not reader.peek():
        raise FormulaError('It is empty. Write "~ 1" for no covariates.')
    components: dict[str, Node] = {}
    words = ["+"]
    depth = 0
    while word := reader.peek():
        kind = reader.tokens[reader.position].kind
        if (word, reader.peek(1), reader.peek(2)) == ("(", "1", "|") or kind == "column":
            node = _grouping(reader) if word == "(" else check_term(reader.operand())
            components.setdefault(node.text, node)
            words.append(f"v{list(components).index(node.text)}")
            continue
        reader.take()
        depth += (word == "(") - (word == ")")
        if word == "^":
            if reader.peek() not in map(str, range(1, MAX_DEGREE + 1)) or reader.peek(1) == "^":
                raise FormulaError(f"^ needs a whole number from 1 to {MAX_DEGREE}.")
            if words[-1].startswith("v"):  # R would silently fit x in place of its square
                name = list(components)[int(words[-1][1:])]
                raise FormulaError(f"For a power, write I({name}^{reader.peek()}).")
            word += " " + reader.take().text
        elif word in ("0", "1"):
            if depth or words[-1] not in "+-" or reader.peek() not in "+-":
                raise FormulaError(f"{word} must stand alone, as in ~ 0 + habitat or ~ x - 1.")
        elif word == "~":
            raise FormulaError(
                "Give each submodel a formula of its own, with nothing before the ~."
            )
        elif word == "|":
            raise FormulaError("The only random effects are intercepts, written (1 | observer).")
        elif word not in ("+", "-", "*", ":", "/", "(", ")"):
            raise FormulaError(f"{word} cannot stand between terms. Put arithmetic inside I().")
        if depth > 30:
            raise FormulaError("Its brackets are nested too deeply.")
        words.append(word)
    return " ".join(words[1:]), list(components.values())


def _expand(skeleton: str, count: int) -> list[list[int]]:
    """Return the numbers of the components in each term."""
    if re.fullmatch(r"(1|v\d+)( \+ v\d+)*", skeleton):  # spares most users formulaic's import
        return [[], *([number] for number in range(count))]
    from formulaic.errors import FormulaicError

    try:
        terms = _algebra().get_terms(skeleton).root
    except (FormulaicError, RecursionError):
        raise FormulaError("An operator or a bracket is missing or out of place.") from None
    return [sorted(int(f.expr[1:]) for f in term.factors if f.expr != "1") for term in terms]


def parse(text: str) -> Formula:
    """Read a formula. Terms come in R's order: by degree of interaction, then as written."""
    if not isinstance(text, str):
        raise FormulaError('A formula is text, such as "~ forest".')
    return _parse(text)


@lru_cache(maxsize=256)
def _parse(text: str) -> Formula:
    skeleton, components = _skeleton(text)
    numbered = _expand(skeleton, len(components))
    kept = {number for numbers in numbered for number in numbers}
    for number, node in enumerate(components):
        if number not in kept and skeleton.split().count(f"v{number}") == 1:  # a slip of the pen
            raise FormulaError(f"{node.text} is taken out, but was never put in.")
    terms = []
    offsets: list[Node] = []
    groupings: list[Node] = []
    for numbers in sorted(numbered, key=len):
        term = tuple(components[number] for number in numbers)
        special = [
            n for n in term if n.kind == "grouping" or (n.kind, n.value) == ("call", "offset")
        ]
        if len(term) > MAX_ORDER:
            raise FormulaError(f"An interaction may join at most {MAX_ORDER} covariates.")
        if not special:
            terms.append(term)
        elif len(term) > 1:
            raise FormulaError(f"{special[0].text} cannot be part of an interaction.")
        else:
            (groupings if term[0].kind == "grouping" else offsets).append(term[0].args[0])
    if not terms:
        raise FormulaError("It has no coefficient. Keep the intercept, or add a covariate.")
    used = [*(node for term in terms for node in term), *offsets, *groupings]
    nodes = tuple(
        {n.text: n for node in {u.text: u for u in used}.values() for n in node.walk()}.values()
    )
    variables = tuple(str(node.value) for node in nodes if node.kind == "column")
    return Formula(tuple(terms), tuple(offsets), tuple(groupings), variables, nodes)
