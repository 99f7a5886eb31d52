"""Rank models by AIC."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from occuprior.display import Block, Displayed
from occuprior.errors import DataWarning, OccupriorError, listing, warn
from occuprior.models import MLE
from occuprior.storage import Saved
from occuprior.studies.selection.candidates import model_of
from occuprior.studies.selection.visits import comparable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class AICTable(Saved, Displayed):
    """Models ranked by an information criterion.

    Attributes
    ----------
    table : DataFrame
        Best first: `parameters`, `log_likelihood`, `aic` (the criterion), `delta` and `weight`.
    criterion : str
        "AIC", "AICc", "QAIC" or "QAICc".
    notes : tuple of str
    """

    table: pd.DataFrame
    criterion: str
    notes: tuple[str, ...]

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw each model's distance from the best, with its weight.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; a new figure by default.

        Returns
        -------
        matplotlib Figure
        """
        from occuprior.plots.scores import plot_ranking

        label = f"Δ{self.criterion} (lower is better)"
        return plot_ranking(self.table["delta"], None, self.table["weight"], label, ax)

    def display_blocks(self) -> Sequence[Block]:
        return [f"Models ranked by {self.criterion}", self.table.round(2).astype(str), *self.notes]


def aic_table(models: Any, *, small_sample: bool = False, c_hat: float = 1) -> AICTable:
    """Rank maximum-likelihood fits of the same visits by AIC (Burnham & Anderson 2002).

    Parameters
    ----------
    models : dict or list of MLE, Model or Fit
        As in `compare_models`.
    small_sample : bool
        Use AICc, with the number of sites as the sample size.
    c_hat : float
        Overdispersion. Above 1 it gives QAIC, and counts as one more parameter.

    Returns
    -------
    AICTable

    Examples
    --------
    >>> import occuprior as op
    >>> survey = op.simulate(150, 4, psi=0.5, p=0.5, occupancy={"forest": 1.5}, seed=1)
    >>> models = {f: op.OccupancyModel(survey, f) for f in ("~ 1", "~ forest")}
    >>> aic_table(models).table["parameters"].to_dict()
    {'~ forest': 3, '~ 1': 2}
    """
    named = comparable(models)
    if not isinstance(c_hat, Real) or not 1 <= float(c_hat) < np.inf:
        raise OccupriorError(f"c_hat must be 1 or more, not {c_hat!r}. For less, use 1.")
    mles = {}
    for name, item in named.items():
        try:
            mles[name] = item if isinstance(item, MLE) else model_of(item).mle(quiet=True)
        except OccupriorError as error:
            raise OccupriorError(f"{name!r} has no AIC: {error}") from None
    criterion, size = "AIC", pd.Series({name: len(mle.point) for name, mle in mles.items()})
    if c_hat > 1:
        criterion, size = "QAIC", size + 1
    log_likelihood = pd.Series({name: mle.log_likelihood for name, mle in mles.items()})
    aic = 2 * size - 2 * log_likelihood / c_hat
    if small_sample:
        sites = len(mles[size.index[0]].model.data.sites)
        if size.max() + 1 >= sites:
            raise OccupriorError(
                f"AICc is not defined for {size.idxmax()!r}: {size.max()} parameters are too many "
                f"for {sites} sites."
            )
        aic += 2 * size * (size + 1) / (sites - size - 1)
        criterion += "c"
    table = pd.DataFrame({"parameters": size, "log_likelihood": log_likelihood, "aic": aic})
    table = table.assign(delta=aic - aic.min(), weight=softmax(-aic.to_numpy() / 2))
    notes = [f"{name}: {note}" for name, mle in mles.items() for note in mle.notes]
    if loose := [repr(name) for name, mle in mles.items() if np.isnan(mle.covariance).any()]:
        notes.append(
            f"AIC is only a rough guide for {listing(loose)}, where the data do not pin down every "
            "parameter. compare_models() does not need them to."
        )
        warn(notes[-1], DataWarning)
    table = table.sort_values("aic", kind="stable").rename_axis("model")
    return AICTable(table, criterion, tuple(notes))
