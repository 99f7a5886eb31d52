"""Detection histories as a grid of sites by visits."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from occuprior.plots.style import COLOURS, GREY, axes, plain

_STATES = {"Detected": COLOURS[0], "Not detected": "#CCCCCC", "Not surveyed": "#FFFFFF"}
_MOST_ROWS = 400


def plot_histories(histories: pd.DataFrame, ax: Axes | None = None, sort: bool = True) -> Figure:
    """Draw a table of 1, 0 and NaN, with sites as rows. The columns may have several levels."""
    y = histories.to_numpy(float)
    sites, visits = y.shape
    order = np.arange(sites)
    if sort:
        order = np.lexsort(((y == 1).argmax(1), np.isnan(y).sum(1), -(y == 1).sum(1)))
    states = np.nan_to_num(1 - y[order], nan=2).astype("int8")
    # More sites than pixels are blended, so that rare detections fade and do not vanish.
    edges = np.linspace(0, sites, min(sites, _MOST_ROWS) + 1).astype(int)
    shares = np.stack([np.add.reduceat(states == s, edges[:-1], dtype=int) for s in range(3)], -1)
    image = shares / np.diff(edges)[:, None, None] @ np.array([*map(to_rgb, _STATES.values())])

    figure, ax = axes(ax, (np.clip(3 + 0.25 * visits, 4.5, 8), np.clip(1.5 + 0.16 * sites, 2.5, 6)))
    ax.imshow(
        image.clip(0, 1),
        aspect="auto",
        interpolation="nearest",
        extent=(0.5, visits + 0.5, sites + 0.5, 0.5),
    )
    # A tick and a line for each label of the first axis, such as each season.
    outer = histories.columns.unique(0)
    width, step = visits // len(outer), -(-len(outer) // (15 if outer.dtype.kind == "i" else 45))
    labels = [plain(str(label)[:30]) for label in outer[::step]]
    ticks = np.arange(0, len(outer), step) * width + (width + 1) / 2
    ax.set_xticks(ticks, labels, rotation=90 if max(map(len, labels)) > 3 else 0)
    if width > 1 and len(outer) <= 60:
        edges = np.arange(1, len(outer)) * width + 0.5
        ax.vlines(edges, 0.5, sites + 0.5, colors="black", linewidth=0.8, zorder=3)
    if visits <= 40:
        ax.vlines(np.arange(1.5, visits), 0.5, sites + 0.5, colors="white", linewidth=1)
    if sites <= 30:
        ax.set_yticks(np.arange(sites) + 1, [plain(str(s)[:30]) for s in histories.index[order]])
        ax.hlines(np.arange(1.5, sites), 0.5, visits + 0.5, colors="white", linewidth=1)
    ax.set(
        xlabel=", then ".join(map(str, histories.columns.names)).capitalize(),
        ylabel="Site, by number of detections" if sort and sites > 30 else "Site",
    )
    ax.legend(
        handles=[Patch(fc=colour, ec=GREY, lw=0.5, label=s) for s, colour in _STATES.items()],
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=3,
        frameon=False,
        fontsize="small",
        handlelength=1,
        columnspacing=1,
    )
    return figure
