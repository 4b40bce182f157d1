"""Estimation of spatially varying defocus, relative to the sharpest repeats of a pattern.

The radius maximizes the marginal likelihood of the model in `deconvolution`: locally, the image is
the blurred sum of a prediction and its Gaussian error, plus noise. The mean and the spectrum both
count, so a misaligned prediction, which a blur also fits better, is not mistaken for defocus.
"""

from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.special

from npp_jax.deblurring.kernels import (
    RADII,
    Defocus,
    compute_frequencies,
    compute_transfer_function,
    select_fft_shape,
)
from npp_jax.deblurring.spectra import estimate_autocovariance
from npp_jax.imaging.filters import blur_gaussian, blur_masked, make_gaussian_matrix
from npp_jax.imaging.masks import compute_interior_distance
from npp_jax.imaging.resampling import make_pixel_grid, resize_image

_WINDOW_FRACTION = 0.04  # Of the side of the image: the sigma of the local statistics.
_GRID_SIDE = 40  # Likelihoods are evaluated on a grid of about this many nodes squared.
_MIN_NODE_SPACING = 5  # In pixels. Smaller windows mistake a gap in the texture for blur.
_PADDING = 16  # Mirrored pixels on each side, because FFT convolution is circular.
_BORDER_WIDTH = 4  # Of the mask, at half resolution. Unknown content is blurred into it.
_SHARP_QUANTILE = 0.6  # The pixels above this quantile of sharpness are the reference.
_RADIUS_ERROR = 0.08  # The relative change of the radius within the window of a node.
_MISALIGNMENT_VARIANCE = 0.01  # Of the power of a prediction. It is added to that of its error.
# The weights that pull the local contrast of the prediction, and of its error, toward 1.
_GAIN_PRIOR_WEIGHT, _SCALE_PRIOR_WEIGHT = 1.0, 0.5
# An unrelated surface has the pattern's spectrum times one of these factors, or is smooth shading:
# a power law that equals the noise at one of these frequencies.
_RELATIVE_POWERS, _CUTOFFS = (1.0, 0.1, 0.01), (0.02, 0.05, 0.1)
_CHANCE_CORRELATION = 0.3  # An unrelated surface may correlate this much with the prediction.
_OUTLIER_COST = 0.07  # In nats per pixel: the excess at which a node starts to leave that field.
_SAMPLE_COUNT = 60  # The effective number of independent pixels behind a node's likelihood.
_WINDOW_SIGMA, _FIELD_SIGMA = 1.0, 2.5  # In nodes: of a likelihood, and of the smooth radius field.
_FIELD_STDS = (4.0, 2.0, 1.0, 1.0, 0.7, 0.7)  # In pixels: how far a node may be from that field.


class DefocusEstimate(NamedTuple):
    """A blur, and its (H, W) log-likelihood ratios, in nats per pixel at half resolution."""

    defocus: Defocus
    blur_evidence: np.ndarray  # Against the pattern in focus.
    pattern_evidence: np.ndarray  # Against an unrelated surface in focus, such as a plain wall.


class _Likelihoods(NamedTuple):
    """The fit of each hypothesis at each node. A cost is a negative log-likelihood per pixel."""

    costs: np.ndarray  # Of the blurred pattern, indexed [is_disk, row, column, radius].
    correlations: np.ndarray  # Of its whitened prediction with the image, with the same indices.
    unrelated_cost: np.ndarray  # Of an unrelated surface in focus, indexed [row, column].


def select_sharpest_pixels(gray: np.ndarray, mean: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the part of `mask` where (H, W) `gray` is sharpest, relative to its `mean` cell."""
    sigma = _WINDOW_FRACTION * mask.size**0.5

    def measure_sharpness(image: np.ndarray) -> np.ndarray:
        scale_space = np.dstack([blur_gaussian(image, scale) for scale in (0.6, 1.4, 3.0, 8.0)])
        # Of the three differences of Gaussians, [..., ::2] selects the high and the low band.
        energy = blur_masked(np.diff(scale_space)[..., ::2] ** 2, mask, sigma) + 1e-7
        return np.log(energy[..., 0] / energy[..., 1])

    sharpness = blur_masked(measure_sharpness(gray) - measure_sharpness(mean), mask, sigma)
    return mask & (sharpness >= np.quantile(sharpness[mask], _SHARP_QUANTILE))


def estimate_defocus(
    detail: np.ndarray,
    prediction: np.ndarray,
    sharp_mask: np.ndarray,
    mask: np.ndarray,
    noise_variance: float,
) -> DefocusEstimate:
    """Estimate the blur of the pixels in `mask`. All arrays are (H, W).

    Args:
        detail: The gray image, without its illumination.
        prediction: The sharp prediction of `detail` from the pattern.
        sharp_mask: The pixels in focus, on which the error of `prediction` is measured.
        mask: The pixels that are evidence. The radius is extrapolated to the others.
        noise_variance: Of `detail`.
    """
    shape = mask.shape
    spacing = max(mask.size**0.5 / _GRID_SIDE, _MIN_NODE_SPACING)
    grid_shape = tuple(max(round(side / spacing), 2) for side in shape)
    # Half resolution has every frequency that survives a visible blur, and no JPEG artifacts.
    half_shape = tuple((side + 1) // 2 for side in shape)
    observed, predicted, sharp_weight, weight = (
        resize_image(array, half_shape) for array in (detail, prediction, sharp_mask, mask)
    )
    weight *= np.clip(compute_interior_distance(weight > 0) / _BORDER_WIDTH, 0, 1) ** 4
    costs, correlations, unrelated_cost = _compute_likelihoods(
        observed, predicted, sharp_weight > 0, weight, noise_variance / 4, grid_shape
    )
    coverage = resize_image(weight, grid_shape)
    # Select one kernel type for the whole image, then each node's radius.
    is_disk = int((costs.min(-1) * coverage).sum((1, 2)).argmin())
    radius, posterior = _fit_radius_field(costs[is_disk], coverage)
    cost = (posterior * costs[is_disk]).sum(-1)
    blur_evidence = blur_masked(costs[is_disk, ..., 0] - cost, coverage, _WINDOW_SIGMA)
    cost_difference, correlation = (
        blur_masked(values, coverage, _FIELD_SIGMA)
        for values in (unrelated_cost - cost, (posterior * correlations[is_disk]).sum(-1))
    )
    # The prediction's error may be underestimated, which raises `cost` but keeps the correlation.
    phase_evidence = np.log((1 - _CHANCE_CORRELATION**2) / (1 - correlation.clip(0, 0.99) ** 2)) / 2
    return DefocusEstimate(
        Defocus(resize_image(radius, shape), bool(is_disk)),
        resize_image(blur_evidence, shape),
        resize_image(np.maximum(cost_difference, phase_evidence), shape),
    )


def _compute_likelihoods(
    observed: np.ndarray,
    predicted: np.ndarray,
    sharp_mask: np.ndarray,
    weight: np.ndarray,
    noise_variance: float,
    grid_shape: tuple[int, ...],
) -> _Likelihoods:
    """Evaluate the hypotheses on a grid of `grid_shape`. The images are at half resolution."""
    shape = select_fft_shape(tuple(side + 2 * _PADDING for side in weight.shape))
    padding = [(_PADDING, n - _PADDING) for n in np.subtract(shape, weight.shape)]
    # The taper keeps the opposite border, which may be sharp, from wrapping around.
    taper = np.sin(np.pi / 2 * np.pad(np.ones_like(weight), padding, "linear_ramp")) ** 2
    spectra = scipy.fft.rfft2(
        [np.pad(x, padding, "symmetric") * taper for x in (observed, predicted)]
    )
    error_power, prediction_power = estimate_autocovariance(
        np.dstack([observed - predicted, predicted]), sharp_mask
    ).compute_power_spectrum(shape)
    power = error_power + _MISALIGNMENT_VARIANCE * prediction_power
    total_power, frequency = error_power + prediction_power, compute_frequencies(shape)
    interior = tuple(slice(_PADDING, _PADDING + side) for side in weight.shape)
    coverage = blur_gaussian(resize_image(weight, grid_shape), _WINDOW_SIGMA) + 1e-6
    sharp_weight = sharp_mask / np.float32(np.count_nonzero(sharp_mask))

    def compute_means(values: np.ndarray) -> np.ndarray:
        """Return the flattened local means, followed by the mean over `sharp_mask`."""
        local_sums = blur_gaussian(resize_image(values * weight, grid_shape), _WINDOW_SIGMA)
        return np.append(local_sums / coverage, np.vdot(values, sharp_weight))

    def whiten_spectrum(spectrum: np.ndarray, variance: np.ndarray) -> np.ndarray:
        return scipy.fft.irfft2(spectrum * variance**-0.5, shape)[interior]

    def compute_blurred_cost(
        otf: np.ndarray, otf_variance: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        variance = otf**2 * power + otf_variance * total_power + noise_variance
        data, model = (
            whiten_spectrum(spectra[0], variance),
            whiten_spectrum(spectra[1] * otf, variance),
        )
        data_energy, product, model_energy = map(
            compute_means, (data * data, data * model, model * model)
        )
        gain = np.maximum(product + _GAIN_PRIOR_WEIGHT, 0) / (model_energy + _GAIN_PRIOR_WEIGHT)
        energy = np.maximum(data_energy - 2 * gain * product + gain**2 * model_energy, 0)
        correlation = product / np.sqrt(data_energy * model_energy + 1e-9)
        return (_compute_student_misfit(energy) + np.log(variance).mean()) / 2, correlation

    def compute_unrelated_cost(texture_power: np.ndarray) -> np.ndarray:
        variance = texture_power + noise_variance
        energy = compute_means(whiten_spectrum(spectra[0], variance) ** 2)
        # An unrelated surface may be arbitrarily smooth, so a low energy has no penalty.
        misfit = _compute_student_misfit(np.maximum(energy, 1)) + np.log(energy.clip(1e-6, 1))
        return (misfit + np.log(variance).mean()) / 2

    costs, correlations = np.zeros((2, 2, coverage.size + 1, len(RADII)), np.float32)
    for is_disk, index in np.ndindex(2, len(RADII)):
        smaller, larger = (
            compute_transfer_function(frequency, factor * float(RADII[index]) / 2, bool(is_disk))
            for factor in (1 - _RADIUS_ERROR, 1 + _RADIUS_ERROR)
        )
        mean, variance = (smaller + larger) / 2, (smaller - larger) ** 2 / 4
        costs[is_disk, :, index], correlations[is_disk, :, index] = compute_blurred_cost(
            mean, variance
        )
    # The reference is in focus by definition, so any blur that it favors is a bias of the model.
    bias = np.minimum.accumulate(costs[:, -1:] - costs[:, -1:, :1], -1)
    textures = [factor * total_power for factor in _RELATIVE_POWERS]
    textures += [noise_variance * (cutoff / (frequency + 0.005)) ** 4 for cutoff in _CUTOFFS]
    unrelated = np.min(list(map(compute_unrelated_cost, textures)), 0)[:-1] - bias.min()
    return _Likelihoods(
        (costs[:, :-1] - bias).reshape(2, *grid_shape, -1),
        correlations[:, :-1].reshape(2, *grid_shape, -1),
        unrelated.reshape(grid_shape),
    )


def _compute_student_misfit(energy: np.ndarray) -> np.ndarray:
    """Return twice the cost of a whitened `energy`, with its unknown scale integrated out."""
    return (1 + _SCALE_PRIOR_WEIGHT) * np.log(energy + _SCALE_PRIOR_WEIGHT)


def _fit_radius_field(costs: np.ndarray, coverage: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the smooth (h, w) radius for (h, w, R) `costs`, and each node's posterior.

    This is expectation maximization. Each node's radius is Gaussian around a locally linear field,
    which is unbiased at a border, where the blur of a slanted plane is largest.
    """
    basis = np.dstack([np.ones(coverage.shape), make_pixel_grid(coverage.shape)])
    blur_y, blur_x = (make_gaussian_matrix(side, _FIELD_SIGMA) for side in coverage.shape)

    def sum_windows(values: np.ndarray) -> np.ndarray:
        return np.moveaxis(
            blur_y @ np.moveaxis(values, (0, 1), (-2, -1)) @ blur_x, (-2, -1), (0, 1)
        )

    weighted = basis * (coverage + 1e-6)[..., None]
    moments = sum_windows(weighted[..., None] * basis[..., None, :])
    # A ridge penalty on the slopes, for windows that contain few nodes.
    ridge, weight_sums = np.diag([0, 0.1, 0.1]), moments[..., :1, :1]
    moments += ridge * weight_sums
    coefficients = np.linalg.solve(moments, basis[..., None])[..., 0]
    logits, log_prior = -_SAMPLE_COUNT * costs, np.zeros(costs.shape)
    for std in _FIELD_STDS:
        posterior = scipy.special.softmax(logits + log_prior, -1)
        radius = (coefficients * sum_windows(weighted * (posterior @ RADII)[..., None])).sum(-1)
        log_prior = -0.5 * ((RADII - radius[..., None]) / std) ** 2
    # No smooth field fits a step in depth, so nodes that clearly reject it keep their own radius.
    own_posterior = scipy.special.softmax(logits, -1)
    excess = (scipy.special.softmax(log_prior, -1) - own_posterior) * costs
    outlier_weight = np.clip(blur_masked(excess.sum(-1), coverage, 1.0) / _OUTLIER_COST - 1, 0, 1)
    radius += outlier_weight * (blur_masked(own_posterior @ RADII, coverage, 0.7) - radius)
    posterior += outlier_weight[..., None] * (own_posterior - posterior)
    return radius.clip(0, RADII[-1]), posterior
