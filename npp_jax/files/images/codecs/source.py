"""What every decoder returns: an opened file whose pixels are not yet decoded."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pyvips

type ColorSpace = Literal["gray", "rgb", "cmyk", "lab"]

COLOR_CHANNEL_COUNTS = {"gray": 1, "rgb": 3, "cmyk": 4, "lab": 3}


class UnsupportedVariantError(Exception):
    """The file is valid, but uses the feature that the message names, which has no decoder."""


@dataclass(frozen=True)
class ImageSource:
    """The header of an image file, and a function that decodes its first page."""

    width: int  # After any rotation.
    height: int
    color_space: ColorSpace
    # Returns upright (H, W, C) samples, color first. Integer Lab has an offset in a and b.
    decode_samples: Callable[[], np.ndarray]
    metadata_image: (
        pyvips.Image
    )  # Has the file's metadata as libvips fields; its pixels are unused.
    alpha_index: int | None = None  # Any other channel after the color is an extra channel.
    is_premultiplied: bool = False
    page_count: int = 1
    lossless_suffix: str = ".png"
    notes: tuple[str, ...] = ()  # For the user: what decoding omits.
    exr_attributes: dict[str, Any] = field(default_factory=dict)


def make_metadata_image(
    blocks: Mapping[str, bytes | None], dpi: tuple[float, float] | None = None
) -> pyvips.Image:
    """Return a 1 x 1 image with the resolution `dpi` and the non-empty libvips `blocks`."""
    image = pyvips.Image.black(1, 1).copy()
    for name, block in blocks.items():
        if block:
            image.set_type(pyvips.GValue.blob_type, name, block)
    if dpi is not None and all(0 < value < 1e7 for value in dpi):  # The bounds of libvips.
        image = image.copy(xres=dpi[0] / 25.4, yres=dpi[1] / 25.4)
    return image
