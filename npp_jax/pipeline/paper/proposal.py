"""The published periodicity proposal: a ring search, then a small fit to rank each lattice."""

import dataclasses

import cv2
import jax
import numpy as np

from npp_jax.config import PAPER, Config
from npp_jax.errors import InputError
from npp_jax.files.weights import load_vgg
from npp_jax.geometry.chart import Chart
from npp_jax.geometry.construction import make_chart_from_displacements
from npp_jax.geometry.lattice import compute_cell_area
from npp_jax.imaging.filters import blur_gaussian, inpaint_pull_push
from npp_jax.imaging.resampling import EPSILON, make_pixel_grid, pad_to_multiple, resize_image
from npp_jax.model.rendering import PatternModel, render_points
from npp_jax.model.training import fit_batched
from npp_jax.periodicity.pseudo_masks import find_pseudo_masks, rasterize_boxes
from npp_jax.periodicity.ring_search import search_rings
from npp_jax.pipeline.paper.ranking_network import RankingMLP
from npp_jax.pipeline.training import make_training_data
from npp_jax.pretrained.distances import compute_contextual_loss, compute_lpips
from npp_jax.pretrained.vgg import MIN_INPUT_SIDE, Vgg
from npp_jax.types import Array, Box, Progress

_LPIPS_WEIGHT = 30
# Each input shape compiles separately, so scoring windows and padded images have few sizes.
_WINDOW_SIDES, _PADDING_MULTIPLE = (MIN_INPUT_SIDE, *range(32, 257, 32)), 128
_CANNY_SIGMA, _CANNY_THRESHOLDS = 0.8, (10, 100)  # For gray values that span 0 to 255.
_CHUNK_SIZE = 9  # Candidates that are fitted under one vmap.


def extract_ring_features(
    image: np.ndarray, known: np.ndarray, stride: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return gray values times Canny edges, downsampled by `stride`, and where they are valid.

    `image` is (h, w, C) and `known` is (h, w) bool. Both results are float32 and 2-D. The features
    have their mean subtracted, as the correlation requires.
    """
    gray, coverage = (
        resize_image(padded, (len(padded) // stride, padded.shape[1] // stride))
        for padded in (
            pad_to_multiple(values.astype(np.float32), stride)
            for values in (np.where(known, image.mean(-1), 0), known)
        )
    )
    valid = coverage > 0.99  # Every pixel of the block is known.
    gray = inpaint_pull_push(gray, valid)  # The boundary of the hole must not be an edge.
    levels = blur_gaussian(gray, _CANNY_SIGMA)
    levels = np.rint(255 * (levels - levels.min()) / (np.ptp(levels) + EPSILON)).astype(np.uint8)
    features = gray * (cv2.Canny(levels, *_CANNY_THRESHOLDS) > 0) * valid
    mean = features.sum() / max(np.count_nonzero(valid), 1)
    return ((features - mean) * valid).astype(np.float32), valid.astype(np.float32)


def search_ring_lattices(image: np.ndarray, known: np.ndarray, config: Config) -> np.ndarray:
    """Return (M, 2, 2) displacements in pixels: the best pair of each ring that contains one.

    `image` is (h, w, C) with white at 1, and `known` is (h, w) bool.
    """
    stride = config.proposal.shrink
    features, feature_mask = (
        pad_to_multiple(array, _PADDING_MULTIPLE // stride)
        for array in extract_ring_features(image, known, stride)
    )
    size = np.array(known.shape[::-1], np.float32) / stride
    pairs, subpixel_offsets, has_pair = jax.device_get(
        search_rings(features[..., None], feature_mask, size, config.proposal.rings)
    )
    lattices = np.rint((pairs + subpixel_offsets * config.proposal.interpolate)[has_pair] * stride)
    return lattices[[compute_cell_area(lattice) >= 1 for lattice in lattices]]


@jax.jit
def _compute_perceptual_distance(vgg: Vgg, predicted: Array, target: Array) -> jax.Array:
    """Return the weighted sum of LPIPS and the contextual loss between two (h, w, C) images."""
    pair = predicted[None], target[None]
    return (_LPIPS_WEIGHT * compute_lpips(vgg, *pair) + compute_contextual_loss(vgg, *pair))[0]


def _compute_box_error(
    model: PatternModel, image: np.ndarray, box: Box, vgg: Vgg, max_side: int
) -> float:
    """Return the error in the central window of a square `box`, upsampled if too small for VGG."""
    box_side = box[0].stop - box[0].start
    side = max(
        size for size in _WINDOW_SIDES if size <= np.clip(box_side, MIN_INPUT_SIDE, max_side)
    )
    margin = max(box_side - side, 0) // 2
    window = np.s_[margin : margin + side, margin : margin + side]
    predicted, _ = render_points(model, make_pixel_grid(image.shape)[box][window])
    pair = (resize_image(colors, (side, side)) for colors in (predicted, image[box][window]))
    return float(_compute_perceptual_distance(vgg, *pair))


def make_ranking_config(config: Config) -> Config:
    """Return the config that ranks a candidate: one periodicity, raw sinusoids, no patch loss."""
    sizes = {name: getattr(config.proposal, name) for name in ("widths", "steps", "batch")}
    return Config(
        fit=dataclasses.replace(
            PAPER.fit, periodicities=1, frequencies=0, skip=0, second_widths=(), **sizes
        )
    )


def propose_ring_charts(
    image: np.ndarray, known: np.ndarray, config: Config, seed: int, progress: Progress
) -> list[tuple[Chart, float]]:
    """Return each ring's chart with its error on the pseudo masks, in order of increasing error.

    Args:
        image: (h, w, C) with white at 1.
        known: (h, w) bool.

    Raises:
        InputError: `known` is too small to contain a lattice or a pseudo mask.
    """
    progress("searching the rings", 0)
    charts = [
        make_chart_from_displacements(basis, known.shape)
        for basis in search_ring_lattices(image, known, config)
    ]
    boxes = find_pseudo_masks(known)
    if not charts or not boxes:
        raise InputError(
            f"{known.sum()} known pixels are too few for the ring search; specify the displacements"
        )
    progress(f"ranking {len(charts)} periodicities", 0.1)
    held_out, ranking_config = rasterize_boxes(boxes, known.shape), make_ranking_config(config)
    vgg = load_vgg(config.weights.folder)
    data = make_training_data(
        (charts[0],), image, known & ~held_out, held_out, ranking_config, seed
    )
    network = RankingMLP(config.proposal.widths, image.shape[-1])
    trials = [(chart, seed) for chart in charts]
    models = fit_batched(data, trials, ranking_config.fit, _CHUNK_SIZE, network=network)
    box_errors = [
        [_compute_box_error(model, image, box, vgg, config.proposal.window) for box in boxes]
        for model in models
    ]
    # Weight by area: a thin strip of known pixels gives a box too small to discriminate lattices.
    errors = np.average(box_errors, 1, [known[box].size for box in boxes]).tolist()
    return sorted(zip(charts, errors, strict=True), key=lambda pair: pair[1])
