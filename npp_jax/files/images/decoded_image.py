"""The in-memory form of an image file."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyvips

from npp_jax.files.images.metadata import Metadata
from npp_jax.files.images.samples import get_full_scale


@dataclass(frozen=True)
class Storage:
    """What a file stores beyond the pixels that tasks see, so that an encoder can restore it."""

    dtype: np.dtype | None = None  # Of the stored samples. int16 and float16 differ from `pixels`.
    premultiplied_pixels: np.ndarray | None = None  # (H, W, C), if the file's alpha is associated.
    extra_channels: np.ndarray | None = None  # (H, W, E): neither color nor transparency.
    exr_attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class DecodedImage:
    """Pixels in the file's bit depth and channels, with EXIF orientation applied, and metadata."""

    pixels: np.ndarray  # (H, W, C) uint8, uint16 or float32: gray, RGB or CMYK, then any alpha.
    cmyk: bool = False
    metadata: Metadata = field(default_factory=Metadata)
    storage: Storage = field(default_factory=Storage)

    @classmethod
    def from_mask(cls, mask: np.ndarray) -> Self:
        """Return an (H, W) boolean mask as an 8-bit gray image, white where it is true."""
        return cls(mask[..., None] * np.uint8(255))

    @property
    def has_alpha(self) -> bool:
        return self.pixels.shape[2] in ((5,) if self.cmyk else (2, 4))

    @property
    def is_linear(self) -> bool:
        """Whether the colors are proportional to light, as those of an OpenEXR file are."""
        return self.pixels.dtype.kind == "f" and bool(self.storage.exr_attributes)

    @property
    def color(self) -> np.ndarray:
        return self.pixels[..., :-1] if self.has_alpha else self.pixels

    @property
    def opaque(self) -> float:
        """The full-scale value of the dtype: white, or an opaque alpha."""
        return get_full_scale(self.pixels.dtype)

    @property
    def interpretation(self) -> str:
        """The libvips name of the color space and bit depth."""
        is_16_bit = self.pixels.dtype == np.uint16
        if self.cmyk:
            return "cmyk"
        if self.pixels.shape[2] < 3:
            return "grey16" if is_16_bit else "b-w"
        if self.pixels.dtype.kind == "f":
            return "scrgb"
        return "rgb16" if is_16_bit else "srgb"

    def replace_pixels(self, pixels: np.ndarray) -> Self:
        """Return a copy with other (H, W) or (H, W, C) pixels and the same metadata."""
        return replace(self, pixels=np.atleast_3d(pixels))

    def replace_canvas(self, pixels: np.ndarray) -> Self:
        """Like `replace_pixels`, for `pixels` that are not aligned with any extra channels."""
        storage = replace(self.storage, extra_channels=None)
        return replace(self, pixels=np.atleast_3d(pixels), storage=storage)

    def extract_layer(self, mask: np.ndarray, keep_alpha: bool = False) -> Self:
        """Return a copy that is transparent outside the (H, W) `mask`.

        Inside `mask` it is opaque or, with `keep_alpha`, has the alpha of this image.
        """
        pixels = np.zeros((*mask.shape, self.color.shape[2] + 1), self.pixels.dtype)
        pixels[mask, :-1] = self.color[mask]
        pixels[mask, -1] = self.pixels[mask, -1] if keep_alpha and self.has_alpha else self.opaque
        return self.replace_canvas(pixels)

    def to_vips(self) -> pyvips.Image:
        """Return a libvips image with these pixels and metadata."""
        image = pyvips.Image.new_from_array(
            np.ascontiguousarray(self.pixels), interpretation=self.interpretation
        )
        return self.metadata.attach_to(image)
