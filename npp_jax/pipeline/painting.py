"""Painting the regions of one image: a texture is projected onto each, and shaded."""

import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from npp_jax.config import Config
from npp_jax.geometry.homography import compute_magnifications
from npp_jax.imaging.input_image import InputImage, cast_like
from npp_jax.imaging.masks import find_bounding_box, sample_mask_points
from npp_jax.imaging.mipmaps import build_mipmaps, sample_anisotropic
from npp_jax.imaging.resampling import make_pixel_grid
from npp_jax.pipeline.crop import expand_box, offset_box
from npp_jax.pipeline.paint_texture import PaintSource, PaintTexture
from npp_jax.pipeline.request import Request
from npp_jax.pipeline.target_surface import (
    SurfaceKind,
    TargetSurface,
    apply_shading,
    estimate_shading,
    find_target_surface,
    is_uniform_region,
)
from npp_jax.pipeline.value_range import measure_value_range, suppress_outliers
from npp_jax.texture.placement import make_rotation, match_lattices
from npp_jax.types import Box

type _BlockRenderer = Callable[[Box], np.ndarray]  # Returns (h, w, C) colors of the reference.

_BLOCK_SIDE = 128
_POINT_COUNT = 1000
_FRAME_RATIO = 0.5  # Without lattices to match: the reference's side over the image's side.


class Placement(NamedTuple):
    """The user's adjustment of a texture on its surface."""

    scale: float = 1.0
    rotation: float = 0.0  # Degrees counterclockwise.


def _iterate_blocks(region: np.ndarray) -> Iterator[Box]:
    """Yield small, disjoint boxes that cover an (H, W) mask, within its bounding box."""
    box = find_bounding_box(region)
    shape = region[box].shape
    for top, left in itertools.product(*(range(0, side, _BLOCK_SIDE) for side in shape)):
        block = np.s_[top : top + _BLOCK_SIDE, left : left + _BLOCK_SIDE]
        if region[box][block].any():
            yield offset_box(expand_box(block, 0, shape), box)


def _make_block_reader(colors: np.ndarray, box: Box) -> _BlockRenderer:
    """Return a renderer that reads `colors`, which cover `box` of the image."""
    return lambda block: colors[offset_box(block, box, -1)]


def _project_texture(
    texture: PaintTexture, surface: TargetSurface, region: np.ndarray, placement: Placement
) -> _BlockRenderer:
    """Render as much of `texture` as `region` shows, and map it onto `surface`."""
    mapping = surface.mapping
    if mapping.lattice is not None and texture.lattice is not None:
        matrix = match_lattices(mapping.lattice, texture.lattice, surface.kind != "bent")
    elif surface.kind == "flat":
        matrix = np.eye(2)
    else:
        matrix = np.eye(2) * np.sqrt(texture.reference_area / region.size) / _FRAME_RATIO
    matrix = matrix @ make_rotation(placement.rotation) / placement.scale

    points = sample_mask_points(region, _POINT_COUNT)
    extent = np.ptp(mapping.apply(points[None])[0] @ matrix.T, axis=0)
    footprint = np.quantile(compute_magnifications(mapping.homography, points), 0.05)
    footprint *= np.sqrt(abs(np.linalg.det(matrix)))
    # The sample points miss the extremes, and foreshortening makes a footprint narrow.
    colors, texel_size = texture.render(1.1 * extent, 1.2 / footprint)
    mipmaps, to_texels = build_mipmaps(colors), matrix.T / texel_size

    def render_block(block: Box) -> np.ndarray:
        rows, columns = block
        grid = make_pixel_grid((rows.stop - rows.start + 2, columns.stop - columns.start + 2))
        positions = mapping.apply(grid + np.array([columns.start - 1, rows.start - 1]))
        return sample_anisotropic(mipmaps, positions @ to_texels)

    return render_block


class Painter:
    """Paints into `result`, a copy of an image. Surfaces and shading come from the original."""

    def __init__(
        self,
        image: InputImage,
        config: Config,
        keep_shading: bool,
        follow_surface: bool,
        corners: ArrayLike | None,
    ) -> None:
        self.result = image._replace(pixels=image.pixels.copy())
        self._image, self._value_range = suppress_outliers(image), measure_value_range(image)
        self._config, self._corners = config, corners
        self._keep_shading, self._follow_surface = keep_shading, follow_surface

    def _analyze_region(
        self, region: np.ndarray, is_flat: bool
    ) -> tuple[TargetSurface, np.ndarray | None]:
        """Return the surface of `region`, and its shading if that is kept."""
        surface = TargetSurface()
        if not is_flat:
            surface = find_target_surface(self._image, region, self._corners, self._config)
        if not self._keep_shading:
            return surface, None
        return surface, estimate_shading(self._image, region, surface, self._value_range)

    def paint_region(
        self,
        region: np.ndarray,
        source: PaintSource,
        request: Request,
        group: int,
        placement: Placement,
    ) -> SurfaceKind:
        """Paint a nonempty (H, W) `region` with a `group` of `source`, whose `request` is given."""
        box = find_bounding_box(region)
        is_flat = self._corners is None and (
            not self._follow_surface or is_uniform_region(self._image, region)
        )
        if is_flat and placement == Placement():  # Nothing is resampled, and nothing repeats.
            colors = source.synthesize_flat(request, group, region[box].shape)
            surface, gain = self._analyze_region(region, is_flat)
            render_block = _make_block_reader(colors, box)
        else:
            with ThreadPoolExecutor(1) as pool:  # The two pattern searches are independent.
                analysis = pool.submit(self._analyze_region, region, is_flat)
                texture = source.make_texture(request, group)
            surface, gain = analysis.result()
            render_block = _project_texture(texture, surface, region, placement)

        request.progress("painting", 0.8)
        (black, white), (low, high) = self._value_range, source.value_range
        limits = np.array([black, white], self.result.pixels.dtype)
        for block in _iterate_blocks(region):
            levels = (render_block(block) - np.float32(low)) / np.float32(high - low)
            if gain is not None:
                levels = apply_shading(levels, gain[offset_box(block, box, -1)])
            values = cast_like(limits, levels * np.float32(white - black) + np.float32(black))
            np.copyto(self.result.color[block], values, where=region[block][..., None])
        return surface.kind
