"""Posteriors, coefficients and performance across priors."""

from collections.abc import Mapping
from itertools import cycle
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator

from occuprior.arrays import Array
from occuprior.plots.priors import PILE, add_key, draw_masses
from occuprior.plots.style import COLOURS, GREY, panels, plain, wrapped

_RATE_REACH = 1000  # the factor from the surest median beyond which rates are drawn as a pile


class Posteriors(NamedTuple):
    """One survey's posteriors of a probability, with a row per prior in both tables."""

    masses: pd.DataFrame  # in equal bins from 0 to 1; NaN if the fit failed
    table: pd.DataFrame  # lower, median, upper, mle and problems
    truth: float = np.nan


def _grid(ax: Axes | None, count: int, priors: int, width: float) -> tuple[Figure, list[Axes], int]:
    """Return panels that each have a row for every prior, and the number of columns."""
    columns = min(count, 4 if count % 4 == 0 or count > 9 else 3)
    rows = -(-count // columns)
    size = 2 + (4.2 if count == 1 else width) * columns, rows * (1.4 + 0.36 * priors)
    figure, grid = panels(ax, rows, columns, size)
    for panel in grid[count:]:
        panel.remove()
    return figure, grid[:count], columns


def _name_rows(ax: Axes, problems: pd.Series, shown: bool) -> np.ndarray:
    """Give each prior a row, the first at the top, and mark the fits that cannot be trusted."""
    y = np.arange(len(problems))[::-1]
    ax.set_yticks(y, [plain(label) if shown else "" for label in problems.index], fontsize=9)
    ax.tick_params(axis="y", length=0)
    for row in y[problems.to_numpy(bool)]:
        place = ax.get_yaxis_transform()
        ax.text(0.02, row + 0.15, "unreliable fit", transform=place, fontsize=7, style="italic")
    return y


def plot_posteriors(
    surveys: Mapping[str, Posteriors], label: str, level: float, ax: Axes | None = None
) -> Figure:
    """Draw a panel for each survey, with a posterior for each prior and the MLE."""
    figure, grid = _draw_posteriors(surveys, label, level, ax)
    add_key(grid)
    return figure


def _draw_posteriors(
    surveys: Mapping[str, Posteriors], label: str, level: float, ax: Axes | None
) -> tuple[Figure, list[Axes]]:
    every = np.nan_to_num(np.vstack([survey.masses for survey in surveys.values()]))
    figure, grid, columns = _grid(ax, len(surveys), len(every) // len(surveys), 2.4)
    marks = [x for s in surveys.values() for x in (s.table["mle"].iloc[0], s.truth)]
    filled = np.flatnonzero(every.max(axis=0) > 0.001) / every.shape[1]
    span = [x for x in (*filled, *(filled + 1 / every.shape[1]), *marks) if x == x] or [0, 1]
    # Piles are labelled in the margins.
    margins = np.where(every[:, [0, -1]].max(axis=0) >= PILE, 0.12 if columns == 1 else 0.22, 0.03)
    margins *= max(np.ptp(span), 10 / every.shape[1])
    low, high = min(span) - margins[0], max(span) + margins[1]
    for i, (panel, (title, survey)) in enumerate(zip(grid, surveys.items(), strict=True)):
        table, masses = survey.table, np.nan_to_num(survey.masses.to_numpy())
        y = _name_rows(panel, table["problems"], i % columns == 0)
        for row, values in zip(y, masses, strict=True):
            panel.axhline(row, color="#DDDDDD", linewidth=0.6, zorder=0)
            draw_masses(panel, values, row, 0.72, max(masses[:, 1:-1].max(), 0.02), True)
        interval = f"{level * 100:g}% interval"
        panel.hlines(y - 0.08, table["lower"], table["upper"], "black", lw=1, label=interval)
        panel.plot(table["median"], y - 0.08, "o", color="black", markersize=3, label="median")
        if np.isfinite(mle := table["mle"].iloc[0]):
            panel.axvline(mle, color="black", linestyle="--", linewidth=1, label="MLE")
        if np.isfinite(survey.truth):
            panel.axvline(survey.truth, color=GREY, linestyle=":", linewidth=1.2, label="truth")
        panel.set(xlim=(low, high), ylim=(-0.4, len(y)))
        panel.set_xticks([x for x in panel.get_xticks() if max(low, 0) <= x <= min(high, 1) + 1e-9])
        panel.set_xlabel(plain(label))
        panel.set_title(wrapped(title, 48 if columns == 1 else 28), fontsize=10)
    return figure, grid


def _binned(draws: Mapping[str, Array], table: pd.DataFrame, bins: int) -> Posteriors:
    """Bin draws that lie from 0 to 1."""
    masses = pd.DataFrame(np.full((len(table), bins), np.nan), table.index)
    for prior, values in draws.items():
        masses.loc[prior] = np.histogram(values, bins, (0, 1))[0] / len(values)
    return Posteriors(masses, table)


def plot_probability(
    draws: Mapping[str, Array],
    table: pd.DataFrame,
    label: str,
    level: float,
    ax: Axes | None = None,
) -> Figure:
    """Draw a probability under each prior in `table`. A fit that failed has no draws."""
    span = table["upper"].max() - table["lower"].min()
    bins = next((n for n in (100, 200, 500, 1000, 2000, 5000) if not n * span < 20), 10_000)
    return plot_posteriors({"": _binned(draws, table, bins)}, label, level, ax)


def _rate_range(table: pd.DataFrame) -> tuple[float, float]:
    """Return the ends of a log axis that shows the intervals, but for their wildest reaches."""
    ends = np.log(table[["lower", "median", "upper"]].dropna().clip(1e-100, 1e100).to_numpy())
    if not len(ends):
        return 1 / _RATE_REACH, _RATE_REACH
    centre, reach = ends[np.ptp(ends, axis=1).argmin(), 1], np.log(_RATE_REACH)
    margin = 0.3 * np.ptp(ends) + 0.01
    low, high = np.clip([ends.min() - margin, ends.max() + margin], centre - reach, centre + reach)
    return np.exp(low), np.exp(high)


def plot_rate(
    draws: Mapping[str, Array],
    table: pd.DataFrame,
    label: str,
    level: float,
    ax: Axes | None = None,
) -> Figure:
    """Draw a rate as `plot_probability` does, on a log axis. What lies beyond it is piled up."""
    (low, high), bins = _rate_range(table), 100

    def place(rates: Array) -> Array:
        return np.log(np.clip(rates, low, high) / low) / np.log(high / low)

    columns = ["lower", "median", "upper"]
    placed = table.assign(**{name: place(table[name].to_numpy()) for name in columns})
    placed["mle"] = place(table["mle"].where(table["mle"].between(low, high)).to_numpy())
    posteriors = _binned({k: place(v).clip(0, 1) for k, v in draws.items()}, placed, bins)
    figure, [panel] = _draw_posteriors({"": posteriors}, f"{label} (log scale)", level, ax)
    if high < 10 * low:
        locator: LogLocator | MaxNLocator = MaxNLocator(5)
    else:
        locator = LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,), numticks=9)
    ticks = np.array([x for x in locator.tick_values(low, high) if low <= x <= high])
    limits = panel.get_xlim()
    panel.set_xticks(place(ticks), [f"{x:g}" for x in ticks])
    panel.set_xlim(limits)
    step = (high / low) ** (1 / bins)
    for side, edge in (("below", low * step), ("above", high / step)):
        for pile in panel.collections:
            if str(pile.get_label()).startswith(f"mass {side}"):
                pile.set_label(f"{side} {float(f'{edge:.2g}'):g}")
    add_key([panel])
    return figure


def plot_forest(
    table: pd.DataFrame, units: Mapping[str, str], level: float, ax: Axes | None = None
) -> Figure:
    """Draw a panel for each coefficient of a table indexed by (prior, quantity)."""
    names = table.index.unique("quantity")
    figure, grid, columns = _grid(ax, len(names), int(0.7 * len(table) / len(names)) + 1, 2.3)
    for i, (panel, name) in enumerate(zip(grid, names, strict=True)):
        rows = table.xs(name, level="quantity")
        y = _name_rows(panel, rows["problems"], i % columns == 0)
        clear = ((rows["lower"] > 0) | (rows["upper"] < 0)).to_numpy()
        styles = (clear, "excludes", COLOURS[0], COLOURS[0]), (~clear, "includes", COLOURS[1], "w")
        for chosen, verb, colour, face in styles:
            if (part := rows[chosen])["median"].notna().any():
                text = f"{level * 100:g}% interval {verb} 0"
                panel.hlines(y[chosen], part["lower"], part["upper"], colour, linewidth=1.5)
                panel.plot(part["median"], y[chosen], "o", c=colour, mfc=face, ms=5, label=text)
        panel.axvline(0, color=GREY, linewidth=0.8, zorder=0)
        if np.isfinite(mle := rows["mle"].iloc[0]):
            panel.axvline(mle, color="black", linestyle="--", linewidth=1, label="MLE", zorder=1)
        reach = rows[["lower", "upper"]].abs().max(axis=1)
        stretched = reach.max() > 10 * reach.min()
        if stretched:
            linear = 10 ** np.round(np.log10(reach.min()))
            panel.set_xscale("symlog", linthresh=linear)
            panel.locator_params("x", numticks=5)
            panel.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:g}".replace("-", "−")))
            panel.autoscale_view()
        panel.set_ylim(-0.6, len(y) - 0.4)
        panel.tick_params(axis="x", labelsize=8)
        note = f" (log scale beyond ±{linear:g})" if stretched else ""
        panel.set_xlabel(f"{units[name]}{note}", size=9)
        panel.set_title(wrapped(name, 48 if columns == 1 else 26), fontsize=10)
    add_key(grid)
    return figure


def plot_intervals(
    table: pd.DataFrame, reference: str, level: float, ax: Axes | None = None
) -> Figure:
    """Draw a panel for each quantity, on any scale, of a table indexed by (prior, quantity)."""
    names = table.index.unique("quantity")
    figure, grid, columns = _grid(ax, len(names), int(0.7 * len(table) / len(names)) + 1, 2.3)
    for i, (panel, name) in enumerate(zip(grid, names, strict=True)):
        rows = table.xs(name, level="quantity")
        y = _name_rows(panel, rows["problems"], i % columns == 0)
        # An odds ratio under a vague prior can be beyond what an axis holds.
        ends = rows[["lower", "median", "upper"]].clip(-1e100, 1e100)
        text = f"median and {level * 100:g}% interval"
        panel.hlines(y, ends["lower"], ends["upper"], COLOURS[0], linewidth=1.5)
        panel.plot(ends["median"], y, "o", color=COLOURS[0], markersize=5, label=text)
        centre = ends["median"][reference]
        panel.axvline(centre, color=GREY, linestyle=":", linewidth=1, label="reference", zorder=0)
        reach = ends.abs().max(axis=1)
        if reach.max() > 10 * reach.min() > 0:
            if ends["lower"].min() > 1e-100:
                panel.set_xscale("log")
            else:
                panel.set_xscale("symlog", linthresh=10 ** np.round(np.log10(reach.min())))
            panel.locator_params("x", numticks=6)
            panel.autoscale_view()
            panel.set_xlabel("Log scale", size=9)
        panel.set_ylim(-0.6, len(y) - 0.4)
        panel.tick_params(axis="x", labelsize=8)
        panel.set_title(wrapped(name, 48 if columns == 1 else 26), fontsize=10)
    add_key(grid)
    return figure


def plot_performance(
    summaries: Mapping[str, pd.DataFrame], level: float, ax: Axes | None = None
) -> Figure:
    """Draw bias, coverage and the share of two modes by prior, with a line for each design."""
    measures = {
        "bias": ("Bias of the median ψ", 0.0),
        "coverage": (f"Coverage of the {level * 100:g}% interval", level),
        "two_modes": ("Share with two modes", 0.0),
    }
    priors = next(iter(summaries.values())).index
    figure, grid, _ = _grid(ax, len(measures), len(priors), 2.4)
    shifts = np.linspace(0.35, -0.35, len(summaries) + 2)[1:-1]
    for panel, (column, (label, ideal)) in zip(grid, measures.items(), strict=True):
        y = _name_rows(panel, pd.Series(False, priors), panel is grid[0])
        styles = zip(summaries.items(), shifts, cycle(COLOURS), cycle("os^Dv"), strict=False)
        for (name, summary), shift, colour, marker in styles:
            error = summary[f"{column}_se"]
            x, text = summary[column], plain(name)
            panel.errorbar(x, y + shift, xerr=error, fmt=marker, c=colour, ms=4, lw=1, label=text)
        panel.axvline(ideal, color=GREY, linestyle=":", linewidth=1)
        panel.set_xlabel(f"{label} ± SE", size=9)
    add_key(grid)
    return figure
