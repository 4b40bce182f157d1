"""--task=detect: write the periodicities of an image as JSON."""

from typing import Any

from npp_jax.cli.commands.base import (
    CommandContext,
    CommandResult,
    format_summary,
    make_task_arguments,
)
from npp_jax.evaluation.protocols import compute_periodicity_error
from npp_jax.files import reports
from npp_jax.files.images.decoded_image import DecodedImage
from npp_jax.files.records import serialize_json
from npp_jax.geometry.construction import validate_displacements
from npp_jax.tasks.detect import Detection, detect

_REPORT_CANDIDATE_COUNT = 3


def run_task(context: CommandContext) -> CommandResult:
    """Detect the periodicities of one image, and score them against any --true_displacements."""
    true_bases = context.displacements.get("true_displacements")
    true_basis = None if true_bases is None else validate_displacements(true_bases)[0]
    detection = detect(**make_task_arguments(context))
    record: dict[str, Any] = detection.record()
    for entry in (*record["surfaces"], *record["candidates"]):
        if true_basis is not None and entry["displacements"]:
            error = compute_periodicity_error(
                entry["displacements"], true_basis, context.image.pixels.shape
            )
            entry["periodicity_error"] = round(error, 4)
    return CommandResult(
        format_summary(context.mask, detection.summary()),
        {
            "output": lambda: serialize_json(record),
            "report": lambda: _draw_report(context.image, detection),
        },
    )


def _draw_report(image: DecodedImage, detection: Detection) -> DecodedImage:
    surface_lines = [line for surface in detection.surfaces for line in surface.lattice_lines()]
    panels = [(detection.summary(), surface_lines)]
    for rank, candidate in enumerate(detection.candidates[:_REPORT_CANDIDATE_COUNT], 1):
        panels.append((f"candidate {rank}: {candidate.summary()}", candidate.lattice_lines()))
    preview, shape = reports.make_preview(image), image.pixels.shape
    return reports.arrange_panels(
        [(caption, reports.draw_lines(preview, lines, shape)) for caption, lines in panels]
    )
