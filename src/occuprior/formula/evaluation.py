"""Columns of a table as numbers or levels, and the value of an expression on them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from occuprior.errors import FormulaError, listing, suggest
from occuprior.formula.functions import (
    FACTORS,
    LOGICAL,
    Floats,
    basis,
    calls,
    factor_source,
    items,
    learn_basis,
    reference_level,
    scale_option,
)
from occuprior.formula.state import Memory
from occuprior.formula.syntax import Node, number_text
from occuprior.survey.levels import TRUTH, alphabetical

type Codes = NDArray[np.int64]

_UNARY: dict[Any, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("log", "log2", "log10", "log1p", "sqrt", "exp")},
    **{"abs": np.abs, "sin": np.sin, "cos": np.cos, "floor": np.floor, "I": np.positive},
    **{"+": np.positive, "-": np.negative, "!": np.logical_not},
}
_BINARY: dict[Any, Callable[..., Any]] = {
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power},
    **{"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal},
    **{"==": np.equal, "!=": np.not_equal, "&": np.logical_and, "|": np.logical_or},
    **{"%%": np.mod, "pmin": np.minimum, "pmax": np.maximum},
    "log": lambda x, base: np.log(x) / np.log(base),
}
_NUMERIC = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
_ANSWERS = TRUTH | {"0": 0.0, "1": 1.0}
_LOGICAL = {"false": "0", "true": "1"}
_DAY = np.timedelta64(1, "D")


def _label(value: object) -> str:
    if isinstance(value, float | np.floating | bool | np.bool_):
        return number_text(float(value))
    return str(value).removesuffix(" 00:00:00") if isinstance(value, pd.Timestamp) else str(value)


def _positions(levels: list[str], labels: list[str]) -> Codes:
    """Find labels among levels, or -1. In a yes/no factor, True, "TRUE" and 1 are one answer."""
    positions = pd.Index(levels).get_indexer(pd.Index(labels))
    answers = [_ANSWERS.get(level.lower()) for level in levels[:3]]
    if answers in ([0, 1], [1, 0]):
        for i in np.flatnonzero(positions < 0):
            if (answer := _ANSWERS.get(labels[i].lower())) is not None:
                positions[i] = answers.index(answer)
    return positions


def _refuse_position(node: Node, reference: Node, levels: list[str]) -> None:
    """Refuse a bare number that R's relevel would take for the position of another level."""
    if reference.kind != "number" or reference.value not in range(1, len(levels) + 1):
        return
    position, label = int(reference.value), _label(reference.value)
    if _positions(levels, [label])[0] != position - 1:
        meant = reference.text.upper() if reference.text in LOGICAL else label
        raise FormulaError(
            f"In {node.text}, R would take {reference.text} for the level in position {position}, "
            f'which is "{levels[position - 1]}", not for a level called "{meant}". Put the level '
            f"that you mean in quotes. The levels are {listing(levels)}."
        )


def _content(column: pd.Series) -> str:
    return infer_dtype(column, skipna=True)


class Table:
    """Evaluates expressions on rows without gaps, and fills `memory` if it is `learning`.

    Unless it is `strict`, a row that cannot be evaluated is marked in `failed` instead of refused.
    """

    def __init__(
        self,
        columns: dict[str, pd.Series],
        size: int,
        name_row: Callable[[int], str],
        memory: Memory,
        *,
        learning: bool = False,
        strict: bool = True,
    ) -> None:
        self.columns, self.size, self.name_row = columns, size, name_row
        self.memory, self.learning, self.strict = memory, learning, strict
        self.failed = np.zeros(size, bool)
        self._numbers: dict[str, Floats] = {}

    def is_text(self, node: Node) -> bool:
        """Say whether a node is a column that is a factor as it stands."""
        if node.kind != "column":
            return False
        content = _content(self.columns[str(node.value)])
        return content not in _NUMERIC and not content.startswith(("date", "timedelta"))

    def finite(self, values: Floats, text: str) -> Floats:
        """Return the values, having refused any that are infinite or undefined."""
        if (good := np.isfinite(values)).all():
            return values
        if self.strict:
            rows = np.flatnonzero(~good)
            more = f" and {len(rows) - 1:,} more" if len(rows) > 1 else ""
            raise FormulaError(
                f"{text} is {values[rows[0]]}, not a finite number, "
                f"at {self.name_row(rows[0])}{more}."
            )
        self.failed |= ~good
        return np.where(good, values, 0.0)

    def numbers(self, node: Node) -> Floats:
        """Return the value of an expression in each row."""
        if node.text not in self._numbers:
            with np.errstate(all="ignore"):
                values = np.asarray(self._evaluate(node), float)
            self._numbers[node.text] = self.finite(np.broadcast_to(values, self.size), node.text)
        return self._numbers[node.text]

    def basis(self, node: Node) -> list[Floats]:
        """Return the columns of a polynomial or spline."""
        x = self.numbers(node.args[0])
        if self.learning:
            self.memory.transforms[node.text] = learn_basis(node, x)
        return list(basis(node, x, self.memory.transforms[node.text]))

    def factor(self, node: Node) -> Codes:
        """Return each row's position among a factor's levels, the reference being first."""
        source = factor_source(node)
        codes, found = self._labels(source)
        if self.learning:
            self.memory.levels[node.text] = order = self._order(node, found)
            if order is found:
                return codes
        levels = self.memory.levels[node.text]
        positions = _positions(levels, found)
        if (positions < 0).any():
            unseen = [found[i] for i in np.flatnonzero(positions < 0)]
            if self.strict:
                raise FormulaError(
                    f"{source.text} has the level {listing(map(repr, unseen))}, which the model "
                    f"does not know. Its levels are {listing(levels)}.{suggest(unseen[0], levels)}"
                )
            self.failed |= positions[codes] < 0
        return positions[codes]

    def _order(self, node: Node, found: list[str]) -> list[str]:
        """Put the levels that occur in the order that a factor's calls ask for, inside out."""
        if not calls(node, *FACTORS):
            return found
        order = self._order(node.args[0], found)
        if listed := items(node.option("levels")):
            wanted = dict.fromkeys(_label(level.value) for level in listed)
            order = [level for level in wanted if level in order]
        if reference := reference_level(node):
            if node.value == "relevel":
                _refuse_position(node, reference, order)
            first = self._known(reference, order, factor_source(node))
            order = [first, *(level for level in order if level != first)]
        return order

    def grouping(self, node: Node) -> Codes:
        """Return each row's group, numbering new groups on from the known ones."""
        codes, found = self._labels(node)
        if self.learning:
            if len(found) < 2:
                raise FormulaError(f"(1 | {node.text}) needs at least two groups.")
            self.memory.groups[node.text] = found
            return codes
        known = self.memory.groups[node.text]
        positions = _positions(known, found)
        new = positions < 0
        positions[new] = len(known) + np.arange(new.sum())
        return positions[codes]

    def new_groups(self, node: Node) -> list[str]:
        """Return the groups that occur here but are not remembered."""
        _, found = self._labels(node)
        positions = _positions(self.memory.groups[node.text], found)
        return [group for group, position in zip(found, positions, strict=True) if position < 0]

    def _labels(self, node: Node) -> tuple[Codes, list[str]]:
        """Return codes and the levels that occur: a Categorical's in its order, others sorted."""
        column = self.columns[str(node.value)] if node.kind == "column" else self.numbers(node)
        categorical = isinstance(column.dtype, pd.CategoricalDtype)
        text = self.is_text(node) and not categorical
        codes, values = pd.factorize(column, sort=not text)
        labels = [_label(value) for value in values.tolist()]
        # 1 and "1" are one level.
        levels = list(dict.fromkeys(labels))
        if text:
            levels = alphabetical(levels)
        position = {level: i for i, level in enumerate(levels)}
        return np.array([position[label] for label in labels], np.int64)[codes], levels

    def _known(self, node: Node, levels: list[str], source: Node) -> str:
        level = _label(node.value)
        if (position := _positions(levels, [level])[0]) < 0:
            raise FormulaError(
                f"{source.text} has no level {level!r} in the rows used. "
                f"Its levels are {listing(levels)}.{suggest(level, levels)}"
            )
        return levels[position]

    def _dates(self, name: str) -> pd.DatetimeIndex:
        column = self.columns[name]
        if self.learning and _content(column).startswith("date") and name not in self.memory.dates:
            self.memory.dates.append(name)
        if name not in self.memory.dates:
            raise FormulaError(f"{name} does not hold dates. Convert it with pandas.to_datetime.")
        try:
            if _content(column) in _NUMERIC and self.size:
                raise ValueError
            dates = pd.DatetimeIndex(pd.to_datetime(column, format="ISO8601"))
            return dates.tz_localize(None).as_unit("us")  # as a survey keeps them
        except (ValueError, TypeError):
            raise FormulaError(f"{name} must hold dates, such as 2024-05-31.") from None

    def _column(self, name: str) -> Any:
        column = self.columns[name]
        content = _content(column)
        if name in self.memory.dates or (self.learning and content.startswith("date")):
            return (self._dates(name).to_numpy() - np.datetime64("1970-01-01")) / _DAY
        if content in _NUMERIC:
            return column.to_numpy(float)
        if content.startswith("timedelta"):
            return pd.to_timedelta(column).to_numpy() / _DAY
        codes, values = pd.factorize(column)
        texts = [_LOGICAL.get(str(value).lower(), str(value)) for value in values]
        numbers = pd.to_numeric(np.array(texts, object), errors="coerce")
        if (text := np.isnan(numbers)[codes]).any():
            row = int(text.argmax())
            raise FormulaError(
                f"{name} must be a number, but is {str(column.iloc[row])!r} "
                f"at {self.name_row(row)}."
            )
        return numbers[codes]

    def _membership(self, source: Node, members: tuple[Node, ...]) -> Any:
        if all(member.kind == "number" for member in members):
            return np.isin(self.numbers(source), [member.value for member in members])
        if self.learning and not self.is_text(source):
            raise FormulaError(f"{source.text} is not a factor, so it cannot equal quoted text.")
        codes, levels = self.factor(source), self.memory.levels[source.text]
        return np.isin(codes, [levels.index(self._known(m, levels, source)) for m in members])

    def _scale(self, node: Node) -> Any:
        x = self.numbers(node.args[0])
        if self.learning:
            centre = scale_option(node, "center")
            if isinstance(centre, bool):
                centre = float(x.mean()) if centre else 0.0
            spread = node.value == "scale" and scale_option(node, "scale")
            if isinstance(spread, bool):
                root_mean_square = np.sqrt(np.square(x - centre).sum() / max(len(x) - 1, 1))
                spread = float(root_mean_square) if spread and np.ptp(x) else 1.0
            self.memory.transforms[node.text] = [centre, spread]
        centre, spread = self.memory.transforms[node.text]
        return (x - centre) / spread

    def _evaluate(self, node: Node) -> Any:
        if node.kind == "number":
            return node.value
        if node.kind == "column":
            return self._column(str(node.value))
        if node.kind in ("text", "list"):
            raise FormulaError(f"{node.text} stands where a number is needed.")
        args = (*node.args, *(option for _, option in node.options))
        if node.value in ("scale", "center"):
            return self._scale(node)
        if node.value in ("yday", "hour"):
            if args[0].kind != "column":
                raise FormulaError(f"{node.value}() takes a column of dates.")
            dates = self._dates(str(args[0].value))
            if node.value == "yday":
                return dates.day_of_year
            return 24 * ((dates - dates.normalize()).to_numpy() / _DAY)
        if node.value == "%in%":
            if args[1].kind not in ("list", "number", "text"):
                raise FormulaError(f'In {node.text}, %in% needs a list, such as c("a", "b").')
            return self._membership(args[0], items(args[1]))
        if node.value in ("==", "!=") and "text" in (args[0].kind, args[1].kind):
            source, level = sorted(args, key=lambda arg: arg.kind == "text")
            return self._membership(source, (level,)) == (node.value == "==")
        return (_UNARY if len(args) == 1 else _BINARY)[node.value](*map(self.numbers, args))
