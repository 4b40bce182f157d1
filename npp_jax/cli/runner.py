"""Execution of jobs on a thread pool, with results written in order.

Only the calling thread writes outputs or prints, so an interrupt never finds a worker mid-write.
"""

import functools
import gc
import os
import threading
import traceback
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path

import pyvips

from npp_jax.cli.execution import JobOutput, execute_job
from npp_jax.cli.jobs import Job
from npp_jax.cli.options import Options
from npp_jax.cli.terminal import ProgressBar
from npp_jax.config import FAST
from npp_jax.errors import InputError
from npp_jax.files.provenance import remove_result, write_result

_MAX_WORKERS = 4
_MAX_CONCURRENT_PIXELS = 32_000_000
_QUEUED_JOBS_PER_WORKER = 3  # So that one slow image does not leave the other threads idle.
_REDRAW_SECONDS = 0.1


def run_jobs(
    jobs: Mapping[Path, Job | InputError], options: Options, core_count: int | None = None
) -> Iterator[tuple[Path, str | InputError]]:
    """Run `jobs` and write their outputs.

    Args:
        jobs: The result of `plan_jobs`.
        options: The options of the run.
        core_count: The number of cores to use. The default is all that are available.

    Yields:
        Each image's path with its result line or error. Errors from planning come first.
    """
    yield from ((path, job) for path, job in jobs.items() if isinstance(job, InputError))
    if valid_jobs := [job for job in jobs.values() if isinstance(job, Job)]:
        yield from _run_on_threads(valid_jobs, options, core_count or _count_available_cores())


def choose_worker_count(pixel_counts: Sequence[int], core_count: int) -> int:
    """Return one thread per core, or fewer if the images are large.

    >>> [choose_worker_count([megapixels * 10**6] * 9, core_count=8) for megapixels in (1, 12, 50)]
    [4, 2, 1]
    """
    return max(min(core_count, _MAX_WORKERS, _MAX_CONCURRENT_PIXELS // max(pixel_counts)), 1)


def _run_on_threads(
    jobs: list[Job], options: Options, core_count: int
) -> Iterator[tuple[Path, str | InputError]]:
    pyvips.cache_set_max(0)  # The operation cache would keep finished images in memory.
    # Imported before the workers start, because concurrent imports of JAX can deadlock.
    command = options.task.load_command()
    stages = options.task.precompiled_stages
    if options.has_selection and "fit" not in stages:  # The selection replaces the search.
        stages = ()
    if core_count > 1 and stages and options.config == FAST:
        _start_precompilation("fit" in stages)
    worker_count = choose_worker_count(
        [job.header.width * job.header.height for job in jobs], core_count
    )
    pool = ThreadPoolExecutor(worker_count)
    queue: deque[tuple[Job, Future[JobOutput], ProgressBar]] = deque()
    try:
        for number, job in enumerate(jobs, 1):
            bar = ProgressBar(job.image_path.name, number, len(jobs))
            queue.append((job, pool.submit(execute_job, job, command, options, bar.update), bar))
            max_queued = 0 if number == len(jobs) else worker_count * _QUEUED_JOBS_PER_WORKER - 1
            while len(queue) > max_queued:
                # No local holds the future, so its encoded files are freed once they are written.
                yield queue[0][0].image_path, _finish_job(*queue.popleft(), options)
                # Automatic collections are rare here, and a reference cycle can hold an image.
                gc.collect(0)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@functools.cache
def _start_precompilation(include_fit: bool) -> None:
    """Compile the default pipeline on a background thread, once per process."""
    from npp_jax.pipeline.warmup import precompile_stages

    threading.Thread(target=precompile_stages, args=(include_fit,), daemon=True).start()


def _finish_job(
    job: Job, future: Future[JobOutput], bar: ProgressBar, options: Options
) -> str | InputError:
    """Wait for `future`, write its files, and return its result line or error."""
    with bar:
        while not wait([future], timeout=_REDRAW_SECONDS).done:
            bar.draw()
    try:
        result_line, file_contents, request_digest = future.result()
        for path, content in file_contents.items():
            if content is None:
                remove_result(path, request_digest, options.overwrite)
            else:
                write_result(path, content, request_digest, options.overwrite)
    except InputError as error:
        return error
    except MemoryError:
        return InputError(f"{job.image_path}: not enough memory for {job.header.size} pixels")
    except Exception as error:  # A failure on one image must not stop the remaining jobs.
        if options.debug:
            traceback.print_exc()
        first_line = str(error).strip().partition("\n")[0]
        return InputError(
            f"{job.image_path}: unexpected {type(error).__name__}: {first_line} (see --debug)"
        )
    return result_line


def _count_available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
