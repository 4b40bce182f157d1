"""Completion of the alpha channel from the alpha around the hole."""

from collections.abc import Sequence

import cv2
import numpy as np

from npp_jax.imaging.filters import blur_gaussian, inpaint_pull_push
from npp_jax.imaging.input_image import InputImage, cast_like
from npp_jax.imaging.masks import dilate_mask
from npp_jax.pipeline.crop import expand_box, offset_box, split_components

_OPAQUE_FRACTION = 0.98  # Of the largest alpha near the hole.
_EDGE_SIGMA = 0.6  # Antialiasing of the edge of a cut-out, in pixels.


def fill_alpha(outputs: Sequence[InputImage], hole: np.ndarray) -> None:
    """Write the alpha of the (H, W) `hole` into each of `outputs`, without reading it there."""
    alpha, white_level = outputs[0].pixels[..., -1], outputs[0].white_level
    for group_box, group_mask in split_components(hole):
        values = np.array(white_level)
        boundary = dilate_mask(group_mask, 1) & ~hole[group_box]
        if (alpha[group_box][boundary] != white_level).any():
            box = expand_box(group_box, max(group_mask.shape) // 2, hole.shape)
            box_alpha = alpha[box]
            known = ~hole[box] & np.isfinite(box_alpha)
            estimate = _interpolate_alpha(np.where(known, box_alpha, 0) / white_level, known)
            values = estimate[offset_box(group_box, box, -1)][group_mask] * white_level
            values = cast_like(np.array([0, white_level], alpha.dtype), values)
        for output in outputs:
            output.pixels[..., -1][group_box][group_mask] = values


def _interpolate_alpha(alpha: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Interpolate (h, w) `alpha` in [0, 1], with a sharp edge between opaque and transparent.

    A transparent region that would lie mostly in the hole is erased content, and becomes opaque.
    """
    alpha = alpha.astype(np.float32)

    def extend_region(selected: np.ndarray, known: np.ndarray) -> np.ndarray:
        return inpaint_pull_push(selected.astype(np.float32), known) > 0.5

    translucent = extend_region(alpha <= _OPAQUE_FRACTION * alpha.max(), known)
    labels = np.asarray(cv2.connectedComponents(translucent.view(np.uint8))[1], np.int32)
    is_mostly_hidden = np.bincount(labels.ravel(), np.where(known, -1, 1).ravel()) > 0
    erased = translucent & is_mostly_hidden[labels]
    alpha[erased], known = 1, known | erased

    transparent = known & (alpha <= alpha.max() / 2)
    high, low = (inpaint_pull_push(alpha, mask) for mask in (known & ~transparent, transparent))
    return high + blur_gaussian(extend_region(transparent, known), _EDGE_SIGMA) * (low - high)
