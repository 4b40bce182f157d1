"""Image encoding, with conversion of only the properties that the format does not support."""

from dataclasses import replace

import numpy as np

from npp_jax.files.images.codecs import load_codec
from npp_jax.files.images.decoded_image import DecodedImage
from npp_jax.files.images.formats import Format
from npp_jax.files.images.metadata import ICC_PROFILE
from npp_jax.files.images.samples import decode_srgb, encode_srgb, find_display_range

_MAX_LINEAR_MEDIAN = (
    0.25  # Of white. Highlights above 1 are clipped unless the median exceeds this.
)


def encode_image(image: DecodedImage, file_format: Format) -> tuple[bytes, list[str]]:
    """Return the file contents, and a note for the user on each conversion or loss."""
    image, notes = convert_for_format(image, file_format)
    if not file_format.lossless:
        notes.append(f"{file_format.name} is lossy, so every pixel may change slightly")
    content = load_codec(file_format.codec).encode_image(image, file_format)
    content, losses = image.metadata.embed_in(content, file_format.name)
    return content, [*notes, *image.metadata.notes, *losses]


def convert_for_format(image: DecodedImage, file_format: Format) -> tuple[DecodedImage, list[str]]:
    """Return `image` in a depth and channels that `file_format` supports, and a note per change."""
    changes = []
    if (extra_channels := image.storage.extra_channels) is not None:
        is_aligned = extra_channels.shape[:2] == image.pixels.shape[:2]
        if not (is_aligned and file_format.has_extra_channels):
            image = replace(image, storage=replace(image.storage, extra_channels=None))
            count, cause = extra_channels.shape[2], "" if is_aligned else " at the new size"
            changes.append(f"{count} extra channel{'s' * (count > 1)} dropped{cause}")
    if image.storage.dtype == np.int16 and not file_format.has_signed_samples:
        changes.append("signed samples offset by 32768")
    is_float = image.pixels.dtype.kind == "f"
    if is_float and (file_format.max_bits < 32 or (image.cmyk and not file_format.has_cmyk)):
        conversion = "encoded as sRGB in" if image.is_linear else "scaled to"
        image, black_level, white_level = quantize_to_uint16(image)
        bit_count = min(file_format.max_bits, 16)
        changes.append(f"float {black_level:g} to {white_level:g} {conversion} {bit_count} bits")
    elif image.pixels.dtype == np.uint16 and file_format.max_bits < 16:
        changes.append("16 bits reduced to 8")  # Applied below, after any color conversion.
    if image.cmyk and not file_format.has_cmyk:
        image = convert_to_srgb(image)
        changes.append("CMYK converted to sRGB")
    if image.pixels.shape[2] < 3 and not file_format.has_gray:
        image = convert_to_srgb(image)
        changes.append("gray converted to RGB")
    if image.pixels.dtype == np.uint16 and file_format.max_bits < 16:
        rounded = ((image.to_vips() + 128) / 257).cast("uchar")
        image = image.replace_pixels(rounded.numpy())
    if image.has_alpha and not file_format.has_alpha:
        if image.pixels[..., -1].min() < image.opaque:
            white = 0 if image.cmyk else 255
            image = image.replace_pixels(image.to_vips().flatten(background=white).numpy())
            changes.append("transparency flattened onto white")
        else:
            image = image.replace_pixels(image.color)
    if image.pixels.dtype.kind == "u" and file_format.min_bits == 32:
        # Masks, scores and reports come from no file, and signed samples are measurements.
        is_photo = image.storage.dtype in (np.uint8, np.uint16)
        conversion = "decoded from sRGB to linear" if is_photo else "scaled to"
        changes.append(f"{8 * image.pixels.itemsize} bits {conversion} float 0 to 1")
        image = _convert_to_float(image, is_photo)
    return image, [f"{change} for {file_format.name}" for change in changes]


def _convert_to_float(image: DecodedImage, linearize: bool) -> DecodedImage:
    image = image.replace_pixels(image.pixels / np.float32(image.opaque))
    if linearize:
        image.color[...] = decode_srgb(image.color)
    return image


def convert_to_srgb(image: DecodedImage) -> DecodedImage:
    """Convert an 8- or 16-bit image to sRGB, using its ICC profile if it has one."""
    vips_image, depth = image.to_vips(), 8 * image.pixels.itemsize
    if image.cmyk or ICC_PROFILE in image.metadata.blocks:
        vips_image = vips_image.icc_transform("srgb", embedded=True, depth=depth)
    else:
        vips_image = vips_image.colourspace("srgb" if depth == 8 else "rgb16")
    return DecodedImage(vips_image.numpy(), metadata=image.metadata.drop_block(ICC_PROFILE))


def match_color_space(image: DecodedImage, target: DecodedImage) -> DecodedImage:
    """Convert `image` to the color space of `target`.

    If the color spaces differ and `target` is gray, or RGB without a profile, the result is sRGB.
    """
    if image.is_linear and target.pixels.dtype.kind != "f":
        image = quantize_to_uint16(image)[0]
    if target.is_linear and image.pixels.dtype.kind != "f":
        return _convert_to_float(convert_to_srgb(image), linearize=True)
    profile, target_profile = (each.metadata.blocks.get(ICC_PROFILE) for each in (image, target))
    if (image.cmyk, profile) == (target.cmyk, target_profile):
        return image
    if image.pixels.dtype.kind != "f":
        return _convert_color_space(image, target)
    image, black_level, white_level = quantize_to_uint16(image)
    image = _convert_color_space(image, target)
    if target.pixels.dtype.kind != "f":
        return image
    # Restore the range, which may exceed 0 to 1 in both images.
    image = _convert_to_float(image, linearize=False)
    image.color[...] = black_level + image.color * (white_level - black_level)
    return image


def _convert_color_space(image: DecodedImage, target: DecodedImage) -> DecodedImage:
    image, target_profile = convert_to_srgb(image), target.metadata.blocks.get(ICC_PROFILE)
    if target.color.shape[2] == 1 or not (target.cmyk or target_profile):
        return image
    # icc_export uses the attached profile, or else libvips's generic CMYK profile by name.
    lab = target.metadata.attach_to(image.to_vips().icc_import(input_profile="srgb"))
    options = {} if target_profile else {"output_profile": "cmyk"}
    return DecodedImage(lab.icc_export(depth=16, **options).numpy(), target.cmyk)


def find_visible_range(image: DecodedImage) -> tuple[float, float]:
    """Return `find_display_range` of the pixels of a float image that are not transparent.

    The highlights of linear colors are left out, as a viewer clips them.
    """
    visible_color = image.color[image.pixels[..., -1] > 0] if image.has_alpha else image.color
    black_level, white_level = find_display_range(visible_color)
    if image.is_linear:
        lit_values = visible_color[visible_color > 0]
        median = float(np.median(lit_values)) if lit_values.size else 0.0
        return 0.0, min(white_level, max(median / _MAX_LINEAR_MEDIAN, 1.0))
    return black_level, white_level


def quantize_to_uint16(
    image: DecodedImage, value_range: tuple[float, float] | None = None
) -> tuple[DecodedImage, float, float]:
    """Return a float image as uint16, and the values that were mapped to black and white.

    Values outside `value_range`, by default `find_visible_range`, are clipped, and NaN becomes 0.
    Linear colors are encoded as sRGB.
    """
    black_level, white_level = value_range or find_visible_range(image)
    values = image.pixels.copy()
    color = image.replace_pixels(values).color  # A view of `values`, without alpha.
    np.clip(color, black_level, white_level, out=color)
    color -= black_level
    color /= white_level - black_level
    np.clip(np.nan_to_num(values, copy=False), 0, 1, out=values)
    if image.is_linear:
        color[...] = encode_srgb(color)
    values *= 65535
    quantized = image.replace_pixels(np.rint(values, out=values).astype(np.uint16))
    return quantized, black_level, white_level
