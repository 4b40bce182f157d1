"""Operations on background threads, with progress and cancellation."""

import contextlib
import threading
from collections.abc import Callable
from typing import Any

from starlette.exceptions import HTTPException

from npp_jax.editor.errors import describe_error
from npp_jax.editor.idle import defer_memory_release
from npp_jax.files.documents.store import ConflictError, make_id
from npp_jax.types import Progress

# Computes a result without changing anything. The function that it returns applies the result,
# and returns the fields to add to the job's record.
type Work = Callable[[Progress], Callable[[], dict[str, Any]]]

_MAX_RETAINED_JOBS = 32
_MAX_CONCURRENT_JOBS = 2  # A cancelled job runs until its next progress update.


class _CancelledError(Exception):
    """Unwinds the library call of a cancelled job."""


class Job:
    """One run of a `Work`. It either applies its whole result or changes nothing."""

    def __init__(self, document_id: str) -> None:
        self.id, self.document_id = make_id(), document_id
        self.ended = threading.Event()
        self._lock = threading.Lock()  # Orders a cancellation and the commit.
        self._progress = ("starting", 0.0)
        self._outcome: dict[str, Any] = {"status": "running"}

    def run_work(self, work: Work) -> None:
        try:
            self._update_progress(*self._progress)
            commit = work(self._update_progress)
            with self._lock:
                if not self.ended.is_set():
                    self._set_outcome({"status": "done", "fraction": 1.0, **commit()})
        except Exception as error:
            with self._lock:
                if not self.ended.is_set():
                    self._set_outcome({"status": "failed", "error": describe_error(error)[1]})

    def cancel(self) -> None:
        """End the job now, unless it has ended. Its thread's result is discarded."""
        with self._lock:
            if not self.ended.is_set():
                self._set_outcome({"status": "cancelled"})

    def make_record(self) -> dict[str, Any]:
        stage, fraction = self._progress
        return {"stage": stage, "fraction": fraction} | self._outcome

    def _set_outcome(self, outcome: dict[str, Any]) -> None:
        self._outcome = outcome
        self.ended.set()

    def _update_progress(self, stage: str, fraction: float) -> None:
        if self.ended.is_set():
            raise _CancelledError
        self._progress = (stage, min(max(float(fraction), self._progress[1]), 1.0))


class JobRunner:
    """Runs at most one job per document. Hold `lock` from `check_idle` to the end of a change."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._jobs: dict[str, Job] = {}
        self._semaphore = threading.Semaphore(_MAX_CONCURRENT_JOBS)

    def check_idle(self, document_id: str) -> None:
        """Raise ConflictError if a job is running on the document."""
        if self._find_running_job(document_id):
            raise ConflictError("this photo is still being worked on; wait, or cancel that first")

    def start_job(self, document_id: str, work: Work) -> Job:
        with self.lock:
            self.check_idle(document_id)
            ended_ids = [job.id for job in self._jobs.values() if job.ended.is_set()]
            for job_id in ended_ids[:-_MAX_RETAINED_JOBS]:
                del self._jobs[job_id]
            job = Job(document_id)
            threading.Thread(target=self._run_job, args=(job, work), daemon=True).start()
            self._jobs[job.id] = job
            return job

    def get_job(self, job_id: str) -> Job:
        with contextlib.suppress(KeyError):
            return self._jobs[job_id]
        raise HTTPException(404, "there is no such job")

    def cancel_jobs(self, document_id: str) -> None:
        if job := self._find_running_job(document_id):
            job.cancel()

    def _find_running_job(self, document_id: str) -> Job | None:
        with self.lock:
            jobs = (job for job in self._jobs.values() if job.document_id == document_id)
            return next((job for job in jobs if not job.ended.is_set()), None)

    def _run_job(self, job: Job, work: Work) -> None:
        with self._semaphore:
            job.run_work(work)
        defer_memory_release()
