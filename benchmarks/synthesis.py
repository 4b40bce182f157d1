"""Usage: python benchmarks/synthesis.py IMAGES OUTPUT [--masks=DIRECTORY] [--methods=...] [...]

Synthesizes a texture from each image with each method, saves it, and scores it against its source.
Writes OUTPUT/scores.csv and prints the medians and means as a Markdown table.
docs/scraping.md defines the scores.
"""

import argparse
import csv
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from synthesis_baselines import find_square_corners, synthesize_by_quilting, synthesize_by_tiling

from npp_jax.cli.options import parse_options
from npp_jax.cli.process import run_main
from npp_jax.config import FAST, Config
from npp_jax.files.directories import index_images_by_stem
from npp_jax.files.images.decoding import read_image, read_mask
from npp_jax.files.weights import load_inception, load_vgg
from npp_jax.imaging.filters import blur_gaussian
from npp_jax.pretrained.distances import compute_gram_distance
from npp_jax.pretrained.inception import compute_frechet_distance, extract_stem_features
from npp_jax.pretrained.vgg import convert_to_rgb
from npp_jax.tasks.synthesize import synthesize
from npp_jax.texture.generator.data import sample_style_features

_BASELINES = {"tiling": synthesize_by_tiling, "quilting": synthesize_by_quilting}
METHODS = ("default", "generator", *_BASELINES)
SCORES = ("gram", "patch_fid", "copied")
_GRAM_BLOCKS = (1, 2, 3)
_STEM_PATCH_SIDE, _STEM_STRIDE = 31, 8  # Receptive field and stride of Inception's stem, in pixels.
_WINDOW_SIDE, _WINDOW_COUNT = 24, 48
_COPY_THRESHOLD = 0.9  # A window that correlates with the source above this is a copy.


class TextureFeatures(NamedTuple):
    """Features of random patches of a texture."""

    style_features: list[np.ndarray]  # From VGG-16, one array per block in _GRAM_BLOCKS.
    stem_features: np.ndarray  # (N, 192), from Inception-v3.


def extract_texture_features(
    image: np.ndarray, region: np.ndarray, weights_directory: str
) -> TextureFeatures:
    """Sample the features of patches that lie entirely inside `region`."""
    rng, corners = np.random.default_rng(0), find_square_corners(region, _STEM_PATCH_SIDE)
    # Padding limits the number of distinct shapes, each of which is compiled.
    image = np.pad(image, [*((0, -side % 128) for side in region.shape), (0, 0)], "edge")
    pixels = rng.choice(corners, 16_384) + _STEM_PATCH_SIDE // 2
    cells = rng.permutation(corners[(corners % _STEM_STRIDE == 0).all(1)] // _STEM_STRIDE)[:600]
    stem = np.asarray(extract_stem_features(load_inception(weights_directory), image[None]))[0]
    return TextureFeatures(
        sample_style_features(load_vgg(weights_directory), image, pixels, _GRAM_BLOCKS),
        stem[*cells.T],
    )


def compute_copied_fraction(texture: np.ndarray, source: np.ndarray) -> float:
    """Return the fraction of windows in `texture` whose high frequencies match `source`."""
    texture_detail, source_detail = (
        gray - blur_gaussian(gray, 2.0) for gray in (texture.mean(-1), source.mean(-1))
    )
    corners = np.random.default_rng(0).integers(
        len(texture_detail) - _WINDOW_SIDE, size=(_WINDOW_COUNT, 2)
    )
    windows = (
        texture_detail[top : top + _WINDOW_SIDE, left : left + _WINDOW_SIDE]
        for top, left in corners
    )
    correlations = [
        cv2.matchTemplate(source_detail, window, cv2.TM_CCORR_NORMED).max() for window in windows
    ]
    return float(np.mean(np.array(correlations) > _COPY_THRESHOLD))


def synthesize_texture(
    method: str, image: np.ndarray, region: np.ndarray, size: int, generator_config: Config
) -> np.ndarray:
    if method in _BASELINES:
        return _BASELINES[method](image, region, size)
    config = generator_config if method == "generator" else FAST
    return synthesize(image, region, size=(size, size), config=config).image


def format_table(rows: list[dict]) -> str:
    lines = ["| Method | Images | Gram | Patch FID | Copied |", "|---|---|---|---|---|"]
    for method in dict.fromkeys(row["method"] for row in rows):
        scores = np.array(
            [[row[name] for name in SCORES] for row in rows if row["method"] == method]
        )
        median, mean = np.median(scores, 0), scores.mean(0)
        cells = [f"{median[0]:.3f} ({mean[0]:.3f})", f"{median[1]:.2f} ({mean[1]:.2f})"]
        lines.append(f"| {method} | {len(scores)} | {' | '.join(cells)} | {mean[2]:.0%} |")
    return "\n".join(lines)


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other flags, such as --flagfile, configure the generator."
    )
    parser.add_argument("images", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--masks", type=Path, help="regions to learn from, matched by stem")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--size", type=int, default=512)
    options, generator_flags = parser.parse_known_args(arguments)
    config = parse_options(["--image=-", "--output=-", "--preset=paper", *generator_flags]).config
    masks = index_images_by_stem(options.masks) if options.masks else None
    options.output.mkdir(parents=True, exist_ok=True)
    rows = []
    for stem, path in index_images_by_stem(options.images).items():
        decoded = read_image(path)
        image = np.array(convert_to_rgb(decoded.color) / decoded.opaque, np.float32, order="C")
        region = read_mask(masks[stem]) if masks else np.ones(image.shape[:2], bool)
        source = extract_texture_features(image, region, config.weights.folder)
        for method in options.methods:
            texture = synthesize_texture(method, image, region, options.size, config)
            cv2.imwrite(
                str(options.output / f"{stem}.{method}.png"),
                np.uint8(255 * texture[..., ::-1] + 0.5),
            )
            texture_features = extract_texture_features(
                texture, np.ones(texture.shape[:2], bool), config.weights.folder
            )
            styles = zip(texture_features.style_features, source.style_features, strict=True)
            gram = np.mean([compute_gram_distance(*pair) for pair in styles])
            fid = compute_frechet_distance(texture_features.stem_features, source.stem_features)
            scores = zip(SCORES, (gram, fid, compute_copied_fraction(texture, image)), strict=True)
            rows.append({"photo": stem, "method": method, **dict(scores)})
        with (options.output / "scores.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
    print(format_table(rows))
    return 0


if __name__ == "__main__":
    run_main(main)
