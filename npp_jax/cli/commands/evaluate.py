"""--task=evaluate: score images against their ground truth, and write one table."""

import dataclasses

from npp_jax.cli.execution import annotate_errors, compute_job_digest, load_context
from npp_jax.cli.jobs import list_image_paths, plan_jobs, resolve_single_output
from npp_jax.cli.options import Options
from npp_jax.cli.terminal import ProgressBar
from npp_jax.errors import InputError
from npp_jax.files.images.decoding import read_image
from npp_jax.files.images.encoding import convert_to_srgb
from npp_jax.files.provenance import compute_digest, write_result
from npp_jax.files.records import serialize_csv, serialize_json
from npp_jax.tasks.evaluate import Scorer

_OVERALL_ROW_NAME = "/overall"  # The slash prevents a collision with a file's stem.


def run_task(options: Options) -> str:
    """Write the table and return the result line. Raise `InputError` if any image is invalid."""
    jobs, input_options = [], dataclasses.replace(options, output_paths={})
    for job in plan_jobs(input_options, list_image_paths(input_options)).values():
        if isinstance(job, InputError):  # A mean over a subset of the images would be misleading.
            raise job
        jobs.append(job)
    output_path = resolve_single_output(
        options, [path for job in jobs for path in (job.image_path, *job.paired_paths.values())]
    )
    scorer = Scorer(options.metrics, options.config.weights.folder)
    for index, job in enumerate(jobs):
        bar = ProgressBar(job.image_path.name, index + 1, len(jobs))
        bar.update("scoring", index / len(jobs))
        with bar:
            context = load_context(job, options, bar.update)
            predicted, target = (
                convert_to_srgb(image) if image.cmyk else image
                for image in (context.image, read_image(job.paired_paths["truth"]))
            )
            with annotate_errors(job.image_path, options):
                scorer.add(predicted.pixels, target.pixels, context.mask)
    image_scores, overall_scores = scorer.compute_evaluation()
    rows = [
        {"name": job.image_path.stem, **scores}
        for job, scores in zip(jobs, image_scores, strict=True)
    ]
    if output_path.suffix.lower() == ".json":
        content = serialize_json({"pictures": rows, "overall": overall_scores})
    else:
        content = serialize_csv([*rows, {"name": _OVERALL_ROW_NAME, **overall_scores}])
    request_digest = compute_digest(*(compute_job_digest(job, options).encode() for job in jobs))
    write_result(output_path, content, request_digest, options.overwrite)
    messages = [f"{metric} {value:.4g}" for metric, value in overall_scores.items()]
    if "fid" in options.metrics and len(jobs) < 2:
        messages.append("no FID, which requires at least two images")
    return f"{options.image_path} -> {output_path}: {', '.join(messages)}"
