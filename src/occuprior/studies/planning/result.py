"""What the planning functions return."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from occuprior.display import Block, Displayed
from occuprior.errors import OccupriorError, listing, suggest
from occuprior.priors import Prior
from occuprior.storage import Saved

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class SurveyPlan(Saved, Displayed):
    """What to expect from surveys of several sizes.

    Attributes
    ----------
    table : DataFrame
        A row for each (sites, visits).
    psi, p : tuple of float
        The values assumed, one for each group.
    prior, detection_prior : Prior
    level : float
        Of the equal-tailed intervals.
    budget : float or None
        What each design may cost, if they were chosen by `best_design`.
    """

    table: pd.DataFrame
    psi: tuple[float, ...]
    p: tuple[float, ...]
    prior: Prior
    detection_prior: Prior
    level: float
    budget: float | None = None

    @property
    def best(self) -> tuple[int, int]:
        """The (sites, visits) with the least error, or with the most power."""
        score = -self.table["power"] if "power" in self.table else self.table["error"]
        sites, visits = self.table.index[score.argmin()]
        return int(sites), int(visits)

    def plot(self, column: str | None = None, ax: "Axes | None" = None) -> "Figure":
        """Draw a column of the table.

        Parameters
        ----------
        column : str, optional
            By default `power` for a comparison, `error` for a budget, or else `sd`.
        ax : matplotlib Axes, optional
            Where to draw; a new figure by default.

        Returns
        -------
        matplotlib Figure
        """
        from occuprior.plots.planning import plot_budget, plot_grid

        known = list(self.table)
        column = column or ("power" if "power" in known else "error" if self.budget else "sd")
        if column not in known:
            raise OccupriorError(
                f"The plan has no column {column!r}.{suggest(str(column), known)} "
                f"It has: {listing(known)}."
            )
        if self.budget:
            return plot_budget(self.table[column], self.best, self.level, ax)
        return plot_grid(self.table[column], self.level, ax)

    def display_blocks(self) -> Sequence[Block]:
        psi, p = (" and ".join(f"{x:g}" for x in values) for values in (self.psi, self.p))
        blocks: list[Block] = [
            f"Survey plan for ψ = {psi}, p = {p}",
            f"Priors: {self.prior} for ψ, {self.detection_prior} for p. "
            f"Intervals hold {100 * self.level:g}%.",
        ]
        if "power" in self.table:
            blocks.append("Power is the chance that the interval of the difference excludes 0.")
            blocks.append("Sites are per group.")
        if self.budget:
            sites, visits = self.best
            blocks.append(
                f"Best for a budget of {self.budget:,.10g}: {sites:,} sites × {visits:,} visits."
            )
        return [*blocks, self.table]
