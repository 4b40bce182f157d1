"""PNG, JPEG, WebP, GIF and AVIF, with libvips."""

import os
from pathlib import Path

import pyvips

from npp_jax.files.images.codecs.source import COLOR_CHANNEL_COUNTS, ColorSpace, ImageSource
from npp_jax.files.images.decoded_image import DecodedImage
from npp_jax.files.images.formats import Format


def open_image(path: Path, **options: object) -> ImageSource:
    """Read the header of `path`. `options` are passed to the libvips loader."""
    # Unlike Image.new_from_file, a source does not parse a trailing [...] as options.
    source = pyvips.Source.new_from_file(os.fsencode(path))
    image = pyvips.Image.new_from_source(source, "", fail_on="error", memory=True, **options)
    image = image.autorot()
    is_cmyk = image.interpretation == "cmyk"
    color_space: ColorSpace = "cmyk" if is_cmyk else "gray" if image.bands < 3 else "rgb"
    color_count = COLOR_CHANNEL_COUNTS[color_space]
    return ImageSource(
        image.width,
        image.height,
        color_space,
        lambda: image.numpy().reshape(image.height, image.width, -1),
        image,
        alpha_index=color_count if image.bands > color_count else None,
        page_count=image.get("n-pages") if image.get_typeof("n-pages") else 1,
        lossless_suffix=".tif" if is_cmyk else ".png",
    )


def encode_image(image: DecodedImage, file_format: Format) -> bytes:
    """Encode `image` with its metadata."""
    return image.to_vips().write_to_buffer(file_format.suffixes[0], **file_format.options)
