"""Figures of priors that were carried from an earlier fit."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from occuprior.errors import OccupriorError
from occuprior.plots.labels import legend_beside, name_rows
from occuprior.plots.style import COLOURS, GREY, axes, panels, plain, wrapped


def plot_carried(
    draws: pd.DataFrame, densities: Mapping[str, Callable[[Any], Any]], ax: Axes | None
) -> Figure:
    """Draw a histogram of each column, under the density of its prior if it has one."""
    columns = min(draws.shape[1], 2 if draws.shape[1] == 4 else 3)
    rows = -(-draws.shape[1] // columns)
    figure, grid = panels(ax, rows, columns, (1 + 2.3 * columns, 0.5 + 1.9 * rows))
    for panel, (name, values) in zip(grid, draws.items(), strict=False):
        low, high = values.quantile([0.001, 0.999])
        panel.hist(values, 40, range=(low, high), density=True, color=COLOURS[5], label="posterior")
        if name in densities:
            x = np.linspace(low - (high - low) / 4, high + (high - low) / 4, 400)
            height = densities[str(name)](x)
            if ".sd(" in str(name):  # the prior of an SD is cut off at 0
                x, height = x[x > 0], height[x > 0]
                height = height / np.trapezoid(height, x) if x[0] < high / 100 else height
            panel.plot(x, height, color=COLOURS[6], label="new prior")
        else:
            panel.set_yscale("log")  # or a plateau would not show
            panel.set_title("not carried (log density)", size="small", color=COLOURS[1])
        panel.set_xlabel(wrapped(name, 25))
        panel.tick_params(axis="y", which="both", left=False, labelleft=False)
        panel.xaxis.set_major_locator(MaxNLocator(4))
    for panel in grid[draws.shape[1] :]:
        panel.remove()
    for panel in grid[::columns]:
        panel.set_ylabel("Density")
    entries = max((panel.get_legend_handles_labels() for panel in grid), key=lambda e: len(e[0]))
    grid[columns - 1].legend(
        *entries, frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1)
    )
    return figure


def plot_correlation(correlation: pd.DataFrame, ax: Axes | None) -> Figure:
    """Draw a correlation matrix."""
    if not (size := len(correlation)):
        raise OccupriorError("No prior was carried, so there is no correlation to draw.")
    side = min(3 + 0.45 * size, 14)
    side += 0.05 * np.clip(correlation.index.str.len().max() - 20, 0, 40)
    figure, ax = axes(ax, (side + 1, side))
    image = ax.imshow(correlation, "RdBu_r", vmin=-1, vmax=1)
    rows = name_rows(ax, correlation.index)
    ax.set_xticks(rows, map(plain, correlation), rotation=40, ha="right", rotation_mode="anchor")
    for (i, j), value in np.ndenumerate(correlation.to_numpy()) if size <= 15 else ():
        colour = "white" if abs(value) > 0.6 else "black"
        ax.text(
            j, i, f"{value:z.2f}".replace("-", "−"), ha="center", va="center", size=8, color=colour
        )
    figure.colorbar(image, ax=ax, label="Posterior correlation", shrink=0.8)
    return figure


def plot_loss(loss: pd.DataFrame, scale: str, ax: Axes | None) -> Figure:
    """Draw the SD of each quantity with and without the correlation."""
    figure, ax = axes(ax, (7.5, 1.2 + 0.4 * len(loss)))
    rows = name_rows(ax, loss.index)
    ax.hlines(rows, loss["joint_sd"], loss["independent_sd"], GREY, lw=1)
    ax.plot(loss["joint_sd"], rows, "o", color=COLOURS[0], label="with correlation")
    ax.plot(loss["independent_sd"], rows, "D", color=COLOURS[1], mfc="none", label="without")
    ax.set(xlim=(0, None), xlabel=f"Prior SD ({scale} scale)")
    legend_beside(ax)
    return figure
