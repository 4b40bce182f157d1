"""Restoration of one periodic surface: find its blur, deconvolve it, and verify the result.

Images are float32 (H, W, C), and masks are (H, W).
"""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from npp_jax.deblurring.deconvolution import KERNEL_VARIANCE, Deconvolver, estimate_prior_covariance
from npp_jax.deblurring.defocus import DefocusEstimate, estimate_defocus, select_sharpest_pixels
from npp_jax.deblurring.exemplars import predict_from_exemplars
from npp_jax.deblurring.spectra import estimate_noise_variance
from npp_jax.imaging.blending import Fill
from npp_jax.imaging.filters import (
    blur_gaussian,
    blur_masked,
    compute_squared_norm,
    inpaint_pull_push,
)
from npp_jax.imaging.masks import compute_distance_map
from npp_jax.imaging.resampling import EPSILON, make_pixel_grid

# Predicts the sharp pattern everywhere, from the pixels of a zero-mean image in a mask.
type PatternPredictor = Callable[[np.ndarray, np.ndarray], np.ndarray]

_ILLUMINATION_FRACTION = 0.06  # Of the side of the surface: the sigma of its illumination.
_MIN_GAIN = 0.1  # Of the illumination, relative to its mean.
_MIN_PIXEL_COUNT = 256  # Of the sharp reference.
# The radius, in pixels, and the evidence from which blur is slight, and from which it is clear.
_SLIGHT_BLUR, _CLEAR_BLUR = (1.2, 0.05), (2.5, 0.15)
_MIN_PATTERN_EVIDENCE = 0.05  # Clear blur has this evidence too.
_MIN_CLEAR_FRACTION = 0.02  # Of the pixels that may be blurred.
_LOCAL_SIGMA, _FEATHER_WIDTH = 4.0, 6  # In pixels.
# The sigmas of two windows, each with its limit on the variance of y - K x over the expected one.
_MISFIT_LIMITS = ((_LOCAL_SIGMA, 4.0), (16.0, 1.8))
_MIN_VERIFIED_FRACTION = 0.7
_GUIDE_STEP_COUNT, _FINAL_STEP_COUNT = 3, 4  # Of conjugate gradients.
# The variance of the exemplars' error, relative to the pattern's: where they all agree, and the
# part that is proportional to their own variance.
_EXEMPLAR_VARIANCE_FLOOR, _EXEMPLAR_VARIANCE_SLOPE = 0.03, 0.2
# The fraction of the best exemplar's deviation in the prior mean. The mean alone lacks grain.
_GRAIN_WEIGHT = 0.85


class Restoration(NamedTuple):
    """A deblurred image."""

    fill: Fill
    restored: np.ndarray  # The pixels of `fill` to use.
    blurred: np.ndarray  # The pixels that are out of focus, whether restored or not.

    @classmethod
    def from_input(cls, image: np.ndarray) -> "Restoration":
        """Return the result for an `image` with no blur. Its arrays are new."""
        restored, blurred = np.zeros((2, *image.shape[:2]), bool)
        return cls(Fill(image.copy(), make_pixel_grid(image.shape)), restored, blurred)


class _SurfaceModel(NamedTuple):
    """What a surface would look like in focus, and how it is degraded."""

    image: np.ndarray  # The input, interpolated outside the surface.
    prediction: np.ndarray  # The pattern in focus, under the illumination of `image`.
    noise_variance: float
    estimate: DefocusEstimate
    sharp: np.ndarray
    blurred: np.ndarray


def restore_surface(
    image: np.ndarray,
    region: np.ndarray,
    blur_mask: np.ndarray | None,
    predict_pattern: PatternPredictor,
    candidate_count: int,
) -> Restoration:
    """Restore the blurred pixels of `region` that its sharp pixels can explain.

    Args:
        image: Finite everywhere.
        region: The pixels of the surface.
        blur_mask: The pixels that may be blurred, or None for all.
        predict_pattern: Gives the first prior mean.
        candidate_count: As in `predict_from_exemplars`, which gives the second. 0 skips that.
    """
    unchanged = Restoration.from_input(image)
    if (model := _fit_surface_model(image, region, blur_mask, predict_pattern)) is None:
        return unchanged
    # Where an unrelated surface is as likely as the blurred pattern, any detail would be invented.
    target = model.blurred & (model.estimate.pattern_evidence > 0)
    if not target.any():
        return unchanged._replace(blurred=model.blurred)

    covariance = estimate_prior_covariance(model.image - model.prediction, model.sharp)
    deconvolver = Deconvolver(model.estimate.defocus, target, covariance, model.noise_variance)
    result = deconvolver.solve(model.image, model.prediction, _GUIDE_STEP_COUNT)
    coordinates = unchanged.fill.source_coordinates
    guide = np.where(target[..., None], result, model.image)
    if exemplars := predict_from_exemplars(guide, model.sharp, target, candidate_count):
        variance = blur_gaussian(exemplars.variance, 1.0)
        variance = np.where(target, variance / (variance[target].mean() + EPSILON), 1)
        result = deconvolver.solve(
            model.image,
            exemplars.mean + _GRAIN_WEIGHT * exemplars.deviation,
            _FINAL_STEP_COUNT,
            np.sqrt(_EXEMPLAR_VARIANCE_FLOOR + _EXEMPLAR_VARIANCE_SLOPE * variance),
        )
        coordinates = exemplars.source_coordinates

    restored = _verify_restoration(
        result, deconvolver.compute_residual(model.image, result), target, model.noise_variance
    )
    rejected = region & ~restored & (blur_mask is None or blur_mask)
    weight = np.minimum(compute_distance_map(rejected) / _FEATHER_WIDTH, 1) * restored
    colors = image + weight[..., None] * (result - image)
    return Restoration(Fill(colors, coordinates), restored, model.blurred)


def _fit_surface_model(
    image: np.ndarray,
    region: np.ndarray,
    blur_mask: np.ndarray | None,
    predict_pattern: PatternPredictor,
) -> _SurfaceModel | None:
    """Return the model of `region`, or None unless it has both sharp and blurred pixels."""
    sigma = _ILLUMINATION_FRACTION * np.count_nonzero(region) ** 0.5
    illumination = inpaint_pull_push(blur_masked(image, region, sigma), region)
    detail = inpaint_pull_push(image - illumination, region)
    noise_variance = estimate_noise_variance(_convert_to_gray(detail), region)
    # Contrast is proportional to the illumination, so a shadow would otherwise pass for blur.
    brightness = np.sqrt(compute_squared_norm(illumination))[..., None]
    gain = _MIN_GAIN + (1 - _MIN_GAIN) * brightness / (brightness[region].mean() + EPSILON)
    reflectance = detail / gain
    gray = _convert_to_gray(reflectance)
    if blur_mask is None:
        mean = predict_pattern(gray[..., None], region)[..., 0]
        sharp, candidates = select_sharpest_pixels(gray, mean, region), region
    else:
        sharp, candidates = region & ~blur_mask, region & blur_mask
    # A detected reference is only a guess, so a second pass replaces it with the pixels in focus.
    for is_final in (False, True) if blur_mask is None else (True,):
        if np.count_nonzero(sharp) < _MIN_PIXEL_COUNT or not candidates.any():
            return None
        pattern = predict_pattern(reflectance, sharp)
        estimate = estimate_defocus(
            gray, _convert_to_gray(pattern), sharp, candidates, noise_variance
        )
        shows_pattern = (estimate.pattern_evidence > _MIN_PATTERN_EVIDENCE) | (not is_final)
        blurred = _select_blurred_pixels(estimate, candidates, shows_pattern)
        if not blurred.any():
            return None
        if blur_mask is None:
            sharp = region & ~blurred & (estimate.defocus.radius < _CLEAR_BLUR[0])
    if np.count_nonzero(sharp) < _MIN_PIXEL_COUNT:
        return None
    prediction = illumination + gain * pattern
    return _SurfaceModel(
        illumination + detail, prediction, noise_variance, estimate, sharp, blurred
    )


def _verify_restoration(
    result: np.ndarray, residual: np.ndarray, target: np.ndarray, noise_variance: float
) -> np.ndarray:
    """Return the part of `target` where `result`, blurred again, matches the input.

    An object in focus, or any blur but the estimated one, leaves more than noise in `residual`.
    """
    signal = _convert_to_gray(result - blur_gaussian(result, _LOCAL_SIGMA))
    expected = noise_variance + KERNEL_VARIANCE * blur_gaussian(signal**2, _LOCAL_SIGMA)
    misfit, verified = _convert_to_gray(residual) ** 2 / expected, target.copy()
    for sigma, limit in _MISFIT_LIMITS:
        verified &= blur_masked(misfit, target, sigma) <= limit
    # If the model fails on much of the target, the rest matches only because it is featureless.
    return verified & (verified[target].mean() > _MIN_VERIFIED_FRACTION)


def _convert_to_gray(image: np.ndarray) -> np.ndarray:
    """Project on the unit gray axis, which preserves the variance of white noise."""
    return image @ np.full(image.shape[-1], image.shape[-1] ** -0.5, np.float32)


def _select_blurred_pixels(
    estimate: DefocusEstimate, mask: np.ndarray, shows_pattern: np.ndarray
) -> np.ndarray:
    """Threshold the blur in `mask` with hysteresis: slight blur counts only beside clear blur."""
    is_slight, is_clear = (
        mask & (estimate.defocus.radius > radius) & (estimate.blur_evidence > evidence)
        for radius, evidence in (_SLIGHT_BLUR, _CLEAR_BLUR)
    )
    count, components = cv2.connectedComponents(is_slight.view(np.uint8))
    labels = np.asarray(components, np.int32)
    clear_counts = np.bincount(labels[is_clear & shows_pattern], minlength=count)
    return (clear_counts > _MIN_CLEAR_FRACTION * np.count_nonzero(mask))[labels]
