"""Whether the priors made the evidence: the same test under uniform priors, for comparison."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from occuprior.comparison.binomial import compare_counts
from occuprior.comparison.evidence import GRADES, factor_text, in_words
from occuprior.priors import Beta, Prior
from occuprior.priors.base import Array

UNIFORM = Beta(1, 1)
_FACTOR = GRADES["moderate"]  # the width of the first grade of evidence, and about that of each


def all_uniform(priors: Iterable[Prior | None]) -> bool:
    """Say whether a test already has uniform priors only, so that it need not be repeated."""
    return all(prior is None or prior == UNIFORM for prior in priors)


def uniform_log_bf10(occupied: Array, sites: Array, point_null: bool) -> Array:
    """Return the log Bayes factors of counts shaped (group, comparison) under uniform priors."""
    size = occupied.shape[1]
    shared = [UNIFORM] * size if point_null else None
    return compare_counts(occupied, sites, [(UNIFORM,) * 2] * size, shared, check=False).log_bf10


def prior_driven(log_bf10: ArrayLike, under_uniform: ArrayLike) -> NDArray[np.bool_]:
    """Return where uniform priors give other words and a Bayes factor over 3 times different."""
    far = np.abs(np.subtract(log_bf10, under_uniform)) > np.log(_FACTOR)
    return far & (in_words(log_bf10) != in_words(under_uniform))


def describe(log_bf10: float, under_uniform: float) -> str:
    """Say that the priors decide a result, and what to do."""
    return (
        f"The priors decide this result: BF10 is {factor_text(log_bf10)} under them "
        f"({in_words(log_bf10)}), but {factor_text(under_uniform)} under uniform priors "
        f"({in_words(under_uniform)}). Report both, and rely on yours only as far as they rest on "
        "real knowledge."
    )
