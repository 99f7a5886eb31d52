"""Figures of the comparison of two occupancies."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from occuprior.errors import OccupriorError
from occuprior.plots.style import COLOURS, GREY, axes, plain

_REGIONS = {0.95: 0.2, 0.8: 0.45, 0.5: 0.85}  # probability, and opacity
_MOST_SPECIES = 100  # the figure, and the memory of its bitmap, grow with each


def _heights(density: pd.DataFrame) -> list[float]:
    """Return the contours that enclose the densest regions, outermost first."""
    ranked = np.sort(density.to_numpy(), axis=None)[::-1]
    found = ranked[np.searchsorted(np.cumsum(ranked) / ranked.sum(), list(_REGIONS))]
    # Contours must differ even when one cell holds nearly everything.
    return list(found * [0.97, 0.98, 0.99])


def plot_joint(
    density: pd.DataFrame, title: str, ax: Axes | None = None, naive: pd.DataFrame | None = None
) -> Figure:
    """Draw a joint density (first group down the rows) with its marginals and the diagonal."""
    figure, ax = axes(ax, (5.6, 5.8))
    top = ax.inset_axes((0, 1.02, 1, 0.16), sharex=ax)
    right = ax.inset_axes((1.02, 0, 0.16, 1), sharey=ax)
    shades = [to_rgba(COLOURS[0], opacity) for opacity in _REGIONS.values()]
    ax.contourf(
        density.index, density.columns, density.T, [*_heights(density), np.inf], colors=shades
    )
    # The outline keeps a posterior visible that is pressed against 0 or 1.
    ax.contour(density.index, density.columns, density.T, _heights(density)[:1], colors=COLOURS[0])
    handles: list[Patch | Line2D] = [
        Patch(color=shade, label=f"{share:.0%} region")
        for share, shade in zip(_REGIONS, shades, strict=True)
    ]
    handles.reverse()
    drawn = [(density, COLOURS[0], "-")]
    if naive is not None:
        ax.contour(
            naive.index,
            naive.columns,
            naive.T,
            _heights(naive)[:1],
            colors=COLOURS[1],
            linestyles="--",
        )
        handles.append(Line2D([], [], color=COLOURS[1], ls="--", label="naive, 95%"))
        drawn.append((naive, COLOURS[1], "--"))
    for table, colour, style in drawn:
        x, y = table.index.to_numpy(), table.columns.to_numpy()
        top.plot(x, table.sum(axis=1) * (y[1] - y[0]), style, color=colour)
        right.plot(table.sum(axis=0) * (x[1] - x[0]), y, style, color=colour)
    top.set_ylim(bottom=0)
    right.set_xlim(left=0)
    top.set_axis_off()
    right.set_axis_off()

    values = np.concatenate([axis for table, *_ in drawn for axis in table.axes])
    margin = 0.02 * np.ptp(values)
    limits = values.min() - margin, values.max() + margin
    handles += ax.plot(limits, limits, color=GREY, lw=1, label="equal occupancy")
    ax.set(xlim=limits, ylim=limits, aspect="equal")
    ax.set_xlabel(f"Occupancy, {plain(density.index.name)}")
    ax.set_ylabel(f"Occupancy, {plain(density.columns.name)}")
    first_higher = density.sum(axis=1).idxmax() > density.sum(axis=0).idxmax()
    ax.legend(
        handles=handles,
        loc="upper left" if first_higher else "lower right",
        frameon=False,
        fontsize="small",
    )
    top.set_title(plain(title), fontsize="medium")
    return figure


def _powers_of_ten(axis: Axis) -> None:
    """Label an axis that holds log10 values; a log scale would overflow past 1e308."""

    def text(power: float, position: int) -> str:
        return f"{10**power:.3g}" if abs(power) < 3 else f"$10^{{{power:g}}}$"

    axis.set_major_locator(MaxNLocator(8, integer=True))
    axis.set_major_formatter(FuncFormatter(text))
    axis.set_label_text("Bayes factor for H1")


def plot_strength(
    table: pd.DataFrame, grades: Mapping[str, float], title: str, ax: Axes | None = None
) -> Figure:
    """Draw `log_bf10` against the weight of the priors, marking the rows where it `tips`."""
    figure, ax = axes(ax, (6.4, 4.2))
    height = table["log_bf10"] / np.log(10)
    ax.plot(height, color=COLOURS[0])
    ax.axhline(0, color="black", lw=0.8)
    if 1 in height.index:
        ax.plot(1, height[1], "o", color=COLOURS[0], label="priors as stated")
    for weight in table.index[table["tips"]]:
        ax.plot(weight, 0, "D", color=COLOURS[1], label=f"decision tips at {weight:.2g}")
    low, high = min(height.min(), -1) - 0.2, max(height.max(), 1) + 0.2
    bounds = np.log10(list(grades.values()))
    for sign, name, end in ((1, "H1", high), (-1, "H0", -low)):
        for i, (grade, start, stop) in enumerate(
            zip(grades, bounds, [*bounds[1:], end], strict=True)
        ):
            if (stop := min(stop, end)) > start:
                ax.axhspan(sign * start, sign * stop, color=GREY, alpha=0.04 * i, lw=0)
            if stop - start > 0.04 * (high - low):
                ax.text(
                    1.01,
                    sign * (start + stop) / 2,
                    f"{grade} for {name}",
                    transform=ax.get_yaxis_transform(),
                    va="center",
                    fontsize="small",
                    color=GREY,
                )
    ax.set(xscale="log", ylim=(low, high), xlabel="Weight of the priors (1 = as stated)")
    ax.xaxis.set_major_formatter("{x:g}")
    _powers_of_ten(ax.yaxis)
    ax.set_title(plain(title), fontsize="medium")
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False, fontsize="small")
    return figure


def plot_bayes_factors(
    log_bf10: pd.DataFrame, changes: pd.Series, title: str, ax: Axes | None = None
) -> Figure:
    """Draw log Bayes factors, species down the rows, a marker for the prior of each column."""
    species, priors = log_bf10.shape
    if species > _MOST_SPECIES:
        raise OccupriorError(f"A figure holds {_MOST_SPECIES} species at most, not {species:,}.")
    figure, ax = axes(ax, (7.5, 1.8 + max(0.45 * species, 0.15 * priors)))
    rows = np.arange(species)
    styles = zip(cycle(COLOURS), cycle("osD^vPX*"))
    offsets = 0.6 * (np.arange(priors) - (priors - 1) / 2) / priors
    markers = [
        ax.scatter(values / np.log(10), rows + offset, color=colour, marker=marker)
        for values, offset, (colour, marker) in zip(
            log_bf10.T.to_numpy(), offsets, styles, strict=False
        )
    ]
    ax.axvline(0, color="black", lw=0.8)
    ax.hlines(rows[1:] - 0.5, 0, 1, GREY, lw=0.3, transform=ax.get_yaxis_transform())
    names = [
        plain(f"{name}\n(decision changes)" if flag else name) for name, flag in changes.items()
    ]
    ax.set_yticks(rows, names)
    ax.set_ylim(species - 0.5, -0.5)
    _powers_of_ten(ax.xaxis)
    ax.set_title(plain(title), fontsize="medium")
    labels = [plain(label) for label in log_bf10.columns]
    ax.legend(
        markers, labels, title="Prior", frameon=False, loc="upper left", bbox_to_anchor=(1, 1)
    )
    return figure
