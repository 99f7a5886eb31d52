"""The Bayes factor as its priors are made weaker or stronger."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit

from occuprior.comparison.binomial import CountResults, Pair, compare_counts, overlap
from occuprior.comparison.evidence import direction, factor, in_words
from occuprior.errors import OccupriorError
from occuprior.priors import Beta, Prior
from occuprior.priors.base import Array, number


class _Stretched(Prior):
    """A prior widened about a centre, on the logit scale."""

    family = "stretched"
    prior: Prior
    centre: float
    by: float

    def __post_init__(self) -> None:
        pass

    @property
    def support(self) -> tuple[float, float]:
        lower, upper = self._stretch(np.array(self.prior.support))
        return lower, upper

    def _stretch(self, x: Array) -> Array:
        return self.centre + self.by * (x - self.centre)

    def _logpdf(self, x: Array) -> Array:
        return self.prior.logpdf(self.centre + (x - self.centre) / self.by) - np.log(self.by)

    def _ppf(self, q: Array) -> Array:
        return self._stretch(self.prior.ppf(q))


def _weighted(prior: Prior, weight: float) -> Prior:
    if isinstance(prior, Beta):
        # An informative Beta fades to the uniform prior, as a discounted survey does. Scaling all
        # of it would keep its prior odds. A vague Beta has nothing above the uniform to scale.
        shapes = np.array([prior.alpha, prior.beta])
        base = np.minimum(shapes, 1) if shapes.max() > 1 else 0.0
        return Beta(*(base + weight * (shapes - base)))
    return _Stretched(prior, float(prior.ppf(0.5)), weight**-0.5)


def prior_strength(
    counts: Sequence[tuple[int, int]], pair: Pair, shared: Prior | None, weights: ArrayLike | None
) -> pd.DataFrame:
    """Return a row for each weight, and one for each weight between them that gives BF = 1."""
    from scipy.optimize import brentq

    def compare(weights: Sequence[float]) -> CountResults:
        occupied, sites = np.array([counts] * len(weights), dtype=float).T
        pairs = [(_weighted(pair[0], w), _weighted(pair[1], w)) for w in weights]
        nulls = None if shared is None else [_weighted(shared, w) for w in weights]
        return compare_counts(occupied, sites, pairs, nulls, check=False)

    if weights is None:
        # Bounded priors that shrink may cease to overlap, which leaves no Bayes factor.
        weights = [
            weight
            for weight in np.logspace(-2, 2, 41)
            if shared is not None or overlap([_weighted(prior, weight) for prior in pair])
        ]
    grid = sorted({number(w, "Each weight", positive=True) for w in np.ravel(weights)})
    if not grid:
        raise OccupriorError("weights is empty.")
    signs = direction(compare(grid).log_bf10)
    crossings = [
        brentq(lambda w: compare([w]).log_bf10[0], grid[low], grid[high], rtol=1e-10)
        for low, high in pairwise(np.flatnonzero(signs))
        if signs[low] != signs[high]
    ]
    grid = sorted({*grid, *crossings})
    found = compare(grid)
    columns = {
        "log_bf10": found.log_bf10,
        "bf10": factor(found.log_bf10),
        "posterior_h1": expit(found.log_bf10 + found.log_prior_odds),
        "evidence": in_words(found.log_bf10),
        "tips": np.isin(grid, crossings),
    }
    return pd.DataFrame(columns, index=pd.Index(grid, name="weight"))
