"""Collapse duplicate visits and sites, and lay the rest out for the single-season kernel."""

from typing import NamedTuple

import numpy as np

from occuprior.arrays import Array, number_rows
from occuprior.design import ModelData
from occuprior.families.kernels.base import Packed
from occuprior.families.kernels.packing import (
    coefficient_ends,
    effect_positions,
    scatter,
    transposed_design,
    varying_columns,
)

_BLOCK_CELLS = 1536  # visits in a block, so that its logits stay in the first-level cache


class Blocks(NamedTuple):
    """Distinct sites in blocks. A block's visits are stored by visit, then by site.

    Detection rows are multiplied by `visit_sign`, +1 for a detection and −1 for a miss, so that
    every visit contributes log σ(logit). Padding has a count of zero.
    """

    ends: Array
    site_count: Array
    blocks: Array  # first site, sites, first visit, visits per site, has counts above 1
    site_design: Array
    site_effects: Array
    site_detected: Array
    visit_design: Array
    visit_effects: Array
    visit_count: Array
    visit_sign: Array


def _blocks(depths: Array) -> Array:
    """Cut sites, sorted by falling number of visits, into blocks."""
    blocks, site, visit = [], 0, 0
    while site < len(depths):
        depth = int(depths[site])
        width = min(max(_BLOCK_CELLS // depth // 16, 1) * 16, 256)
        width = min(width, -((site - len(depths)) // 4) * 4)
        blocks.append((site, width, visit, depth, 0))
        site, visit = site + width, visit + width * depth
    return np.array(blocks, np.int64)


def pack(data: ModelData) -> Packed:
    """Lay out the data of a single-season model."""
    data.check_alignment()
    sites, site_of = len(data.sites), data.visit_site
    kind = number_rows([*varying_columns(data, "detection"), data.y], len(data.y))
    kinds = int(kind.max()) + 1
    kept, count = np.arange(len(kind)), np.ones(len(kind))
    if kinds < len(kind):
        _, first, repeats = np.unique(site_of * kinds + kind, return_index=True, return_counts=True)
        # A counted visit costs twice a single one, so a few repeats are not worth merging.
        if len(first) < 0.6 * len(kind):
            kept, count = first, repeats.astype(float)
    site_of = site_of[kept]
    depth = np.bincount(site_of, minlength=sites)
    turn = np.arange(len(kept)) - (np.cumsum(depth) - depth)[site_of]

    pattern = number_rows(varying_columns(data, "occupancy"), sites)
    if pattern.max() + 1 < sites:
        histories = np.zeros((depth.max(), sites), np.int64)
        histories[turn, site_of] = kind[kept] + kinds * count.astype(np.int64)
        pattern = number_rows([pattern, *histories], sites)
    example = np.unique(pattern, return_index=True)[1]
    order = np.argsort(-depth[example], kind="stable")
    example, place = example[order], np.argsort(order)[pattern]

    blocks = _blocks(depth[example])
    first_site, width, first_visit, block_depth, _ = blocks.T
    site_room, visit_room = width.sum(), width @ block_depth
    used = example[place[site_of]] == site_of
    lane = place[site_of[used]]
    block = np.repeat(np.arange(len(blocks)), width)[lane]
    cell = first_visit[block] + turn[used] * width[block] + lane - first_site[block]
    blocks[block[count[used] > 1], 4] = 1

    def by_site(values: Array) -> Array:
        return scatter(values, example, np.arange(len(example)), site_room)

    def by_visit(values: Array) -> Array:
        return scatter(values, kept[used], cell, visit_room)

    sign = by_visit(2.0 * data.y - 1)
    arrays = Blocks(
        ends=coefficient_ends(data),
        site_count=np.bincount(place, minlength=site_room).astype(float),
        blocks=blocks,
        site_design=by_site(transposed_design(data, "occupancy")),
        site_effects=by_site(effect_positions(data, "occupancy")),
        site_detected=by_site(np.sign(np.bincount(data.visit_site, data.y, sites))),
        visit_design=by_visit(transposed_design(data, "detection")) * sign,
        visit_effects=by_visit(effect_positions(data, "detection")),
        visit_count=scatter(count, used, cell, visit_room),
        visit_sign=sign,
    )
    return Packed(arrays, place)
