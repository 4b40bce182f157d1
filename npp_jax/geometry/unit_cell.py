"""The mean cell: the average of all pixels that have the same phase in a pattern.

A cell is a periodic grid of bins, indexed [v, u]. Averaging is normalized convolution: accumulate
weighted values and weights in the bins, blur both, and divide.

`accumulate_cell` serves jitted code, where the bin count is static. `CellAverager` serves whole
images: its bin counts depend on the chart, so it runs in NumPy to avoid a compilation per image.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from npp_jax.geometry.chart import FEATURE_SIZE, Chart, map_to_pattern
from npp_jax.imaging.filters import make_gaussian_matrix
from npp_jax.imaging.resampling import EPSILON, make_pixel_grid, make_unit_grid
from npp_jax.types import Array

_MAX_BINS_PER_AXIS = 384


def compute_bin_index(uv: Array, bin_count: int) -> jax.Array:
    """Return the flat bin index of (..., 2) `uv`. `bin_count`, per axis, must be a power of 2."""
    index = compute_axis_bins(uv, bin_count)
    return index[..., 1] * bin_count + index[..., 0]


def compute_axis_bins(coordinate: Array, bin_count: int) -> jax.Array:
    """Return the bin of u or v along its own axis. `bin_count` must be a power of 2."""
    return jnp.floor(coordinate * bin_count).astype(int) & (bin_count - 1)


def sample_cell(cell: jax.Array, index: Array) -> jax.Array:
    """Return the values of one channel of a cell at the flat bin indices `index`."""
    return cell.ravel().at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def accumulate_bins(index: Array, values: Array, weight: Array, length: int) -> jax.Array:
    """Return (length, C + 1): per bin, the weighted sum of (..., C) `values`, then of weights."""
    rows = jnp.concatenate([values * weight[..., None], weight[..., None]], -1)
    sums = jnp.zeros((length, rows.shape[-1]))
    return sums.at[index.ravel()].add(rows.reshape(-1, rows.shape[-1]), mode="promise_in_bounds")


def _make_blur_matrices(size: int, sigma: Array) -> jax.Array:
    offset = (np.subtract.outer(np.arange(size), np.arange(size)) + size // 2) % size - size // 2
    return jnp.exp(-0.5 * (offset / jnp.maximum(sigma * size, 0.4)[:, None, None]) ** 2)


def blur_cell(cell: Array, sigma: Array) -> jax.Array:
    """Convolve a square (..., v, u, C) cell circularly with a Gaussian whose peak is 1.

    `sigma` is (2,): the standard deviations along u and v, in periods.
    """
    blur_u, blur_v = _make_blur_matrices(cell.shape[-2], sigma)
    return jnp.einsum("ij,...jkc,lk->...ilc", blur_v, cell, blur_u)


def accumulate_cell(
    index: Array, values: Sequence[Array], weight: Array, shape: tuple[int, ...], sigma: Array
) -> jax.Array:
    """Return the numerator and denominator of the mean cell, blurred as by `blur_cell`.

    Args:
        index: (...) flat indices into `shape`, as from `compute_bin_index`.
        values: (...) samples for each of C channels.
        weight: (...) sample weights.
        shape: (bins, bins), or (bins, N, bins) for N separate cells.
        sigma: As in `blur_cell`.

    Returns:
        (C + 1, *shape): weighted sums of `values`, then the sum of weights.
    """
    blur_u, blur_v = _make_blur_matrices(shape[-1], sigma)

    def accumulate_channel(samples: Array) -> jax.Array:
        sums = jnp.zeros(np.prod(shape)).at[index.ravel()]
        cell = sums.add(
            samples.ravel(), mode="promise_in_bounds", wrap_negative_indices=False
        ).reshape(shape[0], -1)
        return ((blur_v @ cell).reshape(-1, shape[-1]) @ blur_u).reshape(shape)

    return jnp.stack(
        [*(accumulate_channel(v * weight) for v in values), accumulate_channel(weight)]
    )


def compute_pattern_jacobian(chart: Chart, x: Array, y: Array) -> tuple[jax.Array, ...]:
    """Return u, v, du/dx, dv/dx, du/dy and dv/dy at the warped coordinates `x` and `y`.

    This is `project_to_pattern` with one array for each component, which the CPU vectorizes.
    """
    matrix = jnp.asarray(chart.homography)
    a, b, depth = (matrix[i, 0] * x + matrix[i, 1] * y + matrix[i, 2] for i in range(3))
    scale, is_visible = 1 / jnp.maximum(depth, 1e-3), depth > 1e-3
    a, b = a * scale, b * scale
    derivatives = [
        (matrix[i, axis] - value * is_visible * matrix[2, axis]) * scale
        for axis in (0, 1)
        for i, value in enumerate((a, b))
    ]

    def to_polar() -> tuple[jax.Array, ...]:
        radius, frequency = jnp.sqrt(a * a + b * b + 1e-12), chart.folds / (2 * np.pi)
        result = [jnp.arctan2(b, a) * frequency, radius]
        for da, db in (derivatives[:2], derivatives[2:]):
            result += [(a * db - b * da) * frequency / radius**2, (a * da + b * db) / radius]
        return tuple(result)

    return jax.lax.cond(chart.folds > 0, to_polar, lambda: (a, b, *derivatives))


def compute_pixel_footprint(chart: Chart) -> jax.Array:
    """Return the typical (2,) extent in u and v of one pixel of a full-size feature map."""
    _, duv_dx, duv_dy = jnp.stack(
        compute_pattern_jacobian(chart, *make_unit_grid(4).reshape(-1, 2).T)
    ).reshape(3, 2, -1)
    # The harmonic mean is robust to the singularity at a horizon or a center of rotation.
    return 2 / FEATURE_SIZE / (1 / (jnp.hypot(duv_dx, duv_dy) + 1e-9)).mean(-1)


class CellAverager:
    """Averages the pixels of an image that have the same chart and the same phase."""

    def __init__(self, charts: list[Chart], labels: np.ndarray) -> None:
        """Bin the pixels by their (H, W) index into `charts`. Other `labels` all share bin 0."""
        grid, self._bin_index = make_pixel_grid(labels.shape), np.zeros(labels.shape, int)
        self._cells: list[tuple[int, int, int]] = []  # First bin, height and width of each.
        self._bin_count = 1
        for label, chart in enumerate(charts):
            if not (region := labels == label).any():
                continue
            uv = map_to_pattern(chart, grid)
            footprint = np.median(np.hypot(*np.gradient(uv, axis=(0, 1)))[region][::7], 0)
            # About 1.5 bins per pixel.
            width, height = (1.5 / (footprint + 1e-6)).clip(4, _MAX_BINS_PER_AXIS).astype(int)
            u, v = (np.floor(uv[region] * (width, height)).astype(int) % (width, height)).T
            self._bin_index[region] = self._bin_count + v * width + u
            self._cells.append((self._bin_count, height, width))
            self._bin_count += height * width

    def average(self, values: np.ndarray, weight: np.ndarray, sigma: float = 0.6) -> np.ndarray:
        """Return the (H, W, C) mean cell of `values`, sampled at every pixel.

        Args:
            values: (H, W, C).
            weight: (H, W) weight of each pixel in the mean.
            sigma: Standard deviation of the blur of the cell, in pixels.
        """
        index = self._bin_index.ravel()
        weighted_values = values * weight[..., None]
        channels = [*np.moveaxis(weighted_values, -1, 0), weight]
        sums = np.array([np.bincount(index, c.ravel(), self._bin_count) for c in channels], "f4")
        global_mean = sums.sum(1, keepdims=True) / (weight.sum() + EPSILON)
        for start, height, width in self._cells:
            cell = sums[:, start : start + height * width]
            blur_v, blur_u = (make_gaussian_matrix(n, 1.5 * sigma, True) for n in (height, width))
            cell[:] = (blur_v @ cell.reshape(-1, height, width) @ blur_u).reshape(cell.shape)
        sums += 0.01 * global_mean  # A weak prior, which determines the mean of empty bins.
        return np.take(
            np.ascontiguousarray((sums[:-1] / (sums[-1] + EPSILON)).T), self._bin_index, 0
        )
