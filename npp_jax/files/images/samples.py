"""Conversions between the samples that files store and those that tasks see."""

import numpy as np

_SIGN_BIT = np.uint16(0x8000)
_MIN_NO_DATA_MAGNITUDE = 999  # Conventional no-data values are -999, -9999, -32768 and -3.4e38.
_OUTLIER_PERCENT = 1.0
_HEADROOM = 0.25  # How far the range may extend past the percentiles, as a fraction of their span.
_MAX_SAMPLED_PIXELS = 1_000_000


def get_full_scale(dtype: np.dtype) -> float:
    """Return the value of white, or of an opaque alpha."""
    return 1.0 if dtype.kind == "f" else np.iinfo(dtype).max


def convert_to_unsigned(samples: np.ndarray) -> np.ndarray:
    """Map int16 to uint16 by adding 32768.

    >>> convert_to_unsigned(np.int16([-32768, 0, 32767])).tolist()
    [0, 32768, 65535]
    """
    return samples.view(np.uint16) ^ _SIGN_BIT


def convert_to_signed(samples: np.ndarray) -> np.ndarray:
    """Invert `convert_to_unsigned`."""
    return (samples ^ _SIGN_BIT).view(np.int16)


def unpremultiply_alpha(pixels: np.ndarray) -> np.ndarray:
    """Divide the color of (..., C) `pixels` by their last channel, where it is positive."""
    alpha = pixels[..., -1:] / np.float32(get_full_scale(pixels.dtype))
    return _scale_color(pixels, 1 / np.where(alpha > 0, alpha, 1))


def premultiply_alpha(pixels: np.ndarray, original: np.ndarray | None) -> np.ndarray:
    """Multiply the color of (H, W, C) `pixels` by their last channel.

    Pixels that equal `unpremultiply_alpha(original)` are copied from `original`, because a round
    trip changes the last bit of a float, and loses any color that exceeds its alpha.
    """
    result = _scale_color(pixels, pixels[..., -1:] / np.float32(get_full_scale(pixels.dtype)))
    if original is not None and (original.shape, original.dtype) == (pixels.shape, pixels.dtype):
        bits = f"u{pixels.itemsize}"  # Compared as integers, so that NaN equals itself.
        is_unchanged = (unpremultiply_alpha(original).view(bits) == pixels.view(bits)).all(-1)
        np.copyto(result, original, where=is_unchanged[..., None])
    return result


def _scale_color(pixels: np.ndarray, factor: np.ndarray) -> np.ndarray:
    result = pixels.copy()
    with np.errstate(over="ignore", invalid="ignore"):
        color = pixels[..., :-1] * factor
    if pixels.dtype.kind != "f":
        np.minimum(np.rint(color, out=color), get_full_scale(pixels.dtype), out=color)
    result[..., :-1] = color
    return result


def encode_srgb(linear: np.ndarray) -> np.ndarray:
    """Apply the sRGB transfer function (IEC 61966-2-1) to floats from 0 to 1."""
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def decode_srgb(encoded: np.ndarray) -> np.ndarray:
    """Invert `encode_srgb`."""
    return np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)


def find_display_range(color: np.ndarray) -> tuple[float, float]:
    """Return the values of float (..., C) `color` to show as black and white.

    These are 0 and 1, widened to cover all values but no-data values and distant outliers.

    >>> find_display_range(np.float32([-9999] * 900 + [0.5, 3] * 100 + [5000, np.nan])[:, None])
    (0.0, 3.0)
    """
    pixels = color.reshape(-1, color.shape[-1])
    if len(pixels) > _MAX_SAMPLED_PIXELS:  # A regular stride could alias with the pattern.
        pixels = pixels[np.random.default_rng(0).integers(len(pixels), size=_MAX_SAMPLED_PIXELS)]
    values = pixels[np.isfinite(pixels).all(-1)]
    # A no-data value may cover any fraction of the image, so percentiles do not exclude it.
    for extreme in (values.min(initial=0), values.max(initial=0)):
        is_data = (values != extreme).any(-1)
        if abs(extreme) >= _MIN_NO_DATA_MAGNITUDE and is_data.any():
            values = values[is_data]
    if not values.size:
        return 0.0, 1.0
    percents = (_OUTLIER_PERCENT, 100 - _OUTLIER_PERCENT)
    low, high = np.percentile(values, percents, method="nearest").tolist()
    margin = _HEADROOM * (max(high, 1) - min(low, 0))
    black_level = float(values[values >= np.float64(low - margin)].min()) if low < 0 else 0.0
    white_level = float(values[values <= np.float64(high + margin)].max()) if high > 1 else 1.0
    return black_level, white_level
