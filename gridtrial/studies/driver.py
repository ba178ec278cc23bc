"""Runs a study: hands its runs to Dask a few at a time, and records each as it comes back."""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any
from uuid import uuid4

from distributed import KilledWorker

from gridtrial.core.cache import announce_compiling
from gridtrial.core.errors import GridtrialError, InputError
from gridtrial.core.files import write_json
from gridtrial.core.progress import OnProgress
from gridtrial.studies import work
from gridtrial.studies.cluster import Cluster, connect
from gridtrial.studies.folder import StudyFolder
from gridtrial.studies.loading import CheckedStudy, Job
from gridtrial.studies.patches import patched
from gridtrial.studies.plan import Point
from gridtrial.studies.report import write_study_report
from gridtrial.studies.search import search_all
from gridtrial.studies.study import BOUNDARIES, TABLE, Entry, Study
from gridtrial.studies.table import figures_of, write_table

RUNS_PER_SLOT = 3  # Enough that no worker waits, and few enough that memory stays flat.
POLL_S = 1


def run_study(
    study: CheckedStudy,
    out: Path | None,
    overwrite: bool,
    workers: int | None,
    scheduler: str | None,
    on_progress: OnProgress,
) -> Study:
    with StudyFolder(out, study, study.check(), overwrite) as folder:
        if scheduler is None:
            announce_compiling(study.base)
        try:
            with ExitStack() as stack:
                driver = _Driver(
                    study, folder, lambda: stack.enter_context(connect(workers, scheduler)), on_progress
                )
                if search := study.settings.search:
                    write_json(folder.path / BOUNDARIES, search_all(study.plan, search, driver.run_all))
                else:
                    driver.run_all(study.plan.points())
            write_table(
                folder.path / TABLE,
                [folder.entries[number] for number in sorted(driver.numbers)],
                study.settings.axes,
            )
            folder.seal()
            write_study_report(result := Study(folder.path))
        except OSError as error:
            raise GridtrialError(
                f"{folder.path}: {error.strerror or error}. {_resume_advice(folder)}"
            ) from None
        except KeyboardInterrupt:
            raise KeyboardInterrupt(f"Interrupted. {_resume_advice(folder)}") from None
    return result


def _resume_advice(folder: StudyFolder) -> str:
    return (
        f"{sum(map(folder.is_done, folder.entries)):,} finished runs are in {folder.path}, "
        "and the same command resumes."
    )


class _Driver:
    def __init__(
        self,
        study: CheckedStudy,
        folder: StudyFolder,
        connect: Callable[[], Cluster],
        on_progress: OnProgress,
    ) -> None:
        """It connects only if there is something left to run."""
        self.numbers: set[int] = set()
        self._study, self._folder, self._connect, self._on_progress = study, folder, connect, on_progress
        self._cluster: Cluster | None = None
        self._inputs: dict[str, Any] = {}
        self._pending: dict[Any, Job] = {}
        self._finished: SimpleQueue[Any] = SimpleQueue()
        self._slots, self._done = 1, sum(map(folder.is_done, folder.entries))

    def run_all(self, points: Iterable[Point]) -> Mapping[int, Entry]:
        for point in points:
            self.numbers.add(point.number)
            if not self._folder.is_done(point.number):
                while len(self._pending) >= RUNS_PER_SLOT * self._slots:
                    self._collect()
                self._submit(point)
        while self._pending:
            self._collect()
        return self._folder.entries

    def _submit(self, point: Point) -> None:
        try:
            job = self._study.job(point)
        except InputError as error:
            return self._record(Entry(*point[:3], str(error), {}, None), {})
        if self._cluster is None:
            self._cluster = self._connect()
            self._slots = max(self._cluster.slots(), 1)
            self._tell()
        client, inputs = self._cluster.client, job.inputs
        if inputs.name not in self._inputs:
            self._folder.keep_inputs(inputs)
            # A task, not scattered data, so that the scheduler can give it again if a worker dies.
            self._inputs[inputs.name] = client.submit(work.hold, inputs.name, inputs.files, pure=False)
        scenario = json.dumps(patched(self._study.base, job.patch), default=str)
        arguments = (
            self._study.name,
            scenario,
            self._inputs[inputs.name],
            self._study.settings.keep,
            work.code_digest(),
            self._study.consent,
        )
        future = client.submit(work.run_one, *arguments, key=f"run-{uuid4().hex}")
        self._pending[future] = job
        future.add_done_callback(self._finished.put)

    def _collect(self) -> None:
        assert self._cluster
        try:
            future = self._finished.get(timeout=POLL_S)
        except Empty:
            future = None
        if future is None or self._done % self._slots == 0:
            self._slots = max(self._cluster.slots(), 1)
        if future is None:
            return self._tell()
        if future.cancelled():
            raise GridtrialError(
                f"the Dask scheduler dropped the study's runs. {_resume_advice(self._folder)}"
            )
        job = self._pending.pop(future)
        try:
            cause, summary, files = future.result()
        except KilledWorker:
            cause, summary, files = "each worker that it was given to died", {}, {}
        except (GridtrialError, OSError):
            raise
        except Exception as error:
            raise GridtrialError(f"a worker cannot run gridtrial: {type(error).__name__}: {error}") from None
        self._record(Entry(*job.point[:3], cause, figures_of(summary), job.patch), files)

    def _record(self, entry: Entry, files: dict[str, bytes]) -> None:
        self._folder.record(entry, files)
        self._done += 1
        self._tell()

    def _tell(self) -> None:
        idle = self._cluster is not None and not self._cluster.slots_seen
        self._on_progress(
            self._done, self._study.settings.run_count(), "waiting for workers" if idle else "runs"
        )
