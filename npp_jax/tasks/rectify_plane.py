"""Rectification: show one flat surface of a photo square-on."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from npp_jax.config import FAST, Config
from npp_jax.geometry.homography import compute_magnifications, make_similarity, transform_points
from npp_jax.imaging.input_image import restore_input_shape
from npp_jax.imaging.masks import find_boundary_points, find_bounding_box, sample_mask_points
from npp_jax.imaging.perspective import warp_image, warp_mask
from npp_jax.pipeline.plane import estimate_plane
from npp_jax.pipeline.request import make_request, select_valid_pixels
from npp_jax.types import Progress

_MAX_MAGNIFICATION = 6.0  # Closer to the horizon, a pixel covers too much of the plane.
_MIN_PIXEL_LIMIT = 2048**2  # A result has at most this many pixels, or as many as the input.
_MAX_SIDE = 16383  # The limit of WebP.


class Rectification(NamedTuple):
    """A surface seen square-on."""

    image: np.ndarray  # (h, w, ...) in the input's dtype and channels; 0 beyond the photo's edges.
    region: np.ndarray  # (h, w) bool: the pixels that show the selected surface.
    homography: np.ndarray  # (3, 3): from the (x, y) of the input to those of `image`.
    method: str  # "corners", "lattice", "vanishing points", or "none" if `image` is only cropped.
    focal_length: float | None  # In input pixels: the estimate that sets the proportions.

    def summary(self) -> str:
        """Describe the result in one phrase."""
        size = f"{self.image.shape[1]} x {self.image.shape[0]} pixels"
        if self.method == "none":
            return f"no plane found, so not rectified (specify corners); {size}"
        return f"plane from {self.method}; {size}"


def _find_plane_bounds(homography: np.ndarray, region: np.ndarray) -> np.ndarray:
    """Return the (2, 2) minimum and maximum, on the plane, of the resolved part of `region`."""
    points = np.vstack([sample_mask_points(region, 20000), find_boundary_points(region)])
    points = points[compute_magnifications(homography, points) <= _MAX_MAGNIFICATION]
    positions = transform_points(homography, points)
    return np.array([positions.min(0) - 0.5, positions.max(0) + 0.5])


def rectify_plane(
    image: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    corners: ArrayLike | None = None,
    has_alpha: bool | None = None,
    config: Config = FAST,
    seed: int = 0,
    progress: Progress | None = None,
) -> Rectification:
    """Show a flat surface square-on, level and in true proportions.

    The nearest part of the surface keeps its resolution, and the part near the horizon is cut off.
    The proportions assume that `image` is not cropped off center.

    Args:
        image: (H, W) or (H, W, C), as uint8, uint16 or floats.
        mask: (H, W), true on the surface. The result spans it. By default, the result spans the
            rectangle of `corners`, or else the whole image.
        corners: (4, 2) x and y of consecutive corners of any rectangle on the surface. By default,
            the plane is found from straight lines or from a repeating pattern.
        has_alpha: As in `complete`, like `config` and `progress`.
        seed: Has no effect, since the result is deterministic.

    Raises:
        InputError: An argument is invalid, or `mask` selects too few pixels.

    >>> corners = [[20, 10], [100, 10], [100, 50], [20, 50]]
    >>> rectify_plane(np.zeros((60, 120)), corners=corners).image.shape
    (40, 80)
    """
    request = make_request(image, {"has_alpha": has_alpha, "progress": progress})
    request.progress("finding the plane", 0)
    plane = estimate_plane(request.image, mask, corners, config, needs_chart=False)
    pixels, region = request.image.pixels, select_valid_pixels(request.image, mask)
    if plane.method == "none":
        box = find_bounding_box(region)
        translation = make_similarity(1, np.array([box[1].start, box[0].start]))
        cropped = restore_input_shape(pixels[box].copy(), image)
        return Rectification(cropped, region[box], translation, plane.method, None)

    request.progress("resampling", 0.7)
    if mask is None and corners is not None:
        positions = transform_points(plane.homography, np.asarray(corners, float))
        low, high = positions.min(0), positions.max(0)
    else:
        low, high = _find_plane_bounds(plane.homography, region)
    extent = high - low
    pixel_limit = max(region.size, _MIN_PIXEL_LIMIT)
    scale = min(1, np.sqrt(pixel_limit / extent.prod()), _MAX_SIDE / extent.max())
    width, height = np.maximum(np.rint(scale * extent), 1).astype(int).tolist()
    origin = (low + high) / 2 - (np.array([width, height]) - 1) / (2 * scale)
    homography = make_similarity(scale, origin) @ plane.homography
    rectified = warp_image(pixels, homography, (height, width), request.image.has_alpha)
    return Rectification(
        restore_input_shape(rectified, image),
        warp_mask(region, homography, (height, width)),
        homography,
        plane.method,
        plane.focal_length,
    )
