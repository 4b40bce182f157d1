"""The atlas: all that warps may copy, stacked in one image so that every warp is sampled alike."""

from typing import NamedTuple

import numpy as np

from npp_jax.imaging.filters import inpaint_pull_push
from npp_jax.imaging.masks import compute_interior_distance
from npp_jax.inpainting.features import extract_match_features


class Atlas(NamedTuple):
    """The (H, W) image and, below it, the renderings of K - 1 patterns."""

    colors: np.ndarray  # (K H, W, C), extended smoothly over the pixels that may not be copied.
    features: np.ndarray  # (K H, W, F)
    clearance: np.ndarray  # (K H, W): the distance to the nearest pixel that may not be copied.

    def append_page(self, page: "Atlas") -> "Atlas":
        """Return this atlas with `page` below it."""
        return Atlas(*map(np.concatenate, zip(self, page, strict=True)))


def make_page(
    colors: np.ndarray, known: np.ndarray, source: np.ndarray, contrast: float, cell_size: int
) -> Atlas:
    """Return the atlas of one image, with valid `known` and copyable `source` pixels."""
    features = extract_match_features(colors, known, contrast, cell_size)
    return Atlas(inpaint_pull_push(colors, source), features, compute_interior_distance(source))
