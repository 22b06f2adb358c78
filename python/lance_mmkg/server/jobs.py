"""Uploads, ingested one at a time in the background."""

import logging
import shutil
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, Literal

import pyarrow.compute as pc
from fastapi import HTTPException
from pydantic import BaseModel, Field

from lance_mmkg.errors import InternalError, MmkgError, NotFoundError
from lance_mmkg.ingest import MediaIngestor
from lance_mmkg.ingest.results import Progress
from lance_mmkg.messages import public_message
from lance_mmkg.scratch import scratch_folder
from lance_mmkg.server.errors import UNEXPECTED

FINISHED_JOBS_KEPT = 1000

_log = logging.getLogger(__name__)


class Job(BaseModel):
    """The ingest of one upload."""

    job_id: str
    name: str
    status: Literal["queued", "running", "completed", "failed"] = "queued"
    progress: float = Field(default=0.0, description="From 0 to 1.")
    video_id: str | None = Field(default=None, description="Set once the job has completed.")
    duplicate: bool = Field(default=False, description="The graph already held this content.")
    warnings: list[str] = []
    error: str | None = Field(default=None, description="Why the job failed.")


class Jobs:
    """A bounded queue of ingests, and the outcome of recent ones."""

    def __init__(self, ingestor: MediaIngestor, waiting_limit: int) -> None:
        self._ingestor = ingestor
        self._waiting_limit = waiting_limit
        self._places = threading.Semaphore(waiting_limit)
        self._closing = threading.Event()
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="mmkg-ingest")
        # A record is replaced whole, so a reader never sees half an update.
        self._jobs: dict[str, Job] = {}
        self._finished: list[str] = []

    def submit(self, upload: BinaryIO, name: str) -> Job:
        """Queue a copy of the upload. `name` is only a label, never part of a path."""
        if not self._places.acquire(blocking=False):
            raise HTTPException(
                429,
                f"the limit of {self._waiting_limit} waiting uploads is reached; try again later",
                {"Retry-After": "10"},
            )
        with ExitStack() as resources:
            resources.callback(self._places.release)
            path = resources.enter_context(scratch_folder()) / "upload"
            with path.open("wb") as copy:
                shutil.copyfileobj(upload, copy)
            job = Job(job_id=str(uuid.uuid4()), name=name)
            self._jobs[job.job_id] = job
            self._worker.submit(self._run, job, path, resources.pop_all())
        return job

    def get(self, job_id: str) -> Job:
        """A job's record. It holds the video's name, so it goes when the video is removed."""
        job = self._jobs.get(job_id)
        if job is None or (job.video_id and not self._is_stored(job.video_id)):
            self._jobs.pop(job_id, None)
            raise NotFoundError(f"no job has the id {job_id!r}")
        return job

    def close(self) -> None:
        """Abandon unfinished jobs, which store nothing, and delete their uploads."""
        self._closing.set()
        self._worker.shutdown()

    def _is_stored(self, video_id: str) -> bool:
        graph = self._ingestor.graph
        graph.refresh()
        return pc.index(graph.assets()["id"], video_id).as_py() >= 0

    def _run(self, job: Job, path: Path, resources: ExitStack) -> None:
        def update(**changes: object) -> None:
            self._jobs[job.job_id] = self._jobs[job.job_id].model_copy(update=changes)

        def on_progress(progress: Progress) -> None:
            if self._closing.is_set():
                raise MmkgError("the server is stopping")
            update(status="running", progress=progress.fraction or 0.0)

        graph_uri = self._ingestor.graph.uri
        try:
            with resources:
                on_progress(Progress(job.name, 0.0, None))
                result = self._ingestor.ingest(path, name=job.name, on_progress=on_progress)
            update(
                status="completed",
                progress=1.0,
                video_id=result.asset_id,
                duplicate=result.status == "duplicate",
                warnings=[public_message(warning, graph_uri) for warning in result.warnings],
            )
        except (MmkgError, InternalError) as error:
            update(status="failed", error=public_message(error, graph_uri))
        except Exception:
            _log.exception("ingesting %r failed", job.name)
            update(status="failed", error=UNEXPECTED)
        self._finished.append(job.job_id)
        if len(self._finished) > FINISHED_JOBS_KEPT:
            self._jobs.pop(self._finished.pop(0), None)
