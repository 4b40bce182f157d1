"""--task=segment: write a mask of the anomalies in a pattern, or of selected objects."""

import numpy as np

from npp_jax.cli.commands.base import (
    CommandContext,
    CommandResult,
    format_summary,
    make_task_arguments,
)
from npp_jax.cli.commands.selection import make_selection_arguments
from npp_jax.files import reports
from npp_jax.files.images.decoded_image import DecodedImage
from npp_jax.imaging.masks import format_coverage
from npp_jax.tasks.segment import segment


def run_task(context: CommandContext) -> CommandResult:
    """Segment one image. The report shows the input, the anomaly score and the mask."""
    result = segment(**make_task_arguments(context), **make_selection_arguments(context))
    summary = result.summary()
    if context.options.has_selection:
        summary = f"the selection covers {format_coverage(result.mask)} of the picture"

    def make_score_image() -> DecodedImage:
        return DecodedImage(np.rint(65535 * result.score[..., None]).astype(np.uint16))

    def draw_report() -> DecodedImage:
        preview = reports.make_preview(context.image)
        return reports.arrange_panels(
            [
                ("input", preview),
                ("score", reports.make_preview(make_score_image())),
                (summary, reports.draw_mask(preview, result.mask)),
            ]
        )

    return CommandResult(
        format_summary(context.mask, summary),
        {
            "output": lambda: DecodedImage.from_mask(result.mask),
            "score": make_score_image,
            "report": draw_report,
        },
    )
