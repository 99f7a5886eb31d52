"""The linear predictor and its pull-back, for all kernels.

A design is transposed, with the offset as its last row. Each function works on `size` rows from
`first`, and on the submodel whose coefficients begin at `start`. `effects` holds the positions of
each row's random intercepts, which count negatively where `sign` is below 0.

Every inner loop runs over neighbouring rows with unsigned indices and no array views, which is
what LLVM needs to vectorise it.
"""

from occuprior.arrays import Array
from occuprior.families.kernels.simd import inner


@inner
def multiply(
    out: Array,
    coefficients: Array,
    draw: int,
    start: int,
    design: Array,
    effects: Array,
    sign: Array,
    first: int,
    size: int,
) -> None:
    """Write the linear predictor to `out`."""
    terms = design.shape[0] - 1
    for i in range(size):
        out[i] = design[terms, first + i]
    for term in range(terms):
        coefficient = coefficients[draw, start + term]
        for i in range(size):
            out[i] += coefficient * design[term, first + i]
    for grouping in range(effects.shape[0]):
        for i in range(size):
            effect = coefficients[draw, effects[grouping, first + i]]
            out[i] += -effect if sign[first + i] < 0 else effect


@inner
def pull_back(
    slope: Array,
    gradient: Array,
    draw: int,
    start: int,
    design: Array,
    effects: Array,
    sign: Array,
    first: int,
    size: int,
) -> None:
    """Add to the gradient, given the derivative with respect to each row's linear predictor."""
    for term in range(design.shape[0] - 1):
        total = 0.0
        for i in range(size):
            total += slope[i] * design[term, first + i]
        gradient[draw, start + term] += total
    for grouping in range(effects.shape[0]):
        for i in range(size):
            signed = -slope[i] if sign[first + i] < 0 else slope[i]
            gradient[draw, effects[grouping, first + i]] += signed
