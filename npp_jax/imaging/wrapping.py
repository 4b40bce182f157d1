"""Filters for images that wrap along one or both axes.

Images are float32 (H, W) or (H, W, C). `wrap_axes` says whether y wraps, and whether x does. An
axis that does not wrap is mirrored at its borders.
"""

from collections.abc import Callable

import cv2
import numpy as np
import scipy.sparse

from npp_jax.imaging.resampling import resize_image, restore_channel_axis

type WrapAxes = tuple[bool, bool]


def _pad_indices(length: int, radius: int, wraps: bool) -> np.ndarray:
    indices = np.arange(length)
    return np.pad(indices, radius, "wrap") if wraps else np.pad(indices, radius, "symmetric")


def pad_wrapped(image: np.ndarray, radius: int, wrap_axes: WrapAxes) -> np.ndarray:
    """Add `radius` pixels at each border of `image`.

    >>> pad_wrapped(np.array([[1, 2, 3]]), 1, (False, True)).tolist()
    [[3, 1, 2, 3, 1], [3, 1, 2, 3, 1], [3, 1, 2, 3, 1]]
    """
    for axis, wraps in enumerate(wrap_axes):
        image = image.take(_pad_indices(image.shape[axis], radius, wraps), axis)
    return image


def filter_wrapped(
    apply_filter: Callable[[np.ndarray], np.ndarray],
    image: np.ndarray,
    radius: int,
    wrap_axes: WrapAxes,
) -> np.ndarray:
    """Apply a filter that reads at most `radius` pixels, which is at least 1, in each direction."""
    filtered = apply_filter(pad_wrapped(image, radius, wrap_axes))
    return restore_channel_axis(filtered[radius:-radius, radius:-radius], image)


def blur_wrapped(image: np.ndarray, sigma: float, wrap_axes: WrapAxes) -> np.ndarray:
    """Apply a Gaussian blur. A large `sigma` runs at reduced resolution, which bounds the cost."""
    if sigma > 8:
        shape = tuple(int(np.ceil(side * 4 / sigma)) for side in image.shape[:2])
        blurred = blur_wrapped(resize_image(image, shape), 4, wrap_axes)
        return resize_wrapped(blurred, image.shape, wrap_axes)
    radius = int(3 * sigma) + 1
    size = (2 * radius + 1, 2 * radius + 1)
    return filter_wrapped(lambda x: cv2.GaussianBlur(x, size, sigma), image, radius, wrap_axes)


def _make_spline_matrix(length: int, source_length: int, wraps: bool) -> scipy.sparse.csr_array:
    """Return the (length, source_length) matrix that evaluates a cubic B-spline."""
    positions = (np.arange(length) + 0.5) * source_length / length - 0.5
    knots = np.floor(positions).astype(int)[:, None] + np.arange(-1, 3)
    offsets = knots - positions[:, None]
    distances = np.abs(offsets)
    weights = ((2 - distances) ** 3 - 4 * np.maximum(1 - distances, 0) ** 3) / 6
    columns = _pad_indices(source_length, 2, wraps)[knots + 2]
    entries = weights.ravel().astype(np.float32), (np.arange(length).repeat(4), columns.ravel())
    return scipy.sparse.csr_array(entries, (length, source_length))


def resize_wrapped(image: np.ndarray, shape: tuple[int, ...], wrap_axes: WrapAxes) -> np.ndarray:
    """Enlarge `image` to `shape` with a B-spline, so that its derivatives are smooth too.

    OpenCV's cubic kernel does not reproduce a ramp, which would leave a grid in a normal map.
    """
    if image.ndim == 3:
        return np.dstack(
            [resize_wrapped(plane, shape, wrap_axes) for plane in image.transpose(2, 0, 1)]
        )
    if image.shape == shape[:2]:
        return image
    rows, columns = map(_make_spline_matrix, shape, image.shape, wrap_axes)
    return rows @ (columns @ image.T).T


def compute_wrapped_gradient(image: np.ndarray, wrap_axes: WrapAxes) -> np.ndarray:
    """Return the (H, W, 2) central differences of an (H, W) image along x and y."""
    padded = pad_wrapped(image / 2, 1, wrap_axes)
    gradient_x = padded[1:-1, 2:] - padded[1:-1, :-2]
    gradient_y = padded[2:, 1:-1] - padded[:-2, 1:-1]
    return np.dstack([gradient_x, gradient_y])
