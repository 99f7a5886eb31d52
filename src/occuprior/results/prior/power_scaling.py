"""How the posterior moves when the prior or the likelihood is raised to a power near 1."""

import numpy as np
import pandas as pd

from occuprior.arguments import positive_number
from occuprior.results.posterior import Posterior

_POWERS = (0.99, 1.01)  # ArviZ's defaults


def power_scaling(posterior: Posterior, threshold: float) -> pd.DataFrame:
    """Do the work of `Fit.power_scaling`."""
    from arviz_stats.base import array_stats

    threshold = positive_number("threshold", threshold)
    parameters = posterior.parameter_draws()
    assigned = posterior.model.submodel_priors.values()
    priors = [prior for each in assigned for prior in each.all]
    terms = [p.logpdf(x) for p, x in zip(priors, parameters.values(), strict=True)]
    quantities = posterior.draws.means() | parameters
    chains = posterior.idata["posterior"].sizes["chain"]

    def sensitivities(log_density: np.ndarray) -> list[float]:
        if np.ptp(log_density) < 1e-9:  # flat, so that its power changes nothing
            return [0.0] * len(quantities)
        log_density = (log_density - log_density.mean()).reshape(chains, -1)
        low, high = [
            np.exp(array_stats.power_scale_lw(log_density, power, axis=(0, 1))) for power in _POWERS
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
            "likelihood": sensitivities(posterior.draws.log_likelihood()),
        },
        index=pd.Index(list(quantities), name="quantity"),
    )
    table["diagnosis"] = np.select(
        [table["prior"] < threshold, table["likelihood"] < threshold],
        ["no local sensitivity", "strong prior, weak likelihood"],
        "prior and data may conflict",
    )
    return table
