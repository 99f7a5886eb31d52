"""Which records are detections: not denied, not rejected, and confident enough."""

import re
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from occuprior.errors import SurveyError, listing
from occuprior.survey.readers.table import CONFIRMED_NAMES, Table, as_list, key
from occuprior.survey.readers.values.cells import Cells
from occuprior.survey.readers.values.species import SPECIES_NAMES, Names

# The headings of columns, by what a cell under them says of its record.
_SEEN = re.compile(
    r"(is|was|species)?(detected|detection|det|observed|seen|heard|found|presence|present)"
    r"|pa|presenceabsence|occurrence(status)?"
)
_COUNT = re.compile(
    r"(individual|animal|species|total|max)?count|groupsize|abundance|(organism)?quantity"
    r"|(n|no|num|number)?(of)?(individuals|animals|objects|calls|passes|detections)"
)
_ACCEPTS = re.compile(r"(is|id)?(valid|correct|accept(ed)?|truepositive|tp|keep|included?)")
_REJECTS = re.compile(
    r"(is)?(reject(ed)?|blank|empty|false(positive|trigger|detection)|fp|excluded?|deleted?"
    r"|discard(ed)?|misidentified|absent|absence|invalid|incorrect|wrong|notdetected)"
)
_CHECKED = re.compile(r".*(verif|valid|confirm|review|vetted|checked).*")
_SECOND_OPINION = re.compile(
    r"(manual|corrected|verified|validated|confirmed|true|final)(id|species|name|label|taxon)"
)
_STATUS = re.compile(r".*(status|result|verdict|decision|outcome)|observationtype")
_VAGUE = re.compile(r"n|num|number|total|y|obs|value|ok|use")

_NO = [
    "absent", "absence", "notdetected", "nondetection", "undetected", "notpresent", "notseen",
    "negative", "reject", "rejected", "incorrect", "wrong", "invalid", "falsepositive",
    "fp", "misidentified", "excluded", "discarded", "blank", "unclassified",
]  # fmt: skip
_YES = [
    "present", "presence", "detected", "positive", "accepted", "correct", "valid", "truepositive",
    "tp", "confirmed", "verified", "validated",
]  # fmt: skip
_OPEN = ["unverified", "unconfirmed", "unreviewed", "unchecked", "notreviewed", "pending", "unsure"]
_CONFIDENCE_NAMES = [
    "confidence", "classificationprobability", "cvconfidence", "confidencescore", "conf", "maxconf",
    "maxconfidence", "classificationconfidence", "predictionscore", "probability", "prob", "score",
]  # fmt: skip


class Verdicts(NamedTuple):
    """Marks for each record."""

    absent: np.ndarray  # it says that the species was not there
    rejected: np.ndarray  # it was not believed
    verified: np.ndarray | None


class _Answers:
    """A column of yes and no, in numbers or words. What is left open is neither."""

    def __init__(self, table: Table, column: str) -> None:
        self.cells = cells = Cells(table, column)
        words = None if cells.numeric else cells.texts.map(key)

        def saying(some: list[str]) -> np.ndarray:
            if words is None:
                return np.zeros(len(table), bool)
            return words.isin(some).to_numpy()[cells.codes]

        self.refusal = saying(_NO)
        self.no = self.refusal | saying(["none"]) | (cells.counts == 0)
        self.yes = saying(_YES) | (cells.counts > 0)
        self.open = saying(_OPEN) | np.isnan(cells.counts)

    def strict(self, cure: str) -> "_Answers":
        if (odd := ~(self.yes | self.no | self.open)).any():
            raise self.cells.error(odd, f"is neither yes nor no. Write 1 or 0, or {cure}.")
        return self


def _stated_denials(table: Table, skipped: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Read every column whose heading says that it can deny or reject a record."""
    absent, rejected, counted = np.zeros((3, len(table)), bool)
    zeros: dict[str, np.ndarray] = {}
    cure = "name the columns that decide with detected= (False for none)"
    for column in table.columns:
        name = key(column)
        if column == skipped:
            continue
        if _SEEN.fullmatch(name):
            answers = _Answers(table, column).strict(cure)
            if answers.open.any() and not answers.open.all():
                raise answers.cells.error(answers.open, f"is no answer. Write 1 or 0, or {cure}.")
            absent |= answers.no
        elif _COUNT.fullmatch(name):
            answers = _Answers(table, column)
            if (negative := (answers.cells.distinct_numbers < 0)[answers.cells.codes]).any():
                raise answers.cells.error(negative, "is no count. If it is a gap, give missing=.")
            zeros[column] = answers.no
            counted |= answers.yes
        elif _ACCEPTS.fullmatch(name):
            rejected |= _Answers(table, column).strict(cure).no
        elif _REJECTS.fullmatch(name):
            answers = _Answers(table, column).strict(cure)
            rejected |= answers.yes | answers.refusal
        elif any(kind.fullmatch(name) for kind in (_CHECKED, _STATUS, _VAGUE)):
            answers = _Answers(table, column)
            if name in CONFIRMED_NAMES:
                answers.strict(cure)
            rejected |= answers.refusal
            if (unclear := answers.no & ~answers.refusal).any():
                raise answers.cells.error(
                    unclear,
                    f"may or may not reject the record. If it does, give detected={column!r}. If "
                    f"the record is only unverified, give confirmed={column!r}. If every record "
                    "is a detection, give detected=False.",
                )
    for column, zero in zeros.items():
        if (zero & counted).any():
            raise Cells(table, column).error(
                zero & counted, f"contradicts another count in its row. Correct it, or {cure}."
            )
        absent |= zero
    return absent, rejected


def _refuse_second_opinions(table: Table, species_column: str) -> None:
    for column in table.columns:
        if column != species_column and _SECOND_OPINION.fullmatch(key(column)):
            answers, ours = _Answers(table, column), Cells(table, species_column)
            theirs = answers.cells
            same = (
                pd.Index(ours.texts.map(key))[ours.codes]
                == theirs.texts.map(key).to_numpy()[theirs.codes]
            )
            if (other := ~(same | answers.yes | answers.no | answers.open)).any():
                raise theirs.error(
                    other,
                    f"is not the species in {species_column!r}. Say which column holds the right "
                    "one with species_column=, or give detected=False.",
                )


def _named_denials(table: Table, detected: Any, checks: str | None) -> tuple[np.ndarray, ...]:
    """Read the columns that the user says decide."""
    absent, rejected = np.zeros((2, len(table)), bool)
    for name in [] if detected is False else as_list(detected):
        column = table.need((), name, "detected")
        answers = _Answers(table, column).strict("leave that column out of detected=")
        if _REJECTS.fullmatch(key(column)):
            rejected |= answers.yes | answers.refusal
        elif column == checks or _CHECKED.fullmatch(key(column)):
            rejected |= answers.no  # a record that nobody has checked still stands
        elif answers.open.any() and not _COUNT.fullmatch(key(column)):
            raise answers.cells.error(answers.open, "is no answer. Write 1 or 0.")
        else:
            absent |= answers.no
    return absent, rejected


def _limits(threshold: Any, names: Names | None, rows: np.ndarray, scored: np.ndarray) -> Any:
    """Return the threshold, or one for each of the `rows` of the table of `names`."""
    values = list(threshold.values()) if isinstance(threshold, Mapping) else [threshold]
    if not all(isinstance(v, Real) and not isinstance(v, bool) and v == v for v in values):
        raise SurveyError(f"threshold= is a number, or a dict by species, not {threshold!r:.80}.")
    if not isinstance(threshold, Mapping):
        return float(threshold)
    if names is None:
        raise SurveyError("A threshold= for each species needs their column: species_column=.")
    by_key = {names.find(name) or key(name): value for name, value in threshold.items()}
    codes = names.codes[rows]
    limits = np.array([*by_key.values(), np.nan])[names.positions(pd.Index(list(by_key)))][codes]
    if (lacking := scored & np.isnan(limits)).any():
        marks = names.keys.isin(names.keys[np.unique(codes[lacking])])
        raise SurveyError(
            f"threshold= has no number for {listing(names.distinct(marks), 30)}. Add them, or "
            "list the species that you want in by_species=."
        )
    return limits


def _scores(table: Table, column: str) -> np.ndarray:
    scores = Cells(table, column).numbers()
    if key(column) == "cvconfidence" and (author := table.find(["identifiedby"])):
        # In Wildlife Insights a person's identification replaces the computer's.
        cells = Cells(table, author)
        by_person = ~cells.gaps & (cells.texts.map(key) != "computervision").to_numpy()
        scores = np.where(by_person[cells.codes], np.nan, scores)
    return scores


def _too_unsure(
    table: Table, threshold: Any, confidence: Any, names: Names | None, rows: np.ndarray
) -> np.ndarray:
    column = None if confidence is False else table.find(_CONFIDENCE_NAMES, confidence)
    if column is None:
        if threshold is not None:
            table.need((), None, "confidence")
        return np.zeros(len(table), bool)
    scores = _scores(table, column)
    scored = ~np.isnan(scores)
    if not scored.any():
        return scored
    low, high = np.nanmin(scores), np.nanmax(scores)
    span = f"{table.name}: the scores in {column!r} run from {low:g} to {high:g}"
    if threshold is None:
        raise SurveyError(
            f"{span}. Give the lowest that counts as a detection, as in threshold=0.8, or a dict "
            "with one for each species. If they are no classifier's, give confidence=False."
        )
    limits = _limits(threshold, names, rows, scored)
    if high <= 1 < np.nanmax(limits):
        raise SurveyError(f"{span}. Give threshold= on that scale.")
    if low >= 0 and high > 1 and 0 < np.nanmax(limits) < 1:
        table.options.warn(f"{span}, but threshold= is below 1. Are they percentages?")
    # Camtrap DP and Wildlife Insights say that a person's identification has no score.
    if not scored.all() and key(column) not in ("classificationprobability", "cvconfidence"):
        table.options.warn(
            f"{table.name}, {table.rows(np.flatnonzero(~scored))}: there is no score in "
            f"{column!r}, so threshold= could not be applied and the record stands."
        )
    return scores < limits


def judge(
    whole: Table,
    rows: np.ndarray,
    names: Names | None,
    *,
    detected: Any,
    confirmed: Any,
    threshold: Any,
    confidence: Any,
) -> Verdicts:
    """Say of some rows of a record table whether they stand as detections."""
    table, checks, verified = whole.take(rows), None, None
    if confirmed is not None and confirmed is not False:
        checks = table.need(CONFIRMED_NAMES, None if confirmed is True else confirmed, "confirmed")
    if detected is None:
        if names is not None and key(names.column) in SPECIES_NAMES:
            _refuse_second_opinions(table, names.column)
        absent, rejected = _stated_denials(table, checks)
    else:
        absent, rejected = _named_denials(table, detected, checks)
    unsure = _too_unsure(table, threshold, confidence, names, rows)
    if checks:
        answers = _Answers(table, checks).strict("give another column as confirmed=")
        verified, standing = answers.yes, ~absent & ~rejected
        rejected |= answers.refusal
        unsure &= ~verified  # a person's word outweighs a score
        unclear = standing & ~unsure & answers.no & ~answers.refusal
        if detected is None and unclear.any() and (standing & answers.open).any():
            raise answers.cells.error(
                unclear,
                "stands beside empty cells, so it may mean that the record was checked and found "
                f"wrong. If so, give detected={checks!r} too. If not, fill the empty cells with 0.",
            )
    for marks, cause in (
        (absent, "say that the species was not detected"),
        (rejected & ~absent, "were rejected"),
        (unsure & ~rejected & ~absent, "fall below the threshold"),
    ):
        if marks.any():
            table.options.note(f"Left out, as they {cause}: {table.rows(np.flatnonzero(marks))}.")
    return Verdicts(absent, rejected | unsure, verified)
