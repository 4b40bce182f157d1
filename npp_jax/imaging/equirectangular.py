"""Projection between a level equirectangular panorama and a top-down view of its floor.

Floor coordinates are (x, y) in camera heights, with the origin below the camera. The azimuth is
measured clockwise from -y, and the polar angle from the zenith.
"""

from typing import NamedTuple

import cv2
import numpy as np

from npp_jax.errors import InputError
from npp_jax.imaging.blending import feather_mask
from npp_jax.imaging.input_image import InputImage, cast_like
from npp_jax.imaging.resampling import (
    PixelTransform,
    make_pixel_grid,
    make_unit_grid,
    resize_image,
    sample_image,
)

_VIEW_RADIUS = 3.5  # Half the side of the view, in camera heights.
_VIEW_SHAPE = (700, 700)


class FloorProjection(NamedTuple):
    """A panorama, and the sampling grid of the top-down view of its floor."""

    panorama: InputImage
    points: np.ndarray  # (N, N, 2): the panorama (x, y) of each pixel of the supersampled view.

    def project_to_view(self, values: np.ndarray) -> np.ndarray:
        """Project (H, W) or (H, W, C) `values` from the panorama to the view."""
        supersampled = cv2.remap(
            values.astype(np.float32), self.points, None, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP
        )  # type: ignore[call-overload]
        return resize_image(supersampled, _VIEW_SHAPE)

    @property
    def view_image(self) -> InputImage:
        """The view as a float image, with NaN where the panorama has no valid pixel."""
        valid = self.panorama.find_valid_pixels()
        view = np.atleast_3d(
            self.project_to_view(np.where(valid[..., None], self.panorama.color, 0))
        )
        view[self.project_to_view(valid) < 0.999] = np.nan
        return InputImage(view / np.float32(self.panorama.white_level), has_alpha=False)

    def paste_view(
        self, view: np.ndarray, view_mask: np.ndarray, editable_mask: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Add the difference between an edited view and the original view to the panorama.

        Args:
            view: The edited pixels of the view.
            view_mask: The pixels of the view that were edited.
            editable_mask: (H, W) panorama pixels that may change, or None for all of them.

        Returns:
            A copy of the panorama's pixels with the edit, and the (H, W) mask of the edit.
        """
        top, view_points = self._map_to_view()
        weight = feather_mask(view_mask, 4)
        changed = np.zeros(self.panorama.pixels.shape[:2], bool)
        changed[top:] = sample_image(weight, view_points, cv2.INTER_LINEAR, outside=0) > 0
        changed &= self.panorama.find_valid_pixels() & (editable_mask is None or editable_mask)

        difference = np.nan_to_num(view - self.view_image.pixels) * weight[..., None]
        result = self.panorama._replace(pixels=self.panorama.pixels.copy())
        if len(original := result.color[changed]):
            offsets = sample_image(difference.astype(np.float32), view_points, outside=0)
            result.color[changed] = cast_like(
                original, original + offsets[changed[top:]] * self.panorama.white_level
            )
        return result.pixels, changed

    def project_mask_to_panorama(self, view_mask: np.ndarray) -> np.ndarray:
        """Return the (H, W) mask of the panorama pixels that show `view_mask`."""
        mask = np.zeros(self.panorama.pixels.shape[:2], bool)
        if view_mask.any():
            top, points = self._map_to_view()
            mask[top:] = sample_image(view_mask.view(np.uint8), points, cv2.INTER_NEAREST, 0)
        return mask

    def _map_to_view(self) -> tuple[int, np.ndarray]:
        """Return the first row that the view covers, and the view points of the rows from it."""
        shape = self.panorama.pixels.shape[:2]
        # The rows above this one show floor beyond the corners of the view, or no floor.
        top = int(shape[0] * (0.5 + np.arctan(1 / (_VIEW_RADIUS * np.sqrt(2))) / np.pi))
        azimuth, polar = _make_angle_transform(shape).apply(make_pixel_grid(shape)[top:]).T
        direction = np.stack([np.sin(azimuth), -np.cos(azimuth)])
        unit_points = (-np.tan(polar) * direction).T / _VIEW_RADIUS
        return top, PixelTransform.to_unit_square(_VIEW_SHAPE).invert().apply(unit_points)


def make_floor_projection(panorama: InputImage) -> FloorProjection:
    """Return the projection of `panorama`. Raises InputError unless its aspect ratio is 2:1."""
    height, width = shape = panorama.pixels.shape[:2]
    if abs(width - 2 * height) > 0.01 * width:
        raise InputError(
            f"an equirectangular panorama must be twice as wide as high, not {width}x{height}"
        )
    # Supersample 4x, because below the camera the panorama is much finer than the view.
    x, y = np.moveaxis(make_unit_grid(4 * _VIEW_SHAPE[0]) * _VIEW_RADIUS, -1, 0)
    azimuth, polar = np.arctan2(x, -y) % (2 * np.pi), np.arctan2(np.hypot(x, y), -1)
    points = _make_angle_transform(shape).invert().apply(np.dstack([azimuth, polar]))
    # Only the azimuth wraps, so keep y inside the panorama.
    return FloorProjection(
        panorama, np.dstack([points[..., 0], points[..., 1].clip(0, height - 1)])
    )


def _make_angle_transform(shape: tuple[int, ...]) -> PixelTransform:
    """Return the transform from panorama pixels to (azimuth, polar angle) in radians."""
    return PixelTransform(np.array([2 * np.pi, np.pi]) / shape[::-1], np.full(2, 0.5))
