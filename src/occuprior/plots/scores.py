"""Figures of predictive scores, and of the models and priors that they rank."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from occuprior.errors import OccupriorError
from occuprior.plots.labels import filled, legend_beside, name_rows
from occuprior.plots.style import COLOURS, GREY, axes, panels, plain

_MARKERS = "osD^vP<>X*h"


def _log_axis(ax: Axes, ticks: Any, label: str) -> None:
    ax.set_xscale("log")
    ticks = np.unique(ticks)
    ticks = ticks[:: -(-len(ticks) // 10)]
    ax.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
    ax.xaxis.set_minor_locator(NullLocator())
    ax.set_xlabel(label)


def _site_axis(ax: Axes, sites: pd.Index) -> None:
    ticks = np.unique(np.linspace(0, len(sites) - 1, 6).astype(int))
    ax.set_xticks(ticks, [filled(site, 12) for site in sites[ticks]])
    ax.set_xlabel("Site")


def _dots(count: int) -> dict[str, Any]:
    return {"ls": "", "ms": 3.5 if count < 1000 else 1.5, "rasterized": count > 5000}


def plot_elpd(score: Any, ax: Axes | None = None) -> Figure:
    """Draw each site's score from `Fit.loo` or `kfold`, with Pareto k if there is one.

    Parameters
    ----------
    score : arviz_stats ELPDData
    ax : matplotlib Axes, optional
        The panels take its place.

    Returns
    -------
    matplotlib Figure
    """
    if getattr(score, "elpd_i", None) is None:
        raise OccupriorError("plot_elpd takes the result of fit.loo() or kfold().")
    elpd, first_k = score.elpd_i.to_series(), getattr(score, "influence_pareto_k", None)
    count = 1 if first_k is None else 2
    figure, grid = panels(ax, count, 1, (6.5, 1.5 + 1.8 * count), sharex=True)
    x, dots = np.arange(len(elpd)), _dots(len(elpd))
    grid[0].plot(x, elpd, marker="o", color=COLOURS[0], **dots)
    for worst in np.argsort(elpd.to_numpy())[:3]:
        where = worst, elpd.iloc[worst]
        grid[0].annotate(
            plain(elpd.index[worst]), where, (4, 0), textcoords="offset points", size=8, va="center"
        )
    grid[0].set_ylabel("Score when left out (elpd)")
    if first_k is not None:
        k, high = np.minimum(first_k.values, 2), first_k.values > score.good_k
        refitted = high & (score.pareto_k.values == 0)
        grid[1].plot(x[~high], k[~high], marker="o", color=COLOURS[0], **dots)
        for chosen, label, marker, colour in (
            (refitted, "refitted", "s", COLOURS[2]),
            (high & ~refitted, "unreliable", "X", COLOURS[1]),
        ):
            if chosen.any():
                grid[1].plot(x[chosen], k[chosen], marker, color=colour, label=label)
        grid[1].axhline(score.good_k, color=GREY, ls="--", lw=1, label="limit")
        grid[1].set_ylabel("Pareto k (cut at 2)" if k.max() == 2 else "Pareto k")
        legend_beside(grid[1])
    _site_axis(grid[-1], elpd.index)
    return figure


def plot_ranking(
    values: pd.Series, errors: pd.Series | None, weights: pd.Series, label: str, ax: Axes | None
) -> Figure:
    """Draw a value for each model, with bars of one and two errors, and its weight beside it."""
    lines = max(filled(name).count("\n") for name in values.index)
    figure, ax = axes(ax, (7.5, 1.2 + (0.4 + 0.12 * lines) * len(values)))
    rows = name_rows(ax, values.index)
    ax.axvline(0, color=GREY, lw=1, ls="--")
    if errors is not None:
        for times, width in (2, 1), (1, 3):
            ax.hlines(rows, values - times * errors, values + times * errors, COLOURS[0], lw=width)
    ax.plot(values, rows, "o", color=COLOURS[0], mfc="white", mew=1.8)
    beside = ax.secondary_yaxis("right")
    beside.set_yticks(rows, [f"{abs(weight):.2f}" for weight in weights])
    beside.tick_params(length=0)
    beside.spines["right"].set_visible(False)
    beside.set_ylabel(str(weights.name).capitalize())
    ax.set_xlabel(filled(label, 55))
    return figure


def plot_site_differences(sites: pd.DataFrame, ax: Axes | None) -> Figure:
    """Draw each site's score under each model, less that under the first."""
    figure, ax = axes(ax, (8, 4))
    ax.axhline(0, color=GREY, lw=1)
    for name, colour, marker in zip(sites.columns[1:], cycle(COLOURS), cycle(_MARKERS)):
        gaps = (sites[name] - sites.iloc[:, 0]).to_numpy()
        ax.plot(gaps, marker=marker, color=colour, label=filled(name, 28), **_dots(len(sites)))
    _site_axis(ax, sites.index)
    ax.set_ylabel(filled(f"Score (elpd) less that of {sites.columns[0]}"))
    legend_beside(ax)
    return figure


def plot_widths(table: pd.DataFrame, reference: str, ax: Axes | None) -> Figure:
    """Draw log Bayes factors, indexed by (width, model), with two Monte Carlo errors."""
    figure, ax = axes(ax, (7.5, 4))
    ax.axhline(0, color=GREY, lw=1)
    ax.axvline(1, color=GREY, lw=1, ls=":")
    models = table.drop(reference, level="model").groupby("model", sort=False)
    for (name, own), colour, marker in zip(models, cycle(COLOURS), cycle(_MARKERS)):
        line = own.index.get_level_values("width"), own["log_bf"], 2 * own["log_bf_mcse"]
        ax.errorbar(*line, marker=marker, ms=4, color=colour, label=filled(name, 28))
    _log_axis(ax, table.index.get_level_values("width"), "Width of the priors (1 = as given)")
    ax.set_ylabel(filled(f"Log Bayes factor over {reference}"))
    legend_beside(ax)
    return figure


def plot_tuning(table: pd.DataFrame, family: str, ax: Axes | None) -> Figure:
    """Draw the score less the best, and its SE, against the scale of a prior."""
    figure, ax = axes(ax)
    gap, error = table["elpd_diff"], table["dse"]
    ax.axhline(0, color=GREY, lw=1)
    band = {"color": COLOURS[0], "alpha": 0.2, "lw": 0, "label": "± 1 SE"}
    ax.fill_between(table.index, gap - error, gap + error, **band)  # type: ignore[arg-type]
    ax.plot(table.index, gap, "o-", color=COLOURS[0], ms=4)
    ax.plot(gap.idxmax(), 0, "D", color=COLOURS[1], ms=8, label="best")
    _log_axis(ax, table.index, f"Scale of the {family.capitalize()} prior")
    ax.set_ylabel("Predictive score (elpd) less the best")
    ax.legend(frameon=False)
    return figure


def plot_paths(table: pd.DataFrame, best: Any, family: str, link: str, ax: Axes | None) -> Figure:
    """Draw posterior medians, indexed by (scale, submodel, term), against the scale."""
    figure, ax = axes(ax, (7.5, 4))
    ax.axhline(0, color=GREY, lw=1)
    ax.axvline(best, color=GREY, lw=1, ls="--", label="best scale")
    terms = table["median"].groupby(["submodel", "term"], sort=False)
    for (name, own), colour, marker in zip(terms, cycle(COLOURS), cycle(_MARKERS)):
        label = filled(": ".join(name)) if len(terms) <= 16 else None
        scales = own.index.get_level_values("scale")
        ax.plot(scales, own, marker=marker, ms=4, color=colour, label=label)
    _log_axis(ax, table.index.get_level_values(0), f"Scale of the {family.capitalize()} prior")
    ax.set_ylabel(f"Posterior median ({link} scale)")
    legend_beside(ax)
    return figure
