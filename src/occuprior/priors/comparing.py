"""Several priors side by side, on the probability scale."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from occuprior.errors import PriorError
from occuprior.priors.base import Prior
from occuprior.priors.registry import resolve_many

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

EDGES = np.linspace(0, 1, 101)  # of the bins in figures; the two at the ends are "near" 0 and 1


def by_label(priors: Any) -> Mapping[str, Prior]:
    """Return a user's priors by their text, each once. The default is the paper's eleven."""
    found = resolve_many(["sd_grid", "dorazio", "logistic"] if priors is None else priors)
    if not found:
        raise PriorError("priors must hold at least one prior.")
    return {str(prior): prior for prior in found}


def plot_priors(priors: Any = None, *, ax: "Axes | None" = None) -> "Figure":
    """Draw priors for a logit on the probability scale, a panel for each.

    These are Figs 1 and 2A–B of Northrup & Gerber (2018, PLOS ONE 13:e0192819). For a model's
    priors taken together, use `Model.plot_priors`.

    Parameters
    ----------
    priors : prior, text or list of them, optional
        By default the Normal grid from σ = 0.25 to 1000, the t and the Logistic.
    ax : matplotlib Axes, optional
        The panels take its place.

    Returns
    -------
    matplotlib Figure

    Examples
    --------
    >>> len(plot_priors(["normal(0, 100)", "logistic"]).axes)
    2
    """
    from occuprior.plots.priors import plot_prior_masses

    masses = {
        label: np.diff(prior.cdf(EDGES, "probability")) for label, prior in by_label(priors).items()
    }
    return plot_prior_masses(pd.DataFrame(masses), ax)
