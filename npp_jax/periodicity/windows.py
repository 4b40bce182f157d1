"""Search for patterns that cover part of an image: detect in a window, then extend outward."""

import numpy as np

from npp_jax.config import SearchConfig
from npp_jax.geometry.basis import normalize_aperiodic_axis
from npp_jax.geometry.chart import FEATURE_SIZE, Chart, reframe_chart
from npp_jax.imaging.filters import blur_gaussian, blur_masked, compute_squared_norm
from npp_jax.imaging.masks import find_bounding_box
from npp_jax.imaging.resampling import make_unit_grid
from npp_jax.periodicity.features import extract_features
from npp_jax.periodicity.hypotheses import ChartHypothesis, SearchContext
from npp_jax.periodicity.search import align_nonrigid, refine_candidates, search_coarse
from npp_jax.types import Box

_WINDOW_FRACTIONS = (0.4, 0.4, 0.33, 0.33, 0.33)  # Successive sides, relative to the image.
_MIN_UNEXPLAINED_WEIGHT = 0.15  # The search stops when less boundary weight is unexplained.
_MAX_FAILURES = 2


def _select_window(weight: np.ndarray, size: int) -> Box:
    """Return the square of `size` at the maximum of the blurred `weight`, kept in bounds."""
    center = np.unravel_index(blur_gaussian(weight, size / 4).argmax(), weight.shape)
    top, left = np.clip(
        np.subtract(center, size // 2), 0, np.subtract(weight.shape, size).clip(0)
    ).tolist()
    return np.s_[top : min(top + size, weight.shape[0]), left : min(left + size, weight.shape[1])]


def _extend_chart(chart: Chart, context: SearchContext, window: Box) -> ChartHypothesis:
    """Extend the chart of `window` to a frame that also contains the hole and a margin."""
    extent = np.zeros_like(context.hole)
    extent[window] = True
    extent[find_bounding_box(context.hole, int(0.15 * np.sqrt(extent.size)))] = True
    feature_map = extract_features(
        context.image, context.known, context.hole, find_bounding_box(extent)
    )
    frame = np.asarray(feature_map.frame)
    seed, radius = (chart.frame[0] - frame[0]) / frame[1], float((chart.frame[1] / frame[1]).mean())
    initial = normalize_aperiodic_axis(reframe_chart(chart, frame))
    window_weight = np.exp(
        -((compute_squared_norm(make_unit_grid(FEATURE_SIZE) - seed) / (1.2 * radius) ** 2) ** 2)
    )
    charts = [initial, align_nonrigid(initial, feature_map, seed, 0.7 * radius)]
    return context.refit_on_inliers(
        context.select_hypothesis(charts, feature_map, window_weight), feature_map
    )


def search_windows(
    hypotheses: list[ChartHypothesis],
    context: SearchContext,
    config: SearchConfig,
    max_count: int = 5,
) -> list[ChartHypothesis]:
    """Return `hypotheses`, then new ones from windows on the unexplained boundary of the hole."""
    hypotheses, failure_count = list(hypotheses), 0
    detail = context.image - blur_masked(context.image, context.known, 4)
    contrast = blur_masked(compute_squared_norm(detail), context.known, 8)
    priority = context.boundary_weights * (
        contrast > 0.05 * (contrast * context.boundary_weights).sum()
    )
    for fraction in _WINDOW_FRACTIONS[:max_count]:
        explained = context.combine_maps(hypotheses)
        weight = priority * (explained < 0.2)
        if weight.sum() < _MIN_UNEXPLAINED_WEIGHT or failure_count == _MAX_FAILURES:
            break
        window = _select_window(weight, max(int(fraction * np.sqrt(weight.size)), 8))
        priority[window] *= 0.2
        unexplained = context.known & (explained < 0.45)
        feature_map = extract_features(
            context.image, unexplained, np.zeros_like(unexplained), window
        )
        candidates = search_coarse(feature_map, config)
        if candidates[0].explained <= 0.7 * (1 - config.max_error):
            break  # The likeliest window shows no trace of a pattern.
        best = refine_candidates(candidates, feature_map)[0]
        if (
            best.validation.error <= config.max_error
            and context.compute_significance(context.make_hypothesis(best)) > 1
        ):
            hypotheses.append(_extend_chart(best.chart, context, window))
        else:
            failure_count += 1
    return hypotheses
