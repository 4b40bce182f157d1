"""BMP encoding with OpenCV, which unlike Pillow writes a header that declares alpha."""

import struct

import cv2

from npp_jax.files.images.decoded_image import DecodedImage
from npp_jax.files.images.formats import Format

_BGR_ORDERS = {1: [0], 2: [0, 0, 0, 1], 3: [2, 1, 0], 4: [2, 1, 0, 3]}  # By channel count.
_RESOLUTION_OFFSET = 38  # Of two header fields in pixels per meter, which OpenCV leaves at 0.


def encode_image(image: DecodedImage, file_format: Format) -> bytes:
    """Encode an 8-bit `image` with its resolution."""
    pixels = image.pixels[..., _BGR_ORDERS[image.pixels.shape[2]]]
    content = bytearray(cv2.imencode(file_format.suffixes[0], pixels)[1].data)
    resolution = (round(1000 * value) for value in image.metadata.resolution)
    struct.pack_into("<2I", content, _RESOLUTION_OFFSET, *resolution)
    return bytes(content)
