"""Rendering a quilted layout at any size, from any image that is aligned with the input.

Points are (x, y), and `size` is the output's (width, height).
"""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
import scipy.fft

from npp_jax.imaging.filters import compute_squared_norm, inpaint_pull_push
from npp_jax.imaging.resampling import (
    EPSILON,
    PixelTransform,
    make_pixel_grid,
    resize_array,
    resize_masked,
    sample_image,
)

_BLEND_RADIUS = 9.0  # The decay length of the correction at a seam, in exemplar pixels.
_POINTS_PER_ROW = 4096
_STRIP_PIXEL_COUNT = 2**20
_STATISTICS_SAMPLE_COUNT = 50_000
_MAX_CONTRAST_GAIN = 1.3

# Maps (h, w, 2) exemplar points to (h, w, C) values.
type Sampler = Callable[[np.ndarray], np.ndarray]


class TextureLayout(NamedTuple):
    """The map from texture pixels to exemplar pixels, and from those to image pixels."""

    source_coordinates: np.ndarray  # (H, W, 2): the exemplar point that each pixel copies.
    points: np.ndarray  # (h, w, 2): the image point of each exemplar pixel.
    lighting: np.ndarray  # (h, w, C): the exemplar's lighting, which colors are divided by.
    wrap: tuple[bool, bool]  # Whether the texture wraps vertically and horizontally.


def make_sampler(
    layout: TextureLayout, image: np.ndarray, valid: np.ndarray, size: tuple[int, int]
) -> Sampler:
    """Return a sampler of the (H, W, C) `image` that reads only the pixels in the mask `valid`.

    If a texture of `size` has a lower resolution, the image is downsampled to avoid aliasing.
    """
    pitch = np.median(np.linalg.norm(np.diff(layout.points[::4], axis=1), axis=-1))
    factor = pitch * layout.source_coordinates.shape[1] / size[0]
    shape = valid.shape if factor < 1.3 else tuple(max(round(n / factor), 2) for n in valid.shape)
    values, coverage = resize_masked(np.where(valid[..., None], image, 0), valid, shape)
    # Inpaint the invalid pixels, because interpolation reads those next to valid ones.
    values = values if coverage.min() > 0 else inpaint_pull_push(values, coverage > 0)
    to_resized = PixelTransform.from_shapes(valid.shape, shape)

    def sample_values(points: np.ndarray) -> np.ndarray:
        return sample_image(
            values, to_resized.apply(sample_image(layout.points, points, cv2.INTER_LINEAR))
        )

    return sample_values


def divide_lighting(layout: TextureLayout, sampler: Sampler) -> Sampler:
    """Return a sampler that divides the colors of `sampler` by the exemplar's lighting."""
    return lambda points: sampler(points) / sample_image(layout.lighting, points, cv2.INTER_LINEAR)


def rotate_normals(
    layout: TextureLayout, sampler: Sampler, white_level: float, green_up: bool
) -> Sampler:
    """Return a sampler that rotates normals from the image's axes to the exemplar's.

    Args:
        sampler: Samples a normal map, which encodes -1 as 0 and 1 as `white_level`.
        green_up: Whether green points up (OpenGL) rather than down (DirectX).
    """
    d_row, d_column = np.gradient(layout.points, axis=(0, 1))
    # The cosine and sine of the rotation nearest to the local Jacobian.
    rotation = np.dstack([d_column[..., 0] + d_row[..., 1], d_column[..., 1] - d_row[..., 0]])
    rotation /= np.linalg.norm(rotation, axis=-1, keepdims=True) + EPSILON

    def sample_normals(points: np.ndarray) -> np.ndarray:
        values, (cos, sin) = sampler(points), np.moveaxis(sample_image(rotation, points), -1, 0)
        x, y = values[..., 0] - white_level / 2, values[..., 1] - white_level / 2
        sin = -sin if green_up else sin
        values[..., :2] = np.dstack([cos * x + sin * y, cos * y - sin * x]) + white_level / 2
        return values

    return sample_normals


def _sample_point_list(sampler: Sampler, points: np.ndarray) -> np.ndarray:
    """Return the (N, C) values at (N, 2) points, for any N."""
    values = sampler(np.resize(points, (len(points) // _POINTS_PER_ROW + 1, _POINTS_PER_ROW, 2)))
    return values.reshape(-1, values.shape[-1])[: len(points)]


def render_texture(layout: TextureLayout, sampler: Sampler, size: tuple[int, int]) -> np.ndarray:
    """Return the (height, width, C) texture, with its seams blended in the gradient domain.

    The gradient across a seam is set to the mean of the gradients in the two source patches. The
    correction solves a screened Poisson equation by FFT, so it is periodic along wrapping axes.
    """
    shape, layout_shape = size[::-1], layout.source_coordinates.shape[:2]
    to_layout = PixelTransform.from_shapes(shape, layout_shape)
    pixel_size = to_layout.scale.astype(np.float32)
    offsets = np.subtract(
        layout.source_coordinates, make_pixel_grid(layout_shape), dtype=np.float32
    )
    offsets = resize_array(offsets, shape, cv2.INTER_NEAREST_EXACT)
    points = to_layout.apply(make_pixel_grid(shape)) + offsets
    del offsets
    # Strips of rows bound the sampler's temporary arrays.
    strips = np.array_split(points, min(-(-shape[0] * shape[1] // _STRIP_PIXEL_COUNT), shape[0]))
    values = np.concatenate([sampler(strip) for strip in strips])

    divergence = np.zeros_like(values)
    for axis in (0, 1):
        step = pixel_size * np.eye(2, dtype=np.float32)[1 - axis]
        is_seam = compute_squared_norm(np.roll(points, -1, axis) - points - step) > 0.25
        np.moveaxis(is_seam, axis, 0)[-1] &= layout.wrap[axis]
        before = np.nonzero(is_seam)
        after = tuple((index + (n == axis)) % shape[n] for n, index in enumerate(before))
        # Extend each patch one pixel across the seam, and compare it with the other patch.
        mismatch = _sample_point_list(sampler, points[before] + step) - values[after]
        mismatch += values[before] - _sample_point_list(sampler, points[after] - step)
        divergence[before] -= mismatch / 2
        divergence[after] += mismatch / 2

    # Pad a non-wrapping axis, so that the correction decays before it reaches the opposite edge.
    fft_shape = [
        n if wraps else scipy.fft.next_fast_len(n + int(4 * _BLEND_RADIUS / pixel_size.min()), True)
        for n, wraps in zip(shape, layout.wrap, strict=True)
    ]
    frequency_y, frequency_x = np.fft.fftfreq(fft_shape[0])[:, None], np.fft.rfftfreq(fft_shape[1])
    laplacian = 4 * np.sin(np.pi * frequency_y) ** 2 + 4 * np.sin(np.pi * frequency_x) ** 2
    eigenvalues = (laplacian + pixel_size.prod() / _BLEND_RADIUS**2).astype(np.float32)
    for channel in range(values.shape[2]):
        spectrum = scipy.fft.rfft2(divergence[..., channel], fft_shape) / eigenvalues
        values[..., channel] += scipy.fft.irfft2(spectrum, fft_shape)[: shape[0], : shape[1]]
    return values


def match_exemplar_colors(
    texture: np.ndarray, layout: TextureLayout, sampler: Sampler, source: np.ndarray
) -> None:
    """Give `texture`, in place, the mean and the principal variances of the exemplar's colors.

    Patches cover the center of an exemplar more often than its border, and blending their seams
    lowers the contrast. A texture that is smaller than the (h, w) mask `source` cannot show all of
    the exemplar, so it is corrected in proportion to its area.
    """
    rng, pixels = np.random.default_rng(0), texture.reshape(-1, texture.shape[2])
    points = rng.choice(np.argwhere(source), _STATISTICS_SAMPLE_COUNT)[:, ::-1].astype(np.float32)
    target = _sample_point_list(sampler, points).astype(float)
    actual = rng.choice(pixels, _STATISTICS_SAMPLE_COUNT).astype(float)
    axes = np.linalg.eigh(np.atleast_2d(np.cov(target.T)))[1]
    target_std, actual_std = (target @ axes).std(0), (actual @ axes).std(0)
    gains = np.divide(target_std, actual_std, out=np.ones_like(actual_std), where=actual_std > 0)
    weight = min(layout.source_coordinates[..., 0].size / source.sum(), 1)
    matrix = axes * gains.clip(1 / _MAX_CONTRAST_GAIN, _MAX_CONTRAST_GAIN) ** weight @ axes.T
    mean = actual.mean(0)
    offset = mean + weight * (target.mean(0) - mean) - mean @ matrix
    for row in texture:
        row[:] = row @ matrix + offset
