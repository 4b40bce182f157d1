"""HEIC and HEIF decoding with libheif, which applies the container's rotation and mirroring.

The EXIF orientation only repeats that transform, so it is not applied.
"""

from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import pillow_heif

from npp_jax.files.images.codecs.source import ImageSource, make_metadata_image

# Code points of ITU-T H.273.
_SRGB_PRIMARIES = (1, 2)  # BT.709, and unspecified.
_LINEAR, _PQ, _HLG = 8, 16, 18
_ICC_DATE = slice(24, 36)


def open_image(path: Path) -> ImageSource:
    """Read the header of the primary image of `path`. 10 and 12 bits are decoded as 16."""
    file = pillow_heif.open_heif(path, convert_hdr_to_8bit=False)
    image = file[file.primary_index]
    info, (width, height) = image.info, image.size
    is_gray = not image.mode.startswith("RGB")
    profile = info.get("icc_profile")
    if not profile and not is_gray and "nclx_profile" in info:
        profile = _make_icc_profile(info["nclx_profile"])
    blocks = {"icc-profile-data": profile, "exif-data": info["exif"], "xmp-data": info.get("xmp")}
    return ImageSource(
        width,
        height,
        "gray" if is_gray else "rgb",
        lambda: np.atleast_3d(np.array(image))[:, :width],  # Rows may be padded.
        make_metadata_image(blocks),
        alpha_index=(1 if is_gray else 3) if image.has_alpha else None,
        is_premultiplied=image.premultiplied_alpha,
        page_count=len(file),
    )


def _make_icc_profile(nclx: dict[str, Any]) -> bytes | None:
    """Return the ICC equivalent of an nclx color description, or None for sRGB."""
    curve = _make_transfer_curve(nclx["transfer_characteristics"])
    is_srgb = nclx["color_primaries"] in _SRGB_PRIMARIES
    if is_srgb and curve is None:
        return None
    red_x, *_ = coordinates = [
        nclx[f"color_primary_{name}_{axis}"]
        for name in ("red", "green", "blue", "white")
        for axis in "xy"
    ]
    if not red_x:  # Unspecified primaries.
        coordinates = [0.64, 0.33, 0.3, 0.6, 0.15, 0.06, 0.3127, 0.329]
    profile = bytearray(
        imagecodecs.cms_profile(
            "rgb",
            primaries=coordinates[:6],
            whitepoint=coordinates[6:],
            transferfunction="srgb" if curve is None else curve,
        )
    )
    profile[_ICC_DATE] = bytes.fromhex("07d0 0001 0001 0000 0000 0000")  # For reproducible output.
    return bytes(profile)


def _make_transfer_curve(code: int) -> np.ndarray | None:
    """Return a table of linear light, clipped at reference white, or None for the sRGB curve."""
    signal = np.linspace(0, 1, 4096)
    if code == _LINEAR:
        light = signal
    elif code == _PQ:  # ITU-R BT.2100, with reference white at 203 cd/m2.
        power = signal ** (1 / 78.84375)
        ratio = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
        light = ratio ** (1 / 0.1593017578125) * 10_000 / 203
    elif code == _HLG:  # ITU-R BT.2100, on a display of 1000 cd/m2.
        highlights = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = np.where(signal <= 0.5, signal**2 / 3, highlights) ** 1.2 * 1000 / 203
    else:
        return None
    return np.rint(65535 * light.clip(0, 1)).astype(np.uint16)
