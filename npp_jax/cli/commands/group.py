"""--task=group: split an image into regions of one texture each."""

from npp_jax.cli.commands.base import (
    CommandContext,
    CommandResult,
    format_summary,
    make_task_arguments,
)
from npp_jax.files import reports
from npp_jax.files.images.decoded_image import DecodedImage
from npp_jax.tasks.group import group

_WEAK_EDGE_WEIGHT, _STRONG_EDGE_WEIGHT = 0.2, 0.8  # The thresholds of the paper's figures.


def run_task(context: CommandContext) -> CommandResult:
    """Label one image. The report shows the groups and the edges of the superpixel graph."""
    grouping = group(**make_task_arguments(context))

    def draw_report() -> DecodedImage:
        preview = reports.make_preview(context.image)
        panels = [
            (grouping.summary(), reports.draw_labels(preview, grouping.labels, grouping.found))
        ]
        for caption, edge_mask in (
            (f"edges of weight under {_WEAK_EDGE_WEIGHT}", grouping.weights < _WEAK_EDGE_WEIGHT),
            (f"edges of weight over {_STRONG_EDGE_WEIGHT}", grouping.weights > _STRONG_EDGE_WEIGHT),
        ):
            lines = list(grouping.edges[edge_mask])
            panels.append((caption, reports.draw_lines(preview, lines, grouping.labels.shape)))
        if grouping.reconstruction is not None:
            reconstruction = context.image.replace_pixels(grouping.reconstruction)
            panels.append(("reconstruction", reports.make_preview(reconstruction)))
        return reports.arrange_panels(panels)

    return CommandResult(
        format_summary(context.mask, grouping.summary()),
        {"output": lambda: DecodedImage(grouping.labels[..., None]), "report": draw_report},
    )
