"""The fused log likelihood and its gradient, for many coefficient vectors at once.

Every inner loop runs over neighbouring sites with unsigned indices and no array views, which
is what LLVM needs to vectorise it.
"""

from typing import NamedTuple

import numpy as np
from numba import njit, uint64

from occuprior.errors import OccupriorError
from occuprior.likelihood.simd import OPTIONS, compiled, decay, log
from occuprior.threads import split

type Array = np.ndarray


class Packed(NamedTuple):
    """Distinct sites in blocks. A block's visits are stored by visit, then by site.

    Design matrices are transposed, with the offset as their last row. Detection rows are
    multiplied by `visit_sign`, +1 for a detection and −1 for a miss, so that every visit
    contributes log σ(logit). Padding has a count of zero.
    """

    blocks: np.ndarray  # first site, sites, first visit, visits per site, has counts above 1
    site_design: np.ndarray
    site_effects: np.ndarray  # positions of each site's random intercepts among the coefficients
    site_count: np.ndarray
    site_detected: np.ndarray
    visit_design: np.ndarray
    visit_effects: np.ndarray
    visit_count: np.ndarray
    visit_sign: np.ndarray


_inner = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False, **OPTIONS)


@_inner
def _logits(out: Array, coefs: Array, draw: int, design: Array, first: int, size: int) -> None:
    """Multiply out the design. The random intercepts are left to the caller."""
    terms = design.shape[0] - 1
    for i in range(size):
        out[i] = design[terms, first + i]
    for term in range(terms):
        coef = coefs[draw, term]
        for i in range(size):
            out[i] += coef * design[term, first + i]


@_inner
def _add_effects(
    out: Array, coefs: Array, draw: int, effects: Array, sign: Array, first: int, size: int
) -> None:
    for grouping in range(effects.shape[0]):
        for i in range(size):
            effect = coefs[draw, effects[grouping, first + i]]
            out[i] += -effect if sign[first + i] < 0 else effect


@_inner
def _pull_back(
    gradient: Array,
    draw: int,
    slope: Array,
    design: Array,
    effects: Array,
    sign: Array,
    first: int,
    size: int,
) -> None:
    """Add to the gradient, given the derivative with respect to each logit."""
    for term in range(design.shape[0] - 1):
        total = 0.0
        for i in range(size):
            total += slope[i] * design[term, first + i]
        gradient[draw, term] += total
    for grouping in range(effects.shape[0]):
        for i in range(size):
            signed = -slope[i] if sign[first + i] < 0 else slope[i]
            gradient[draw, effects[grouping, first + i]] += signed


@_inner
def _histories(
    linear: Array,
    product: Array,
    logits: Array,
    tails: Array,
    count: Array,
    first: int,
    width: int,
    depth: int,
    counted: bool,
) -> None:
    """Write log P(history | occupied) as `linear − log(product)`, which spares a log per visit."""
    for i in range(uint64(depth) * width):
        tails[i] = decay(logits[i])
    for i in range(width):
        linear[i] = 0.0
        product[i] = 1.0
    for visit in range(depth):
        row = uint64(visit) * width
        for i in range(width):
            logit, n = logits[row + i], count[first + row + i]
            linear[i] += n * (0.0 if logit > 0 else logit)
        if counted:
            for i in range(width):
                linear[i] -= count[first + row + i] * log(1 + tails[row + i])
        else:
            for i in range(width):
                product[i] *= 1 + count[first + row + i] * tails[row + i]
        if visit % 256 == 255:  # the product may double at each visit
            for i in range(width):
                linear[i] -= log(product[i])
                product[i] = 1.0


@_inner
def _sites(
    linear: Array, product: Array, logits: Array, detected: Array, first: int, width: int
) -> None:
    """Sum the state out. The arrays become log L, P(z = 1 | history) and d log L / d logit ψ."""
    for i in range(width):
        logit, scale, seen = logits[i], product[i], detected[first + i] > 0
        tail = decay(logit)
        odds = logit + linear[i]
        odds_tail = decay(odds)
        # Both terms of the likelihood, over the larger of their exponential parts.
        occupied = 1.0 if seen | (odds > 0) else odds_tail
        empty = 0.0 if seen else (odds_tail * scale if odds > 0 else scale)
        if seen | (odds > 0):
            larger = linear[i] + (0.0 if logit > 0 else logit)
        else:
            larger = -logit if logit > 0 else 0.0
        linear[i] = larger + log((occupied + empty) / (scale * (1 + tail)))
        product[i] = occupied / (occupied + empty)
        logits[i] = product[i] - (1.0 if logit > 0 else tail) / (1 + tail)


@compiled
def accumulate(
    occupancy: Array,
    detection: Array,
    total: Array,
    occupancy_gradient: Array,
    detection_gradient: Array,
    by_site: Array,
    blocks: Array,
    site_design: Array,
    site_effects: Array,
    site_count: Array,
    site_detected: Array,
    visit_design: Array,
    visit_effects: Array,
    visit_count: Array,
    visit_sign: Array,
) -> None:
    """Add each draw's log likelihood to `total`. Outputs of size zero are not computed."""
    differentiate = occupancy_gradient.size + detection_gradient.size > 0
    widest = largest = 0
    for block in range(len(blocks)):
        widest = max(widest, blocks[block, 1])
        largest = max(largest, blocks[block, 1] * blocks[block, 3])
    psi, linear, product = np.empty(widest), np.empty(widest), np.empty(widest)
    p, tails = np.empty(largest), np.empty(largest)
    for block in range(len(blocks)):
        site, width = uint64(blocks[block, 0]), uint64(blocks[block, 1])
        visit, depth = uint64(blocks[block, 2]), blocks[block, 3]
        cells, counted = uint64(depth) * width, blocks[block, 4] > 0
        for draw in range(len(total)):
            _logits(psi, occupancy, draw, site_design, site, width)
            _add_effects(psi, occupancy, draw, site_effects, site_count, site, width)
            _logits(p, detection, draw, visit_design, visit, cells)
            _add_effects(p, detection, draw, visit_effects, visit_sign, visit, cells)
            _histories(linear, product, p, tails, visit_count, visit, width, depth, counted)
            _sites(linear, product, psi, site_detected, site, width)
            subtotal = 0.0
            for i in range(width):
                subtotal += site_count[site + i] * linear[i]
            total[draw] += subtotal
            if by_site.size:
                for i in range(width):
                    by_site[draw, 0, site + i] = linear[i]
                    by_site[draw, 1, site + i] = product[i]
            if not differentiate:
                continue
            for i in range(width):
                psi[i] *= site_count[site + i]
                product[i] *= site_count[site + i]
            for turn in range(depth):
                row = uint64(turn) * width
                for i in range(width):
                    tail, weight = tails[row + i], product[i] * visit_count[visit + row + i]
                    p[row + i] = weight * (tail if p[row + i] > 0 else 1.0) / (1 + tail)
            _pull_back(
                occupancy_gradient, draw, psi, site_design, site_effects, site_count, site, width
            )
            _pull_back(
                detection_gradient, draw, p, visit_design, visit_effects, visit_sign, visit, cells
            )


class Evaluation(NamedTuple):
    """The kernel's results, a row per draw."""

    total: Array
    occupancy_gradient: Array
    detection_gradient: Array
    by_site: Array  # (draw, [log L, P(z = 1 | history)], packed site)


def _check_coefficients(coefs: Array, draws: int, design: Array, effects: Array) -> None:
    """Refuse an array that the kernel would index out of bounds."""
    needed = int(effects.max()) + 1 if effects.size else len(design) - 1
    if coefs.ndim != 2 or len(coefs) != draws or coefs.shape[1] < needed:
        raise OccupriorError(
            f"The model needs {draws:,} draws of {needed:,} coefficients and effects, but they "
            f"have the shape {coefs.shape}. Use the draws with the model that they came from."
        )


def evaluate(
    packed: Packed, occupancy: Array, detection: Array, gradient: bool = False, sites: bool = False
) -> Evaluation:
    """Evaluate the likelihood at each row of coefficients, on all cores if that pays."""
    inputs = [np.require(coefs, float, ["C", "W"]) for coefs in (occupancy, detection)]
    draws = len(occupancy)
    _check_coefficients(inputs[0], draws, packed.site_design, packed.site_effects)
    _check_coefficients(inputs[1], draws, packed.visit_design, packed.visit_effects)
    out = Evaluation(
        np.zeros(draws),
        np.zeros((draws, occupancy.shape[1] * gradient)),
        np.zeros((draws, detection.shape[1] * gradient)),
        np.zeros((draws, 2 * sites, len(packed.site_count))),
    )
    seconds = 2e-9 * (1 + gradient) * draws * (len(packed.visit_count) + 3 * len(packed.site_count))
    split(lambda part: accumulate(*(a[part] for a in (*inputs, *out)), *packed), draws, seconds)
    return out
