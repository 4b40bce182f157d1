"""A working crop resampled square-on, in which the pattern search needs no perspective."""

from typing import NamedTuple

import numpy as np

from npp_jax.geometry.homography import compute_magnifications, make_similarity, transform_points
from npp_jax.imaging.filters import inpaint_pull_push
from npp_jax.imaging.masks import sample_mask_points
from npp_jax.imaging.perspective import warp_image, warp_mask
from npp_jax.imaging.resampling import make_pixel_grid
from npp_jax.pipeline.crop import WorkingCrop

_MAX_PIXEL_COUNT = 800 * 800
_MAX_MAGNIFICATION = 1.8  # Over the median of the region. More distant pixels lack the detail.
_MAX_ASPECT = 6  # The search resamples a view to a square, so a longer one is cut.
_MIN_PIXEL_COUNT = 1024


class PlaneView(NamedTuple):
    """The well-resolved part of a crop's source, seen square-on."""

    crop: WorkingCrop  # The view. Its box is its own extent.
    homography: np.ndarray  # (3, 3): from the pixels of the original crop to those of the view.
    pitch: float  # The median side of a pixel of the view, in pixels of the original crop.


def make_plane_view(crop: WorkingCrop, homography: np.ndarray) -> PlaneView | None:
    """Resample `crop` by a (3, 3) map of input-image pixels. Return None if too little remains."""
    homography = homography @ crop.transform.matrix
    points = sample_mask_points(crop.source, 4000)
    magnifications = compute_magnifications(homography, points)
    median = float(np.median(magnifications))
    positions = transform_points(homography, points[magnifications <= _MAX_MAGNIFICATION * median])
    low, high = positions.min(0) - 4 * median, positions.max(0) + 4 * median
    extent = np.minimum(high - low, _MAX_ASPECT * (high - low).min())
    low = np.maximum(np.minimum(np.median(positions, 0) - extent / 2, high - extent), low)
    scale = min(1 / median, np.sqrt(_MAX_PIXEL_COUNT / extent.prod()))
    homography = make_similarity(scale, low) @ homography
    width, height = np.ceil(extent * scale).astype(int).tolist()

    magnifications = compute_magnifications(homography, make_pixel_grid(crop.source.shape))
    resolved = crop.source & (magnifications <= _MAX_MAGNIFICATION * median * scale)
    source = warp_mask(resolved, homography, (height, width))
    if np.count_nonzero(source) < _MIN_PIXEL_COUNT:
        return None
    filled = inpaint_pull_push(crop.image, crop.known)
    image = warp_image(filled, homography, (height, width)) * source[..., None]
    view = WorkingCrop(np.s_[0:height, 0:width], image, source, source, source, crop.white_level)
    return PlaneView(view, homography, float(1 / (median * scale)))
