"""--task=rectify_plane: show one flat surface square-on."""

import numpy as np

from npp_jax.cli.commands.base import (
    CommandContext,
    CommandResult,
    format_summary,
    make_task_arguments,
)
from npp_jax.files import reports
from npp_jax.files.images.decoded_image import DecodedImage
from npp_jax.geometry.grid_lines import trace_plane_grid
from npp_jax.tasks.rectify_plane import rectify_plane


def run_task(context: CommandContext) -> CommandResult:
    """Rectify one image. The report draws a grid of squares on the surface."""
    arguments = make_task_arguments(context)
    del arguments["displacements"], arguments["planes"]
    result = rectify_plane(**arguments)
    rectified = context.image.replace_canvas(result.image)

    def draw_report() -> DecodedImage:
        lines = trace_plane_grid(np.linalg.inv(result.homography), result.region)
        preview = reports.make_preview(context.image)
        return reports.arrange_panels(
            [
                ("input", reports.draw_lines(preview, lines, context.image.pixels.shape)),
                (result.summary(), reports.make_preview(rectified)),
            ]
        )

    return CommandResult(
        format_summary(context.mask, result.summary()),
        {
            "output": lambda: rectified,
            "save_mask": lambda: DecodedImage.from_mask(result.region),
            "report": draw_report,
        },
    )
