"""Would vague priors have driven the result? Decide from a study's table, and say why."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from occuprior.design import ModelData
from occuprior.errors import listing
from occuprior.models import MLE, Fit
from occuprior.priors import Prior
from occuprior.studies.sensitivity.shifts import (
    EFFECT_SHIFT,
    ENDS,
    LOOSER,
    RowShift,
    group_sds,
    interval_sd,
    row_medians,
    slopes,
)
from occuprior.studies.sensitivity.table import FAR_FROM_MLE, SURE, SYMBOLS, distances_from_mle

TIGHT = 1.25  # σ; anything narrower says clearly more than a uniform probability does
CUSTOMARY = 100.0  # σ; no result is called robust to vague priors unless one this wide was tried
_MEDIAN_ERROR = 1.25  # the Monte Carlo SE of a median, in SDs over the root of the ESS
_ROW_SD = 0.25  # a generous posterior SD for one site's probability
_NAMES = {symbol: name for name, symbol in SYMBOLS.items()}
_NAMES |= {f"{symbol}_intercept": f"{name} at the intercept" for symbol, name in _NAMES.items()}


def spread(prior: Prior) -> float:
    """Return the σ of the narrowest Normal whose 68% and 95% intervals are as long as a prior's."""
    far_low, low, high, far_high = prior.ppf(ndtr([-2, -1, 1, 2]))
    return round(float(max((high - low) / 2, (far_high - far_low) / 4)), 9)


class Finding(NamedTuple):
    """One way in which the result may depend on the prior."""

    priors: tuple[str, ...]  # the fits that it rests on
    excess: float  # by how many Monte Carlo SEs it passes its threshold
    found: bool


@dataclass(frozen=True)
class VagueVerdict:
    """The rules for `PriorSensitivity.sensitive`."""

    data: ModelData
    table: pd.DataFrame
    fits: Mapping[str, Fit]
    mle: MLE | None
    priors: Mapping[str, Prior]
    reference: str
    vary: tuple[str, ...]
    level: float
    shift: float
    vague_sd: float
    peak_mass: float

    question = "Would vague priors have?"

    @cached_property
    def _rows(self) -> dict[str, pd.DataFrame]:
        """Each quantity's rows by prior, without the fits that failed."""
        fitted = self.table[self.table["median"].notna()]
        groups = fitted.groupby(level="quantity", sort=False)
        return {str(name): rows.droplevel("quantity") for name, rows in groups}

    @cached_property
    def _distances(self) -> pd.DataFrame:
        """By prior and coefficient, how many SEs the median is from the MLE."""
        if self.mle is None:
            return pd.DataFrame()
        rows = {label: distances_from_mle(self._under(label), self.mle) for label in self.fits}
        return pd.DataFrame(rows).T

    def _under(self, label: str) -> pd.DataFrame:
        return self.table.loc[[label]].droplevel("prior")

    @cached_property
    def _too_narrow(self) -> list[str]:
        """The priors that hold a coefficient back from its MLE, if the reference is among them.

        Measured from such a reference, it is the priors that follow the data that would be blamed.
        """
        shortfalls = {}
        for label, distances in self._distances.iterrows():
            medians = self._under(str(label)).loc[distances.index, "median"]
            outward = np.sign(medians - self.priors[str(label)].ppf(0.5))
            shortfalls[str(label)] = (-outward * distances).max()
        if not shortfalls.get(self.reference, 0) > FAR_FROM_MLE:
            return []
        return [label for label, shortfall in shortfalls.items() if shortfall > EFFECT_SHIFT]

    @cached_property
    def baseline(self) -> str:
        """What the priors are compared with: the reference, unless the data fight it."""
        if self._too_narrow:
            furthest = self._distances.drop(self._too_narrow).abs().max(axis=1)
            if furthest.min() < FAR_FROM_MLE:
                return str(furthest.idxmin())
        return self.reference

    @cached_property
    def _widths(self) -> pd.Series:
        """Whether each prior is tight, moderate or vague, or too narrow for these data."""

        def kind(label: str, sd: float) -> str:
            if sd < TIGHT and sd < self.vague_sd:
                return "tight"
            if label in self._too_narrow:
                return "too narrow"
            return "vague" if sd >= self.vague_sd else "moderate"

        return pd.Series({k: kind(k, spread(p)) for k, p in self.priors.items()}, name="kind")

    @cached_property
    def kinds(self) -> pd.Series:
        """The kind of each prior, with the baseline marked as the reference."""
        return self._widths.mask(self._widths.index == self.baseline, "reference")

    @property
    def _tried(self) -> list[str]:
        """The priors that a result may be called robust to."""
        widths = self._widths if self.baseline != self.reference else self.kinds
        return list(widths.index[widths.isin(["moderate", "vague"])])

    @property
    def widest(self) -> float:
        """The σ of the widest prior that was tested."""
        return max((spread(self.priors[label]) for label in self._tried), default=0.0)

    @cached_property
    def problems(self) -> dict[str, str]:
        """What went wrong with each fit that cannot be trusted."""
        problems = self.table["problems"].xs("psi", level="quantity")
        return {str(label): text for label, text in problems.items() if text}

    @property
    def _comparable(self) -> bool:
        return "psi" in self._rows and self.baseline in self._rows["psi"].index

    @property
    def _judged(self) -> str:
        """The kind of prior whose shifts count: moderate ones stand in if none is vague."""
        return "vague" if (self.kinds == "vague").any() else "moderate"

    @property
    def _watched(self) -> list[str]:
        """The first submodel's probability, and that of each submodel whose prior is varied."""
        names = {next(iter(SYMBOLS)), *(key.partition(".")[0] for key in self.vary)}
        return [symbol for name, symbol in SYMBOLS.items() if name in names]

    @cached_property
    def _slopes(self) -> list[str]:
        return list(slopes(self.data))

    def _of(self, quantity: str, *kinds: str) -> pd.DataFrame:
        rows = self._rows[quantity]
        return rows[self.kinds[rows.index].isin(kinds).to_numpy()]

    def shifts(self, quantity: str) -> pd.Series:
        """Return the furthest that the median or an end of the interval is from the reference's."""
        if not self._comparable:
            return pd.Series(dtype=float)
        ends = self._rows[quantity][ENDS]
        return (ends - ends.loc[self.baseline]).abs().max(axis=1)

    def _moves(self) -> Iterator[Finding]:
        for quantity in self._watched:
            error, shifts = self._rows[quantity]["mcse"], self.shifts(quantity)
            for label in self._of(quantity, self._judged).index:
                excess = shifts[label] - self.shift
                noise = np.hypot(error[label], error[self.baseline]) + 1e-12
                yield Finding((label, self.baseline), excess / noise, excess > 0)

    @cached_property
    def _row_shifts(self) -> dict[str, dict[str, RowShift]]:
        """By submodel and prior, how far single sites or visits move."""
        found = {}
        for name in (_NAMES[symbol] for symbol in self._watched):
            if self.data.designs[name].variables:
                base = row_medians(self.fits[self.baseline], name)
                found[name] = {
                    k: RowShift.between(row_medians(self.fits[k], name), base, LOOSER * self.shift)
                    for k in self._of("psi", self._judged).index
                }
        return found

    def _row_moves(self) -> Iterator[Finding]:
        errors = _MEDIAN_ERROR * _ROW_SD / np.sqrt(self._rows["psi"]["ess"])
        for shifts in self._row_shifts.values():
            for label, moved in shifts.items():
                excess = moved.size - LOOSER * self.shift
                noise = np.hypot(errors[label], errors[self.baseline])
                yield Finding((label, self.baseline), excess / noise, excess > 0)

    @cached_property
    def _effect_moves(self) -> dict[str, list[Finding]]:
        found: dict[str, list[Finding]] = {}
        for quantity in (*self._slopes, *group_sds(self.data)):
            rows = self._rows[quantity]
            sds = interval_sd(rows["lower"], rows["upper"], self.level)
            errors = _MEDIAN_ERROR * sds / np.sqrt(rows["ess"])
            gaps = (rows["median"] - rows["median"][self.baseline]).abs()
            excess = gaps - EFFECT_SHIFT * sds[self.baseline]
            excess /= np.hypot(errors, errors[self.baseline])
            found[quantity] = [
                Finding((label, self.baseline), excess[label], excess[label] > 0)
                for label in self._of(quantity, self._judged).index
            ]
        return found

    def _peaked(self) -> Iterator[str]:
        """Name the probabilities in which a second mode could appear."""
        for symbol in self._watched:
            for quantity in (symbol, f"{symbol}_intercept"):
                if quantity in self._rows:
                    yield quantity

    def _second_modes(self) -> Iterator[Finding]:
        for quantity in self._peaked():
            if not self._rows[quantity].at[self.baseline, "two_modes"]:
                rows = self._of(quantity, "moderate", "vague")
                noise = np.sqrt(self.peak_mass * (1 - self.peak_mass) / rows["ess"])
                for label, excess in ((rows["second_mode"] - self.peak_mass) / noise).items():
                    yield Finding((str(label),), excess, excess >= 0)

    def _signs(self, quantity: str) -> pd.Series:
        rows = self._rows[quantity]
        return (rows["lower"] > 0).astype(int) - (rows["upper"] < 0).astype(int)

    def _flip(self, quantity: str) -> Finding:
        """Compare the two priors that differ most on whether an effect is above zero."""
        rows, tail = self._of(quantity, "reference", "moderate", "vague"), (1 - self.level) / 2
        pair = rows.loc[[rows["above_0"].idxmin(), rows["above_0"].idxmax()]]
        (low, high), noise = pair["above_0"], np.sqrt(tail * (1 - tail) / pair["ess"].to_numpy())
        excess = max(min((e - low) / noise[0], (high - e) / noise[1]) for e in (tail, 1 - tail))
        # An interval that ends at zero falls on either side by chance, even under one prior.
        real = high - low > 4 * np.hypot(*noise)
        found = bool(real and self._signs(quantity)[pair.index].nunique() > 1)
        return Finding(tuple(pair.index), excess if real else min(excess, 0), found)

    @cached_property
    def _flips(self) -> dict[str, Finding]:
        return {quantity: self._flip(quantity) for quantity in self._slopes}

    @cached_property
    def _findings(self) -> list[Finding]:
        if not self._comparable:
            return []
        found = [*self._moves(), *self._row_moves(), *self._second_modes(), *self._flips.values()]
        found += [finding for findings in self._effect_moves.values() for finding in findings]
        return sorted(found, key=lambda finding: -finding.excess)

    @property
    def unsettled(self) -> tuple[str, ...]:
        """The fits whose Monte Carlo error could turn the verdict, the most telling first."""
        if any(finding.found and finding.excess > SURE for finding in self._findings):
            return ()
        close = (finding for finding in self._findings if finding.excess > -SURE)
        return tuple(dict.fromkeys(label for finding in close for label in finding.priors))

    @cached_property
    def answer(self) -> bool | None:
        """True or False, or None if the fits cannot settle it."""
        for finding in self._findings:
            sound = not self.problems.keys() & {self.baseline, *finding.priors}
            if finding.found and (sound or finding.excess > SURE):
                return True
        return None if self.problems or not self._tried else False

    @property
    def robust(self) -> bool:
        """Whether nothing moved, although priors as vague as those in common use were tried."""
        return self.answer is False and self.widest >= CUSTOMARY

    @property
    def headline(self) -> str:
        """The answer in a sentence, which claims no more than was tried."""
        keys = " and ".join(self.vary)
        if self.answer:
            return f"Yes. Wide priors on {keys} change the result."
        if self.answer is None:
            cause = "not every fit can be trusted" if self.problems else "no wide prior was tried"
            return f"Inconclusive about the prior of {keys}: {cause}."
        if self.baseline != self.reference and self.widest >= CUSTOMARY:
            return f"No. On {keys}, the widest priors are those that agree with the likelihood."
        if self.robust:
            return f"No. Robust to vague priors on {keys}, up to σ = {self.widest:.4g}."
        return (
            f"Not up to σ = {self.widest:.3g} on {keys}. Vaguer priors, such as "
            f"σ = {CUSTOMARY:g}, were not tried and may change the result."
        )

    def _estimate(self, quantity: str, label: str) -> str:
        lower, median, upper = self._rows[quantity].loc[label, ENDS]
        return f"{median:.2f} ({lower:.2f} to {upper:.2f})"

    def _about_shifts(self, quantity: str) -> Iterator[str]:
        name, shifts = _NAMES[quantity], self.shifts(quantity)
        mle = self._rows[quantity]["mle"].iloc[0]
        yield (
            f"Under {self.baseline}, the reference, median {name} and its {self.level * 100:g}% "
            f"interval are {self._estimate(quantity, self.baseline)}"
            + (f"; the MLE is {mle:.2f}." if np.isfinite(mle) else ".")
        )
        meanings = {
            "vague": "Priors that were meant to be vague are not. They move",
            "moderate": "Priors of moderate width move",
            "tight": "Priors that are tight on purpose, and do not count as sensitivity, move",
        }
        for kind, opening in meanings.items():
            own = shifts[self._of(quantity, kind).index]
            if len(moved := own[own > self.shift]):
                sizes = listing(f"{size:.2f} under {label}" for label, size in moved.items())
                furthest = str(moved.idxmax())
                yield (
                    f"{opening} the median or an end of the interval of {name} by {sizes}. "
                    f"Under {furthest} it is {self._estimate(quantity, furthest)}."
                )
            elif len(own) and kind == self._judged:
                yield (
                    f"No {kind} prior moves the median or an end of the interval of {name} by "
                    f"more than {self.shift:g}; the most is {own.max():.3f}, under {own.idxmax()}."
                )

    def _about_rows(self) -> Iterator[str]:
        limit = LOOSER * self.shift
        for name, shifts in self._row_shifts.items():
            label = max(shifts, key=lambda label: shifts[label].size, default=None)
            if label and (moved := shifts[label]).size > limit:
                yield (
                    f"Under {label}, {name} moves by over {limit:g} at {moved.share:.0%} of "
                    f"{self.data.submodels[name].level}s, and by up to {moved.largest:.2f}."
                )

    def _about_effects(self) -> Iterator[str]:
        for quantity, findings in self._effect_moves.items():
            if labels := [finding.priors[0] for finding in findings if finding.found]:
                medians = self._rows[quantity]["median"]
                furthest = (medians[labels] - medians[self.baseline]).abs().idxmax()
                yield (
                    f"The median of {quantity} moves from {medians[self.baseline]:.3g} to "
                    f"{medians[furthest]:.3g} under {furthest}."
                )

    def _about_narrow(self) -> Iterator[str]:
        if self._too_narrow:
            term = self._distances.loc[self.reference].abs().idxmax()
            labels = self.kinds.index[self._widths == "too narrow"]
            yield (
                f"The data fight the reference, {self.reference}: it holds {term} at "
                f"{self._rows[str(term)]['median'][self.reference]:.3g}, where the MLE is "
                f"{self._rows[str(term)]['mle'].iloc[0]:.3g}."
                + (
                    f" Too narrow for these data, and not judged: {listing(labels)}."
                    if len(labels)
                    else ""
                )
            )
        if self.baseline != self.reference:
            yield f"{self.baseline} agrees best with the likelihood, so it is the reference here."

    def _about_modes(self) -> Iterator[str]:
        said: list[str] = []
        for quantity in self._peaked():
            rows = self._rows[quantity]
            labels = list(rows.index[rows["two_modes"].to_numpy(bool)])
            if labels and labels != said:
                yield f"The posterior of {_NAMES[quantity]} has two modes under {listing(labels)}."
            said = labels

    def _about_flips(self) -> Iterator[str]:
        words = {1: "is above zero", -1: "is below zero", 0: "includes zero"}
        narrow = "tight or too narrow" if self._too_narrow else "tight"
        for quantity, finding in self._flips.items():
            if (signs := self._signs(quantity)).nunique() > 1:
                sides = " but ".join(
                    f"{text} under {listing(signs.index[signs == sign], 12)}"
                    for sign, text in words.items()
                    if (signs == sign).any()
                )
                if finding.found:
                    meaning = "Its conclusion flips."
                elif signs[~self.kinds[signs.index].isin(["tight", "too narrow"])].nunique() > 1:
                    meaning = "It ends so near zero that this is within Monte Carlo error."
                else:
                    meaning = f"Only {narrow} priors change its conclusion."
                yield f"The interval of {quantity} {sides}. {meaning}"
        if self._slopes and all(self._signs(name).nunique() == 1 for name in self._slopes):
            yield "No covariate's conclusion changes."

    @property
    def reasons(self) -> list[str]:
        """The evidence, a sentence or two for each piece."""
        return list(self._sentences())

    def _sentences(self) -> Iterator[str]:
        if self._comparable:
            yield from self._about_narrow()
            for quantity in self._watched:
                yield from self._about_shifts(quantity)
            yield from self._about_rows()
            yield from self._about_effects()
            yield from self._about_modes()
            yield from self._about_flips()
        if self.unsettled and self.answer is not None:
            yield (
                f"This is a close call: under {listing(self.unsettled)} a result is within Monte "
                "Carlo error of its threshold. Raise draws= to settle it."
            )
        for label, text in self.problems.items():
            yield f"Under {label}: {text}"
