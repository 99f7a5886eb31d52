"""The algebra of terms, by formulaic, with products that stop before they grow too large."""

import re
from collections.abc import Callable
from functools import partial

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser, DefaultOperatorResolver
from formulaic.parser.types import Operator, OrderedSet, Term

from occuprior.errors import FormulaError
from occuprior.formula.limits import MAX_COLUMNS

type Terms = OrderedSet[Term]

_MISPLACED = "An operator or a bracket is missing or out of place."
# formulaic drops an operator that stands beside two signs, and would read a * + + b as a + b.
_CLASH = re.compile(r"[*:/] *[-+]|[-+] *[*:/^]")


def _product(operator: Operator, left: Terms, right: Terms) -> Terms:
    if not left or not right:
        raise FormulaError("One side of an interaction has no terms.")
    # Many pairs give the same term, so there may be more pairs than terms.
    if len(left) * len(right) <= 4 * MAX_COLUMNS:
        terms = operator.to_terms(left, right)
        if len(terms) <= MAX_COLUMNS:
            return terms
    raise FormulaError(f"It expands to more than {MAX_COLUMNS} terms.")


def _power(interaction: Operator, terms: Terms, exponent: Terms) -> Terms:
    """Multiply one step at a time. formulaic would list every combination first."""
    (times,) = exponent
    result = terms
    for _ in range(int(str(times)) - 1):
        result = _product(interaction, result, terms)
    return result


class _BoundedOperators(DefaultOperatorResolver):
    @property
    def operators(self) -> list[Operator]:
        defaults = super().operators
        usual = {operator.symbol: operator for operator in defaults}
        bounded: dict[str, Callable[..., Terms]] = {
            symbol: partial(_product, usual[symbol]) for symbol in "*:/"
        }
        bounded["^"] = partial(_power, usual[":"])
        return [operator for operator in defaults if operator.symbol in "+-"] + [
            Operator(
                symbol,
                arity=2,
                precedence=usual[symbol].precedence,
                associativity=usual[symbol].associativity,
                to_terms=to_terms,
            )
            for symbol, to_terms in bounded.items()
        ]


_PARSER = DefaultFormulaParser(operator_resolver=_BoundedOperators())


def expand(text: str) -> list[list[str]]:
    """Return the names in each term of a formula of plain names. The intercept has none."""
    if _CLASH.search(text):
        raise FormulaError(_MISPLACED)
    try:
        terms = _PARSER.get_terms(text).root
    except (FormulaicError, RecursionError):
        raise FormulaError(_MISPLACED) from None
    return [[factor.expr for factor in term.factors if factor.expr != "1"] for term in terms]
