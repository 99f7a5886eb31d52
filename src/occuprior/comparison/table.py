"""Many species under many priors: Tables 1 and 2 of Bustamante et al. (2023)."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import expit

from occuprior.comparison import evidence, uniform
from occuprior.comparison.binomial import Pair, compare_counts
from occuprior.comparison.inputs import Counts
from occuprior.comparison.result import Comparison, hypotheses
from occuprior.display import Block, Displayed
from occuprior.errors import OccupriorError, listing
from occuprior.priors import Prior

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class ComparisonTable(Displayed):
    """Comparisons by species and prior. `result[species, prior]` gives one in full.

    Attributes
    ----------
    groups
        The names of groups 1 and 2.
    table
        A row for each species and prior, with every number.
    """

    def __init__(
        self,
        counts: Counts,
        pairs: Mapping[str, Sequence[Pair]],
        shared: Mapping[str, Sequence[Prior]] | None,
    ) -> None:
        self.groups = counts.groups
        self._counts, self._pairs, self._shared = counts, pairs, shared
        occupied, sites = np.tile(counts.occupied, len(pairs)), np.tile(counts.sites, len(pairs))
        every = [pair for column in pairs.values() for pair in column]
        nulls = [prior for column in shared.values() for prior in column] if shared else None
        found = compare_counts(occupied, sites, every, nulls)
        (mean, variance), odds = found.moments, found.log_bf10 + found.log_prior_odds
        under_uniform = found.log_bf10
        if not uniform.all_uniform(chain(*every, nulls or ())):
            by_species = uniform.uniform_log_bf10(counts.occupied, counts.sites, bool(shared))
            under_uniform = np.tile(by_species, len(pairs))
        columns = {}
        for g in (0, 1):
            columns[f"occupied_{g + 1}"] = occupied[g].astype(int)
            columns[f"sites_{g + 1}"] = sites[g].astype(int)
            columns[f"mean_{g + 1}"] = mean[g]
            columns[f"sd_{g + 1}"] = np.sqrt(variance[g])
        columns |= {
            "log_bf10": found.log_bf10,
            "bf10": evidence.factor(found.log_bf10),
            "bf01": evidence.factor(-found.log_bf10),
            "prior_h1": expit(found.log_prior_odds),
            "posterior_h1": expit(odds),
            "posterior_h0": expit(-odds),
            "evidence": evidence.in_words(found.log_bf10),
            "opposed": evidence.opposed(found.log_bf10, found.log_prior_odds),
            "conflict": ~np.isnan(found.conflict).all(axis=0),
            "uniform_log_bf10": under_uniform,
            "prior_driven": uniform.prior_driven(found.log_bf10, under_uniform),
        }
        # The work ran prior by prior; the table reads species by species.
        order = np.arange(len(every)).reshape(len(pairs), -1).T.ravel()
        index = pd.MultiIndex.from_product([counts.species, pairs], names=["species", "prior"])
        self.table = pd.DataFrame({name: v[order] for name, v in columns.items()}, index=index)

    def _wide(self, column: str) -> pd.DataFrame:
        values = self.table[column].to_numpy().reshape(len(self._counts.species), -1)
        return pd.DataFrame(values, self._counts.species, pd.Index(self._pairs, name="prior"))

    @property
    def posteriors(self) -> pd.DataFrame:
        """The posterior mean and SD of each group's occupancy (the paper's Table 1)."""
        table = self.table[["mean_1", "sd_1", "mean_2", "sd_2"]]
        return table.set_axis(pd.MultiIndex.from_product([self.groups, ["mean", "sd"]]), axis=1)

    @property
    def decision_changes(self) -> pd.Series:
        """For each species, whether one prior's Bayes factor favours H1 and another's H0."""
        signs = evidence.direction(self._wide("log_bf10").to_numpy())
        changes = (signs > 0).any(axis=1) & (signs < 0).any(axis=1)
        return pd.Series(changes, self._counts.species, name="decision_changes")

    @property
    def bayes_factors(self) -> pd.DataFrame:
        """BF10 by species and prior, and whether the decision changes (the paper's Table 2)."""
        return pd.concat([self._wide("bf10"), self.decision_changes], axis=1)

    def __getitem__(self, key: Hashable) -> Comparison:
        labels, counts = list(self._pairs), self._counts
        species, label = key if isinstance(key, tuple) and len(key) == 2 else (key, None)
        if label is None and len(labels) == 1:
            label = labels[0]
        if species not in counts.species or label not in labels:
            raise OccupriorError(
                f"There is no comparison {key!r}. Use [species, prior], with a species from "
                f"{listing(counts.species)} and a prior from {listing(labels)}."
            )
        row = counts.species.get_loc(species)
        shared = self._shared[label][row] if self._shared else None
        return Comparison.of(self.groups, counts.of(row), self._pairs[label][row], shared)

    def flagged(self, column: str) -> str:
        """List the species and priors for which a flag holds.

        Parameters
        ----------
        column : {"opposed", "conflict", "prior_driven"}

        Returns
        -------
        str
            Empty if there are none.
        """
        rows = self.table.index[self.table[column]]
        return listing(f"{species} ({prior})" for species, prior in rows)

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw each species' Bayes factors, a marker for each prior.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw; a new figure by default.

        Returns
        -------
        Figure
        """
        from occuprior.plots.comparison import plot_bayes_factors

        title = hypotheses(self.groups, bool(self._shared))
        return plot_bayes_factors(self._wide("log_bf10"), self.decision_changes, title, ax)

    def display_blocks(self) -> list[Block]:
        blocks: list[Block] = [
            "Comparisons of two occupancies",
            hypotheses(self.groups, bool(self._shared)),
            "Posterior occupancy:",
            self.posteriors,
            "Bayes factors for H1:",
            self.bayes_factors,
            "Posterior probability of H1:",
            self._wide("posterior_h1"),
        ]
        if flagged := self.flagged("prior_driven"):
            blocks.append(f"Uniform priors would give another grade of evidence: {flagged}.")
        if flagged := self.flagged("opposed"):
            blocks.append(f"Bayes factor and posterior probability point opposite ways: {flagged}.")
        if flagged := self.flagged("conflict"):
            blocks.append(f"Prior and data conflict: {flagged}.")
        return blocks
