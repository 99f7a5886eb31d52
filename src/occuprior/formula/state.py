"""What a design remembers of the survey, and the checks on it when it comes from a file."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from occuprior.formula.functions import BASES, FACTORS, calls, degree, width
from occuprior.formula.parsing import Formula


def _texts(value: object) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise ValueError("a list of names holds something else")
    if len(set(value)) < len(value):
        raise ValueError("a list of names has repeats")
    return list(value)


def _numbers(value: object, count: int, positive: slice) -> list[float]:
    if not isinstance(value, list) or len(value) != count:
        raise ValueError(f"a list should hold {count} numbers")
    if not all(isinstance(item, int | float) and math.isfinite(item) for item in value):
        raise ValueError("a number is not finite")
    if any(item <= 0 for item in value[positive]):
        raise ValueError("a scale is not positive")
    return [float(item) for item in value]


@dataclass
class Memory:
    """All that a design learns from the survey, keyed by the text of an expression."""

    levels: dict[str, list[str]] = field(default_factory=dict)
    groups: dict[str, list[str]] = field(default_factory=dict)
    transforms: dict[str, list[float]] = field(default_factory=dict)
    scaling: dict[str, list[float]] = field(default_factory=dict)
    dates: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, data: Mapping[str, Any], formula: Formula) -> Self:
        """Copy plain data, raising KeyError, TypeError or ValueError if they do not fit."""
        memory = cls(
            {key: _texts(value) for key, value in dict(data["levels"]).items()},
            {node.text: _texts(data["groups"][node.text]) for node in formula.groupings},
            {},
            {key: _numbers(value, 2, slice(1, 2)) for key, value in dict(data["scaling"]).items()},
            _texts(data["dates"]),
        )
        if any(len(groups) < 2 for groups in memory.groups.values()):
            raise ValueError("a random intercept has too few groups")
        for node in (node for term in formula.terms for node in term):
            factor = calls(node, *FACTORS) or node.text in memory.levels
            if factor and len(memory.levels[node.text]) < 2:
                raise ValueError(f"{node.text} has too few levels")
        for node in formula.nodes:
            raw = node.option("raw")
            if not calls(node, *BASES, "scale", "center") or (raw and raw.value):
                continue
            saved = data["transforms"][node.text]
            if node.value in ("scale", "center"):
                numbers = _numbers(saved, 2, slice(1, 2))
            elif node.value == "poly":
                numbers = _numbers(saved, 2 * width(node) + 1, slice(0, None, 2))
            else:
                count = width(node) + 2 - (degree(node) if node.value == "bs" else 1)
                numbers = _numbers(saved, count, slice(0))
                if numbers != sorted(set(numbers)):
                    raise ValueError(f"the knots of {node.text} are out of order")
            memory.transforms[node.text] = numbers
        return memory
