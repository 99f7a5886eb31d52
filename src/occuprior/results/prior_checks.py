"""The verbs of a fit that ask how much the prior mattered."""

from functools import cached_property

import numpy as np
import pandas as pd

from occuprior.arguments import positive_number
from occuprior.results.base import FitBase
from occuprior.results.conflict import prior_conflicts
from occuprior.results.parameters import parameter_index, variables

_POWERS = (0.99, 1.01)  # ArviZ's defaults


def parameter_draws(fit: FitBase) -> dict[str, np.ndarray]:
    """Return the draws of each coefficient and SD, keyed ``<submodel>.<term>``."""
    names = (name for name in variables(fit.model.data) if not name.endswith("_effect"))
    values = np.concatenate([fit.idata["posterior"][name].values for name in names], axis=-1)
    keys = map(".".join, parameter_index(fit.model.data))
    return dict(zip(keys, values.reshape(-1, values.shape[-1]).T, strict=True))


class PriorChecks(FitBase):
    """The verbs of a fit that ask how much the prior mattered."""

    @cached_property
    def prior_conflicts(self) -> tuple[str, ...]:
        """The priors that the data fight, in plain words and with what helps. Often empty.

        It needs no refit, and so misses a prior that drives a result because the data say
        little. `prior_sensitivity` finds both.
        """
        return prior_conflicts(self)

    def power_scaling(self, threshold: float = 0.05) -> pd.DataFrame:
        """Measure how the posterior moves when prior or likelihood is raised to a power near 1.

        This is ArviZ's check (Kallioinen et al. 2024, Stat Comput 34:57), and needs no refit. It
        is local: it reweights the draws at hand, so it cannot see what a much wider or narrower
        prior would do. It never replaces `prior_sensitivity`.

        Parameters
        ----------
        threshold : float
            The sensitivity from which a quantity is flagged.

        Returns
        -------
        DataFrame
            The `prior` and `likelihood` sensitivity and a `diagnosis`, for mean ψ, mean p and
            each coefficient and SD. Random effects keep their distribution; their SD's prior is
            scaled.

        Examples
        --------
        >>> import occuprior as op
        >>> model = op.OccupancyModel(op.simulate(300, 5, psi=0.5, p=0.5, seed=1))
        >>> model.fit(seed=1).power_scaling().loc["psi", "diagnosis"]
        'no local sensitivity'
        """
        from arviz_stats.base import array_stats

        threshold = positive_number("threshold", threshold)
        parameters = parameter_draws(self)
        assigned = self.model.submodel_priors.values()
        priors = [prior for each in assigned for prior in (*each.coefficients, *each.scales)]
        terms = [p.logpdf(x) for p, x in zip(priors, parameters.values(), strict=True)]
        quantities = {"psi": self.draws.mean_psi, "p": self.draws.mean_p} | parameters
        chains = self.idata["posterior"].sizes["chain"]

        def sensitivities(log_density: np.ndarray) -> list[float]:
            if np.ptp(log_density) < 1e-9:  # flat, so that its power changes nothing
                return [0.0] * len(quantities)
            log_density = (log_density - log_density.mean()).reshape(chains, -1)
            low, high = [
                np.exp(array_stats.power_scale_lw(log_density, power, axis=(0, 1)))
                for power in _POWERS
            ]
            return [
                float(array_stats.power_scale_sense(x.reshape(chains, -1), low, high, *_POWERS))
                if np.ptp(x)
                else 0.0
                for x in quantities.values()
            ]

        table = pd.DataFrame(
            {
                "prior": sensitivities(np.sum(terms, axis=0)),
                "likelihood": sensitivities(self.draws.log_likelihood()),
            },
            index=pd.Index(list(quantities), name="quantity"),
        )
        table["diagnosis"] = np.select(
            [table["prior"] < threshold, table["likelihood"] < threshold],
            ["no local sensitivity", "strong prior, weak likelihood"],
            "prior and data may conflict",
        )
        return table
