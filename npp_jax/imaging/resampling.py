"""Resizing, sampling, and transforms between pixel grids.

Images are (H, W) or (H, W, C). Points are (..., 2) arrays of (x, y), with pixel centers at integer
coordinates.
"""

from typing import NamedTuple, Self

import cv2
import numpy as np

from npp_jax.types import Box

EPSILON = 1e-12
_MAX_REMAP_SIDE = 32766  # The limit of `cv2.remap`, for both the image and the points.
_KERNEL_RADIUS = 5  # Exceeds that of every OpenCV interpolation kernel.
_MAX_UNFILTERED_FACTOR = 1.5  # Up to this downscaling factor, two samples per pixel suffice.


class PixelTransform(NamedTuple):
    """The map from the pixel coordinates of a resized crop to those of its source image.

    >>> transform = PixelTransform.from_box(np.s_[10:30, 40:80], (5, 10))
    >>> transform.apply(np.zeros(2)).tolist()
    [41.5, 11.5]
    """

    scale: np.ndarray = np.ones(2)  # (x, y): source pixels per crop pixel.
    offset: np.ndarray = np.zeros(2)  # (x, y) of the first source pixel that the crop covers.

    @classmethod
    def from_shapes(cls, shape: tuple[int, ...], source_shape: tuple[int, ...]) -> Self:
        """Return the transform from a grid of `shape` to one of `source_shape` and equal extent."""
        return cls(np.divide(source_shape[1::-1], shape[1::-1]))

    @classmethod
    def from_box(cls, box: Box, shape: tuple[int, ...]) -> Self:
        """Return the transform from a grid of `shape` that covers `box` to the whole image."""
        start, stop = np.array([[box[1].start, box[0].start], [box[1].stop, box[0].stop]])
        return cls((stop - start) / shape[1::-1], start)

    @classmethod
    def to_unit_square(cls, shape: tuple[int, ...]) -> Self:
        """Return the transform from a grid of `shape` to [-1, 1] x [-1, 1]."""
        return cls(2 / np.array(shape[1::-1]), np.full(2, -0.5))

    @property
    def matrix(self) -> np.ndarray:
        """The (3, 3) homogeneous matrix."""
        return np.vstack([np.c_[np.diag(self.scale), self.apply(np.zeros(2))], [0, 0, 1]])

    def apply(self, points: np.ndarray) -> np.ndarray:
        """Transform (..., 2) points. float32 points stay float32."""
        scale, offset = (np.asarray(part, np.result_type(points, np.float32)) for part in self)
        return (points + 0.5) * scale + (offset - 0.5)

    def invert(self) -> Self:
        """Return the transform in the opposite direction."""
        return type(self)(1 / self.scale, -self.offset / self.scale)


def restore_channel_axis(result: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Give `result` the channel axis of `image`, which OpenCV drops when its length is 1."""
    return result.reshape(result.shape[:2] + image.shape[2:])


def broadcast_weight(weight: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Return the (H, W) `weight` in a shape that broadcasts against `image`."""
    return weight[..., None] if image.ndim == 3 else weight


def _shrink_long_axis(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """If one axis grows to `shape` and the other shrinks, resize only the latter, by averaging.

    OpenCV averages only if neither axis grows, so a strip would alias.
    """
    factors = array.shape[0] / shape[0], array.shape[1] / shape[1]
    if min(factors) >= 1 or max(factors) <= _MAX_UNFILTERED_FACTOR:
        return array
    return resize_array(array, tuple(map(min, array.shape[:2], shape[:2])), cv2.INTER_AREA)


def resize_array(array: np.ndarray, shape: tuple[int, ...], interpolation: int) -> np.ndarray:
    """Resize an array to `shape` with an OpenCV `interpolation` mode, keeping its dtype."""
    if array.ndim == 3 and array.shape[2] > 4:  # INTER_AREA accepts at most four channels.
        parts = np.split(array, [4], -1)
        return np.dstack([resize_array(part, shape, interpolation) for part in parts])
    if interpolation == cv2.INTER_AREA:
        array = _shrink_long_axis(array, shape)
    return restore_channel_axis(cv2.resize(array, shape[1::-1], interpolation=interpolation), array)


def resize_image(image: np.ndarray, shape: tuple[int, ...], cubic: bool = False) -> np.ndarray:
    """Resize to `shape` as float32: by area averaging where it shrinks, else by interpolation."""
    upsampling = cv2.INTER_CUBIC if cubic else cv2.INTER_LINEAR
    image = _shrink_long_axis(np.asarray(image, np.float32), shape)
    is_smaller = shape[0] * shape[1] < image.shape[0] * image.shape[1]
    return resize_array(image, shape, cv2.INTER_AREA if is_smaller else upsampling)


def resize_masked(
    image: np.ndarray, weight: np.ndarray, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the resized image and the resized (H, W) `weight`. Zero-weight pixels are ignored."""
    weight = weight.astype(np.float32)
    coverage = resize_image(weight, shape)
    weighted_sum = resize_image(image * broadcast_weight(weight, image), shape)
    return weighted_sum / (broadcast_weight(coverage, image) + EPSILON), coverage


def sample_image(
    image: np.ndarray,
    points: np.ndarray,
    method: int = cv2.INTER_CUBIC,
    outside: float | None = None,
) -> np.ndarray:
    """Interpolate `image` at (h, w, 2) points, with the OpenCV interpolation mode `method`.

    Points out of bounds get the value `outside` or, if that is None, the nearest border pixel.
    """
    points = np.ascontiguousarray(points, np.float32)
    if max(points.shape[:2]) > _MAX_REMAP_SIDE:
        axis = int(np.argmax(points.shape[:2]))
        parts = np.array_split(points, 2, axis)
        return np.concatenate([sample_image(image, part, method, outside) for part in parts], axis)
    if max(image.shape[:2]) > _MAX_REMAP_SIDE:
        return _sample_halves(image, points, method, outside)
    border = cv2.BORDER_REPLICATE if outside is None else cv2.BORDER_CONSTANT
    samples = cv2.remap(image, points, None, method, None, border, outside or 0)  # type: ignore[call-overload]
    return restore_channel_axis(samples, image)


def _sample_halves(
    image: np.ndarray, points: np.ndarray, method: int, outside: float | None
) -> np.ndarray:
    """Implement `sample_image` on two overlapping halves of the longer axis of `image`."""
    axis = int(np.argmax(image.shape[:2]))
    middle = image.shape[axis] // 2
    first = np.split(image, [middle + _KERNEL_RADIUS], axis)[0]
    second = np.split(image, [middle - _KERNEL_RADIUS], axis)[1]
    second_origin = (middle - _KERNEL_RADIUS) * np.eye(2, dtype=np.float32)[1 - axis]
    return np.where(
        broadcast_weight(points[..., 1 - axis] < middle, image),
        sample_image(first, points, method, outside),
        sample_image(second, points - second_origin, method, outside),
    )


def sample_linear(
    image: np.ndarray, points: np.ndarray, outside: float | None = None
) -> np.ndarray:
    """Call `sample_image` with bilinear interpolation, on an image with any number of channels."""
    return sample_image(image, points, cv2.INTER_LINEAR, outside)


def make_pixel_grid(shape: tuple[int, ...]) -> np.ndarray:
    """Return the (H, W, 2) float32 coordinates of every pixel."""
    x, y = np.arange(shape[1], dtype=np.float32), np.arange(shape[0], dtype=np.float32)
    return np.stack(np.meshgrid(x, y), -1)


def make_unit_grid(size: int) -> np.ndarray:
    """Return the (size, size, 2) pixel centers of a square that spans [-1, 1]."""
    return PixelTransform.to_unit_square((size, size)).apply(make_pixel_grid((size, size)))


def pad_to_multiple(array: np.ndarray, multiple: int) -> np.ndarray:
    """Zero-pad the bottom and right of an image until each side is divisible by `multiple`."""
    padding = [(0, -side % multiple) for side in array.shape[:2]]
    return np.pad(array, padding + [(0, 0)] * (array.ndim - 2))
