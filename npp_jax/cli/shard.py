"""The worker of launch/submit.py: it processes a subset of the images and logs each result.

A log has one JSON array per line: the fields of a `WorkItem`, then those of a `LogRecord`.
"""

import dataclasses
import json
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from npp_jax.cli.execution import compute_job_digest
from npp_jax.cli.jobs import Job, plan_jobs
from npp_jax.cli.options import Options, parse_options
from npp_jax.cli.runner import run_jobs
from npp_jax.errors import InputError
from npp_jax.files.provenance import is_current_result
from npp_jax.runtime.environment import configure_jax


class WorkItem(NamedTuple):
    """One image under one set of flags. The field names are columns of results.csv."""

    variant: str  # The path of a sweep's flag file, or empty.
    image: str


class LogRecord(NamedTuple):
    """The result of one attempt at a `WorkItem`."""

    status: str  # "done" or "failed".
    result: str  # The result line or error message; empty if the outputs already existed.
    timestamp: float


def parse_variant_options(arguments: Sequence[str], variant: str) -> Options:
    """Parse `arguments` and the flag file `variant`. Outputs go to subdirectories named after it.

    Raises:
        InputError: A flag is invalid, or the task does not run per image.
    """
    options = parse_options([*arguments, f"--flagfile={variant}"] if variant else arguments)
    if not options.task.is_per_image:
        raise InputError("this task writes one file for all its inputs, so it cannot be sharded")
    output_paths = {
        flag: os.path.join(path, Path(variant).stem, "")
        for flag, path in options.output_paths.items()
    }
    return dataclasses.replace(options, output_paths=output_paths)


def run_shard(
    arguments: Sequence[str],
    items: Sequence[WorkItem],
    log_path: Path,
    core_count: int,
    visible_devices: str | None,
) -> None:
    """Process the `items` that lack current results, and append a line for each to `log_path`.

    Unless it is None, `visible_devices` replaces CUDA_VISIBLE_DEVICES.
    """
    if visible_devices is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = visible_devices
    configure_jax()
    with log_path.open("a", buffering=1) as log:  # Line buffering loses no record to a kill.
        print(file=log)  # Terminates any partial line from a preempted attempt.
        for variant in dict.fromkeys(item.variant for item in items):
            image_paths = [Path(item.image) for item in items if item.variant == variant]
            options = parse_variant_options(arguments, variant)
            for path, status, result in _run_missing_jobs(options, image_paths, core_count):
                print(json.dumps([variant, str(path), status, result, time.time()]), file=log)


def read_logs(log_paths: Iterable[Path]) -> dict[WorkItem, LogRecord]:
    """Return each item's latest record. A skipped item keeps the result line of its last run."""
    entries = []
    for line in (line for path in log_paths for line in path.read_text().splitlines()):
        try:
            entries.append(json.loads(line))
        except ValueError:  # An empty or truncated line.
            continue
    records: dict[WorkItem, LogRecord] = {}
    for variant, image, status, result, timestamp in sorted(entries, key=lambda entry: entry[-1]):
        item = WorkItem(variant, image)
        if not result and item in records and records[item].status == "done":
            result = records[item].result
        records[item] = LogRecord(status, result, timestamp)
    return records


def _has_current_results(job: Job, options: Options) -> bool:
    try:
        request_digest = compute_job_digest(job, options)
    except InputError:  # Running the job reports it.
        return False
    return all(is_current_result(path, request_digest) for path in job.output_paths.values())


def _run_missing_jobs(
    options: Options, image_paths: list[Path], core_count: int
) -> Iterator[tuple[Path, str, str]]:
    """Yield each image's path, status and result, skipping those whose outputs are current."""
    try:
        jobs = plan_jobs(options, image_paths)
    except InputError as error:
        yield from ((path, "failed", str(error)) for path in image_paths)
        return
    for path, job in list(jobs.items()):
        if isinstance(job, Job) and _has_current_results(job, options):
            del jobs[path]
            yield path, "done", ""
    for path, result in run_jobs(jobs, options, core_count):
        yield path, "failed" if isinstance(result, InputError) else "done", str(result)
