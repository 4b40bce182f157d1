"""Interpretation of an image as a mask: which channel marks the selection, and at what level.

A coverage map is (H, W) uint8: 0 on the background, and 255 where the mark is strongest.
"""

import functools
import math

import cv2
import numpy as np
from numpy.typing import ArrayLike

from npp_jax.errors import InputError
from npp_jax.imaging.arrays import convert_to_array

_MIN_COVERAGE = 5  # 2%. An object that is blended in more weakly does not tint a fill.
_MAX_RINGING = 110  # Coverage above this is never a compression artifact.
_RINGING_PEAK_RATIO = 4  # The peak of JPEG ringing, over the 90th percentile of its oscillation.
_RINGING_WIDTH = 8  # In pixels from an edge: one JPEG block.
_MAX_SMALL_LABEL = 32  # An integer mask with no larger value holds labels, not intensities.
_COLOR_TOLERANCE = 40  # Of 255: the deviation of a flat color under lossy compression.
_SAMPLE_COUNT = 512 * 512  # Content is classified on a subsampled grid of about this size.
_MAX_STRAY_TRANSPARENCY = 0.05  # The mean transparency of a mask whose color marks the selection.
# Limits on the fraction of pixels that differ from a neighbor. Between them, a layer is ambiguous.
_MAX_PAINT_VARIATION, _MIN_PHOTO_VARIATION = 0.08, 0.15
_MAX_STROKE_BORDER_FRACTION = 0.8  # Paint on more of the image border may be a solid fill.


def binarize_mask(mask: ArrayLike, *, invert: bool = False) -> np.ndarray:
    """Convert an (H, W) or (H, W, C) numeric array, or a Pillow image, to a boolean (H, W) mask.

    White, painted or nonzero pixels are selected, including a feathered edge. If alpha (the last of
    2 or 4 channels) varies, the strokes of a layer or the erased part of a photo are selected.

    Args:
        mask: The mask in any of those encodings.
        invert: Select the background instead. A feathered edge is selected in both cases, and so
            is dark paint on white, which counts as black.

    Raises:
        InputError: The shape or dtype is unsupported, a value is not finite, `mask` is a color
            photo, or its content does not determine which side of its alpha is selected.

    >>> binarize_mask([[0, 1], [2, 0]]).tolist()
    [[False, True], [True, False]]
    >>> binarize_mask([[1, 40, 200, 255]]).tolist()
    [[False, True, True, True]]
    >>> binarize_mask([[1, 40, 200, 255]], invert=True).tolist()
    [[True, True, True, False]]
    """
    values = _validate_mask_array(mask)
    if values.shape[2] in (2, 4):
        alpha, values = values[..., -1], values[..., :-1]
        if not alpha.any():  # A fully transparent layer selects nothing, whatever its color.
            return np.full(alpha.shape, invert)
        if alpha.min() < 0.9 * alpha.max():  # A smaller variation is an editor's rounding error.
            opacity = _scale_to_uint8(alpha, alpha.min(), alpha.max())
            selects_opaque = _choose_alpha_polarity(values, alpha, opacity)
            if selects_opaque is not None:
                return _threshold_coverage(opacity if selects_opaque != invert else ~opacity)

    brightness = _compute_channel_maximum(values)
    if values.shape[2] == 3 and values.dtype.kind != "b":
        sample = _sample_colors(values)
        if _is_color_photo(sample):
            raise InputError(
                "expected a mask, such as white on black, but this is a color photo; "
                "to use a photo as a mask, erase the part to select"
            )
        if _has_white_background(sample):
            coverage = _compute_channel_maximum(~_scale_to_uint8(values, 0, brightness.max()))
            coverage = _scale_to_uint8(coverage, coverage.min(), coverage.max())
            is_dark = np.median(brightness[coverage > 127]) <= brightness.max() / 2
            return _threshold_coverage(~coverage if invert and not is_dark else coverage)
    return _threshold_brightness(brightness, invert)


def _validate_mask_array(mask: ArrayLike) -> np.ndarray:
    """Return `mask` as a finite numeric (H, W, C) array, or raise InputError."""
    array = convert_to_array(mask)
    values = array[..., None] if array.ndim == 2 else array
    if values.ndim != 3 or values.shape[2] > 4 or values.size == 0:
        raise InputError(
            f"mask must have shape (height, width) or (height, width, 1 to 4), not {array.shape}"
        )
    if values.dtype.kind not in "biuf":
        raise InputError(f"mask dtype must be numeric or boolean, not {values.dtype}")
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise InputError("mask contains NaN or infinite values")
    return values


def _choose_alpha_polarity(
    color: np.ndarray, alpha: np.ndarray, opacity: np.ndarray
) -> bool | None:
    """Return whether the opaque side is selected, or None if `color` marks the selection.

    Args:
        color: (H, W, C) color channels.
        alpha: (H, W) alpha channel.
        opacity: `alpha` as a coverage map.

    Raises:
        InputError: The content fits both strokes on a layer and an erased copy.
    """
    sample, solid = _sample_colors(color), _subsample_grid(opacity) > 230
    if not solid.any():  # The strokes are thinner than the sampling interval.
        return True
    visible, varying = sample[solid], _find_varying_pixels(sample, solid)[solid]
    is_mostly_opaque, is_flat = opacity.mean() > 127, varying.mean() <= _MAX_PAINT_VARIATION
    # The color of premultiplied paint varies as much as its opacity.
    color_range = np.ptp(np.percentile(visible, (1, 99), axis=0), axis=0).max()
    is_uniform = color_range <= 4 + np.ptp(np.percentile(_subsample_grid(opacity)[solid], (1, 99)))

    is_stray = 1 - alpha.mean() / alpha.max() <= _MAX_STRAY_TRANSPARENCY
    if is_stray and _has_flat_background(visible, varying):
        # A graphic with a solid erased area looks like a detailed mask with stray transparency.
        is_erased = _remove_peaks(np.uint8(alpha <= alpha.max() / 2))
        if is_flat or is_erased.mean() < _MAX_STRAY_TRANSPARENCY / 10:
            return None
        raise _make_ambiguity_error("it has both paint on black or white and an erased area")
    if not is_uniform and varying.mean() >= _MIN_PHOTO_VARIATION:
        return False
    is_gray = np.ptp(visible, axis=-1).max() < _COLOR_TOLERANCE  # Strokes differ in hue, if at all.
    if not is_uniform and (is_mostly_opaque or is_gray or not is_flat):
        raise _make_ambiguity_error("its opaque part may be either strokes or an erased image")
    border = np.concatenate([opacity[0], opacity[-1], opacity[:, 0], opacity[:, -1]])
    if is_mostly_opaque and np.mean(border > 127) > _MAX_STROKE_BORDER_FRACTION:
        raise _make_ambiguity_error(
            "flat color surrounds a transparent area, so either may be the selection"
        )
    return True


def _has_flat_background(colors: np.ndarray, varying: np.ndarray) -> bool:
    """Return whether (N, C) `colors` are marks on black or white that is mostly not `varying`."""
    is_black = colors.max(-1) < _COLOR_TOLERANCE
    is_white = colors.min(-1) > 255 - _COLOR_TOLERANCE
    if is_black.all() or is_white.all():
        return False
    is_background = is_black | is_white
    if varying.mean() > _MAX_PAINT_VARIATION and is_background.mean() < 0.5:
        return False  # A photo with clipped shadows or highlights.
    return bool(is_background.any() and varying[is_background].mean() < 0.5)


def _make_ambiguity_error(cause: str) -> InputError:
    return InputError(f"the mask is ambiguous: {cause}; save it as white on black, without alpha")


def _is_color_photo(sample: np.ndarray) -> bool:
    """Return whether (h, w, 3) `sample` has detail that paint on a background does not explain."""
    if np.mean(np.ptp(sample, axis=-1) > _COLOR_TOLERANCE // 4) < 0.05:
        return False
    varying = _find_varying_pixels(sample, np.ones(sample.shape[:2], bool))
    offsets = ~sample if _has_white_background(sample) else sample
    coverage = _compute_channel_maximum(offsets)
    is_painted = coverage > _COLOR_TOLERANCE
    if np.mean(~is_painted & ~varying) < 0.02:  # There is no flat background.
        return bool(varying.mean() > 2 * _MIN_PHOTO_VARIATION)
    # Feathering scales a paint's offset from the background, but keeps its direction.
    direction = offsets[is_painted].sum(0, float)
    direction /= max(np.linalg.norm(direction), 1)
    residual = np.linalg.norm(offsets - (offsets @ direction)[..., None] * direction, axis=-1)
    # Away from its edge, paint has no texture.
    kernel = np.ones((2 * _RINGING_WIDTH + 1,) * 2, np.uint8)
    is_interior = cv2.erode(is_painted.view(np.uint8), kernel) > 0
    has_peak = coverage - _remove_peaks(coverage) > 1
    is_textured = is_interior & (has_peak | (varying & (residual > _COLOR_TOLERANCE / 4)))
    if is_interior.mean() > 0.1 and is_textured.sum() > 0.3 * is_interior.sum():
        return True
    is_detail = varying & is_painted & (residual > _COLOR_TOLERANCE / 2)
    return bool(is_detail.sum() > max(0.1 * is_detail.size, 0.3 * is_painted.sum()))


def _has_white_background(sample: np.ndarray) -> bool:
    """Return whether (h, w, 3) `sample` has colored paint, and more white than black."""
    low, high = sample.min(-1), sample.max(-1)
    white_count = np.count_nonzero(low > 255 - _COLOR_TOLERANCE)
    is_colored = (high - low > _COLOR_TOLERANCE).any()
    return bool(is_colored and white_count > np.count_nonzero(high < _COLOR_TOLERANCE))


def _threshold_brightness(brightness: np.ndarray, invert: bool) -> np.ndarray:
    """Select the pixels of (H, W) `brightness` above its background, or below its peak."""
    if brightness.dtype.kind == "b":
        return brightness != invert
    low, high = float(brightness.min()), float(brightness.max())
    if low < 0 and (high <= 0 or low < -high / 2):  # 1 on a background of -1, or -1 on 0.
        return (brightness > 0 if high > 0 else brightness < 0) != invert
    if high == 0 or low > high / 2:
        return np.full(brightness.shape, (high > 0) != invert)
    low = max(low, 0)
    if brightness.dtype.kind != "f" and high <= _MAX_SMALL_LABEL:
        return (brightness > low) != invert
    if low == 0 and _has_faint_labels(_subsample_grid(brightness), high):
        return (brightness > 0) != invert
    coverage = _scale_to_uint8(brightness, low, high)
    return _threshold_coverage(~coverage if invert else coverage)


def _has_faint_labels(sample: np.ndarray, peak: float) -> bool:
    """Return whether the values of (h, w) `sample` far below `peak` form flat regions on zero."""
    is_faint = (sample > 0) & (sample <= peak * _MIN_COVERAGE / 255)
    if not 0 < np.count_nonzero(is_faint) < 4 * np.count_nonzero(sample == 0):  # A background of 1.
        return False
    varying = _find_varying_pixels(sample[..., None], sample > 0)
    return bool(varying[(sample > 0) & (sample < peak)].mean() < _MIN_PHOTO_VARIATION)


def _threshold_coverage(coverage: np.ndarray) -> np.ndarray:
    """Select the pixels whose `coverage` is material and exceeds the compression noise.

    A feathered edge is monotonic, so a morphological opening preserves it. Ringing oscillates, so
    the opening removes it, and the difference measures its amplitude.
    """
    # Noise and ringing undershoot a gray background, so its level is the mode, not the minimum.
    histogram = np.bincount(_subsample_grid(coverage).ravel())[:_MAX_RINGING]
    if histogram.max() > 10 * histogram[0]:
        coverage = np.maximum(coverage, level := np.uint8(histogram.argmax())) - level
    selected = coverage > _MAX_RINGING
    if not (is_weak := (coverage > _MIN_COVERAGE) & ~selected).any():
        return selected
    opened = _remove_peaks(coverage)
    peak_heights = coverage[is_weak] - opened[is_weak]
    noise = _RINGING_PEAK_RATIO * np.quantile(peak_heights, 0.9)
    return selected | (opened > max(noise, _MIN_COVERAGE))


def _remove_peaks(coverage: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(coverage, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))


def _find_varying_pixels(sample: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Return where (h, w, C) `sample` differs from a `valid` neighbor below or to the right."""
    varying = np.zeros(valid.shape, bool)
    varying[:-1] = (sample[:-1] != sample[1:]).any(-1) & valid[1:]
    varying[:, :-1] |= (sample[:, :-1] != sample[:, 1:]).any(-1) & valid[:, 1:]
    return varying


def _compute_channel_maximum(color: np.ndarray) -> np.ndarray:
    # `color.max(-1)` is many times slower, because the last axis is short.
    return functools.reduce(np.maximum, np.moveaxis(color, -1, 0))


def _subsample_grid(array: np.ndarray) -> np.ndarray:
    stride = max(math.isqrt(array.shape[0] * array.shape[1] // _SAMPLE_COUNT), 1)
    return array[::stride, ::stride]


def _sample_colors(color: np.ndarray) -> np.ndarray:
    """Subsample (H, W, C) `color` as uint8. Other dtypes are scaled so that their peak is 255."""
    sample = _subsample_grid(color)
    return sample if sample.dtype == np.uint8 else _scale_to_uint8(sample, 0, sample.max() or 1)


def _scale_to_uint8(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Map the range from `low` to `high` linearly to 0 to 255, and clip the rest."""
    if values.dtype == np.uint8 and (low, high) == (0, 255):
        return np.ascontiguousarray(values)
    scaled = values.astype(np.float32, order="C")
    scaled -= float(low)
    scaled *= 255 / (float(high) - float(low))
    return scaled.clip(0, 255, out=scaled).round(out=scaled).astype(np.uint8)
