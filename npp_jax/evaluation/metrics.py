"""The paper's image quality metrics, in the hole and over the whole image."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from npp_jax.errors import InputError
from npp_jax.evaluation.pixel_metrics import compute_squared_error_map, compute_ssim_map
from npp_jax.evaluation.tiled_lpips import compute_tiled_lpips
from npp_jax.imaging.input_image import validate_image
from npp_jax.imaging.masks import find_bounding_box
from npp_jax.pretrained.inception import InceptionLayers, compute_frechet_distance, embed_image
from npp_jax.pretrained.vgg import Vgg

_MIN_MSE = 1e-10  # Limits the PSNR of identical images to 100 dB.
_MIN_CROP_SIDE = 32  # Of the input to a network.


class Evaluation(NamedTuple):
    """Scores by name, such as `hole_psnr` or `whole_lpips`."""

    pictures: list[dict[str, float]]  # The scores of each image.
    overall: dict[str, float]  # Their means and, with at least two images, the FID of the set.


def _normalize_colors(image: ArrayLike) -> np.ndarray:
    """Return the (H, W, C) float32 colors of `image` with white at 1, without alpha."""
    input_image = validate_image(image)
    if not np.isfinite(input_image.color).all():
        raise InputError("the result or its ground truth contains NaN or infinite values")
    return input_image.color.astype(np.float32) / np.float32(input_image.white_level)


def _extend_span(span: slice, limit: int) -> slice:
    """Extend `span` to at least `_MIN_CROP_SIDE` pixels, within [0, limit)."""
    stop = min(max(span.stop, span.start + _MIN_CROP_SIDE), limit)
    return slice(max(min(span.start, stop - _MIN_CROP_SIDE), 0), stop)


class MetricAccumulator:
    """Scores images one at a time, and keeps only their scores and embeddings.

    Args:
        metrics: Names from `config.METRICS`.
        vgg: The network for "lpips", or None if that is not in `metrics`.
        inception: The network for "fid", or None if that is not in `metrics`.
    """

    def __init__(
        self, metrics: Collection[str], vgg: Vgg | None, inception: InceptionLayers | None
    ) -> None:
        self._metrics, self._vgg, self._inception = metrics, vgg, inception
        self._scores: list[dict[str, float]] = []
        # By region name: the (result, truth) embeddings of each image.
        self._embeddings: dict[str, list[list[np.ndarray]]] = defaultdict(list)

    def add(self, result: ArrayLike, truth: ArrayLike, mask: ArrayLike | None = None) -> None:
        """Score `result` against `truth`, over the whole image and in the (H, W) hole `mask`.

        Raises:
            InputError: The shapes differ, or an image contains NaN or infinite values.
        """
        predicted, target = _normalize_colors(result), _normalize_colors(truth)
        channel_counts = {predicted.shape[2], target.shape[2]} - {1}  # Grayscale broadcasts.
        if predicted.shape[:2] != target.shape[:2] or len(channel_counts) > 1:
            raise InputError(
                f"the result has shape {predicted.shape} but its ground truth has {target.shape}"
            )
        predicted, target = np.broadcast_arrays(predicted, target)
        regions = (
            {} if mask is None else {"hole": validate_image(truth).validate_mask(mask, "mask")}
        )
        regions["whole"] = np.ones(predicted.shape[:2], bool)
        squared_error_map = compute_squared_error_map(predicted, target)
        if "ssim" in self._metrics:
            ssim_map = compute_ssim_map(predicted, target)
        scores: dict[str, float] = {}
        for name, region in regions.items():
            if not region.any():
                continue
            mse = squared_error_map[region].mean(dtype=float)
            values = {"psnr": -10 * np.log10(max(mse, _MIN_MSE)), "rmse": 255 * np.sqrt(mse)}
            if "ssim" in self._metrics:
                values["ssim"] = ssim_map[region].mean(dtype=float)
            box = tuple(map(_extend_span, find_bounding_box(region), region.shape))
            crops = predicted[box], target[box]
            with jax.default_matmul_precision("highest"):  # GPUs default to TF32.
                if self._vgg:
                    values["lpips"] = compute_tiled_lpips(self._vgg, *crops)
                if self._inception:
                    self._embeddings[name].append(
                        [embed_image(self._inception, crop) for crop in crops]
                    )
            scores |= {
                f"{name}_{metric}": float(values[metric])
                for metric in self._metrics
                if metric != "fid"
            }
        self._scores.append(scores)

    def compute_evaluation(self) -> Evaluation:
        """Return the scores of the images added so far, and their aggregates."""
        overall = {
            name: float(np.mean([scores[name] for scores in self._scores if name in scores]))
            for name in dict.fromkeys(name for scores in self._scores for name in scores)
        }
        for name, pairs in self._embeddings.items():
            if len(pairs) > 1:
                overall[f"{name}_fid"] = compute_frechet_distance(*np.swapaxes(pairs, 0, 1))
        return Evaluation(self._scores, overall)
