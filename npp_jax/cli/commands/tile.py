"""--task=tile: make a seamless tile from an image and its material maps."""

from functools import partial

import numpy as np

from npp_jax.cli.commands.base import (
    CommandContext,
    CommandResult,
    OutputFactory,
    format_summary,
    make_task_arguments,
)
from npp_jax.cli.commands.registry import MATERIAL_MAP_FLAGS
from npp_jax.files import reports
from npp_jax.files.images.decoded_image import DecodedImage
from npp_jax.tasks.material import Material, estimate_material
from npp_jax.tasks.tile import Tile, tile

_REPORT_LIGHTS = {"lit from the upper left": (-2, -1, 1), "lit from the upper right": (2, -1, 1)}


def run_task(context: CommandContext) -> CommandResult:
    """Tile one image, and with --material_maps estimate the maps that are not given."""
    arguments, given_maps = make_task_arguments(context), context.auxiliary_images
    estimates_maps = arguments.pop("material_maps", False)
    result = tile(**arguments, maps={flag: image.color for flag, image in given_maps.items()})
    texture, summary, material = context.image.replace_canvas(result.image), result.summary(), None
    output_factories: dict[str, OutputFactory] = {"output": lambda: texture}
    for flag, image in given_maps.items():
        output_factories[flag] = partial(image.replace_canvas, result.maps[flag])
    if estimates_maps:
        context.progress("estimating the material", 0.9)
        material = estimate_material(
            texture.opaque - result.image if texture.cmyk else result.image,  # Ink is dark.
            cells=result.cells,
            maps=result.maps,
            has_alpha=False,
            **{name: arguments[name] for name in ("wrap", "convention") if name in arguments},
        )
        if estimated_flags := [flag for flag in MATERIAL_MAP_FLAGS if flag not in given_maps]:
            names = ", ".join(estimated_flags).replace("normal", f"normal ({material.convention})")
            summary += f"; estimated {names}"
        for flag in estimated_flags:
            # No metadata: a viewer would apply the image's color profile to the data.
            output_factories[flag] = partial(DecodedImage, np.atleast_3d(getattr(material, flag)))
    output_factories["report"] = partial(_draw_report, context.image, texture, result, material)
    return CommandResult(format_summary(context.mask, summary), output_factories)


def _draw_report(
    image: DecodedImage, texture: DecodedImage, result: Tile, material: Material | None
) -> DecodedImage:
    """Show the input, the tile, a 3 x 3 repetition of it, and any material under two lights."""
    preview = reports.make_preview(texture)
    panels = [
        ("input", reports.make_preview(image)),
        (result.summary(), preview),
        ("3 x 3", reports.make_preview(DecodedImage(np.tile(preview, (3, 3, 1))))),
    ]
    if material is not None:
        panels += [
            (name, material.render(preview, light)) for name, light in _REPORT_LIGHTS.items()
        ]
    return reports.arrange_panels(panels)
