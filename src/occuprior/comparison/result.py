"""What a comparison of two occupancies returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit

from occuprior.comparison import evidence, uniform
from occuprior.comparison.binomial import CountResults, Pair, compare_counts
from occuprior.comparison.posterior import DEFAULT_PROB, JointPosterior
from occuprior.comparison.strength import prior_strength
from occuprior.display import Block, Displayed
from occuprior.priors import Beta, Prior, from_mean_sd
from occuprior.priors.knowledge import check_discount

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def _chance_text(chance: float) -> str:
    least = 1e-4
    return f"below {least}" if chance < least else f"of {chance:.2g}"


def hypotheses(groups: Sequence[str], point_null: bool) -> str:
    """Spell out H1 and H0."""
    h1, h0 = ("≠", "=") if point_null else (">", "≤")
    first, second = groups
    return f"H1: {first} {h1} {second}, against H0: {first} {h0} {second}"


@dataclass(frozen=True, repr=False, eq=False)
class BayesFactor(Displayed):
    """The evidence about two occupancies, however it was computed.

    Attributes
    ----------
    groups, priors
        The names and priors of the two groups, in the order of the hypotheses.
    counts
        (sites where the species was seen, sites surveyed) for each group.
    shared_prior
        The prior of the common occupancy under a point null; None for the directional test.
    log_bf10, log_prior_odds
        Natural logs, of H1 against H0.
    uniform_log_bf10
        The same test's `log_bf10` with a uniform prior on each occupancy.
    """

    groups: tuple[str, str]
    counts: tuple[tuple[int, int], ...]
    priors: Pair
    shared_prior: Prior | None
    log_bf10: float
    log_prior_odds: float
    uniform_log_bf10: float

    @property
    def log_bf01(self) -> float:
        """The natural log of the Bayes factor for H0."""
        return -self.log_bf10

    @property
    def bf10(self) -> float:
        """The Bayes factor for H1: posterior odds over prior odds."""
        return float(evidence.factor(self.log_bf10))

    @property
    def bf01(self) -> float:
        """The Bayes factor for H0."""
        return float(evidence.factor(self.log_bf01))

    @property
    def prior_h1(self) -> float:
        """The probability of H1 before the data."""
        return float(expit(self.log_prior_odds))

    @property
    def prior_h0(self) -> float:
        """The probability of H0 before the data."""
        return float(expit(-self.log_prior_odds))

    @property
    def posterior_h1(self) -> float:
        """The probability of H1 given the data."""
        return float(expit(self.log_prior_odds + self.log_bf10))

    @property
    def posterior_h0(self) -> float:
        """The probability of H0 given the data."""
        return float(expit(-self.log_prior_odds - self.log_bf10))

    @property
    def evidence(self) -> str:
        """The Bayes factor in words, such as "strong evidence for H1"."""
        return str(evidence.in_words(self.log_bf10))

    @property
    def opposed(self) -> bool:
        """Whether the Bayes factor and the posterior probability point opposite ways."""
        return bool(evidence.opposed(self.log_bf10, self.log_prior_odds))

    @property
    def prior_driven(self) -> bool:
        """Whether uniform priors give another grade, and a Bayes factor over 3 times different."""
        return bool(uniform.prior_driven(self.log_bf10, self.uniform_log_bf10))

    @property
    def posterior(self) -> JointPosterior:
        """The joint posterior, on which summaries and figures are built."""
        raise NotImplementedError

    def summary(self, prob: float = DEFAULT_PROB) -> pd.DataFrame:
        """Return the posterior of each occupancy and of the first minus the second.

        Under a point null these are the estimates given H1.

        Parameters
        ----------
        prob : float
            The probability inside the equal-tailed interval.

        Returns
        -------
        DataFrame
            `mean`, `sd`, `lower`, `median` and `upper`, for each group and for the difference.
        """
        return self.posterior.summary(self.groups, prob)

    def as_priors(self, discount: float = 1, source: str = "Earlier comparison") -> Pair:
        """Return the two posteriors as Beta priors for the next survey.

        A posterior that is not a Beta gives the Beta with its mean and SD.

        Parameters
        ----------
        discount : float
            Multiplies the number of sites that each prior is worth.
        source : str
            How the priors cite this comparison.

        Returns
        -------
        (Beta, Beta)
            In the order of `groups`.
        """
        weight, found = check_discount(discount), []
        for g, (seen, sites) in enumerate(self.counts):
            exact = self.posterior.exact[g]
            beta = exact or from_mean_sd(*self.posterior.mean_sd[g])
            how = "posterior" if exact else "mean and sd of the posterior"
            cited = f"{source}: {how} of {self.groups[g]}, {seen} of {sites} sites"
            cited += f", from {self.priors[g]!r}" + (f", weight {weight:g}" if weight < 1 else "")
            found.append(Beta(weight * beta.alpha, weight * beta.beta, source=cited))
        return found[0], found[1]

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the joint posterior with both marginals and the line of equal occupancy.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw; a new figure by default.

        Returns
        -------
        Figure
        """
        from occuprior.plots.comparison import plot_joint

        return plot_joint(self.posterior.density(self.groups), self._headline(), ax)

    def _factor_in_words(self) -> str:
        return f"BF10 = {evidence.factor_text(self.log_bf10)}: {self.evidence}"

    def _headline(self) -> str:
        if not self.prior_driven:
            return self._factor_in_words()
        other = evidence.factor_text(self.uniform_log_bf10)
        return f"{self._factor_in_words()}\n(the priors decide this: {other} under uniform priors)"

    def _setting(self) -> list[Block]:
        lines: list[Block] = [hypotheses(self.groups, self.shared_prior is not None)]
        for group, (seen, sites), prior in zip(self.groups, self.counts, self.priors, strict=True):
            lines.append(f"{group}: seen at {seen:,} of {sites:,} sites; prior {prior!r}")
        if self.shared_prior is not None:
            lines.append(f"Prior of the common occupancy under H0: {self.shared_prior!r}")
        return lines

    def _verdict(self) -> list[Block]:
        lines: list[Block] = [
            f"{self._factor_in_words()} (BF01 = {evidence.factor_text(self.log_bf01)}, "
            f"log BF10 = {self.log_bf10:.4g})",
            f"P(H1) = {self.prior_h1:.3g} before the data and {self.posterior_h1:.3g} after; "
            f"P(H0) = {self.prior_h0:.3g} and {self.posterior_h0:.3g}",
        ]
        if self.prior_driven:
            lines.append(uniform.describe(self.log_bf10, self.uniform_log_bf10))
        if self.opposed:
            gains, leads = ("H1", "H0") if self.log_bf10 > 0 else ("H0", "H1")
            lines.append(
                f"The Bayes factor and the posterior probability point opposite ways: the data "
                f"moved belief towards {gains}, but {leads} is still the more probable, because "
                "the priors favoured it."
            )
        return lines


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(BayesFactor):
    """Two binomial occupancies compared; see `compare_occupancy`."""

    _results: CountResults

    @classmethod
    def of(
        cls,
        groups: tuple[str, str],
        counts: Sequence[tuple[int, int]],
        priors: Pair,
        shared: Prior | None,
    ) -> "Comparison":
        """Compare counts that have been checked.

        Parameters
        ----------
        groups : (str, str)
        counts : two pairs of (occupied, sites)
        priors : (Prior, Prior)
        shared : Prior or None
            The prior under a point null, or None for the directional test.

        Returns
        -------
        Comparison
        """
        occupied, sites = np.array([counts], dtype=float).T
        found = compare_counts(occupied, sites, [priors], None if shared is None else [shared])
        log_bf10, prior_odds = float(found.log_bf10[0]), float(found.log_prior_odds[0])
        under_uniform = log_bf10
        if not uniform.all_uniform([*priors, shared]):
            under_uniform = uniform.uniform_log_bf10(occupied, sites, shared is not None).item()
        return cls(
            groups, tuple(counts), priors, shared, log_bf10, prior_odds, under_uniform, found
        )

    @property
    def conflicts(self) -> list[str]:
        """A sentence for each group whose prior and data conflict."""
        return [
            f"The prior and the data of {group} conflict: under {prior} a count as extreme as "
            f"{seen:,} of {sites:,} had a chance {_chance_text(chance)}. Check that the prior "
            "applies here, or discount it."
            for group, prior, (seen, sites), chance in zip(
                self.groups, self.priors, self.counts, self._results.conflict[:, 0], strict=True
            )
            if not np.isnan(chance)
        ]

    @cached_property
    def posterior(self) -> JointPosterior:
        """The joint posterior, on which summaries and figures are built."""
        exact = [
            Beta(prior.alpha + seen, prior.beta + (sites - seen))
            if isinstance(prior, Beta)
            else None
            for prior, (seen, sites) in zip(self.priors, self.counts, strict=True)
        ]
        cdfs = list(self._results.last_panels.cdfs())
        return JointPosterior(np.ones(1), cdfs, self._results.moments, exact)

    def prior_strength(self, weights: ArrayLike | None = None) -> pd.DataFrame:
        """Return the Bayes factor with the priors' information multiplied by each weight.

        A weight w multiplies the counts that a Beta holds beyond the uniform prior, or both shapes
        of one that holds none (uniform, Jeffreys, Haldane). Other priors are narrowed about their
        median by √w.

        Parameters
        ----------
        weights : array, optional
            From 0.01 to 100 by default.

        Returns
        -------
        DataFrame
            By weight: `log_bf10`, `bf10`, `posterior_h1`, `evidence` and `tips`. Rows marked
            `tips` are added where the Bayes factor crosses 1.
        """
        return prior_strength(self.counts, self.priors, self.shared_prior, weights)

    def plot_prior_strength(
        self, weights: ArrayLike | None = None, ax: "Axes | None" = None
    ) -> "Figure":
        """Draw `prior_strength`, showing where the Bayes factor crosses 1.

        Parameters
        ----------
        weights : array, optional
            As in `prior_strength`.
        ax : Axes, optional
            Where to draw; a new figure by default.

        Returns
        -------
        Figure
        """
        from occuprior.plots.comparison import plot_strength

        title = hypotheses(self.groups, self.shared_prior is not None)
        return plot_strength(self.prior_strength(weights), evidence.GRADES, title, ax)

    def display_blocks(self) -> list[Block]:
        given = " given H1" if self.shared_prior is not None else ""
        return [
            "Comparison of two occupancies",
            *self._setting(),
            *self._verdict(),
            *self.conflicts,
            f"Posterior occupancy{given}, with {DEFAULT_PROB:.0%} intervals:",
            self.summary(),
        ]
