"""The range of an image whose dtype does not define one, and the outliers beyond that range."""

import numpy as np
from numpy.typing import ArrayLike

from npp_jax.imaging.input_image import InputImage
from npp_jax.pipeline.crop import clip_outliers
from npp_jax.pipeline.request import select_valid_pixels


def suppress_outliers(image: InputImage, mask: ArrayLike | None = None) -> InputImage:
    """Return a float `image` with its extreme values, such as one very bright spot, clipped.

    Only valid pixels within `mask` are read or changed. An integer image is returned as it is.
    """
    if image.pixels.dtype.kind != "f":
        return image
    valid = select_valid_pixels(image, mask)[..., None]
    values = np.where(valid, image.color, 0)
    clipped = clip_outliers(values, np.empty((0, values.shape[2])))
    if clipped is values:
        return image
    result = image._replace(pixels=image.pixels.copy())
    np.copyto(result.color, clipped, where=valid)
    return result


def measure_value_range(image: InputImage) -> tuple[float, float]:
    """Return black and white: those of an unsigned dtype, or 0 and 1 extended to all inliers."""
    if image.pixels.dtype.kind == "u":
        return 0.0, image.white_level
    image = suppress_outliers(image)
    valid = image.find_valid_pixels()[..., None]
    black, white = image.color.min(where=valid, initial=0), image.color.max(where=valid, initial=1)
    return float(black), float(white)
