"""Edits of a mask. Each returns the pixels that it would invert, and leaves the mask unchanged."""

from typing import Literal

import numpy as np

from npp_jax.files.documents.steps import Region
from npp_jax.imaging.masks import dilate_mask, find_bounding_box

type Mode = Literal["add", "subtract", "replace"]


def combine_region(mask: np.ndarray, region: Region, mode: Mode) -> Region:
    """Add `region` to `mask`, subtract it from `mask`, or replace `mask` by it."""
    box, covered = region
    if mode == "replace":
        toggled = mask.copy()
        toggled[box] ^= covered
        return Region.from_mask(toggled)
    toggled = covered & (~mask[box] if mode == "add" else mask[box])
    return Region.from_mask(toggled, box[0].start, box[1].start)


def grow_mask(mask: np.ndarray, radius: int) -> Region:
    """Dilate `mask` by a disk, or erode it if `radius` is negative. Image borders do not erode."""
    if not mask.any():
        return Region.from_mask(mask)
    box = find_bounding_box(mask, max(radius, 1))
    foreground = mask[box] if radius >= 0 else ~mask[box]
    toggled = dilate_mask(foreground, abs(radius)) ^ foreground
    return Region.from_mask(toggled, box[0].start, box[1].start)
