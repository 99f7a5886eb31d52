"""The simulation study of Northrup & Gerber (2018), with as many replicates as wanted."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from occuprior.arguments import positive_number, settle_seed, whole_number
from occuprior.display import Block, Displayed
from occuprior.errors import ConvergenceWarning, OccupriorError, warn
from occuprior.links import LOGIT
from occuprior.models import OccupancyModel
from occuprior.priors import Prior
from occuprior.priors.comparing import EDGES, by_label
from occuprior.results.prior.implied import bin_masses
from occuprior.results.summaries import interval_levels
from occuprior.storage import Saved
from occuprior.studies.running import Failure, run_tasks, spawn_seeds
from occuprior.studies.sensitivity import table as tables
from occuprior.studies.sensitivity.simulation_statements import check_statements, sentences
from occuprior.studies.sensitivity.study import fit_options
from occuprior.survey import simulate
from occuprior.survey.limits import check_size

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

DESIGN = ["psi", "p", "visits", "sites"]
COLUMNS = [
    *("mean", "median", "mode", "lower", "upper", "mle", "median_minus_mle", "mode_minus_mle"),
    *("near_0", "near_1", "two_modes", "second_mode", "ess", "r_hat", "problems"),
]
MOST_FITS = 1_000_000  # every task and row is held in memory


def _problems(table: pd.DataFrame) -> Iterator[str]:
    problems = table["problems"]
    if len(found := problems[problems != ""]):
        yield (
            f"{len(found):,} of {len(problems):,} fits failed, or failed their diagnostics, "
            f"and are left out of the summary and the statements. The first: {found.iloc[0]}"
        )


@dataclass(frozen=True, eq=False, repr=False)
class SimulationStudy(Saved, Displayed):
    """Posteriors of ψ from simulated surveys under many priors. `simulation_study` makes it.

    Attributes
    ----------
    table : DataFrame
        A row per fit, by (psi, p, visits, sites, replicate, prior). Its `seed` repeats the survey
        in `simulate`, and `seed` + 1 the fit. `problems` says why a fit failed or is unreliable.
    masses : array
        The first replicate's posteriors in bins of 0.01, shaped (design, prior, bin).
    """

    priors: dict[str, Prior]
    table: pd.DataFrame
    masses: np.ndarray
    level: float
    seed: int

    def summary(self) -> pd.DataFrame:
        """Return bias, coverage and the share of two modes, by design and prior, with their SEs.

        Returns
        -------
        DataFrame
            `bias` and `rmse` are those of the posterior median. `left_out` counts the fits with
            problems, which enter no other column.
        """
        table, keys = self.table, [*DESIGN, "prior"]
        truth, sound = table.index.get_level_values("psi").to_numpy(), table["problems"] == ""
        values = {
            "bias": table["median"] - truth,
            "coverage": (table["lower"] <= truth) & (truth <= table["upper"]),
            "two_modes": table["two_modes"],
            "rmse": (table["median"] - truth) ** 2,
            **{f"bias_{name}": table[name] - truth for name in ("mean", "mode", "mle")},
            "width": table["upper"] - table["lower"],
        }
        groups = pd.DataFrame(values).astype(float).where(sound, axis=0).groupby(keys, sort=False)
        found = groups.mean().join(
            groups[["bias", "coverage", "two_modes"]].sem().add_suffix("_se")
        )
        fits = groups["bias"].count()
        return found.assign(rmse=found["rmse"] ** 0.5, fits=fits, left_out=groups.size() - fits)

    @cached_property
    def statements(self) -> pd.DataFrame:
        """How often each of the paper's statements is true of these fits.

        One "holds" if it is true of 90% of the fits that it is about, and "holds in part" from
        50%. "Close to the MLE" is within 0.03.
        """
        return check_statements(self.table, self.priors)

    @property
    def verdict(self) -> str:
        """Which of the paper's statements hold here, and how the posterior differs from them."""
        return "\n".join([*sentences(self.statements), *_problems(self.table)])

    def _by_design(self, table: pd.DataFrame) -> dict[str, pd.DataFrame]:
        """Split a table by design, naming each by what sets it apart."""
        forms = {"psi": "ψ = {:g}", "p": "p = {:g}", "visits": "{} visits", "sites": "{} sites"}
        varied = [name for name in DESIGN if len(table.index.unique(name)) > 1] or DESIGN
        return {
            ", ".join(forms[name].format(design[DESIGN.index(name)]) for name in varied): rows
            for design, rows in table.groupby(DESIGN, sort=False)
        }

    def plot(self, *, ax: "Axes | None" = None) -> "Figure":
        """Draw the first replicate's posteriors, a panel per design (the paper's Fig 3).

        Parameters
        ----------
        ax : matplotlib Axes, optional
            The panels take its place.

        Returns
        -------
        matplotlib Figure
        """
        from occuprior.plots.sensitivity import Posteriors, plot_posteriors

        designs = self._by_design(self.table.xs(1, level="replicate"))
        surveys = {
            title: Posteriors(pd.DataFrame(masses), rows.droplevel(DESIGN), rows.index[0][0])
            for (title, rows), masses in zip(designs.items(), self.masses, strict=True)
        }
        return plot_posteriors(surveys, "Occupancy ψ", self.level, ax)

    def plot_summary(self, *, ax: "Axes | None" = None) -> "Figure":
        """Draw bias, coverage and the share of two modes over the replicates.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            The panels take its place.

        Returns
        -------
        matplotlib Figure
        """
        from occuprior.plots.sensitivity import plot_performance

        designs = {k: rows.droplevel(DESIGN) for k, rows in self._by_design(self.summary()).items()}
        return plot_performance(designs, self.level, ax)

    def display_blocks(self) -> Sequence[Block]:
        return [
            f"Simulation study of the prior on ψ: {len(self.table):,} fits, seed {self.seed}",
            *self.verdict.split("\n"),
            self.summary()[["bias", "coverage", "two_modes", "fits"]],
        ]


def _fit(model: OccupancyModel, prior: Prior, seed: int, options: Mapping, level: float) -> dict:
    fit = model.with_priors({"occupancy.intercept": prior}).fit(seed, **options)
    checks, psi = tables.diagnostics(fit), fit.draws.mean("occupancy")
    return tables.describe(psi, level, checks["ess"], LOGIT) | checks | {"masses": bin_masses(psi)}


def _survey(
    design: tuple, seed: int, priors: Sequence[Prior], options: Mapping, level: float
) -> list[tables.Row]:
    """Simulate one survey, and return a row for each prior."""
    psi, p, visits, sites = design
    model = OccupancyModel(simulate(sites, visits, psi, p, seed=seed))
    mle = {"mle": model.mle(quiet=True).probabilities["psi"]}
    tasks = [(model, prior, seed + 1, options, level) for prior in priors]
    rows = run_tasks(_fit, tasks, "", progress=False)
    return [(tables.failed(row) if isinstance(row, Failure) else row) | mle for row in rows]


def _values(name: str, given: Any) -> list[Any]:
    """Return one setting of the design, or several, as a list."""
    values = np.ravel(np.array(given, object)).tolist()
    if not values:
        raise OccupriorError(f"{name} needs at least one value.")
    check = positive_number if name in ("psi", "p") else whole_number
    return list(dict.fromkeys(check(name, value, 1) for value in values))


def simulation_study(
    psi: float | Sequence[float] = 0.9,
    p: float | Sequence[float] = 0.2,
    visits: int | Sequence[int] = 10,
    sites: int | Sequence[int] = (50, 100, 200, 400),
    priors: Any = None,
    *,
    replicates: int = 1,
    seed: int | np.random.Generator | None = None,
    executor: Executor | None = None,
    level: float = 0.95,
    draws: int = 1000,
    chains: int = 4,
    progress: bool = True,
) -> SimulationStudy:
    """Simulate surveys, and fit each by maximum likelihood and under each prior on logit ψ.

    The defaults are the design of Northrup & Gerber (2018, PLOS ONE 13:e0192819). The model has no
    covariates, and p has a uniform prior.

    Parameters
    ----------
    psi, p, visits, sites : number or list of numbers
        The truth and the design. Every combination is simulated.
    priors : list of priors, their text or the names of grids, optional
        By default the Normal grid from σ = 0.25 to 1000, the t and the Logistic.
    replicates : int
        Surveys for each combination. With more of them, the earlier ones stay the same.
    seed : int, optional
    executor : concurrent.futures.Executor or Dask client, optional
        Where the surveys are fitted. The results are the same.
    level : float
        Of the equal-tailed intervals.
    draws, chains : int
        As in `OccupancyModel.fit`.
    progress : bool
        Show a bar if the study takes more than two seconds.

    Returns
    -------
    SimulationStudy

    Examples
    --------
    >>> study = simulation_study(sites=50, priors=["logistic", "normal(0, 500)"], seed=1)
    >>> len(study.table)
    2
    """
    settings = list(map(_values, DESIGN, (psi, p, visits, sites)))
    replicates, grid = whole_number("replicates", replicates, 1), dict(by_label(priors))
    if (count := replicates * len(grid) * prod(map(len, settings))) > MOST_FITS:
        raise OccupriorError(f"{count:,} fits are over the limit of {MOST_FITS:,}.")
    check_size(max(settings[3]), max(settings[2]))
    interval_levels(level)
    seed, options = settle_seed(seed), fit_options(draws, chains)
    designs = list(product(*settings))
    seeds = np.reshape(spawn_seeds(seed, replicates * len(designs)), (replicates, -1)).T
    tasks = [
        (design, own, list(grid.values()), options, level)
        for design, row in zip(designs, seeds.tolist(), strict=True)
        for own in row
    ]
    surveys = run_tasks(_survey, tasks, "Simulating", executor, progress)
    rows = []
    for survey in surveys:
        rows += [tables.failed(survey)] * len(grid) if isinstance(survey, Failure) else survey
    levels = dict(zip(DESIGN, settings, strict=True))
    levels |= {"replicate": list(range(1, replicates + 1)), "prior": list(grid)}
    table = tables.assemble(rows, levels, tables.PEAK_MASS)[COLUMNS]
    table["seed"] = seeds.repeat(len(grid))
    first = np.arange(len(rows)).reshape(len(designs), replicates, -1)[:, 0]
    masses = np.array([[rows[i].get("masses", np.nan * EDGES[1:]) for i in row] for row in first])
    for text in _problems(table):
        warn(text, ConvergenceWarning)
    return SimulationStudy(grid, table, masses, float(level), seed)
