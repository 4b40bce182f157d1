"""Thin holes, such as cables, scratches and dust: filled at full resolution, block by block.

There is no pattern search and no fit, so the cost is proportional to the masked area. Masks are
boolean (H, W).
"""

import itertools
import math
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from npp_jax.imaging.input_image import cast_like
from npp_jax.imaging.masks import compute_distance_map, dilate_mask, find_bounding_box
from npp_jax.inpainting.local_matching import inpaint_block
from npp_jax.pipeline.crop import (
    MIN_KNOWN_PIXELS,
    clip_outliers,
    embed_mask,
    expand_box,
    offset_box,
    split_components,
)
from npp_jax.types import Box, Progress

_MAX_RADIUS = 24  # The largest disk that fits in a thin hole has at most this radius in pixels,
_MAX_RELATIVE_RADIUS = 0.008  # and at most this fraction of the square root of the image's area.
_MIN_BRANCH_LENGTH = 8  # In radii. A shorter thin branch of a thick hole is filled with that hole.
_BLOCK_SIZE = 40
_CONTEXT_WIDTH = 8
_SEARCH_RADIUS = 72
_MIN_SOURCE_FRACTION = 0.25  # Of a search window. With less, the block is left unfilled.


def find_thin_blocks(hole: np.ndarray) -> list[tuple[Box, np.ndarray]]:
    """Cover the thin parts of `hole` with disjoint blocks, each a box and a mask of its shape."""
    radius = min(_MAX_RADIUS, _MAX_RELATIVE_RADIUS * math.sqrt(hole.size))
    blocks: list[tuple[Box, np.ndarray]] = []
    for group_box, group_mask in split_components(hole):
        thin = _select_thin_parts(group_mask, radius)
        for part_box, part_mask in _iterate_parts(thin):
            blocks += _split_into_blocks(offset_box(part_box, group_box), part_mask)
    return blocks


def fill_thin_blocks(
    blocks: Sequence[tuple[Box, np.ndarray]],
    outputs: Sequence[np.ndarray],
    known: np.ndarray,
    source: np.ndarray,
    seed: int,
    progress: Progress,
) -> list[tuple[Box, np.ndarray, float]]:
    """Fill each of `blocks` that has enough source pixels nearby.

    Args:
        blocks: The result of `find_thin_blocks`.
        outputs: (H, W, C) color channels of each variant. They are modified in place.
        known: The valid pixels of `outputs`. The filled pixels are added in place, so that each
            block continues its predecessors.
        source: The known pixels that may be copied. It must not share memory with `known`.
        seed: Decides between matches of similar cost.
        progress: Receives the fraction of the blocks that are done.

    Returns:
        The box, mask and confidence of each filled block.
    """
    rng, filled_blocks = np.random.default_rng(seed), []
    for index, (box, mask) in enumerate(blocks):
        progress("filling thin holes", index / len(blocks))
        template_box = expand_box(box, _CONTEXT_WIDTH, known.shape)
        window_box = expand_box(template_box, _SEARCH_RADIUS, known.shape)
        window_known, window_source = known[window_box], source[window_box]
        min_source_count = max(_MIN_SOURCE_FRACTION * window_source.size, MIN_KNOWN_PIXELS)
        if np.count_nonzero(window_source) < min_source_count or not known[template_box].any():
            continue
        pixels = outputs[0][window_box]
        window = pixels.astype(np.float32)
        window[~window_known] = 0
        target = embed_mask(mask, box, template_box)
        template_in_window = offset_box(template_box, window_box, -1)
        if pixels.dtype.kind == "f":
            template_known = window_known[template_in_window]
            context = window[template_in_window][template_known]
            window = clip_outliers(window, context)
            pixels = window[window_known].astype(pixels.dtype)  # The range for `cast_like`.
        fill = inpaint_block(
            window, window_known, window_source, template_in_window, target, rng, len(outputs)
        )
        for output, colors in zip(outputs, fill.colors, strict=True):
            output[box][mask] = cast_like(pixels, colors[target])
        known[box] |= mask
        filled_blocks.append((box, mask, fill.confidence))
    return filled_blocks


def _select_thin_parts(hole: np.ndarray, radius: float) -> np.ndarray:
    """Return `hole` without its morphological opening by `radius` and the short branches on it."""
    core = compute_distance_map(~hole) > radius
    if not core.any():
        return hole
    thick = hole & dilate_mask(core, math.ceil(2 * radius))
    thin = hole & ~thick
    _, components, stats, _ = cv2.connectedComponentsWithStats(thin.view(np.uint8))
    labels = np.asarray(components, np.int32)
    lengths = np.maximum(stats[:, cv2.CC_STAT_WIDTH], stats[:, cv2.CC_STAT_HEIGHT])
    is_attached = np.zeros(len(stats), bool)
    is_attached[labels[thin & dilate_mask(thick, 2)]] = True
    is_short = lengths < max(_MIN_BRANCH_LENGTH * radius, 2 * _BLOCK_SIZE)
    return thin & ~(is_attached & is_short)[labels]


def _iterate_parts(mask: np.ndarray) -> Iterator[tuple[Box, np.ndarray]]:
    """Yield the boxes and masks of the parts of `mask`, merging specks that are close together."""
    for box, part in split_components(mask, block_size=8):
        tight_box = find_bounding_box(part)
        yield offset_box(tight_box, box), part[tight_box]


def _split_into_blocks(box: Box, mask: np.ndarray) -> Iterator[tuple[Box, np.ndarray]]:
    """Cut `mask`, which covers `box`, into strips across its longer axis, and those into blocks.

    Each run of a strip is cut separately, so a cable is never split along its length.
    """

    def split_span(start: int, stop: int) -> Iterator[slice]:
        edges = np.linspace(start, stop, math.ceil((stop - start) / _BLOCK_SIZE) + 1).astype(int)
        return itertools.starmap(slice, itertools.pairwise(edges.tolist()))

    is_tall = mask.shape[0] > mask.shape[1]
    wide_mask = mask.T if is_tall else mask
    for columns in split_span(0, wide_mask.shape[1]):
        occupied_rows = np.flatnonzero(wide_mask[:, columns].any(1))
        runs = np.split(occupied_rows, np.flatnonzero(np.diff(occupied_rows) > _CONTEXT_WIDTH) + 1)
        for run in filter(len, runs):
            for rows in split_span(int(run[0]), int(run[-1]) + 1):
                block = (columns, rows) if is_tall else (rows, columns)
                if mask[block].any():
                    yield offset_box(block, box), mask[block]
