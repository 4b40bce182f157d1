"""Execution of one job: decode its inputs, run the command, and encode its outputs."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from npp_jax.cli.commands.base import Command, CommandContext, format_inversion_advice
from npp_jax.cli.commands.registry import AUXILIARY_IMAGE_FLAGS, MATERIAL_MAP_FLAGS
from npp_jax.cli.jobs import Job
from npp_jax.cli.options import Options
from npp_jax.cli.request_digest import compute_request_digest
from npp_jax.errors import InputError, MaskPolarityError
from npp_jax.files.images import formats
from npp_jax.files.images.decoded_image import DecodedImage
from npp_jax.files.images.decoding import read_image, read_mask
from npp_jax.files.images.encoding import encode_image
from npp_jax.files.provenance import check_replaceable
from npp_jax.imaging.masks import dilate_mask
from npp_jax.types import Progress


class JobOutput(NamedTuple):
    """The result of a job, before it is written."""

    result_line: str
    file_contents: dict[Path, bytes | None]  # None for an output that the command skipped.
    request_digest: str


def compute_job_digest(job: Job, options: Options) -> str:
    """Return the request digest of the outputs of `job`."""
    input_paths = {"image": job.image_path, **job.paired_paths}
    return compute_request_digest(options, input_paths, job.displacements)


def execute_job(job: Job, command: Command, options: Options, progress: Progress) -> JobOutput:
    """Run `command` on the inputs of `job`. It writes no output file."""
    progress("reading", 0)
    for path in job.output_paths.values():
        check_replaceable(path, options.overwrite)
    request_digest = compute_job_digest(job, options)
    context = load_context(job, options, progress)
    with annotate_errors(job.image_path, options):
        result = command(context)

    progress("writing", 1)
    messages = [result.summary, *job.header.notes]
    file_contents: dict[Path, bytes | None] = {}
    for flag, path in job.output_paths.items():
        with annotate_errors(job.image_path, options):
            content = result.output_factories[flag]()
        if isinstance(content, DecodedImage):
            content, notes = encode_image(content, formats.OUTPUT_FORMATS[path.suffix.lower()])
            # Conversions are reported only for outputs that should keep their input's format.
            spec = options.task.outputs.get(flag)  # None for a material map or a further variant.
            if flag in MATERIAL_MAP_FLAGS or (spec and spec.matches_input):
                messages += [note if flag == "output" else f"{flag}: {note}" for note in notes]
        file_contents[path] = content
    result_line = f"{job.image_path} -> {job.output_paths['output']}: {'; '.join(messages)}"
    return JobOutput(result_line, file_contents, request_digest)


def load_context(job: Job, options: Options, progress: Progress) -> CommandContext:
    """Decode the inputs of `job`, except --truth, and apply --invert_mask and --grow_mask."""
    image, paths = read_image(job.image_path), job.paired_paths
    auxiliary_images = {
        flag: read_image(path) for flag, path in paths.items() if flag in AUXILIARY_IMAGE_FLAGS
    }
    masks = {
        flag: read_mask(path, options.invert_mask and flag == "mask")
        for flag, path in paths.items()
        if flag not in ("truth", *AUXILIARY_IMAGE_FLAGS)
    }
    if (mask := masks.get("mask")) is not None:
        radius = 0 if options.task.grows_detected_mask else options.grow_mask
        mask = dilate_mask(mask, radius)
    return CommandContext(
        options=options,
        progress=progress,
        image=image,
        stem=job.image_path.stem,
        mask=mask,
        source_mask=masks.get("source"),
        plane_masks=[plane for flag, plane in masks.items() if flag.startswith("planes")],
        displacements=job.displacements,
        auxiliary_images=auxiliary_images,
        select_mask=masks.get("select_mask"),
    )


@contextlib.contextmanager
def annotate_errors(image_path: Path, options: Options) -> Iterator[None]:
    """Prefix each `InputError` with `image_path`, and name the flag that inverts a --mask."""
    try:
        yield
    except InputError as error:
        can_invert = isinstance(error, MaskPolarityError) and "mask" in options.paired_paths
        hint = f" ({format_inversion_advice(options)})" if can_invert else ""
        raise InputError(f"{image_path}: {error}{hint}") from error
