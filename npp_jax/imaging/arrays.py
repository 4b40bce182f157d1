"""Conversion of the caller's images and masks to NumPy arrays."""

import sys

import numpy as np
from numpy.typing import ArrayLike

# The Pillow modes whose samples are gray or RGB values, followed by any straight alpha.
_DIRECT_MODES = ("L", "LA", "RGB", "RGBA", "F", "I", "I;16", "I;16L", "I;16B", "I;16N")


def convert_to_array(image: ArrayLike, keep_cmyk: bool = False) -> np.ndarray:
    """Return `image` as an array in native byte order, without copying if it already is one.

    A Pillow image becomes gray or RGB, with alpha if it has transparency. If `keep_cmyk` is true,
    a CMYK image keeps its four channels.
    """
    pillow = sys.modules.get("PIL.Image")  # A caller who has a Pillow image has imported it.
    if pillow is None or not isinstance(image, pillow.Image):
        array = np.asarray(image)
        return array.astype(array.dtype.newbyteorder("="), copy=False)
    mode = image.mode
    if mode in ("1", "L", "La"):
        mode = "LA" if image.has_transparency_data else "L"
    elif mode == "RGB" or not (mode in _DIRECT_MODES or (keep_cmyk and mode == "CMYK")):
        mode = "RGBA" if image.has_transparency_data else "RGB"
    array = convert_to_array(np.asarray(image if mode == image.mode else image.convert(mode)))
    if mode == "I":  # Pillow holds the samples of some 16-bit files in 32 bits.
        for dtype in (np.uint16, np.int16):
            if np.array_equal(narrowed := array.astype(dtype), array):
                return narrowed
    return array
