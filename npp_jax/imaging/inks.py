"""CMYK as light, without a color profile. Values are (..., 4) ink coverage from 0 to 1."""

import numpy as np

INK_COUNT = 4  # An image with this many color channels is CMYK.


def convert_inks_to_rgb(inks: np.ndarray) -> np.ndarray:
    """Return the (..., 3) fraction of the light that `inks` reflect."""
    return (1 - inks[..., :3]) * (1 - inks[..., 3:])


def brighten_inks(inks: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """Return the inks that reflect (..., 3) `gain` times the light. Black is removed first.

    >>> brighten_inks(np.array([0.5, 0.5, 0.5, 0.5]), np.array([1.5, 1.5, 3])).tolist()
    [0.5, 0.5, 0.0, 0.25]
    """
    unblackened = ((1 - inks[..., 3:]) * gain.min(-1, keepdims=True)).clip(1e-6, 1)
    colors = convert_inks_to_rgb(inks) * gain / unblackened
    return 1 - np.concatenate([np.minimum(colors, 1), unblackened], -1)
