"""Labels and legends for figures whose rows and lines have long names."""

from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from occuprior.plots.style import plain


def filled(label: object, width: int = 40) -> str:
    """Break a label between words, and keep all of it."""
    return plain(fill(str(label), width))


def name_rows(ax: Axes, labels: pd.Index) -> np.ndarray:
    """Name the rows of a dot chart, the first on top."""
    rows = np.arange(len(labels))
    ax.set_yticks(rows, [filled(label) for label in labels])
    ax.set_ylim(len(rows) - 0.5, -0.5)
    return rows


def legend_beside(ax: Axes) -> None:
    """Put the legend to the right of the axes."""
    ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
