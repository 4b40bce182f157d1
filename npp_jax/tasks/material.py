"""Material estimation: height, normal, roughness and occlusion maps for a texture."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from npp_jax.errors import InputError
from npp_jax.imaging.arrays import convert_to_array
from npp_jax.imaging.filters import compute_squared_norm, inpaint_pull_push
from npp_jax.imaging.input_image import validate_image
from npp_jax.imaging.resampling import EPSILON, resize_image
from npp_jax.imaging.wrapping import WrapAxes, compute_wrapped_gradient
from npp_jax.pipeline.limits import validate_integer_pair
from npp_jax.pipeline.texturing import WRAP_AXES, validate_texture_options
from npp_jax.pipeline.value_range import suppress_outliers
from npp_jax.texture import material

_MAP_NAMES = ("height", "normal", "roughness", "occlusion")
_GREEN_SIGNS = {"opengl": -1, "directx": 1}  # Of the green channel, relative to the image's y axis.
_DEFAULT_RMS_SLOPE = 0.3  # A height map has no unit, so it is scaled to this slope.
_MIN_NORMAL_Z = 0.1  # Bounds the slope of a normal at a grazing angle.
_MIN_HEIGHT_RANGE = 4.0  # In pixels, so that a flat texture's noise is not stretched.


class Material(NamedTuple):
    """The maps of a texture. Estimates are uint16 and linear; a given map is returned as it is."""

    height: np.ndarray  # (H, W). White is high.
    normal: np.ndarray  # (H, W, 3), in tangent space. Red points right.
    roughness: np.ndarray  # (H, W). White is rough.
    occlusion: np.ndarray  # (H, W). White is fully lit.
    height_range: float  # The height of white over black, in pixels, that matches `normal`.
    convention: str  # Of `normal`: "opengl", where green points up, or "directx".

    def render(self, image: ArrayLike, light: Sequence[float] = (-1, -1, 1)) -> np.ndarray:
        """Return an (h, w, 3) uint8 preview of the material under a distant light.

        Args:
            image: The texture as gray or RGB, at the size of the preview.
            light: The (x, y, z) direction toward the light: x right, y down, z toward the viewer.

        Raises:
            InputError: `image` is invalid, or `light` is not in front of the surface.
        """
        if np.shape(light) != (3,) or not (np.isfinite(light).all() and light[2] > 0):
            raise InputError(f"light is {light}; expected (x, y, z) with a positive z")
        colors = _read_values(image, "image").clip(0, 1)
        normal, roughness, occlusion = (
            resize_image(_read_values(getattr(self, name), name), colors.shape)
            for name in ("normal", "roughness", "occlusion")
        )
        shaded = material.shade_material(
            colors[..., np.arange(3) % colors.shape[2]],
            material.compute_normals(_decode_slopes(normal, self.convention)),
            roughness.mean(-1),
            occlusion.mean(-1),
            (light[0], light[1], light[2]),
        )
        return np.rint(255 * shaded).astype(np.uint8)


def _read_values(values: ArrayLike, name: str, has_alpha: bool | None = None) -> np.ndarray:
    """Return an image as (H, W, C) float32 with white at 1, and its invalid pixels interpolated."""
    try:
        # One cell of a fine pattern is smaller than any input of the other tasks.
        image = validate_image(values, has_alpha, min_side=1)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    if not (valid := image.find_valid_pixels()).any():
        raise InputError(f"{name} has no pixel that is both opaque and finite")
    scaled = suppress_outliers(image).color.astype(np.float32) / np.float32(image.white_level)
    return (
        scaled if valid.all() else inpaint_pull_push(np.where(valid[..., None], scaled, 0), valid)
    )


def _read_map(values: ArrayLike, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Return a given map as float32: (H, W, 3) for the normal map, and otherwise (H, W)."""
    if name not in _MAP_NAMES:
        raise InputError(f"maps has the key {name!r}; choose from {', '.join(_MAP_NAMES)}")
    result = _read_values(values, f"maps[{name!r}]")
    height, width, channel_count = result.shape
    if (height, width) != shape[:2]:
        raise InputError(f"maps[{name!r}] is {width}x{height}; expected the size of the image")
    if name == "normal" and channel_count < 3:
        raise InputError(f"maps['normal'] needs 3 channels but has {channel_count}")
    return result if name == "normal" else result.mean(-1)


def _decode_slopes(normal_map: np.ndarray, convention: str) -> np.ndarray:
    vectors = 2 * normal_map - 1
    signs = np.array([-1, -_GREEN_SIGNS[convention]], np.float32)
    xy, z = vectors[..., :2], vectors[..., 2:3]
    z = np.maximum(z, _MIN_NORMAL_Z)
    return xy * signs / z


def _quantize_map(values: np.ndarray) -> np.ndarray:
    return np.rint(65535 * values.clip(0, 1)).astype(np.uint16)


def _fit_height_range(height: np.ndarray, slopes: np.ndarray | None, wrap_axes: WrapAxes) -> float:
    """Return the factor that gives `height` the RMS of `slopes`, or else `_DEFAULT_RMS_SLOPE`."""
    variance = compute_squared_norm(compute_wrapped_gradient(height, wrap_axes)).mean()
    target = _DEFAULT_RMS_SLOPE**2 if slopes is None else compute_squared_norm(slopes).mean()
    return float(np.sqrt(target / variance)) if variance > EPSILON else 0.0


def estimate_material(
    image: ArrayLike,
    *,
    cells: Sequence[int] = (0, 0),
    wrap: str = "both",
    maps: Mapping[str, ArrayLike] | None = None,
    convention: str = "opengl",
    has_alpha: bool | None = None,
) -> Material:
    """Estimate the material maps of a square-on texture, such as the result of `tile`.

    Joints are recessed, whether they are lighter or darker than the faces between them. The maps
    are plausible, not measured: one image does not determine depth or gloss.

    Args:
        image: (H, W) or (H, W, C), as uint8, uint16 or floats.
        cells: The whole repeats along x and y, as in `Tile.cells`; 0 along an aperiodic axis.
        wrap: The axes along which `image`, and thus each map, wraps: "both", "x", "y" or "none".
        maps: Known maps of the image's size, by field name. Each replaces its estimate, and the
            other maps derive from a "height" or "normal" map instead of from `image`.
        convention: Of the normal map: "opengl", where green points up, or "directx".
        has_alpha: Whether the last channel is alpha. By default, it is if C is 2 or 4.

    Raises:
        InputError: An argument is invalid.

    >>> y, x = np.indices((64, 96))
    >>> is_mortar = (x % 24 < 3) | (y % 16 < 3)
    >>> height = estimate_material(np.where(is_mortar, 0.9, 0.4), cells=(4, 4)).height
    >>> bool(height[is_mortar].mean() < height[~is_mortar].mean())
    True
    """
    colors = _read_values(image, "image", has_alpha)
    column_count, row_count = cells = validate_integer_pair(cells, "cells")
    validate_texture_options(None, wrap)
    if convention not in _GREEN_SIGNS:
        raise InputError(f"convention is {convention!r}; choose from {', '.join(_GREEN_SIGNS)}")
    if min(cells) < 0:
        raise InputError(f"cells is {cells}; expected two counts, along x and y, of at least 0")
    given = {name: convert_to_array(values) for name, values in (maps or {}).items()}
    known = {name: _read_map(values, name, colors.shape) for name, values in given.items()}

    wrap_axes, estimates = WRAP_AXES[wrap], {}
    slopes = _decode_slopes(known["normal"], convention) if "normal" in known else None
    if "height" in known:
        height_range = _fit_height_range(known["height"], slopes, wrap_axes)
        relief = height_range * (known["height"] - known["height"].mean())
    else:
        if slopes is None:
            counts = np.clip((row_count, column_count), 1, colors.shape[:2]).tolist()
            cell_counts = (counts[0], counts[1]) if any(cells) else None
            relief = material.estimate_relief(colors, cell_counts, wrap_axes)
        else:
            relief = material.integrate_slopes(slopes, wrap_axes)
        low, high = float(relief.min()), float(relief.max())
        height_range = max(high - low, _MIN_HEIGHT_RANGE)
        estimates["height"] = _quantize_map(0.5 + (relief - (low + high) / 2) / height_range)
    if slopes is None:
        slopes = compute_wrapped_gradient(relief, wrap_axes)
        scale = np.array([0.5, 0.5 * _GREEN_SIGNS[convention], 0.5], np.float32)
        estimates["normal"] = _quantize_map(material.compute_normals(slopes) * scale + 0.5)
    if (occlusion := known.get("occlusion")) is None:
        occlusion = material.compute_occlusion(relief, wrap_axes)
        estimates["occlusion"] = _quantize_map(occlusion)
    if "roughness" not in known:
        estimates["roughness"] = _quantize_map(material.estimate_roughness(slopes, occlusion))
    return Material(**estimates, **given, height_range=height_range, convention=convention)
