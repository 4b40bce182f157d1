"""The relief of a texture, and the material maps that derive from it.

A relief is an (H, W) float32 height field, in pixels. Slopes are (H, W, 2): its derivatives along
x and along y, which points down. Normals are unit vectors in the same axes, with z toward the
viewer.
"""

import numpy as np
import scipy.fft

from npp_jax.imaging.filters import compute_squared_norm
from npp_jax.imaging.resampling import EPSILON, resize_image
from npp_jax.imaging.wrapping import WrapAxes, blur_wrapped, resize_wrapped
from npp_jax.texture.joints import find_joints

_WORKING_SIDE = 768  # Joints and occlusion are computed at about this many pixels squared.
_JOINT_DEPTH = 0.55  # In joint widths.
_BEVEL_SIGMAS = (0.15, 0.5)  # In joint widths: a sharp edge, and a rounded face.
# Without joints, dark is deep. These are the slopes for a contrast of 100% in one frequency band.
_GRAIN_SLOPE, _SHAPE_SLOPE = 1.3, 0.5
_GRAIN_SIGMA = 2.0  # In working pixels.
_MAX_GRAIN_CONTRAST = 0.15  # A stronger local contrast is a change of color.
_SHAPE_SIGMAS = (1 / 128, 1 / 64, 1 / 32, 1 / 16)  # Of the side.
_OCCLUSION_SIGMAS = (1 / 256, 1 / 96, 1 / 32)  # Of the side.
_FACE_ROUGHNESS, _CAVITY_ROUGHNESS, _SLOPE_ROUGHNESS = 0.6, 0.6, 0.3
_AMBIENT_LIGHT = 0.2
_DISPLAY_GAMMA = 2.2


def _choose_working_shape(shape: tuple[int, ...], cell_counts: tuple[int, int]) -> tuple[int, ...]:
    """Return a shape of at most about `_WORKING_SIDE` squared pixels that has whole cells."""
    scale = min(_WORKING_SIDE / np.sqrt(shape[0] * shape[1]), 1)
    return tuple(max(round(shape[n] * scale / cell_counts[n]), 1) * cell_counts[n] for n in (0, 1))


def _compute_contrast(lightness: np.ndarray, local_mean: np.ndarray) -> np.ndarray:
    """Return the relative deviation of `lightness` from `local_mean`, damped in dark areas."""
    return (lightness - local_mean) / (
        np.abs(local_mean) + (0.25 * np.abs(lightness).mean() + EPSILON)
    )


def _estimate_grain(contrast: np.ndarray, sigma: float, wrap_axes: WrapAxes) -> np.ndarray:
    """Return the relief for the `contrast` against a blur of `sigma` pixels."""
    energy = blur_wrapped((contrast / _MAX_GRAIN_CONTRAST) ** 2, sigma, wrap_axes)
    return _GRAIN_SLOPE * sigma * blur_wrapped(contrast / (1 + energy), 0.3 * sigma, wrap_axes)


def estimate_relief(
    colors: np.ndarray, cell_counts: tuple[int, int] | None, wrap_axes: WrapAxes
) -> np.ndarray:
    """Estimate the relief of (H, W, C) float32 `colors`: recessed joints, and the faces' grain.

    Args:
        cell_counts: The number of repeats along y and x, or None if the texture has no period.
            A periodic texture without joints is taken to be a flat print.
    """
    shape = _choose_working_shape(colors.shape, cell_counts or (1, 1))
    pixel_size = float(np.sqrt(colors[..., 0].size / np.prod(shape)))
    reduced = resize_image(colors, shape)
    joints = find_joints(reduced, cell_counts or (1, 1), wrap_axes)
    recess = joints.strength * joints.probability
    bevels = [blur_wrapped(recess, sigma * joints.width, wrap_axes) for sigma in _BEVEL_SIGMAS]
    relief = -_JOINT_DEPTH * joints.width * np.mean(bevels, 0)
    if cell_counts is None and joints.strength < 1:
        lightness = reduced.mean(-1)
        for sigma in (float(np.sqrt(lightness.size)) * fraction for fraction in _SHAPE_SIGMAS):
            contrast = _compute_contrast(lightness, blur_wrapped(lightness, sigma, wrap_axes))
            band = blur_wrapped(contrast, sigma / 2, wrap_axes)
            relief += (1 - joints.strength) * _SHAPE_SLOPE * sigma * band
    relief = pixel_size * resize_wrapped(relief, colors.shape, wrap_axes)

    # The grain is measured within the faces, or a light joint would raise its own edges.
    face_weight = resize_wrapped((1 - bevels[0]) ** 4, colors.shape, wrap_axes).clip(1e-3, 1)
    lightness = colors @ np.full(colors.shape[2], 1 / colors.shape[2], np.float32)
    sigma = _GRAIN_SIGMA * pixel_size
    face_mean = blur_wrapped(lightness * face_weight, sigma, wrap_axes)
    face_mean /= blur_wrapped(face_weight, sigma, wrap_axes)
    relief += _estimate_grain(
        face_weight * _compute_contrast(lightness, face_mean), sigma, wrap_axes
    )
    if pixel_size > 2:  # A large texture has a further band of detail.
        contrast = _compute_contrast(lightness, blur_wrapped(lightness, _GRAIN_SIGMA, wrap_axes))
        relief += _estimate_grain(contrast, _GRAIN_SIGMA, wrap_axes)
    return relief


def integrate_slopes(slopes: np.ndarray, wrap_axes: WrapAxes) -> np.ndarray:
    """Return the zero-mean relief whose slopes are nearest to `slopes` in least squares."""
    shape = slopes.shape[:2]
    for axis in map(int, np.flatnonzero(np.logical_not(wrap_axes))):  # Mirroring makes it wrap.
        sign = np.float32([1, -1] if axis == 0 else [-1, 1])
        slopes = np.concatenate([slopes, sign * np.flip(slopes, axis)], axis)
    frequency_y = np.float32(2 * np.pi * np.fft.fftfreq(slopes.shape[0]))[:, None]
    frequency_x = np.float32(2 * np.pi * np.fft.rfftfreq(slopes.shape[1]))
    spectrum = frequency_x * scipy.fft.rfft2(slopes[..., 0])
    spectrum += frequency_y * scipy.fft.rfft2(slopes[..., 1])
    spectrum *= -1j / (frequency_x**2 + frequency_y**2 + EPSILON)
    return scipy.fft.irfft2(spectrum, slopes.shape[:2])[: shape[0], : shape[1]]


def compute_normals(slopes: np.ndarray) -> np.ndarray:
    """Return the (H, W, 3) normals of a relief that has `slopes`."""
    z = 1 / np.sqrt(1 + compute_squared_norm(slopes))[..., None]
    return np.concatenate([-slopes * z, z], -1)


def compute_occlusion(relief: np.ndarray, wrap_axes: WrapAxes) -> np.ndarray:
    """Return the fraction of ambient light that reaches each pixel of `relief`.

    At each scale, the height of the surroundings over their distance is the tangent of the horizon.
    """
    shape = _choose_working_shape(relief.shape, (1, 1))
    reduced, tangent = resize_image(relief, shape), np.zeros_like(relief)
    for fraction in _OCCLUSION_SIGMAS:
        surroundings = blur_wrapped(reduced, max(fraction * np.sqrt(reduced.size), 1), wrap_axes)
        rise = resize_wrapped(surroundings, relief.shape, wrap_axes) - relief
        tangent += np.maximum(rise, 0) / max(fraction * float(np.sqrt(relief.size)), 1)
    return 1 - tangent / np.sqrt(1 + tangent**2)


def estimate_roughness(slopes: np.ndarray, occlusion: np.ndarray) -> np.ndarray:
    """Return a roughness from 0 to 1 that rises in cavities and on slopes, which are less worn."""
    steepness = np.tanh(np.sqrt(compute_squared_norm(slopes)))
    excess = np.tanh((_CAVITY_ROUGHNESS * (1 - occlusion) + _SLOPE_ROUGHNESS * steepness) / 0.4)
    return _FACE_ROUGHNESS + (1 - _FACE_ROUGHNESS) * excess


def shade_material(
    colors: np.ndarray,
    normals: np.ndarray,
    roughness: np.ndarray,
    occlusion: np.ndarray,
    light: tuple[float, float, float],
) -> np.ndarray:
    """Render (H, W, 3) display `colors` from 0 to 1 under a distant light, seen from the front.

    `light` points toward the light, in the axes of `normals`. Flat areas keep about their color.
    """
    direction = np.float32(light) / np.linalg.norm(light)
    halfway = direction + np.float32([0, 0, 1])
    diffuse = np.maximum(normals @ direction, 0) / direction[2]
    # The GGX distribution, with the 4% reflectance of a dielectric.
    alpha_squared = np.maximum(roughness, 0.1) ** 4
    cosine = normals @ (halfway / np.linalg.norm(halfway))
    specular = 0.01 * alpha_squared / (cosine**2 * (alpha_squared - 1) + 1) ** 2 * diffuse
    gain = occlusion * (_AMBIENT_LIGHT + (1 - _AMBIENT_LIGHT) * diffuse)
    radiance = colors**_DISPLAY_GAMMA * gain[..., None] + specular[..., None]
    return radiance.clip(0, 1) ** (1 / _DISPLAY_GAMMA)
