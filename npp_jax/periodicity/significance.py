"""The test of periodicity: does a chart predict more than it would on an aperiodic image?

The search fits a lattice, a plane and a warp, so it explains some held-out variance of any image.
The null model is that level of chance. It falls as one over the square root of the number of
repeats that support the chart, as the standard error of a correlation does.
"""

from typing import NamedTuple

import numpy as np

from npp_jax.geometry.chart import Chart, map_to_pattern, map_to_pixels
from npp_jax.imaging.filters import blur_gaussian
from npp_jax.imaging.resampling import sample_linear

_CHANCE_LEVEL = 0.5  # The explained variance that chance reaches with one repeat.
_MIN_EXPLAINED = 0.1  # Its limit for many repeats, since the support is selected on noisy blocks.
_MIN_PERIOD = 2.5  # Pixels. A shorter period is an artifact of resampling.
MIN_CONTRAST = 0.003  # With white at 1. Weaker detail is quantization and compression noise.
_MIN_CORRELATION = 0.03  # Grain on a smooth gradient has none between repeats.
_SAMPLE_COUNT = 16384
_ONE_WAY_SHIFTS = np.array([1, 0.38, 0.62, 0.81, 1.27])  # In periods: one, then fractions.


class Evidence(NamedTuple):
    """Statistics of the pixels that a chart predicts, each weighted by its explained variance."""

    explained: float
    repeat_count: float
    period: float  # The median length of the shorter displacement, in pixels.
    contrast: float  # The root mean square of the detail of the image.
    correlation: float  # Of that detail with itself, one period away.

    @property
    def significance(self) -> float:
        """The explained variance over its level under the null model. Above 1, the test passes."""
        is_visible = self.contrast >= MIN_CONTRAST and self.correlation >= _MIN_CORRELATION
        if self.repeat_count < 1 or self.period < _MIN_PERIOD or not is_visible:
            return 0.0
        return self.explained / (_MIN_EXPLAINED + _CHANCE_LEVEL / np.sqrt(self.repeat_count))


def _count_lines(uv: np.ndarray, detail: np.ndarray, v_frequency: float) -> float:
    """Count the lines along u among (N, 2) samples `uv`, with their (N,) `detail`."""
    low, high = np.quantile(uv, [0.02, 0.98], 0)
    rows = ((uv[:, 1].clip(low[1], high[1]) - low[1]) / v_frequency).clip(0, 4096).astype(int)
    sums, counts = (
        blur_gaussian(np.bincount(rows, values)[None], 1.0)[0].astype(float)
        for values in (detail, None)
    )
    profile = sums / (counts + 3)
    # The effective number of rows that have the energy, times the frequency of the profile.
    row_count = (profile @ profile) ** 2 / (np.sum(profile**4) + 1e-60)
    frequency = np.linalg.norm(np.diff(profile)) / (np.linalg.norm(profile) + 1e-30) / (2 * np.pi)
    return float(row_count * frequency)


def _measure_correlations(
    chart: Chart, points: np.ndarray, image: np.ndarray, shifts: np.ndarray
) -> np.ndarray:
    """Correlate `image` at (N, 2) `points` with itself at each of `shifts` along u, both ways."""
    steps = np.multiply.outer(np.concatenate([shifts, -shifts]), [1, 0])[:, None]
    repeats = np.nan_to_num(map_to_pixels(chart, map_to_pattern(chart, points) + steps), nan=-9)
    actual = image[points[:, 1], points[:, 0]]
    covariances = sample_linear(image, repeats.clip(-9, 3e4), 0) @ actual
    return covariances.reshape(2, -1).mean(0) / (actual @ actual + 1e-30)


def _count_one_way_repeats(
    chart: Chart, points: np.ndarray, detail: np.ndarray, v_frequency: float
) -> float:
    """Count the repeats of a one-way chart among (N, 2) `points` of the image `detail`.

    A straight edge matches at every shift along itself, so the periods along u count only for the
    correlation that is absent between whole periods. For the rest, the lines count: stripes have
    many, and a scene in layers has a few.
    """
    uv = map_to_pattern(chart, points).astype(float)
    whole, *fractional = _measure_correlations(chart, points[:2048], detail, _ONE_WAY_SHIFTS)
    periodic_share = np.clip(1 - np.mean(fractional) / max(whole, _MIN_CORRELATION), 0, 1)
    u_limits = np.quantile(uv[:, 0], [0.02, 0.98])
    period_count = np.ptp(u_limits)
    line_count = _count_lines(uv, detail[points[:, 1], points[:, 0]].astype(float), v_frequency)
    return float(periodic_share**2 * period_count + (line_count / 3) ** 2)


def measure_evidence(chart: Chart, scores: np.ndarray, detail: np.ndarray) -> Evidence:
    """Measure the support of `chart`.

    Args:
        chart: The chart to test.
        scores: (H, W) held-out explained variance; at most 0 on the pixels to ignore.
        detail: (H, W) high-pass filtered image.
    """
    cumulative = np.cumsum(np.maximum(scores, 0), dtype=float)
    if cumulative[-1] <= 0:
        return Evidence(0.0, 0.0, 0.0, 0.0, 0.0)
    # Golden-ratio quantiles, because evenly spaced ones would alias with the rows of the image.
    quantiles = (np.arange(1, _SAMPLE_COUNT + 1) * (np.sqrt(5) - 1) / 2) % 1
    y, x = np.unravel_index(np.searchsorted(cumulative, quantiles * cumulative[-1]), scores.shape)
    explained = float(scores[y, x].mean())
    area = cumulative[-1] / explained
    points, samples = np.stack([x, y], -1), detail[y, x].astype(float)
    stencil = map_to_pattern(chart, points[:1024] + np.array([[0, 0], [1, 0], [0, 1]])[:, None])
    jacobian = np.moveaxis(stencil[1:] - stencil[0], 0, -1).astype(float)  # (N, uv, xy)
    frequencies = np.median(np.linalg.norm(jacobian, axis=-1), 0) + 1e-9
    period = 1 / frequencies[np.asarray(chart.repeats)].max()
    if chart.repeats[1]:
        repeat_count = area * np.median(np.abs(np.linalg.det(jacobian)))
    elif chart.folds:
        repeat_count = float(chart.folds)
    else:
        repeat_count = _count_one_way_repeats(chart, points, detail, frequencies[1])
    fine = detail - blur_gaussian(detail, 4.0)
    return Evidence(
        explained,
        float(repeat_count),
        float(period),
        float(samples.std()),
        float(_measure_correlations(chart, points[:4096], fine, np.ones(1))[0]),
    )
