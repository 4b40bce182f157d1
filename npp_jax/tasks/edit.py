"""Editing: paint regions of an image with textures from reference images."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from npp_jax.config import FAST, Config
from npp_jax.errors import InputError
from npp_jax.imaging.input_image import InputImage, restore_input_shape, validate_image
from npp_jax.pipeline.grouping import validate_groups
from npp_jax.pipeline.limits import validate_texture_placement
from npp_jax.pipeline.paint_texture import PaintSource
from npp_jax.pipeline.painting import Painter, Placement
from npp_jax.pipeline.pattern_search import validate_hints
from npp_jax.pipeline.progress import ignore_progress, scale_progress
from npp_jax.pipeline.request import make_request
from npp_jax.pipeline.target_surface import SurfaceKind
from npp_jax.pipeline.value_range import measure_value_range, suppress_outliers
from npp_jax.types import Progress


class Paint(NamedTuple):
    """A region to paint, and the source of its texture."""

    region: ArrayLike  # A mask of the edited image.
    reference: ArrayLike  # An image that contains the texture.
    mask: ArrayLike | None = None  # The source pixels of `reference`; by default, all.
    group: int | None = None  # Restricts the source to the texture group with this label.
    has_alpha: bool | None = None  # Of `reference`.
    texture_scale: float = 1.0  # Enlarges the texture, relative to its default size.
    texture_rotation: float = 0.0  # Degrees counterclockwise, within the surface.


class _EditFields(NamedTuple):
    image: np.ndarray  # In the dtype of the input. Grayscale becomes RGB if a reference is RGB.
    painted: np.ndarray  # (H, W) bool: the union of the painted regions.


class Edit(_EditFields):
    """An edited image. It unpacks as (image, painted)."""

    # For each paint: "perspective", "bent", "frontal" if neither was found, or "flat" if the
    # surface was not followed.
    surfaces: tuple[SurfaceKind, ...] = ()

    def _replace(self, /, **fields: Any) -> Self:  # type: ignore[misc]
        """Return a copy with other tuple fields and the same attributes."""
        result = super()._replace(**fields)
        result.surfaces = self.surfaces
        return result


def _match_channels(image: InputImage, references: list[InputImage]) -> InputImage:
    """Convert a grayscale `image` to RGB if any of the `references` is RGB."""
    channel_counts = {each.color.shape[2] for each in (image, *references)}
    if len(channel_counts) > 1 and channel_counts != {1, 3}:
        raise InputError("CMYK images can only be combined with each other; convert them to RGB")
    if image.color.shape[2] == max(channel_counts):
        return image
    return image._replace(pixels=image.pixels[..., [0, 0, 0, 1][: 3 + image.has_alpha]])


def edit(
    image: ArrayLike,
    paints: Sequence[Paint],
    *,
    keep_shading: bool = True,
    follow_surface: bool = True,
    corners: ArrayLike | None = None,
    groups: int = 10,
    has_alpha: bool | None = None,
    config: Config = FAST,
    seed: int = 0,
    progress: Progress | None = None,
) -> Edit:
    """Paint each region with its texture, in the perspective or along the bend of its surface.

    If the region and the texture both have a lattice, one cell replaces one cell. Otherwise, the
    whole reference would span half the image's side at the median depth of the region. A region of
    one color, as in a layout, is painted flat at the scale of the reference.

    The range of each reference is mapped to that of `image`. The range of a float image is 0 to 1,
    extended to include all its values except outliers.

    Args:
        image: (H, W) or (H, W, C), as uint8, uint16 or floats.
        paints: Applied in order. Consecutive paints with equal references and masks share one fit.
        keep_shading: Multiply each texture by the shading of its region in `image`.
        follow_surface: If false, paint every region flat. With `config.tasks.published`, regions
            are flat unless there are `corners`.
        corners: (4, 2) consecutive corners of any rectangle on the plane of all the regions.
        groups: The maximum number of groups in a reference, for paints that specify `group`.

    Raises:
        InputError: An argument is invalid, or CMYK is combined with another color space.
    """
    requests = [
        make_request(
            paint.reference,
            {
                "has_alpha": paint.has_alpha,
                "config": config,
                "seed": seed + index,
                "progress": scale_progress(
                    progress or ignore_progress, index / len(paints), 1 / len(paints)
                ),
            },
        )
        for index, paint in enumerate(paints)
    ]
    target = _match_channels(validate_image(image, has_alpha), [each.image for each in requests])
    validate_hints(target, corners, None, None)
    if corners is not None and not follow_surface:
        raise InputError("corners has no effect if follow_surface is false")
    for paint in paints:
        validate_texture_placement(paint.texture_scale, paint.texture_rotation)
    follow_surface = follow_surface and not config.tasks.published
    painter = Painter(target, config, keep_shading, follow_surface, corners)
    valid, source = target.find_valid_pixels(), None
    painted = np.zeros_like(valid)
    surfaces: list[SurfaceKind] = []
    for paint, request in zip(paints, requests, strict=True):
        region = target.validate_mask(paint.region, "region") & valid
        if not region.any():
            surfaces.append("flat")
            continue
        validate_groups(groups, paint.group or 0)
        group_count = None if paint.group is None else groups
        value_range = measure_value_range(request.image)
        request = request._replace(image=suppress_outliers(request.image, paint.mask))
        if source is None or not source.matches(request.image, paint.mask, group_count):
            source = PaintSource(request, paint.mask, group_count, value_range)
        placement = Placement(paint.texture_scale, paint.texture_rotation)
        surfaces.append(painter.paint_region(region, source, request, paint.group or 0, placement))
        painted |= region
    edited = Edit(restore_input_shape(painter.result.pixels, image), painted)
    edited.surfaces = tuple(surfaces)
    return edited
