"""Did the model's own priors drive its result? Compare with other priors and the likelihood."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from occuprior.design import Design, apply_formulas
from occuprior.errors import listing
from occuprior.models import MLE, Fit, OccupancyModel
from occuprior.priors import StudentT
from occuprior.results.units import to_units
from occuprior.studies.sensitivity import table as tables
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
from occuprior.studies.sensitivity.table import SYMBOLS

OWN, DEFAULT = "the model's own priors", "the default priors"
#: Twice as wide as the slopes' default, yet with under a tenth of its mass outside 0.01 to 0.99.
HEAVY = StudentT(3, 0, 1.8, source="a wider, heavy-tailed alternative")
NARROWER = 2.5  # how many times shorter an interval may be than under another prior
FLIP = 0.05  # the change in P(effect > 0) without which a flip is chance
ALIKE = 1.5  # the factor within which a posterior SD matches the MLE's SE
CLOSE = 1.1  # a result within this factor of its limit could fall either side by chance
BEYOND_DOUBT = 2.0  # a result this many times its limit stands even if diagnostics failed
MOST_REASONS = 6


def alternatives(model: OccupancyModel) -> dict[str, OccupancyModel]:
    """Return the model under other reasonable priors, each on every parameter.

    A prior is reasonable only per SD of a covariate, so these models are standardised.
    """
    designs = [model.data.designs[name] for name in SYMBOLS]
    usual, suffix = model.with_priors({}, keep=False), ""
    if not designs[0].standardize:
        first, second = (Design.from_dict(d.to_dict() | {"standardize": True}) for d in designs)
        if len(first.scaling) or len(second.scaling):
            data = apply_formulas(
                model.survey,
                model.family.submodels,
                {d.submodel: d for d in (first, second)},
                quiet=True,
            )
            usual, suffix = model.from_data(model.survey, data), " on standardised covariates"
    keys = [f"{d.submodel}.slopes" for d in designs]
    keys += [f"{d.submodel}.intercept" for d in designs if d.intercepts.any()]
    keys += [f"{d.submodel}.sd" for d in designs if d.random]
    found = {DEFAULT: usual, str(HEAVY): usual.with_priors(dict.fromkeys(keys, HEAVY))}
    return {
        label + suffix: other
        for label, other in found.items()
        if suffix or other.submodel_priors != model.submodel_priors
    }


class Difference(NamedTuple):
    """One comparison of the model's own fit with another, or with the MLE."""

    ratio: float  # to its limit; above 1 it counts
    text: str
    against: str | None = None  # the other fit


def _estimate(row: pd.Series, form: str = ".2f") -> str:
    return f"{row['median']:{form}} ({row['lower']:{form}} to {row['upper']:{form}})"


@dataclass(frozen=True)
class OwnVerdict:
    """The rules for `PriorSensitivity.prior_driven`."""

    fit: Fit | None
    others: Mapping[str, Fit]
    failures: Mapping[str, str]
    mle: MLE | None
    level: float
    shift: float
    peak_mass: float

    question = "Did your priors drive the result?"

    @cached_property
    def _fits(self) -> dict[str, Fit]:
        return {} if self.fit is None else {OWN: self.fit, **self.others}

    @cached_property
    def _tables(self) -> dict[str, pd.DataFrame]:
        """Each fit's quantities, with coefficients in the units of the model's own."""
        found = {}
        for label, fit in self._fits.items():
            data, ess = fit.model.data, tables.diagnostics(fit)["ess"]
            parameters = fit.posterior.parameter_draws()
            values = np.array(list(parameters.values()))
            if not self._fits[OWN].model.standardize:
                values = np.asarray(to_units(data, "original")) @ values
            means, rows = tables.probability_draws(fit), {}
            for symbol in SYMBOLS.values():
                rows[symbol] = tables.describe(means[symbol], self.level, ess, True)
            for name, draws in zip(parameters, values, strict=True):
                rows[name] = tables.describe(draws, self.level, ess, False)
            found[label] = pd.DataFrame.from_dict(rows, orient="index")
        return found

    def summary(self) -> pd.DataFrame:
        """Return the mean probabilities under each set of priors, by (priors, quantity)."""
        rows = {k: t.loc[list(SYMBOLS.values()), ENDS] for k, t in self._tables.items()}
        return pd.concat(rows, names=["priors", "quantity"]) if rows else pd.DataFrame(columns=ENDS)

    def _against_likelihood(self, fit: Fit) -> Iterator[Difference]:
        if self.mle is None or fit.model.notes:
            return
        own, estimates = self._tables[OWN], tables.mle_values(self.mle)
        for name, symbol in SYMBOLS.items():
            if np.isfinite(best := estimates[symbol]):
                yield Difference(
                    abs(own.loc[symbol, "median"] - best) / (LOOSER * self.shift),
                    f"Mean {name} is {_estimate(own.loc[symbol])}, but the likelihood alone puts "
                    f"it at {best:.2f}{', on the boundary' if self.mle.boundary else ''}.",
                )
        if unbounded := [
            name for name in slopes(fit.model.data) if not np.isfinite(estimates[name])
        ]:
            text = f"The likelihood alone has no finite estimate of {listing(unbounded)}."
            yield Difference(np.inf, text)
        errors = tables.standard_errors(self.mle)
        for name in errors.index.intersection(list(slopes(fit.model.data))):
            row, best = own.loc[name], estimates[name]
            yield Difference(
                abs(row["median"] - best) / errors[name] / tables.FAR_FROM_MLE,
                f"{name} is {_estimate(row, '.3g')}, but the likelihood alone puts it at "
                f"{best:.3g} (SE {errors[name]:.2g}).",
            )

    def _means(self, label: str) -> Iterator[Difference]:
        for name, symbol in SYMBOLS.items():
            own, other = (self._tables[key].loc[symbol] for key in (OWN, label))
            gaps = (own[ENDS] - other[ENDS]).abs()
            ratios = [gaps["median"] / self.shift, gaps.max() / (LOOSER * self.shift)]
            ratios.append(_narrowing(own, other))
            text = f"Mean {name} is {_estimate(own)}, against {_estimate(other)} under {label}."
            yield Difference(max(ratios), text, label)
            if other["second_mode"] < self.peak_mass / 2:
                text = f"Mean {name} has two modes, but only one under {label}."
                yield Difference(own["second_mode"] / self.peak_mass, text, label)

    def _rows(self, fit: Fit, label: str) -> Iterator[Difference]:
        data, limit = fit.model.data, LOOSER * self.shift
        for name in SYMBOLS:
            if data.designs[name].variables:
                own, other = (row_medians(each, name) for each in (fit, self.others[label]))
                moved = RowShift.between(own, other, limit)
                text = (
                    f"Under {label}, {name} differs by over {limit:g} at {moved.share:.0%} of "
                    f"{data.submodels[name].level}s, and by up to {moved.largest:.2f}."
                )
                yield Difference(moved.size / limit, text, label)

    def _effects(self, fit: Fit, label: str) -> Iterator[Difference]:
        for name in (*slopes(fit.model.data), *group_sds(fit.model.data)):
            own, other = (self._tables[key].loc[name] for key in (OWN, label))
            sd = min(interval_sd(row["lower"], row["upper"], self.level) for row in (own, other))
            ratios = [abs(own["median"] - other["median"]) / (EFFECT_SHIFT * sd)]
            ratios.append(_narrowing(own, other))
            if _sign(own) != _sign(other):
                ratios.append(abs(own["above_0"] - other["above_0"]) / FLIP)
            text = (
                f"{name} is {_estimate(own, '.3g')}, against {_estimate(other, '.3g')} "
                f"under {label}."
            )
            yield Difference(max(ratios), text, label)

    @cached_property
    def _against_priors(self) -> list[Difference]:
        found: list[Difference] = []
        for label in self.others if self.fit else ():
            own = self._fits[OWN]
            found += [*self._means(label), *self._rows(own, label), *self._effects(own, label)]
        return found

    @cached_property
    def _at_fault(self) -> list[str]:
        """The other priors that give another answer, where the model's own is the likelihood's."""
        if self.fit is None or self.mle is None:
            return []
        own, errors = self._tables[OWN], tables.standard_errors(self.mle)
        sds = interval_sd(own["lower"], own["upper"], self.level)[errors.index]
        distances = {
            label: tables.distances_from_mle(table, self.mle).abs().max()
            for label, table in self._tables.items()
        }
        if not (distances[OWN] < 1 and (sds / errors).between(1 / ALIKE, ALIKE).all()):
            return []
        differing = {each.against for each in self._against_priors if each.ratio > 1}
        return [k for k in self.others if k in differing and distances[k] > distances[OWN]]

    @cached_property
    def _differences(self) -> list[Difference]:
        if self.fit is None:
            return []
        counted = (each for each in self._against_priors if each.against not in self._at_fault)
        return [*self._against_likelihood(self.fit), *counted]

    @cached_property
    def problems(self) -> dict[str, str]:
        """What went wrong with each fit that cannot be trusted."""
        failed = {label: f"The fit failed: {text}" for label, text in self.failures.items()}
        return failed | {k: " ".join(fit.problems) for k, fit in self._fits.items() if fit.problems}

    @cached_property
    def answer(self) -> bool | None:
        """True or False, or None if the fits cannot settle it."""
        if self.fit is None:
            return None
        if self.fit.model.notes or self.fit.prior_conflicts:
            return True
        for difference in self._differences:
            sound = not self.problems.keys() & {OWN, difference.against}
            if difference.ratio > (1 if sound else BEYOND_DOUBT):
                return True
        return None if self.problems else False

    @property
    def headline(self) -> str:
        """The answer in a sentence."""
        if self.fit is None and not self.failures:
            return "Not tested: this study was saved without a fit under the model's own priors."
        if self.fit is None or self.answer is None:
            return "Inconclusive: not every fit can be trusted."
        if self.fit.model.notes:
            return "Yes. This rests on the priors, because the data cannot settle every parameter."
        if self.fit.prior_conflicts:
            return "Yes. The priors conflict with the data."
        if self.answer:
            return "Yes. Other reasonable priors, or the likelihood alone, give another answer."
        agreeing = ["other reasonable priors"] if len(self._at_fault) < len(self.others) else []
        if any(difference.against is None for difference in self._differences):
            agreeing.append("the likelihood alone")
        return f"No. The answer is much the same from {' and from '.join(agreeing)}."

    def _agreement(self) -> Iterator[str]:
        name, symbol = next(iter(SYMBOLS.items()))
        values = [
            f"{_estimate(table.loc[symbol])} under {label}" for label, table in self._tables.items()
        ]
        if self.mle and np.isfinite(best := tables.mle_values(self.mle)[symbol]):
            values.append(f"{best:.2f} by maximum likelihood")
        yield f"Mean {name} is {'; '.join(values)}."

    @property
    def reasons(self) -> list[str]:
        """The evidence, a sentence or two for each piece."""
        found = []
        if self.fit is not None:
            counted = [each.text for each in self._differences if each.ratio > 1]
            found += [*self.fit.prior_conflicts, *(counted[:MOST_REASONS] or self._agreement())]
            if len(counted) > MOST_REASONS:
                found.append(f"Other comparisons that differ: {len(counted) - MOST_REASONS}.")
            if self._at_fault:
                found.append(
                    f"The model's own fit agrees with the likelihood. The differing fits "
                    f"under {listing(self._at_fault)} lie further from it, and so do not count."
                )
            largest = max((each.ratio for each in self._differences), default=0)
            certain = self.fit.model.notes or self.fit.prior_conflicts
            if 1 / CLOSE < largest < CLOSE and not certain:
                found.append("This is a close call: the largest difference is near its limit.")
        return found + [f"Under {label}: {text}" for label, text in self.problems.items()]


def _narrowing(own: pd.Series, other: pd.Series) -> float:
    """Return how much shorter the first interval is than the second, as a ratio to the limit."""
    return (other["upper"] - other["lower"]) / (NARROWER * (own["upper"] - own["lower"]) + 1e-300)


def _sign(row: pd.Series) -> int:
    return 1 if row["lower"] > 0 else -1 if row["upper"] < 0 else 0
