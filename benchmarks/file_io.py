"""Time decoding and encoding in each image format, and print a Markdown table.

    python benchmarks/file_io.py [--width=6000] [--height=4000] [--repeat_count=3]

Each time is the minimum over the repeats, so it excludes imports and reads from the page cache.
"""

import argparse
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pillow_heif
import pyvips
import tifffile
from PIL import Image
from psd_tools import PSDImage

from npp_jax.files.images import formats
from npp_jax.files.images.decoded_image import DecodedImage, Storage
from npp_jax.files.images.decoding import read_image
from npp_jax.files.images.encoding import encode_image

OUTPUT_CASES = (
    (formats.PNG, "uint8"),
    (formats.PNG, "uint16"),
    (formats.JPEG, "uint8"),
    (formats.WEBP, "uint8"),
    (formats.TIFF, "uint8"),
    (formats.TIFF, "uint16"),
    (formats.TIFF, "float32"),
    (formats.BMP, "uint8"),
    (formats.TGA, "uint8"),
    (formats.EXR, "float16"),
    (formats.EXR, "float32"),
)
# Formats that are only read: a name, a suffix, and a function that saves uint8 pixels to a path.
INPUT_CASES = (
    (
        "TIFF (Zstd)",
        ".tif",
        lambda pixels, path: tifffile.imwrite(path, pixels, compression="zstd"),
    ),
    (
        "HEIC",
        ".heic",
        lambda pixels, path: pillow_heif.from_pillow(Image.fromarray(pixels)).save(
            path, quality=50, tile_size=512, enc_params={"preset": "ultrafast"}
        ),
    ),
    (
        "AVIF",
        ".avif",
        lambda pixels, path: pyvips.Image.new_from_array(pixels).heifsave(
            path, compression="av1", effort=0
        ),
    ),
    (
        "GIF",
        ".gif",
        lambda pixels, path: pyvips.Image.new_from_array(pixels).gifsave(path, effort=1),
    ),
    (
        "DDS (DXT1)",
        ".dds",
        lambda pixels, path: Image.fromarray(pixels).save(path, pixel_format="DXT1"),
    ),
    ("PSD", ".psd", lambda pixels, path: PSDImage.frompil(Image.fromarray(pixels)).save(path)),
)


def make_pattern(height: int, width: int) -> np.ndarray:
    """Return a float32 RGB pattern in 0 to 1, with noise so that it compresses like a photo."""
    rows, columns = np.ogrid[:height, :width]
    waves = np.float32(0.5 + 0.2 * np.sin(rows / 9) + 0.2 * np.sin(columns / 17))
    noise = np.random.default_rng(0).standard_normal((height, width, 3), np.float32)
    return (waves[..., None] * np.float32([1, 0.7, 0.5]) + 0.01 * noise).clip(0, 1)


def make_image(pattern: np.ndarray, dtype: np.dtype) -> DecodedImage:
    """Return `pattern` as it would be decoded from a file with samples of `dtype`."""
    if dtype.kind == "f":
        return DecodedImage(pattern, storage=Storage(dtype))
    return DecodedImage(np.rint(pattern * np.iinfo(dtype).max).astype(dtype))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=6000)
    parser.add_argument("--height", type=int, default=4000)
    parser.add_argument("--repeat_count", type=int, default=3)
    args = parser.parse_args()
    pyvips.cache_set_max(0)  # A cached operation would make the repeats free.

    def measure_seconds(function: Callable[[], object]) -> str:
        return f"{min(timeit.repeat(function, number=1, repeat=args.repeat_count)):.2f}"

    def write_image(image: DecodedImage, path: Path) -> None:
        path.write_bytes(encode_image(image, formats.OUTPUT_FORMATS[path.suffix])[0])

    def print_row(name: str, dtype_name: str, path: Path, write_seconds: str) -> None:
        read_seconds, size = measure_seconds(partial(read_image, path)), path.stat().st_size / 1e6
        print(
            f"| {name} | {dtype_name} | {size:.0f} | {read_seconds} | {write_seconds} |", flush=True
        )
        path.unlink()

    pattern = make_pattern(args.height, args.width)
    print("| Format | Samples | Size (MB) | Read (s) | Write (s) |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        for file_format, dtype_name in OUTPUT_CASES:
            path = Path(directory, f"image{file_format.suffixes[0]}")
            image = make_image(pattern, np.dtype(dtype_name))
            print_row(
                file_format.name,
                dtype_name,
                path,
                measure_seconds(partial(write_image, image, path)),
            )
        pixels = make_image(pattern, np.dtype(np.uint8)).pixels
        for name, suffix, save_pixels in INPUT_CASES:
            save_pixels(pixels, path := Path(directory, f"image{suffix}"))
            print_row(name, "uint8", path, "not written")


if __name__ == "__main__":
    main()
