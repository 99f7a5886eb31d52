"""Plan a survey: its expected precision, the best use of a budget, and its power."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import bdtrc, expit

from occuprior.arguments import whole_number
from occuprior.comparison.posterior import interval_levels
from occuprior.design.submodel import DEFAULTS
from occuprior.display import Block, Displayed
from occuprior.errors import OccupriorError, listing, suggest
from occuprior.priors import Prior, resolve
from occuprior.priors.base import Array, number
from occuprior.storage import Saved
from occuprior.studies.planning.posterior import Posteriors, Updater, outcomes
from occuprior.threads import quiet_blas

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

type Counts = int | Iterable[int]

SITES, VISITS = (25, 50, 100, 200, 400), (2, 3, 4, 6, 8)
MOST_SITES, MOST_VISITS, MOST_EFFORT, MOST_DESIGNS = 10_000, 1000, 200_000, 500


@dataclass(frozen=True, eq=False, repr=False)
class SurveyPlan(Saved, Displayed):
    """What to expect from surveys of several sizes.

    Attributes
    ----------
    table : DataFrame
        A row for each (sites, visits).
    psi, p : tuple of float
        The values assumed, one for each group.
    prior, detection_prior : Prior
    level : float
        Of the equal-tailed intervals.
    budget : float or None
        What each design may cost, if they were chosen by `best_design`.
    """

    table: pd.DataFrame
    psi: tuple[float, ...]
    p: tuple[float, ...]
    prior: Prior
    detection_prior: Prior
    level: float
    budget: float | None = None

    @property
    def best(self) -> tuple[int, int]:
        """The (sites, visits) with the least error, or with the most power."""
        score = -self.table["power"] if "power" in self.table else self.table["error"]
        sites, visits = self.table.index[score.argmin()]
        return int(sites), int(visits)

    def plot(self, column: str | None = None, ax: "Axes | None" = None) -> "Figure":
        """Draw a column of the table: by default `power`, `error` for a budget, or else `sd`."""
        from occuprior.plots.planning import plot_budget, plot_grid

        known = list(self.table)
        column = column or ("power" if "power" in known else "error" if self.budget else "sd")
        if column not in known:
            raise OccupriorError(
                f"The plan has no column {column!r}.{suggest(str(column), known)} "
                f"It has: {listing(known)}."
            )
        if self.budget:
            return plot_budget(self.table[column], self.best, self.level, ax)
        return plot_grid(self.table[column], self.level, ax)

    def _blocks(self) -> Sequence[Block]:
        psi, p = (" and ".join(f"{x:g}" for x in values) for values in (self.psi, self.p))
        blocks: list[Block] = [
            f"Survey plan for ψ = {psi}, p = {p}",
            f"Priors: {self.prior} for ψ, {self.detection_prior} for p. "
            f"Intervals hold {100 * self.level:g}%.",
        ]
        if "power" in self.table:
            blocks.append("Power is the chance that the interval of the difference excludes 0.")
            blocks.append("Sites are per group.")
        if self.budget:
            sites, visits = self.best
            blocks.append(
                f"Best for a budget of {self.budget:,.10g}: {sites:,} sites × {visits:,} visits."
            )
        return [*blocks, self.table]


def _probability(name: str, value: Any) -> float:
    if not 1e-9 <= number(value, name) <= 1:
        raise OccupriorError(f"{name} must be above 0 and at most 1, not {value!r}.")
    return float(value)


def _counts(name: str, given: Any) -> list[int]:
    values = list(islice(given, MOST_DESIGNS + 1)) if pd.api.types.is_list_like(given) else [given]
    if not 0 < len(values) <= MOST_DESIGNS:
        raise OccupriorError(f"{name} must hold between 1 and {MOST_DESIGNS} numbers.")
    return sorted({whole_number(name, value, 1) for value in values})


def _precision(found: Posteriors, chance: Array, psi: float, level: float) -> dict[str, float]:
    lower, upper = (expit(found.quantile(tail)) for tail in interval_levels(level)[::2])
    squared_error = chance @ (found.mean - psi) ** 2
    return {
        "sd": chance @ np.sqrt(found.variance),
        "width": chance @ (upper - lower),
        "bias": chance @ found.mean - psi,
        "rmse": np.sqrt(squared_error),
        "coverage": chance @ ((lower <= psi) & (psi <= upper)),
        "error": np.sqrt(squared_error + chance @ found.variance),
    }


def asymptotic_se(sites: int, visits: int, psi: float, p: float) -> float:
    """Return the large-sample SE of the MLE of ψ (MacKenzie & Royle 2005, J Appl Ecol 42:1105)."""
    missed, repeated = (1 - p) ** visits, bdtrc(1, visits, p)  # no detection; two or more
    return float(np.sqrt(psi / sites * (1 - psi + missed / repeated))) if repeated else np.inf


def _plan(
    designs: Iterable[tuple[int, int]],
    psi: Sequence[Any],
    p: Sequence[Any],
    priors: Sequence[Any],
    level: float,
    budget: float | None = None,
) -> SurveyPlan:
    psi, p = tuple(_probability("psi", x) for x in psi), tuple(_probability("p", x) for x in p)
    prior, detection = (DEFAULTS["logit"]["intercept"] if x is None else resolve(x) for x in priors)
    if not 0 < number(level, "level") <= 0.9999:
        raise OccupriorError(f"level must lie between 0 and 0.9999, such as 0.95, not {level!r}.")
    if len(designs := list(designs)) > MOST_DESIGNS:
        raise OccupriorError(f"{len(designs):,} designs are over the limit of {MOST_DESIGNS}.")
    for sites, visits in designs:
        if sites > MOST_SITES or visits > MOST_VISITS or sites * visits > MOST_EFFORT:
            raise OccupriorError(
                f"A design of {sites:,} sites × {visits:,} visits is past the limit of "
                f"{MOST_SITES:,} sites, {MOST_VISITS:,} visits and {MOST_EFFORT:,} sites × visits."
            )
    updater = lru_cache(1)(lambda sites: Updater(sites, prior, detection))

    def expect(sites: int, visits: int) -> dict[str, float]:
        surveys = [outcomes(sites, visits, *truth) for truth in zip(psi, p, strict=True)]
        found = [updater(sites)(visits, seen, detections) for seen, detections, _ in surveys]
        chances = [chance for *_, chance in surveys]
        if len(found) == 1:
            row = _precision(found[0], chances[0], psi[0], level)
            return row | {"asymptotic_se": asymptotic_se(sites, visits, psi[0], p[0])}
        above, tail = found[0].above(found[1]), (1 - level) / 2
        up, down = (chances[0] @ side @ chances[1] for side in (above > 1 - tail, above < tail))
        wrong = up * (psi[0] <= psi[1]) + down * (psi[0] >= psi[1])
        return {"power": min(1.0, up + down), "wrong_sign": wrong}

    with quiet_blas():
        rows = [expect(*design) for design in designs]
    table = pd.DataFrame(rows, pd.MultiIndex.from_tuples(designs, names=["sites", "visits"]))
    return SurveyPlan(table, psi, p, prior, detection, float(level), budget)


def plan_survey(
    psi: float,
    p: float,
    sites: Counts = SITES,
    visits: Counts = VISITS,
    *,
    prior: Any = None,
    detection_prior: Any = None,
    level: float = 0.95,
) -> SurveyPlan:
    """Return the precision of ψ to expect from each number of sites and visits.

    The posterior of the model without covariates is found by quadrature, and averaged over the
    surveys that the assumed ψ and p could yield.

    Parameters
    ----------
    psi, p : float
        The assumed occupancy, and detection per visit.
    sites, visits : int or list of int
    prior, detection_prior : Prior or str, optional
        The priors of the two intercepts in the analysis. By default ψ and p are uniform.
    level : float
        Of the equal-tailed intervals.

    Returns
    -------
    SurveyPlan
        Its `table` has the expected posterior `sd` and interval `width`; the `bias` and `rmse` of
        the posterior mean; the interval's `coverage`; `error`, the root mean square distance of
        posterior draws from the truth; and MacKenzie & Royle's (2005) `asymptotic_se`.

    Examples
    --------
    >>> plan = plan_survey(psi=0.6, p=0.4, sites=[50, 100], visits=[3, 5])
    >>> round(float(plan.table.loc[(100, 5), "sd"]), 2)
    0.06
    """
    designs = product(_counts("sites", sites), _counts("visits", visits))
    return _plan(designs, [psi], [p], (prior, detection_prior), level)


def best_design(
    psi: float,
    p: float,
    budget: float,
    *,
    site_cost: float = 0,
    visit_cost: float = 1,
    visits: Counts | None = None,
    prior: Any = None,
    detection_prior: Any = None,
    level: float = 0.95,
) -> SurveyPlan:
    """Split a budget between sites and visits so that ψ has the least `error`.

    This is the question of MacKenzie & Royle (2005, J Appl Ecol 42:1105), asked of the posterior.
    `error` counts both bias and spread, so a prior cannot win by being sure and wrong.

    Parameters
    ----------
    psi, p, prior, detection_prior, level
        As in `plan_survey`.
    budget, site_cost, visit_cost : float
        A design costs sites × (site_cost + visits × visit_cost). By default the budget is the
        total number of visits.
    visits : list of int, optional
        The numbers to try. By default they run from 1 until the species is all but sure to be
        found, in steps of about a tenth above 10.

    Returns
    -------
    SurveyPlan
        `best` is (sites, visits). The `table` is that of `plan_survey`, with each design's `cost`.

    Examples
    --------
    >>> best_design(psi=0.4, p=0.5, budget=900).best
    (300, 3)
    """
    budget, visit_cost = number(budget, "budget", True), number(visit_cost, "visit_cost", True)
    if number(site_cost, "site_cost") < 0:
        raise OccupriorError(f"site_cost must be 0 or more, not {site_cost!r}.")
    if visits is None:
        enough = 2 + np.log(0.002) / np.log1p(-min(_probability("p", p), 0.999))
        ladder = np.unique(np.geomspace(1, MOST_VISITS, 73).round().astype(int))
        visits = ladder[ladder <= enough].tolist()
    costs = {count: site_cost + count * visit_cost for count in _counts("visits", visits)}
    designs = [(n, j) for j, cost in costs.items() if (n := int(budget / cost * (1 + 1e-12)))]
    if not designs:
        raise OccupriorError(
            f"A budget of {budget:g} is too little: one site costs {min(costs.values()):g}."
        )
    plan = _plan(designs, [psi], [p], (prior, detection_prior), level, budget)
    plan.table["cost"] = [float(sites * costs[count]) for sites, count in designs]
    return plan


def plan_comparison(
    psi: Sequence[float],
    p: float | Sequence[float],
    sites: Counts = SITES,
    visits: Counts = VISITS,
    *,
    prior: Any = None,
    detection_prior: Any = None,
    level: float = 0.95,
) -> SurveyPlan:
    """Return the power to detect a difference in ψ between two groups of sites.

    Each group has its own ψ and p in the analysis. A difference counts as detected when its
    posterior interval excludes 0.

    Parameters
    ----------
    psi : (float, float)
    p : float or (float, float)
    sites : int or list of int
        In each group.
    visits, prior, detection_prior, level
        As in `plan_survey`.

    Returns
    -------
    SurveyPlan
        Its `table` has `power`, and `wrong_sign`, the part of it that points the wrong way.

    Examples
    --------
    >>> plan = plan_comparison(psi=(0.6, 0.4), p=0.5, sites=150, visits=4)
    >>> round(float(plan.table["power"].iloc[0]), 1)
    0.9
    """
    psis, ps = (list(x) if pd.api.types.is_list_like(x) else [x] for x in (psi, p))  # type: ignore[arg-type]
    if len(psis) != 2 or len(ps) not in (1, 2):
        raise OccupriorError(
            f"psi must hold a value for both groups, and p one or two, not {psi!r} and {p!r}."
        )
    designs = product(_counts("sites", sites), _counts("visits", visits))
    return _plan(designs, psis, (ps * 2)[:2], (prior, detection_prior), level)
