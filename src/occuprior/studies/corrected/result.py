"""What a comparison that is corrected for detection returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from occuprior.comparison import Comparison
from occuprior.comparison.binomial import Pair
from occuprior.comparison.posterior import (
    DEFAULT_PROB,
    SUMMARY_COLUMNS,
    JointPosterior,
    interval_levels,
    quantiles,
)
from occuprior.comparison.result import BayesFactor
from occuprior.display import Block
from occuprior.studies.corrected.integrals import (
    Histories,
    SharedDetection,
    detection_posterior,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class CorrectedComparison(BayesFactor):
    """The evidence about true occupancy ψ; see `compare_corrected`.

    Attributes
    ----------
    naive : Comparison
        The same test on "seen at least once".
    notes : tuple of str
    """

    naive: Comparison
    notes: tuple[str, ...]
    _data: Sequence[Histories]
    _detection: Pair | list[float] | SharedDetection
    _make_posterior: Callable[[], JointPosterior] | JointPosterior

    @cached_property
    def posterior(self) -> JointPosterior:
        """The joint posterior of the two true occupancies."""
        made = self._make_posterior
        return made() if callable(made) else made

    def detection(self, prob: float = DEFAULT_PROB) -> pd.DataFrame:
        """Return the posterior of detection per visit.

        Parameters
        ----------
        prob : float
            The probability inside the equal-tailed interval.

        Returns
        -------
        DataFrame
            `mean`, `sd`, `lower`, `median` and `upper`: for each group, or for both if p is shared.
        """
        levels, names = interval_levels(prob), list(self.groups)
        if isinstance(self._detection, list):
            return pd.DataFrame(
                [[p, 0.0, p, p, p] for p in self._detection], names, SUMMARY_COLUMNS
            )
        if isinstance(self._detection, SharedDetection):
            found, names = [self._detection.detection], ["both"]
        else:
            found = list(map(detection_posterior, self._data, self.priors, self._detection))
        rows = []
        for panels in found:
            mean, variance = panels.moments()[:, 0, 0]
            rows.append([mean, variance**0.5, *quantiles(next(panels.cdfs())[0], levels)])
        return pd.DataFrame(rows, names, SUMMARY_COLUMNS)

    @property
    def table(self) -> pd.DataFrame:
        """The naive and the corrected result side by side."""
        rows = {
            name: {
                "mean_1": result.posterior.mean_sd[0, 0],
                "mean_2": result.posterior.mean_sd[1, 0],
            }
            | {
                key: getattr(result, key)
                for key in ("log_bf10", "bf10", "posterior_h1", "evidence")
            }
            for name, result in {"naive": self.naive, "corrected": self}.items()
        }
        return pd.DataFrame.from_dict(rows, orient="index")

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the corrected joint posterior, with the naive one in outline.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; a new figure by default.

        Returns
        -------
        matplotlib Figure
        """
        from occuprior.plots.comparison import plot_joint

        corrected, naive = (result.posterior.density(self.groups) for result in (self, self.naive))
        return plot_joint(corrected, self._headline(), ax, naive=naive)

    def display_blocks(self) -> list[Block]:
        return [
            "Comparison of two occupancies, corrected for detection",
            *self._setting(),
            *self._verdict(),
            *self.notes,
            self.table,
            f"Posterior of true occupancy, with {DEFAULT_PROB:.0%} intervals:",
            self.summary(),
            "Detection per visit:",
            self.detection(),
        ]
