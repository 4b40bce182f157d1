"""BMP, TGA and DDS decoding, and TGA encoding, with Pillow."""

import io
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import BmpImagePlugin, DdsImagePlugin, Image, TgaImagePlugin

from npp_jax.files.images.codecs.source import (
    ImageSource,
    UnsupportedVariantError,
    make_metadata_image,
)
from npp_jax.files.images.decoded_image import DecodedImage
from npp_jax.files.images.formats import Format, identify_format


def open_image(path: Path) -> ImageSource:
    """Read the header of `path`."""
    # Unlike Image.open, these do not apply Pillow's pixel limit, which is below `MAX_PIXELS`.
    image_class: Callable[[Path], Image.Image] = {
        "BMP": BmpImagePlugin.BmpImageFile,
        "DDS": DdsImagePlugin.DdsImageFile,
        "TGA": TgaImagePlugin.TgaImageFile,
    }[identify_format(path).name]
    try:
        with image_class(path) as header:
            is_gray, has_alpha = header.mode in ("1", "L", "LA"), header.has_transparency_data
    except NotImplementedError as error:
        raise UnsupportedVariantError(error) from error
    mode = ("L" if is_gray else "RGB") + "A" * has_alpha

    def decode_samples() -> np.ndarray:
        with image_class(path) as image:
            samples = np.atleast_3d(np.array(image.convert(mode)))
        if has_alpha and not samples[..., -1].any():  # Many writers zero an unused alpha channel.
            samples[..., -1] = 255
        return samples

    return ImageSource(
        header.width,
        header.height,
        "gray" if is_gray else "rgb",
        decode_samples,
        make_metadata_image({}, header.info.get("dpi")),
        alpha_index=len(mode) - 1 if has_alpha else None,
    )


def encode_image(image: DecodedImage, file_format: Format) -> bytes:
    """Encode an 8-bit `image`."""
    stream = io.BytesIO()
    pixels = image.pixels[..., 0] if image.pixels.shape[2] == 1 else image.pixels
    Image.fromarray(pixels).save(stream, file_format.name)
    return stream.getvalue()
