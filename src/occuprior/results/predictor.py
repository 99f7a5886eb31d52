"""Draws of ψ or p for rows of covariates, with known, new or typical groups."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd

from occuprior.arguments import settle_seed, whole_number
from occuprior.design import Design, Rows
from occuprior.errors import DataWarning, OccupriorError, listing, warn
from occuprior.formula.parsing import parse
from occuprior.formula.syntax import number_text
from occuprior.results.base import FitBase
from occuprior.results.draws import Array, Draws, interval_levels, pieces, to_probability
from occuprior.results.extrapolation import SurveyedRange
from occuprior.results.newdata import NewData, read_new
from occuprior.results.parameters import design_of
from occuprior.results.summaries import COLUMNS, in_pieces, summarise_rows

QUANTITY = {"occupancy": "psi", "detection": "p"}
MOST_DRAWN = 100_000_000  # draws × rows that are handed out: 800 MB
_BLOCK = 12_000_000  # cells of a design matrix that are held at once


def fixed_variables(design: Design) -> list[str]:
    """Return the covariates that are more than the grouping of a random intercept."""
    formula = parse(design.formula)
    nodes = (*(node for term in formula.terms for node in term), *formula.offsets)
    used = {part.value for node in nodes for part in node.walk() if part.kind == "column"}
    return [name for name in design.variables if name in used]


@dataclass(frozen=True)
class Distinct:
    """The distinct rows of a table that have no gap, and which of them each row is (or −1)."""

    frame: pd.DataFrame
    rows: Rows
    which: Array

    def spread(self, values: Array) -> Array:
        """Turn an array with a column per distinct row into one with a column per row."""
        return np.column_stack([values, np.full(len(values), np.nan)])[:, self.which]


def distinct_rows(design: Design, frame: pd.DataFrame, strict: bool = True) -> Distinct:
    """Collapse a table's duplicates. Unless `strict`, an unseen level makes a gap, and warns."""
    design.rows(frame.iloc[:0])  # names a column that is missing or doubled
    which, complete = np.zeros(len(frame), np.int64), np.ones(len(frame), bool)
    for name in design.variables:
        column = frame[name] if name in frame else frame.index.get_level_values(name)
        try:
            codes, values = pd.factorize(column)
        except TypeError:
            raise OccupriorError(f"Each cell of {name!r} must hold one number or text.") from None
        complete &= codes >= 0
        which = pd.factorize(which * (len(values) + 1) + codes + 1)[0] if which.any() else codes + 1
    which[complete], kinds = pd.factorize(which[complete])
    which[~complete] = -1
    first = np.empty(len(kinds), np.int64)
    first[which[complete][::-1]] = np.flatnonzero(complete)[::-1]
    rows = design.rows(examples := frame.iloc[first], strict=strict)
    if not (kept := rows.complete).all():
        failed = frame.index[complete & ~kept[which]]
        warn(
            f"There is no {design.submodel} prediction for {listing(failed)}: a factor has a level "
            "that no fitted row has, or a term is not finite.",
            DataWarning,
        )
        which = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)[which]
        examples, rows = examples[kept], rows.take(kept)
    return Distinct(examples, rows, which)


def blocks(design: Design, size: int) -> Iterator[slice]:
    """Cut rows so that a design matrix with many columns stays small."""
    return pieces(size, len(design.terms), _BLOCK) if size else iter([slice(0)])


class Predictor:
    """One submodel's draws, ready for any rows.

    The groupings in `typical` have an effect of 0. A new group's effects are seeded by its name,
    so they do not depend on which other rows are predicted.
    """

    def __init__(
        self,
        draws: Draws,
        submodel: str,
        spreads: Array | None = None,
        seed: int = 0,
        typical: Collection[str] = (),
        keep: Array | slice = slice(None),
    ) -> None:
        self.design = design_of(draws.model.data, submodel)
        self.typical, self.new = typical, dict[str, dict[str, None]]()
        self._groups = self.design.random
        sizes = np.cumsum([len(self.design.terms), *map(len, self._groups.values())])[:-1]
        by_row = np.ascontiguousarray(draws.coefficients[submodel][keep].T)
        self._coefficients, *self._effects = np.split(by_row, sizes)
        self.draws = by_row.shape[1]

        @lru_cache(maxsize=1024)
        def new_effect(j: int, level: str) -> Array:
            assert spreads is not None
            name = f"{seed}/{submodel}/{j}/{level}".encode(errors="replace")
            rng = np.random.default_rng(int.from_bytes(blake2b(name, digest_size=16).digest()))
            return (spreads[:, j] * rng.standard_normal(len(draws)))[keep]

        self._new_effect = new_effect

    @classmethod
    def of(cls, fit: FitBase, submodel: str, seed: Any = None, **options: Any) -> "Predictor":
        """Return the predictor of a fit, by default with the fit's own seed."""
        random, spreads = design_of(fit.model.data, submodel).random, None
        if random:
            spreads = np.asarray(fit.idata[f"posterior/{submodel}_sd"]).reshape(-1, len(random))
        seed = fit.seed if seed is None else settle_seed(seed)
        return cls(fit.draws, submodel, spreads, seed, **options)

    def read(self, frame: pd.DataFrame, strict: bool = True) -> tuple[Distinct, list[dict]]:
        """Return the distinct rows, and for each grouping the names of its new groups by code."""
        unused = set(self.typical) - set(fixed_variables(self.design))
        if unused:
            frame = frame.assign(**dict.fromkeys(unused, 0))
        found = distinct_rows(self.design, frame, strict)
        names: list[dict] = [{} for _ in self._groups]
        for j, (grouping, known) in enumerate(self._groups.items()):
            codes, first = np.unique(found.rows.groups[:, j], return_index=True)
            if grouping in self.typical or not (new := codes >= len(known)).any():
                continue
            rows = found.frame.iloc[first[new]]
            values = rows[grouping] if grouping in rows else rows.index.get_level_values(grouping)
            labels = [number_text(v) if isinstance(v, float) else str(v) for v in values.tolist()]
            names[j] = dict(zip(codes[new].tolist(), labels, strict=True))
            self.new.setdefault(grouping, {}).update(dict.fromkeys(labels))
        return found, names

    def logits(self, rows: Rows, names: list[dict]) -> Array:
        """Return logits shaped (row, draw)."""
        logits = np.dot(rows.values, self._coefficients)
        if rows.offset.any():
            logits += rows.offset[:, None]
        for j, (grouping, effects) in enumerate(zip(self._groups, self._effects, strict=True)):
            if grouping in self.typical:
                continue
            codes = rows.groups[:, j]
            added = effects.take(codes, axis=0, mode="clip")
            for i in np.flatnonzero(codes >= len(effects)):
                added[i] = self._new_effect(j, names[j][codes[i]])
            logits += added
        return logits

    def summaries(self, frame: pd.DataFrame, level: float, strict: bool = True) -> Array:
        """Return `COLUMNS` by row."""
        found, names = self.read(frame, strict)

        def draw(part: slice) -> Array:
            return to_probability(self.logits(found.rows.take(part), names))

        return found.spread(summarise_rows(draw, len(found.rows), self.draws, level))

    def probabilities(self, frame: pd.DataFrame, strict: bool = True) -> Array:
        """Return probabilities shaped (row, draw), NaN for a row with a gap."""
        out = np.empty((len(frame), self.draws))
        for block in blocks(self.design, len(frame)):
            self._fill(out[block], *self.read(frame.iloc[block], strict))
        return out

    def _fill(self, out: Array, found: Distinct, names: list[dict]) -> None:
        out[found.which < 0] = np.nan
        at = np.flatnonzero(found.which >= 0)

        def work(part: slice) -> None:
            rows = found.rows.take(found.which[at[part]])
            out[at[part]] = to_probability(self.logits(rows, names))

        in_pieces(work, len(at), self.draws)

    def average(self, frame: pd.DataFrame) -> Array:
        """Return the mean probability over rows that have no gap, in each draw."""
        found, names = self.read(frame)
        shares, sums = np.bincount(found.which) / len(frame), {}

        def work(part: slice) -> None:
            sums[part.start] = sum(
                shares[part][piece]
                @ to_probability(self.logits(found.rows.take(part).take(piece), names))
                for piece in pieces(part.stop - part.start, self.draws, 120_000)
            )

        in_pieces(work, len(found.rows), self.draws, 20_000_000)
        return np.sum([sums[start] for start in sorted(sums)], axis=0)

    def announce(self) -> None:
        """Say which groups were new."""
        for grouping, levels in self.new.items():
            warn(
                f"{grouping} has levels that the fit has not seen: {listing(levels)}. Each gets a "
                f"new effect, drawn from the distribution of the {self.design.submodel} model's "
                "random intercepts. For the typical group instead, predict with typical=True.",
                DataWarning,
            )


def new_data(model: Any, data: Any, submodel: str, typical: bool = False) -> tuple[NewData, bool]:
    """Return the rows to predict for, and whether a row that cannot be used is an error."""
    design = design_of(model.data, submodel)
    variables = fixed_variables(design) if typical else design.variables
    return read_new(model.survey if data is None else data, design, variables), data is not None


def predict(
    fit: FitBase, data: Any, submodel: str, level: float, draws: int, typical: bool, seed: Any
) -> Any:
    """Do the work of `Fit.predict`."""
    interval_levels(level)
    new, strict = new_data(fit.model, data, submodel, typical)
    size, total = len(new.frame), len(fit.draws)
    count = total if isinstance(draws, bool) else whole_number("draws", draws, 1)
    if count > total:
        raise OccupriorError(f"draws is {count:,}, but the fit has only {total:,}.")
    if draws and count * size > MOST_DRAWN:
        raise OccupriorError(
            f"{count:,} draws × {size:,} rows is over the limit of {MOST_DRAWN:,} numbers. Ask "
            f"for summaries, for draws={MOST_DRAWN // size} or fewer, or for a part of the rows."
        )
    keep = np.arange(count) * total // count  # spread out, as copies of a draw are neighbours
    groupings = design_of(fit.model.data, submodel).random if typical else ()
    predictor = Predictor.of(fit, submodel, seed, typical=groupings, keep=keep)
    attrs = {"quantity": QUANTITY[submodel]}
    surveyed = SurveyedRange(fit.model.survey, fit.model.data, submodel)
    if draws:
        values = predictor.probabilities(new.frame, strict).T
        outside = surveyed.mark(new.frame, new.predicted(values[0]), quiet=data is None)
        result = new.draws(values, keep, outside, attrs)
    else:
        values = np.empty((len(COLUMNS), size))
        for block in blocks(predictor.design, size):
            values[:, block] = predictor.summaries(new.frame.iloc[block], level, strict)
        outside = surveyed.mark(new.frame, new.predicted(values[0]), quiet=data is None)
        result = new.summaries(values, COLUMNS, outside, attrs | {"level": level})
    predictor.announce()
    return result
