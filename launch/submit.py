"""Run one task on many images, as a Slurm job array or on local workers.

Flags that are not listed here are passed to `python -m npp_jax.main`. Repeating a command
processes only the images whose outputs are missing or come from other inputs or settings.
"""

import argparse
import itertools
import os
import random
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import submitit

from npp_jax.cli.jobs import list_image_paths
from npp_jax.cli.options import parse_options
from npp_jax.cli.request_digest import compute_request_digest
from npp_jax.cli.shard import LogRecord, WorkItem, parse_variant_options, read_logs, run_shard
from npp_jax.cli.terminal import print_error
from npp_jax.errors import InputError
from npp_jax.files.provenance import check_replaceable, write_result
from npp_jax.files.records import serialize_csv

_MAX_ROUNDS_WITHOUT_PROGRESS = 2


def main(arguments: Sequence[str]) -> int:
    """Return 0 if every image succeeded, 130 if interrupted, and 1 otherwise."""
    settings, task_arguments = _make_parser().parse_known_args(arguments)
    try:
        return _run_sweep(task_arguments, settings)
    except (InputError, OSError, RuntimeError) as error:  # submitit raises RuntimeErrors.
        print_error(str(error))
        return 1
    except KeyboardInterrupt:
        print_error("interrupted; repeat the command to resume")
        return 130


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--jobs", type=int, default=2, help="number of jobs or local workers (2)")
    parser.add_argument("--slurm", metavar="PARTITION", help="without it, workers run locally")
    parser.add_argument("--cores", type=int, default=1, help="cores per job (1)")
    parser.add_argument("--gpus", type=int, default=0, help="GPUs per job (0)")
    parser.add_argument("--gigabytes", type=int, default=4, help="memory per job (4)")
    parser.add_argument("--minutes", type=int, default=240, help="timeout before a restart (240)")
    parser.add_argument("--sweep", nargs="+", default=[""], metavar="FILE", help="flag files")
    return parser


def _run_sweep(task_arguments: Sequence[str], settings: argparse.Namespace) -> int:
    """Process every image with every flag file, write results.csv, and return the exit status."""
    if min(settings.jobs, settings.cores, settings.gigabytes, settings.minutes) < 1:
        raise InputError("--jobs, --cores, --gigabytes and --minutes must be at least 1")
    if len({Path(variant).stem.casefold() for variant in settings.sweep}) < len(settings.sweep):
        raise InputError("two --sweep files have the same stem, which names the output directory")
    items = [
        WorkItem(variant, str(path))
        for variant in settings.sweep
        for path in list_image_paths(parse_variant_options(task_arguments, variant))
    ]
    options = parse_options(task_arguments)
    output_directory = Path(options.output_paths["output"])
    log_directory, results_path = output_directory / ".jobs", output_directory / "results.csv"
    check_replaceable(results_path, options.overwrite)
    pending, stalled_rounds = items, 0
    while pending and stalled_rounds < _MAX_ROUNDS_WITHOUT_PROGRESS:
        finished = read_logs(_run_job_array(pending, task_arguments, settings, log_directory))
        pending = [item for item in pending if item not in finished]
        stalled_rounds = 0 if finished else stalled_rounds + 1
        random.shuffle(pending)  # So that an image that crashes its job does not block the rest.
    records = read_logs(log_directory.glob("*.jsonl"))
    records |= dict.fromkeys(
        pending, LogRecord("failed", f"its job terminated repeatedly; see {log_directory}", 0)
    )
    rows = [
        {**item._asdict(), "status": records[item].status, "result": records[item].result}
        for item in items
    ]
    request_digest = compute_request_digest(options, {})
    write_result(results_path, serialize_csv(rows), request_digest, options.overwrite)
    failure_count = sum(row["status"] == "failed" for row in rows)
    print(f"{results_path}: {len(rows) - failure_count} done, {failure_count} failed")
    return 1 if failure_count else 0


def _assign_gpus(job_count: int, gpus_per_job: int) -> list[str]:
    """Return each local worker's CUDA_VISIBLE_DEVICES, taking the visible GPUs in rotation."""
    listing = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listing is None and gpus_per_job and shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
        listing = subprocess.run(query, capture_output=True, text=True, check=False).stdout
    devices = (listing or "").replace(",", " ").split()
    rotation = itertools.cycle(devices)
    count = min(gpus_per_job, len(devices))
    return [",".join(itertools.islice(rotation, count)) for _ in range(job_count)]


def _run_job_array(
    items: list[WorkItem],
    task_arguments: Sequence[str],
    settings: argparse.Namespace,
    log_directory: Path,
) -> list[Path]:
    """Submit one job array, wait until every job exits or is killed, and return the log paths."""
    executor = submitit.AutoExecutor(log_directory, cluster="slurm" if settings.slurm else "local")
    executor.update_parameters(
        name="npp_jax",
        timeout_min=settings.minutes,
        cpus_per_task=settings.cores,
        mem_gb=settings.gigabytes,
        slurm_partition=settings.slurm,
        slurm_array_parallelism=settings.jobs,
        **({"gpus_per_node": settings.gpus} if settings.gpus else {}),
    )
    job_count, timestamp = min(settings.jobs, len(items)), time.time_ns()
    log_paths = [log_directory / f"{timestamp}-{index}.jsonl" for index in range(job_count)]
    shards = [items[index::job_count] for index in range(job_count)]
    # submitit's local executor would give every worker the first GPUs of the machine.
    devices = [None] * job_count if settings.slurm else _assign_gpus(job_count, settings.gpus)
    core_counts = [settings.cores] * job_count
    jobs = executor.map_array(
        run_shard, [task_arguments] * job_count, shards, log_paths, core_counts, devices
    )
    print(f"{len(items)} images in jobs {', '.join(job.job_id for job in jobs)}", flush=True)
    try:
        while not all(job.done() for job in jobs):
            time.sleep(5 if settings.slurm else 0.2)
    except KeyboardInterrupt:
        for job in jobs:
            job.cancel(check=False)
        raise
    return [path for path in log_paths if path.exists()]


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
