"""The published procedures for segmentation, classification and remapping (supplement 4 and 5).

Each one hides a region, fits the network to the rest, and uses its prediction of that region.
"""

from typing import NamedTuple

import numpy as np
import scipy.ndimage
from numpy.lib.stride_tricks import sliding_window_view

from npp_jax.anomaly.masks import AnomalySegmentation
from npp_jax.config import MAX_LOSS_WEIGHT, override
from npp_jax.deblurring.restoration import Restoration
from npp_jax.errors import InputError
from npp_jax.files.weights import load_vgg
from npp_jax.imaging.blending import Fill
from npp_jax.imaging.filters import blur_masked, inpaint_pull_push
from npp_jax.imaging.masks import dilate_mask, find_bounding_box
from npp_jax.imaging.resampling import EPSILON, make_pixel_grid, resize_image
from npp_jax.pipeline.crop import MIN_KNOWN_PIXELS, WorkingCrop
from npp_jax.pipeline.paper.initial_mask import estimate_nonperiodic_mask
from npp_jax.pipeline.pattern_search import search_pattern
from npp_jax.pipeline.progress import scale_progress
from npp_jax.pipeline.request import Request
from npp_jax.pipeline.training import SurfaceTrainer
from npp_jax.pretrained.vgg import extract_vgg_features

_GRAY_THRESHOLD, _FEATURE_THRESHOLD = 0.15, 0.3  # Epsilon 1 and epsilon 2 of eq. 9.
_MIN_REGION_AREA = 500  # In pixels of the working crop.
_SVD_WINDOW_SIDE, _EROSION_RADIUS, _DILATION_RADIUS = 20, 20, 40


class _TaskFit(NamedTuple):
    """How a task's fit differs from that of completion."""

    step_factor: float  # Multiplies `fit.steps`.
    contextual_factor: float  # Multiplies `patch.loss_weight`, which is lambda_c.
    target_weight: float  # Of the predicted region's own pixels in the pixel loss: eq. 10's sigma.


_SEGMENTATION_FIT, _REMAPPING_FIT = _TaskFit(0.3, 5.0, 0.0), _TaskFit(1.4, 10.0, 0.3)


def _predict_region(
    request: Request, crop: WorkingCrop, target: np.ndarray, task_fit: _TaskFit
) -> np.ndarray:
    """Return the crop's image with the network's colors in the (h, w) mask `target`."""
    _, hints, config, seed, progress = request
    source = crop.source & ~target
    if source.sum() < MIN_KNOWN_PIXELS:
        raise InputError(
            f"{source.sum()} pixels remain for training; at least {MIN_KNOWN_PIXELS} are required"
        )
    step_count = max(round(task_fit.step_factor * config.fit.steps), 1)
    loss_weight = min(task_fit.contextual_factor * config.patch.loss_weight, MAX_LOSS_WEIGHT)
    config = override(config, [f"fit.steps={step_count}", f"patch.loss_weight={loss_weight}"])
    crop = crop._replace(known=source, source=source, hole=target)
    surfaces, ranking = search_pattern(crop, hints, config, seed, scale_progress(progress, 0, 0.2))
    extra_charts = tuple(chart for chart, _ in ranking[1:])
    trainer = SurfaceTrainer(
        config,
        seed,
        extra_charts,
        scale_progress(progress, 0.2, 0.8),
        hole_weight=task_fit.target_weight,
    )
    result = crop.image.copy()
    for surface in surfaces:
        surface_source, surface_target = source & surface.region, target & surface.region
        colors, _ = trainer.fit_and_render(
            crop, surface.chart, surface_source if surface_source.any() else source, surface_target
        )
        result[surface_target] = colors[surface_target]
    return result


def _compute_relabeling_error(
    request: Request, crop: WorkingCrop, target: np.ndarray
) -> np.ndarray:
    """Return the (h, w) error of predicting `target` in the blurred crop; 0 outside `target`.

    It is the larger of eq. 7 and eq. 8, each divided by its threshold. Below 1 is periodic (eq. 9).
    """
    blurred = blur_masked(crop.image, crop.known, 3.0)
    predicted = _predict_region(request, crop._replace(image=blurred), target, _SEGMENTATION_FIT)
    features = np.asarray(
        extract_vgg_features(
            load_vgg(request.config.weights.folder), np.stack([predicted, blurred]), blocks=1
        )[0]
    )
    features = features / (np.linalg.norm(features, axis=-1, keepdims=True) + 1e-10)
    return target * np.maximum(
        np.abs((predicted - blurred).mean(-1)) / _GRAY_THRESHOLD,
        np.linalg.norm(features[0] - features[1], axis=-1) / _FEATURE_THRESHOLD,
    )


def clean_anomaly_mask(mask: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Fill the holes of an (h, w) `mask` within `known`, and drop its small components."""
    filled = scipy.ndimage.binary_fill_holes(mask) & known
    # If `mask` encloses the whole pattern, as a frame does, filling it would leave no pattern.
    labels, _ = scipy.ndimage.label(filled if (known & ~filled).any() else mask)
    return (labels > 0) & (np.bincount(labels.ravel()) >= _MIN_REGION_AREA)[labels]


def segment_crop(
    request: Request, crop: WorkingCrop, sensitivity: float
) -> tuple[AnomalySegmentation, bool]:
    """Implement `Procedures.segment_crop`: keep the color outliers that the network mispredicts.

    The crop is assumed to have a pattern.
    """
    initial_mask = estimate_nonperiodic_mask(crop.image, crop.known, request.seed)
    if not initial_mask.any():
        return AnomalySegmentation(initial_mask, initial_mask.astype(np.float32)), True
    error = _compute_relabeling_error(request, crop, initial_mask) * 3 ** (2 * sensitivity - 1)
    return AnomalySegmentation(
        clean_anomaly_mask(error >= 1, crop.known), error / (1 + error)
    ), True


def _select_corner(known: np.ndarray, fraction: float) -> np.ndarray:
    """Return the mask of the bottom-right `fraction` of each side of `known`'s bounding box."""
    top, left = (
        round(span.stop - fraction * (span.stop - span.start)) for span in find_bounding_box(known)
    )
    corner = np.zeros_like(known)
    corner[top:, left:] = True
    return corner


def classify_crop(request: Request, crop: WorkingCrop) -> tuple[float, None]:
    """Implement `Procedures.classify_crop` as in supplement 4.3.

    The bottom-right 50% x 50% of the crop is unknown. The score is the fraction of the L-shaped
    band around it, out to 70% x 70%, that the network predicts from the remaining pixels.
    """
    known = crop.known & ~_select_corner(crop.known, 0.5)
    band = known & _select_corner(crop.known, 0.7)
    if not band.any():
        return 0.0, None
    error = _compute_relabeling_error(
        request, crop._replace(known=known, source=crop.source & known), band
    )
    return float((error[band] < 1).mean()), None


def detect_blur(image: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return the (h, w) mask of the blurred pixels of an (h, w, C) image.

    A window is blurred if its three largest singular values hold more than the median fraction of
    their sum. The mask is then eroded, and dilated by twice as much.
    """
    gray = np.pad(inpaint_pull_push(image.mean(-1), known), _SVD_WINDOW_SIDE // 2, "reflect")
    windows = sliding_window_view(gray, (_SVD_WINDOW_SIDE, _SVD_WINDOW_SIDE))[::4, ::4]
    values = np.linalg.svd(windows, compute_uv=False)
    fraction = resize_image(values[..., :3].sum(-1) / (values.sum(-1) + EPSILON), known.shape)
    eroded = ~dilate_mask(fraction <= np.median(fraction[known]), _EROSION_RADIUS)
    return dilate_mask(eroded, _DILATION_RADIUS) & known


def restore_crop(request: Request, crop: WorkingCrop, blur_mask: np.ndarray | None) -> Restoration:
    """Implement `Procedures.restore_crop` by a fit that gives blurred pixels a lower weight."""
    blurred = detect_blur(crop.image, crop.known) if blur_mask is None else blur_mask
    colors = (
        _predict_region(request, crop, blurred, _REMAPPING_FIT) if blurred.any() else crop.image
    )
    return Restoration(Fill(colors, make_pixel_grid(blurred.shape)), blurred, blurred)
