"""Collapse duplicate visits and sites, and lay the rest out for the kernel."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from occuprior.design import Design, ModelData, Rows
from occuprior.errors import OccupriorError
from occuprior.likelihood.kernel import Packed

_BLOCK_CELLS = 1536  # visits in a block, so that its logits stay in the first-level cache


def _label(columns: Iterable[np.ndarray], size: int) -> np.ndarray:
    """Number the distinct rows 0, 1, … in order of first appearance."""
    labels = np.zeros(size, np.int64)
    for column in columns:
        if (column == column[0]).all():
            continue
        codes, distinct = pd.factorize(column)
        if len(distinct) == size:
            return np.arange(size)
        labels, distinct = pd.factorize(labels * len(distinct) + codes)
        if len(distinct) == size:
            break
    return labels


def _columns(rows: Rows) -> list[np.ndarray]:
    return [*rows.values.T, rows.offset, *rows.groups.T]


def effect_positions(rows: Rows, levels: Iterable[int]) -> np.ndarray:
    """Index each row's random intercepts in the vector of coefficients followed by effects."""
    levels = list(levels)
    if rows.groups.shape[1] != len(levels) or ((rows.groups < 0) | (rows.groups >= levels)).any():
        raise OccupriorError(
            "The rows have a group for which the design has no random intercept. "
            "Carry a model to other data with model.with_survey(survey)."
        )
    starts = np.cumsum([rows.values.shape[1], *levels])[:-1]
    return rows.groups + starts


def _check_alignment(data: ModelData) -> None:
    """Refuse parts that do not belong together, since the kernel checks no index."""

    def fits(design: Design, rows: Rows, size: int) -> bool:
        shape = size, len(design.terms)
        return rows.values.shape == shape and len(rows.offset) == len(rows.groups) == size

    sites, visits = len(data.sites), len(data.y)
    steps = np.diff(data.visit_site, prepend=-1, append=sites)
    if not (
        fits(data.occupancy, data.occupancy_rows, sites)
        and fits(data.detection, data.detection_rows, visits)
        and len(data.visit_site) == visits
        and steps[0] == steps[-1] == 1
        and ((steps == 0) | (steps == 1)).all()
    ):
        raise OccupriorError(
            "The model's designs, sites and visits do not belong together. "
            "Make them with occuprior.design.prepare."
        )


def _spread(values: np.ndarray, source: np.ndarray, place: np.ndarray, size: int) -> np.ndarray:
    out = np.zeros((*values.shape[:-1], size), values.dtype)
    out[..., place] = values[..., source]
    return out


def _blocks(depths: np.ndarray) -> np.ndarray:
    """Cut sites, sorted by falling number of visits, into blocks."""
    blocks, site, visit = [], 0, 0
    while site < len(depths):
        depth = int(depths[site])
        width = min(max(_BLOCK_CELLS // depth // 16, 1) * 16, 256)
        width = min(width, -((site - len(depths)) // 4) * 4)
        blocks.append((site, width, visit, depth, 0))
        site, visit = site + width, visit + width * depth
    return np.array(blocks, np.int64)


def pack(data: ModelData) -> tuple[Packed, np.ndarray]:
    """Return the packed survey, and the place in it of each of `data.sites`."""
    _check_alignment(data)
    sites, site_of = len(data.sites), data.visit_site
    kind = _label([*_columns(data.detection_rows), data.y], len(data.y))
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

    pattern = _label(_columns(data.occupancy_rows), sites)
    if pattern.max() + 1 < sites:
        histories = np.zeros((depth.max(), sites), np.int64)
        histories[turn, site_of] = kind[kept] + kinds * count.astype(np.int64)
        pattern = _label([pattern, *histories], sites)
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

    def by_site(values: np.ndarray) -> np.ndarray:
        return _spread(values, example, np.arange(len(example)), site_room)

    def by_visit(values: np.ndarray) -> np.ndarray:
        return _spread(values, kept[used], cell, visit_room)

    def effects(rows: Rows, random: Iterable[tuple[str, ...]]) -> np.ndarray:
        return effect_positions(rows, map(len, random)).T.astype(np.uint32)

    occupancy, detection = data.occupancy_rows, data.detection_rows
    sign = by_visit(2.0 * data.y - 1)
    packed = Packed(
        blocks=blocks,
        site_design=by_site(np.vstack([occupancy.values.T, occupancy.offset])),
        site_effects=by_site(effects(occupancy, data.occupancy.random.values())),
        site_count=np.bincount(place, minlength=site_room).astype(float),
        site_detected=by_site(np.sign(np.bincount(data.visit_site, data.y, sites))),
        visit_design=by_visit(np.vstack([detection.values.T, detection.offset])) * sign,
        visit_effects=by_visit(effects(detection, data.detection.random.values())),
        visit_count=_spread(count, used, cell, visit_room),
        visit_sign=sign,
    )
    return packed, place
