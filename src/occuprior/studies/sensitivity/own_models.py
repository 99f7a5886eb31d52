"""Refit a PyMC model of one's own under several priors, and say whether its answer moves."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from occuprior.arguments import positive_number, settle_seed, whole_number
from occuprior.display import Block, Displayed
from occuprior.errors import ConvergenceWarning, OccupriorError, PriorError, listing, suggest, warn
from occuprior.inference.admission import check_model
from occuprior.inference.any_model import sample
from occuprior.inference.diagnostics import diagnose
from occuprior.inference.idata import elements
from occuprior.priors import Prior, resolve
from occuprior.priors.comparing import by_label
from occuprior.results.prior.implied import bin_masses
from occuprior.results.summaries import interval_levels
from occuprior.studies.running import Failure, run_tasks
from occuprior.studies.sensitivity.shifts import (
    EFFECT_SHIFT,
    ENDS,
    LONGER,
    LOOSER,
    MOST_REFITS,
    SHIFT,
    interval_sd,
)
from occuprior.studies.sensitivity.table import SURE

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

type Array = np.ndarray

DEFAULT_PRIORS = ["logistic", "normal(0, 10)", "normal(0, 100)", "normal(0, 1000)"]
COLUMNS = [
    *("mean", "sd", *ENDS, "shift", "mcse", "moved"),
    *("log_marginal_likelihood", "log_marginal_likelihood_mcse", "problems"),
]
_MOST_SHOWN = 6  # quantities in the verdict and in the figure


@dataclass(frozen=True, eq=False, repr=False)
class ModelSensitivity(Displayed):
    """The posteriors of a PyMC model under several priors. `prior_sensitivity` makes it.

    Attributes
    ----------
    table : DataFrame
        By (prior, quantity): `mean`, `sd`, `lower`, `median` and `upper`; `shift`, the furthest
        that one of the last three is from the reference's; `mcse`, their largest Monte Carlo SE;
        `moved`, which is missing if Monte Carlo error leaves it open; and the fit's
        `log_marginal_likelihood`, `log_marginal_likelihood_mcse` and `problems`.
    fits : dict
        The ArviZ data under each prior, by the prior's text.
    failures : dict
        Why each fit that is not in `fits` failed.
    """

    watch: tuple[str, ...]
    priors: dict[str, Prior]
    reference: str
    table: pd.DataFrame
    fits: dict[str, xr.DataTree]
    failures: dict[str, str]
    thresholds: dict[str, float]
    seed: int

    @property
    def problems(self) -> dict[str, str]:
        """What went wrong with each fit that cannot be trusted."""
        texts = self.table["problems"].groupby(level="prior", sort=False).first()
        return {str(label): text for label, text in texts.items() if text}

    @property
    def _sound(self) -> pd.DataFrame:
        """The rows that can be compared with the reference's."""
        others = self.table.drop(self.reference, level="prior")
        return others[(others["problems"] == "") & (self.reference not in self.problems)]

    @property
    def _prior_unused(self) -> bool:
        """Whether every fit is the very same, as one seed makes those of one model."""
        evidence = self.table["log_marginal_likelihood"]
        return evidence.nunique() == 1 and not self.failures and not self.table["shift"].any()

    @property
    def unsettled(self) -> tuple[str, ...]:
        """The priors under which Monte Carlo error leaves it open whether something moved."""
        return tuple(self._sound[self._sound["moved"].isna()].index.unique("prior"))

    @property
    def sensitive(self) -> bool | None:
        """Whether any prior moves a watched quantity. None if the fits cannot settle it."""
        if self._sound["moved"].any():
            return True
        return None if self.problems or self.unsettled or self._prior_unused else False

    @property
    def verdict(self) -> str:
        """The answer and its reasons in plain words, a line for each."""
        reasons = (f"- {reason}" for reason in self._reasons())
        return "\n".join([f"Does the prior change the result? {self._headline()}", *reasons])

    def _headline(self) -> str:
        if self.sensitive:
            moved = self._sound[self._sound["moved"].fillna(False)].index.unique("quantity")
            return f"Yes, for {listing(moved)}."
        if self.sensitive is False:
            return f"No, not for {listing(self.watch)} among the priors that were tried."
        if self.problems:
            return "Inconclusive: not every fit can be trusted."
        if self._prior_unused:
            return "Inconclusive: every fit is the same, so build() seems not to use its prior."
        return "Inconclusive: it is a close call."

    def _estimate(self, label: str, quantity: str) -> str:
        lower, median, upper = self.table[ENDS].loc[(label, quantity), :]
        return f"{median:,.4g} ({lower:,.4g} to {upper:,.4g})"

    def _most_moved(self) -> list[str]:
        """Name the quantities that are worth showing, in the model's order."""
        base = self.table.xs(self.reference, level="prior")
        sizes = self.table["shift"].groupby(level="quantity").max() / (
            base["upper"] - base["lower"]
        )
        moved = self.table["moved"].groupby(level="quantity").any()
        ranked = pd.DataFrame({"moved": moved, "size": sizes}).sort_values(["moved", "size"])
        return [name for name in base.index if name in ranked.index[-_MOST_SHOWN:]]

    def _reasons(self) -> Iterator[str]:
        if len(self._sound) and not self._prior_unused:
            yield (
                f"Medians and {self.thresholds['level'] * 100:g}% intervals are compared with "
                f"those under {self.reference}."
            )
            for quantity in self._most_moved():
                rows = self._sound.xs(quantity, level="quantity")
                moved = rows[rows["moved"].fillna(False)]
                furthest = str((moved if len(moved) else rows)["shift"].idxmax())
                yield (
                    f"{quantity} is {self._estimate(self.reference, quantity)}. "
                    + (f"It moves under {listing(moved.index)}. " if len(moved) else "")
                    + f"It is furthest under {furthest}: {self._estimate(furthest, quantity)}."
                )
        if self.unsettled and not self.sensitive:
            yield (
                f"Under {listing(self.unsettled)} a shift is within Monte Carlo error of its "
                "threshold. Raise draws= to settle it."
            )
        for label, text in self.problems.items():
            yield f"Under {label}: {text}"

    def plot(
        self, quantity: str | Sequence[str] | None = None, *, ax: "Axes | None" = None
    ) -> "Figure":
        """Draw a probability's posterior under each prior, or the intervals of other quantities.

        Parameters
        ----------
        quantity : str or list of str, optional
            Names in `table`. By default all of them, or the six that move most.
        ax : matplotlib Axes, optional

        Returns
        -------
        matplotlib Figure
        """
        from occuprior.plots.sensitivity import Posteriors, plot_intervals, plot_posteriors

        known, level = list(self.table.index.unique("quantity")), self.thresholds["level"]
        chosen = [quantity] if isinstance(quantity, str) else list(quantity or self._most_moved())
        for name in chosen:
            if name not in known:
                raise OccupriorError(
                    f"This figure cannot show {name!r}.{suggest(str(name), known)} "
                    f"It can show {listing(known, 20)}."
                )
        rows = pd.concat(self.table.xs(name, level="quantity", drop_level=False) for name in chosen)
        draws = {label: _watched(fit, self.watch)[chosen[0]] for label, fit in self.fits.items()}
        # Bins of 0.01 would hide a posterior that is narrower than a few of them.
        span = rows["upper"].max() - rows["lower"].min()
        if len(chosen) > 1 or span < 0.1 or not all(map(_is_probability, draws.values())):
            return plot_intervals(rows, self.reference, level, ax)
        masses = pd.DataFrame(np.full((len(self.priors), 100), np.nan), list(self.priors))
        for label, each in draws.items():
            masses.loc[label] = bin_masses(each.ravel(), 100)
        panel = Posteriors(masses, rows.droplevel("quantity").assign(mle=np.nan))
        return plot_posteriors({"": panel}, chosen[0], level, ax)

    def display_blocks(self) -> Sequence[Block]:
        shown = self.table[[*ENDS, "shift", "moved"]].swaplevel().loc[self._most_moved()]
        return [f"Prior sensitivity: {listing(self.watch)}", *self.verdict.split("\n"), shown]


def _watched(fit: xr.DataTree, watch: Sequence[str]) -> dict[str, Array]:
    """Return the draws of every element of the watched variables, shaped (chain, draw)."""
    found = (elements(fit["posterior"].dataset[name].astype(float)) for name in watch)
    return {name: draws for variable in found for name, draws in variable.items()}


def _is_probability(draws: Array) -> bool:
    return bool(((draws >= 0) & (draws <= 1)).all())


def _ends(draws: Array, level: float) -> Array:
    """Return the three quantiles, between rows of how low and how high they could truly be."""
    ess = diagnose(draws[..., None])["ess_bulk"][0] if np.ptp(draws) > 0 else draws.size
    levels = np.array(interval_levels(level))
    margin = SURE * np.sqrt(levels * (1 - levels) / np.fmax(ess, 1))
    # No interpolation, since a quantity such as 1/p may overflow in a few draws.
    places = np.clip([levels - margin, levels, levels + margin], 0, 1)
    return np.quantile(draws, places, method="inverted_cdf")


def _moved(ends: Array, base: Array, limits: Array) -> bool | None:
    """Tell whether a quantile is further than its limit from the reference's, or None if unsure."""
    gap = ends[1] - base[1]
    least = gap - np.hypot(ends[1] - ends[0], base[2] - base[1])
    most = gap + np.hypot(ends[2] - ends[1], base[1] - base[0])
    if ((least > limits) | (most < -limits) | (np.isposinf(ends[0]) & np.isfinite(base[2]))).any():
        return True
    return False if ((most <= limits) & (least >= -limits)).all() else None


def _compare(
    draws: Mapping[str, Array], reference: str, level: float, shift: float
) -> dict[str, dict[str, Any]]:
    """Describe one quantity under each prior, beside the reference."""
    ends = {label: _ends(each, level) for label, each in draws.items()}
    base = ends.get(reference, np.full((3, 3), np.nan))
    limits = (
        EFFECT_SHIFT * np.array([LOOSER, 1, LOOSER]) * interval_sd(base[1, 0], base[1, 2], level)
    )
    limits += 1e-12 * np.abs(base[1])  # a constant may differ by rounding
    if all(map(_is_probability, draws.values())):
        limits = np.minimum(limits, shift)
    return {
        label: {
            "mean": draws[label].mean(),
            "sd": draws[label].std(ddof=1),
            **dict(zip(ENDS, own[1], strict=True)),
            "shift": np.abs(own[1] - base[1]).max(),
            "mcse": np.diff(own, axis=0).max() / SURE,
            "moved": label != reference and _moved(own, base, limits),
        }
        for label, own in ends.items()
    }


def _table(
    results: Mapping[str, Any], watch: Sequence[str], reference: str, level: float, shift: float
) -> pd.DataFrame:
    draws = {k: _watched(fit, watch) for k, fit in results.items() if not isinstance(fit, Failure)}
    names = list(next(iter(draws.values())))
    if any(list(each) != names for each in draws.values()):
        raise OccupriorError("The watched variables must have the same shape under every prior.")
    with np.errstate(all="ignore"):
        compared = {
            name: _compare({k: each[name] for k, each in draws.items()}, reference, level, shift)
            for name in names
        }
    rows = []
    for label, result in results.items():
        if isinstance(result, Failure):
            rows += [{"problems": f"The fit failed: {result.message}"}] * len(names)
        else:
            rows += [result["posterior"].attrs | compared[name][label] for name in names]
    # Levels in the order of the rows keep the index sorted, so that `.loc` does not complain.
    codes = np.indices((len(results), len(names))).reshape(2, -1)
    index = pd.MultiIndex([list(results), names], codes, names=["prior", "quantity"])
    return pd.DataFrame(rows, index, COLUMNS).astype({"moved": "boolean"})


def _built(build: Callable[[Prior], pm.Model], prior: Prior, watch: Sequence[str]) -> pm.Model:
    """Build a model and check it now, so that a slip is an error and not many failed fits."""
    model = build(prior)
    if not isinstance(model, pm.Model):
        raise OccupriorError(f"build(prior) must return a pm.Model, not {type(model).__name__}.")
    check_model(model)
    known = [variable.name for variable in (*model.free_RVs, *model.deterministics)]
    for name in watch:
        if name not in known:
            raise OccupriorError(
                f"The model has no free variable or pm.Deterministic named {name!r} to watch."
                f"{suggest(name, known)} It has {listing(known, 20)}."
            )
    return model


def _fit(model: pm.Model, seed: int, draws: int, chains: int) -> xr.DataTree:
    return sample(model, seed, draws=draws, chains=chains, progress=False, quiet=True)


def model_sensitivity(
    build: Callable[[Prior], pm.Model],
    priors: Any = None,
    watch: str | Sequence[str] = ("psi",),
    *,
    seed: int | np.random.Generator | None = None,
    reference: Any = None,
    shift: float = SHIFT,
    level: float = 0.95,
    draws: int = 1000,
    chains: int = 4,
    progress: bool = True,
) -> ModelSensitivity:
    """Fit a PyMC model under each of several priors, and say whether the answer moves.

    A quantity moves if its median is over one posterior SD from the reference's, or an end of its
    interval over two. One that stays between 0 and 1 also moves if any of them is over `shift`
    away. Every prior counts, however narrow.

    Parameters
    ----------
    build : callable
        Takes a `Prior` and returns a new `pm.Model`, in which ``prior.to_pymc(name)`` makes a
        variable with that prior. The model must be one that `op.sample` takes.
    priors : list of priors, their text or the names of grids, optional
        By default the Logistic, and Normals with σ = 10, 100 and 1000.
    watch : str or list of str
        Free variables or deterministics. Each element of a vector is a quantity.
    seed : int, optional
        The seed of every fit.
    reference : prior, optional
        What the others are compared with; by default the first. It is added to `priors` if it is
        not among them.
    shift : float
        The move that counts for a probability.
    level : float
        Of the equal-tailed intervals.
    draws, chains : int
        As in `op.sample`. If Monte Carlo error could turn the verdict, the reference and up to
        three other fits are repeated with four times the draws.
    progress : bool
        Show a bar if the study takes more than two seconds.

    Returns
    -------
    ModelSensitivity

    Examples
    --------
    >>> import pymc as pm
    >>> def build(prior):
    ...     with pm.Model() as model:
    ...         logit = prior.to_pymc("logit")
    ...         pm.Deterministic("survival", pm.math.sigmoid(logit))
    ...         pm.Binomial("alive", n=8, logit_p=logit, observed=8)
    ...     return model
    >>> model_sensitivity(build, ["logistic", "normal(0, 100)"], ["survival"], seed=1).sensitive
    True
    """
    if not callable(build):
        raise OccupriorError(
            "Expected a function that takes a prior and returns a pm.Model, not "
            f"{type(build).__name__}."
        )
    names = [watch] if isinstance(watch, str) else watch
    if not isinstance(names, list | tuple) or {type(name) for name in names} != {str}:
        raise OccupriorError(f"watch must name a variable, or be a list of names, not {watch!r}.")
    watch = tuple(dict.fromkeys(names))
    interval_levels(level)
    thresholds = {"level": float(level), "shift": positive_number("shift", shift, 1)}
    draws, chains = whole_number("draws", draws, 10), whole_number("chains", chains, 1)
    seed, grid = settle_seed(seed), dict(by_label(DEFAULT_PRIORS if priors is None else priors))
    reference = next(iter(grid.values())) if reference is None else resolve(reference)
    grid[str(reference)] = reference
    if len(grid) < 2:
        raise PriorError(f"priors must hold at least one prior to compare with {reference}.")
    models = {label: _built(build, prior, watch) for label, prior in grid.items()}

    def run(labels: Sequence[str], draws: int) -> dict[str, Any]:
        tasks = [(models[label], seed, draws, chains) for label in labels]
        return dict(zip(labels, run_tasks(_fit, tasks, "Refitting", None, progress), strict=True))

    def gather(results: Mapping[str, Any]) -> ModelSensitivity:
        failures = {label: r.message for label, r in results.items() if isinstance(r, Failure)}
        fits = {label: fit for label, fit in results.items() if label not in failures}
        if not fits:
            raise OccupriorError(f"Every fit failed. Under {reference}: {failures[str(reference)]}")
        table = _table(results, watch, str(reference), **thresholds)
        return ModelSensitivity(
            watch, grid, str(reference), table, fits, failures, thresholds, seed
        )

    study = gather(results := run(list(grid), draws))
    if study.unsettled and not study.sensitive:
        longer = run([study.reference, *study.unsettled[:MOST_REFITS]], LONGER * draws)
        study = gather(results | {k: r for k, r in longer.items() if not isinstance(r, Failure)})
    if study.problems:
        warn(
            f"The fit failed, or failed its diagnostics, under {listing(study.problems)}. "
            "The study's verdict says how.",
            ConvergenceWarning,
        )
    return study
