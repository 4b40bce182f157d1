"""--task=edit: paint regions of an image with the textures of other images."""

from pathlib import Path

import numpy as np

from npp_jax.cli.commands.base import CommandContext, CommandResult, make_retouch_result
from npp_jax.cli.values import PaintSpec
from npp_jax.errors import InputError
from npp_jax.files.images.decoded_image import DecodedImage
from npp_jax.files.images.decoding import read_image, read_mask
from npp_jax.files.images.encoding import match_color_space
from npp_jax.imaging.layouts import select_layout_regions
from npp_jax.imaging.masks import format_coverage
from npp_jax.tasks.edit import Paint, edit

_SURFACE_NOTES = {
    "perspective": "; followed the perspective",
    "bent": "; followed a bend",
    "frontal": "; found no perspective",
}


def run_task(context: CommandContext) -> CommandResult:
    """Apply each --paint to its region of the layout, within --mask if there is one."""
    image, options = context.image, context.options
    layout = context.auxiliary_images.get("layout", image)
    region_keys = [spec.region_key for spec in options.paints if spec.region_key is not None]
    if context.mask is None and len(region_keys) < len(options.paints):
        raise InputError("a --paint that names no region requires --mask")
    regions = iter(
        select_layout_regions(layout.color, layout.opaque, region_keys) if region_keys else []
    )
    mask = np.ones(image.pixels.shape[:2], bool) if context.mask is None else context.mask
    arguments = dict(options.task_arguments)
    placement = {name: arguments.pop(name) for name in Paint._fields if name in arguments}
    paints = [
        _load_paint(
            spec, mask if spec.region_key is None else mask & next(regions), image
        )._replace(**placement)
        for spec in options.paints
    ]
    # An image that serves as its own layout has flat colors, and so no shading or surface.
    is_photo = layout is not image or not region_keys
    defaults = {"keep_shading": is_photo, "follow_surface": is_photo or options.corners is not None}
    result = edit(
        image.pixels,
        paints,
        **defaults | arguments,
        corners=options.corners,
        has_alpha=image.has_alpha,
        config=options.config,
        seed=options.seed,
        progress=context.progress,
    )
    if result.image.shape != image.pixels.shape:  # A gray profile is invalid for an RGB result.
        context = context._replace(image=DecodedImage(image.pixels))
    summary = f"painted {format_coverage(result.painted)} of the image"
    summary += "".join(text for kind, text in _SURFACE_NOTES.items() if kind in result.surfaces)
    return make_retouch_result(context, result.image, result.painted, summary)


def _load_paint(spec: PaintSpec, region: np.ndarray, target: DecodedImage) -> Paint:
    """Read the files of `spec`, converting the reference to the color space of `target`."""
    reference = match_color_space(read_image(Path(spec.reference_path)), target)
    mask = None if spec.mask_path is None else read_mask(Path(spec.mask_path))
    return Paint(region, reference.pixels, mask, spec.group, reference.has_alpha)
