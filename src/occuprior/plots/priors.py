"""Priors on the probability scale."""

from collections.abc import Collection, Sequence
from typing import cast

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import offset_copy

from occuprior.plots.style import COLOURS, GREY, panels, plain

PILE = 0.03  # the mass in an end bin from which it is drawn and labelled as a pile


def draw_masses(
    ax: Axes, masses: np.ndarray, base: float, height: float, top: float, outward: bool = False
) -> None:
    """Draw equal bins from 0 to 1 upward from `base`, so that a mass of `top` has this height.

    A pile in an end bin is a bar with its mass written beside it, inside (0, 1) or `outward`. If
    it is higher than `top` it is cut short, under an arrowhead, and does not flatten the rest.
    """
    edges = np.linspace(0, 1, len(masses) + 1)
    tops = base + height * np.minimum(masses / top, 1)
    for end, side, label in ((0, 1, f"below {edges[1]:g}"), (-1, -1, f"above {edges[-2]:g}")):
        if masses[end] >= max(PILE, masses[end + side]):
            x, away = edges[end] + side * edges[1] / 2, -side if outward else side
            ax.vlines(x, base, tops[end], COLOURS[1], linewidth=3.5, label=f"mass {label}")
            if masses[end] > top:
                ax.plot(x, tops[end], "^", color=COLOURS[1], markersize=6, clip_on=False)
            ax.annotate(
                f"{masses[end]:.0%}" if masses[end] < 0.995 else ">99%",
                (x, base + height * (0.4 if outward else 0.92)),
                (6 * away, 0),
                textcoords="offset points",
                ha="left" if away > 0 else "right",
                va="center",
                fontsize=8,
            )
            tops[end] = base
    if len(filled := np.flatnonzero(masses)):  # empty bins would only swell a vector file
        first, last = filled[0], filled[-1] + 1
        steps = tops[first:last], edges[first : last + 1]
        ax.stairs(*steps, baseline=base, fill=True, color=COLOURS[0], alpha=0.55, linewidth=0)


def add_key(grid: Sequence[Axes]) -> None:
    """Put one key for all panels above the first, wrapped to the width that there is."""
    entries: dict[str, Artist] = {}
    for panel in grid:
        handles, labels = panel.get_legend_handles_labels()
        entries |= dict(zip(map(str, labels), handles, strict=True))
    if not entries:
        return
    across = max(1, (32 if len(grid) == 1 else 24 * min(len(grid), 3)) // max(map(len, entries)))
    titled = max(len(panel.get_title().splitlines()) for panel in grid)
    figure = cast(Figure, grid[0].get_figure(root=True))
    legend = grid[0].legend(
        list(entries.values()),
        list(entries),
        loc="lower left",
        bbox_to_anchor=(0, 1),
        bbox_transform=offset_copy(
            grid[0].transAxes, figure, y=0.08 * bool(titled) + 0.17 * titled
        ),
        borderaxespad=0,
        ncols=across,
        fontsize=8,
        frameon=False,
    )
    # A key wider than its panel would push the panels apart, so a blank title makes room for it.
    legend.set_in_layout(False)
    lines = -(-len(entries) // across) + titled
    grid[0].set_title("\n".join(" " * lines), loc="right", fontsize=11)


def mark_rates(ax: Axes) -> None:
    """Label an axis from 0 to 1 on which a rate r stands at r / (1 + r)."""
    ax.set_xticks([0, 0.2, 0.5, 0.8, 1], ["0", "0.25", "1", "4", "∞"])
    for pile in ax.collections:
        if str(pile.get_label()).startswith("mass above"):
            edge = float(str(pile.get_label()).split()[-1])
            pile.set_label(f"rate above {edge / (1 - edge):.0f}")


def plot_prior_masses(
    masses: pd.DataFrame, ax: Axes | None = None, rates: Collection[str] = ()
) -> Figure:
    """Draw a panel for each column, which holds a prior's mass in equal bins from 0 to 1.

    The columns named in `rates` are those of r / (1 + r).
    """
    bins, count = masses.shape
    columns = count if count <= 3 else 2 if count == 4 else 3 if count <= 9 else 4
    rows = -(-count // columns)
    figure, grid = panels(ax, rows, columns, (max(3.6, 2.4 * columns), 0.9 + 1.9 * rows))
    for i, (panel, (label, column)) in enumerate(zip(grid, masses.items(), strict=False)):
        values = column.to_numpy()
        top = 1.25 * max(values[1:-1].max(), 1 / bins)
        draw_masses(panel, values, 0, top * bins, top)
        if label not in rates:
            panel.axhline(1, color=GREY, linestyle=":", linewidth=1, label="uniform")
        panel.set(xlim=(-0.02, 1.02), ylim=(0, 1.05 * top * bins), xticks=[0, 0.5, 1])
        panel.set_title(plain(label), fontsize=10)
        panel.set_xlabel("Probability" if i + columns >= count else "")
        if label in rates:
            mark_rates(panel)
            panel.set_xlabel("Rate")
        panel.set_ylabel("" if i % columns else "Prior density")
    for panel in grid[count:]:
        panel.remove()
    add_key(grid[:count])
    return figure
