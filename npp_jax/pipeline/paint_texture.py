"""The texture of a paint: square-on, evenly lit, and wrapping along both axes."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from npp_jax.imaging.input_image import InputImage
from npp_jax.pipeline import default, texturing
from npp_jax.pipeline.grouping import Grouping
from npp_jax.pipeline.procedures import get_procedures
from npp_jax.pipeline.request import Request, select_valid_pixels

_MIN_LAYOUT_SIDE, _MAX_LAYOUT_SIDE = 256, 1024  # In exemplar pixels.
_LAYOUT_GROWTH = 2  # The side of a layout over that of its exemplar, so that repeats are far apart.
_MAX_TEXEL_COUNT = 3072**2
_GENERATED_SIDE = 1024


class PaintTexture(NamedTuple):
    """A texture that is yet to be rendered. Lengths are (x, y), in pixels of the reference."""

    lattice: np.ndarray | None  # (2, 2) displacements, if it repeats along both axes.
    reference_area: int  # The pixel count of the whole reference.
    # Called with the extent that will be used, and the texels per reference pixel that can be
    # seen. Returns (h, w, C) colors in the dtype of the reference, and the size of a texel.
    render: Callable[[np.ndarray, float], tuple[np.ndarray, np.ndarray]]


def _make_quilted_texture(request: Request, mask: np.ndarray) -> PaintTexture:
    """Rectify the (H, W) `mask` of a reference, for quilting."""
    source = texturing.extract_texture_source(request, mask)
    exemplar, pitch = source.exemplar, source.pitch

    def render_texture(extent: np.ndarray, density: float) -> tuple[np.ndarray, np.ndarray]:
        request.progress("laying out", 0.4)
        max_side = np.clip(
            _LAYOUT_GROWTH * np.sqrt(exemplar.source.sum()), _MIN_LAYOUT_SIDE, _MAX_LAYOUT_SIDE
        )
        shape = np.clip(extent[::-1] / pitch, texturing.MIN_TEXTURE_SIDE, max_side)
        shape = np.ceil(shape / exemplar.cell) * exemplar.cell
        layout = texturing.make_texture_layout(
            source, shape, "both", even_light=True, seed=request.seed
        )
        period = (shape * pitch)[::-1]
        density = min(density, 1, np.sqrt(_MAX_TEXEL_COUNT / period.prod()))
        width, height = (
            np.maximum(np.rint(period * density), texturing.MIN_TEXTURE_SIDE).astype(int).tolist()
        )
        return texturing.render_colors(
            source, layout, (width, height), matches_colors=True
        ), period / (width, height)

    lattice = (exemplar.lattice * pitch)[:, ::-1] if source.is_lattice else None
    return PaintTexture(lattice, mask.size, render_texture)


def _make_generated_texture(
    synthesizer: texturing.Synthesizer, request: Request, group: int
) -> PaintTexture:
    """Wrap a fitted `synthesizer`, which reports no lattice."""

    def render_texture(extent: np.ndarray, density: float) -> tuple[np.ndarray, np.ndarray]:
        width, height = (
            np.ceil(extent).clip(texturing.MIN_TEXTURE_SIDE, _GENERATED_SIDE).astype(int).tolist()
        )
        return synthesizer(request, group, (width, height), "both").image, np.ones(2)

    return PaintTexture(None, request.image.color[..., 0].size, render_texture)


class PaintSource:
    """A reference and its mask. Its groups or its generator are fitted once, on first use."""

    def __init__(
        self,
        request: Request,
        mask: ArrayLike | None,
        group_count: int | None,
        value_range: tuple[float, float],
    ) -> None:
        self.value_range = value_range  # The black and the white of the reference.
        self._request, self._mask, self._group_count = request, mask, group_count
        self._selection = select_valid_pixels(request.image, mask)

    def matches(self, image: InputImage, mask: ArrayLike | None, group_count: int | None) -> bool:
        """Compare by value, because a caller may have decoded the same file once for each paint."""
        color = self._request.image.color
        return (
            (group_count, image.color.dtype) == (self._group_count, color.dtype)
            and np.array_equal(image.color, color, equal_nan=True)
            and np.array_equal(select_valid_pixels(image, mask), self._selection)
        )

    @cached_property
    def _synthesizer(self) -> texturing.Synthesizer:
        procedures = get_procedures(self._request.config)
        return procedures.fit_synthesizer(self._request, self._mask, self._group_count)

    @cached_property
    def _grouping(self) -> Grouping:
        return default.group_textures(self._request, self._mask, self._group_count or 1)

    def synthesize_flat(self, request: Request, group: int, shape: tuple[int, ...]) -> np.ndarray:
        """Return a texture of `shape`, which repeats along an axis that is too long to quilt."""
        height, width = np.clip(
            shape, texturing.MIN_TEXTURE_SIDE, texturing.MAX_TEXTURE_SIDE
        ).tolist()
        wrap_axes = shape[0] > height, shape[1] > width
        wrap = next(name for name, axes in texturing.WRAP_AXES.items() if axes == wrap_axes)
        texture = self._synthesizer(request, group, (width, height), wrap).image
        return texture[np.ix_(np.arange(shape[0]) % height, np.arange(shape[1]) % width)]

    def make_texture(self, request: Request, group: int) -> PaintTexture:
        """Return the wrapping texture of `group`, for projection onto a surface."""
        if request.config.tasks.published:
            return _make_generated_texture(self._synthesizer, request, group)
        is_grouped = self._group_count is not None
        return _make_quilted_texture(
            request, self._grouping.select_group(group) if is_grouped else self._selection
        )
