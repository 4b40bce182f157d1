"""The model of a whole image: one pattern model per surface, each with its region."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from npp_jax.errors import InputError
from npp_jax.geometry.chart import transform_chart
from npp_jax.imaging.resampling import PixelTransform, make_pixel_grid
from npp_jax.model.rendering import PatternModel, render_points
from npp_jax.model.rendering import render as render_pattern
from npp_jax.types import Array

_MAX_PIXEL_COUNT = 2**28
_STRIP_PIXEL_COUNT = 2**20  # Rendering in strips of rows bounds the temporary memory.


class SurfaceModel(NamedTuple):
    """A pattern model and the image region in which it is valid."""

    model: PatternModel  # In image pixels, with white at 1.
    region: np.ndarray  # (h, w) bool
    transform: PixelTransform  # From the pixels of `region` to those of the image.

    def contains_points[T: Array](self, points: T) -> T:
        """Return whether each of the (..., 2) NumPy or JAX image `points` lies in the region."""
        xp: Any = points.__array_namespace__()
        index = xp.floor((points + 0.5 - self.transform.offset) / self.transform.scale).astype(int)
        clipped = index.clip(0, np.array(self.region.shape[::-1]) - 1)
        is_in_region = xp.asarray(self.region)[clipped[..., 1], clipped[..., 0]]
        return is_in_region & (clipped == index).all(-1)


class ImageModel(NamedTuple):
    """The surface models of one image. The first also renders the points outside every region."""

    size: tuple[int, int]  # (width, height) of the image.
    surfaces: tuple[SurfaceModel, ...]

    def colours_at(self, points: np.ndarray) -> np.ndarray:
        """Return (..., C) colors, with white at 1, at (..., 2) points in or beyond the image."""
        points = np.asarray(points, np.float32)
        colors = render_points(self.surfaces[0].model, points)[0]
        unassigned = ~self.surfaces[0].contains_points(points)
        for surface in self.surfaces[1:]:
            selected = unassigned & surface.contains_points(points)
            colors[selected] = render_points(surface.model, points[selected])[0]
            unassigned &= ~selected
        return colors

    def render(self, size: tuple[int, int] | None = None) -> np.ndarray:
        """Render the extent of the image as (height, width, C) floats, with white at 1.

        Args:
            size: (width, height) of the result. The default is the size of the image.

        Raises:
            InputError: If `size` has no pixels, or more than 2 ** 28, or a color is not finite.
        """
        width, height = self.size if size is None else size
        if min(width, height) < 1 or width * height > _MAX_PIXEL_COUNT:
            raise InputError(
                f"size is {width}x{height}; a rendering has 1 to {_MAX_PIXEL_COUNT:,} pixels"
            )
        transform = PixelTransform.from_shapes((height, width), self.size[::-1])
        strip_height = max(_STRIP_PIXEL_COUNT // width, 1)
        image = np.empty((height, width, len(self.surfaces[0].model.mean)), np.float32)
        for top in range(0, height, strip_height):
            strip = image[top : top + strip_height]
            points = make_pixel_grid(strip.shape) + np.array([0.0, top])
            strip[:] = self.colours_at(transform.apply(points))
            if not np.isfinite(strip).all():
                raise InputError("the model renders NaN or infinite colors, so it is damaged")
        return image


def convert_to_image_model(model: PatternModel) -> ImageModel:
    """Return `model` as the only surface of the image that it was fitted to."""
    if model.image_size is None:  # The image extends at least to the far corner of the frame.
        width, height = np.ceil(np.sum(model.chart.frame, 0) + 0.5).clip(1).astype(int).tolist()
    else:
        width, height = np.asarray(model.image_size).tolist()
    transform = PixelTransform.from_shapes((1, 1), (height, width))
    return ImageModel((width, height), (SurfaceModel(model, np.ones((1, 1), bool), transform),))


def render(model: PatternModel | ImageModel, points: Array) -> jax.Array:
    """Return (..., C) colors, with white at 1, at (..., 2) pixel positions in or beyond the image.

    `model` is from `fit`, `sweep`, `load_model` or a `Completion`. Works under `jit`, `vmap` and
    `grad`.

    Raises:
        InputError: `model` has another type, or `points` has the wrong shape.
    """
    points = jnp.asarray(points, float)
    if points.shape[-1:] != (2,):
        raise InputError(f"points has shape {points.shape}; expected (..., 2)")
    if isinstance(model, PatternModel):
        return render_pattern(model, points)
    if not isinstance(model, ImageModel):
        raise InputError(f"model has type {type(model).__name__}; expected a fitted model")
    first, *others = model.surfaces
    colors, unassigned = render_pattern(first.model, points), ~first.contains_points(points)
    for surface in others:
        selected = unassigned & surface.contains_points(points)
        colors = jnp.where(selected[..., None], render_pattern(surface.model, points), colors)
        unassigned &= ~selected
    return colors


def transform_model(
    model: PatternModel, transform: PixelTransform, brightness: float
) -> PatternModel:
    """Return `model` in the coordinates that `transform` maps to, times `brightness`."""
    chart, *secondary_charts = (
        transform_chart(chart, transform)
        for chart in (model.chart, *model.encoder.secondary_charts)
    )
    return dataclasses.replace(
        model,
        chart=chart,
        encoder=model.encoder._replace(secondary_charts=tuple(secondary_charts)),
        mean=np.asarray(model.mean) * np.float32(brightness),
        spread=np.asarray(model.spread) * np.float32(brightness),
    )
