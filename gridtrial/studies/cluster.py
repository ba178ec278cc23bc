"""A Dask client: of the user's scheduler, or of a local one with its own workers.

Dask's LocalCluster would import the user's script again in each worker, which fails without a
`__main__` guard. So the workers are plain child processes, and one that dies is replaced.
"""

import logging
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from dask.config import set as configured
from dask.system import cpu_count
from distributed import Client, LocalCluster

from gridtrial.core.errors import GridtrialError, InputError
from gridtrial.scenarios.openings import LOOPBACK

CONNECT_TIMEOUT_S = 10
MAX_EARLY_DEATHS, EARLY_S = 8, 3
# Profiling costs a tenth of a run, and the logs would grow with the study.
LOCAL_CONFIG = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.low-level-log-length": 0,
    "distributed.admin.tick.interval": "500ms",
    "distributed.scheduler.worker-ttl": None,
}
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Cluster:
    def __init__(self, client: Client, workers: "list[_LocalWorker]") -> None:
        self.client, self._workers = client, workers
        self.slots_seen = 0

    def slots(self) -> int:
        """How many runs it can have going at once. Raises if its local workers cannot start."""
        for worker in self._workers:
            if worker.failure:
                raise GridtrialError(f"the study's workers keep dying as they start: {worker.failure}")
        if self.client.status != "running":
            raise GridtrialError("the Dask scheduler has gone: run the same command again to resume")
        self.slots_seen = len(self._workers) or sum(self.client.nthreads().values())
        return self.slots_seen


class _LocalWorker:
    def __init__(self, address: str, scratch: Path) -> None:
        self.failure: str | None = None
        self._address, self._scratch = address, scratch
        self._lock, self._closing = threading.Lock(), False
        self._process = self._start()
        self._keeper = threading.Thread(target=self._keep_alive, daemon=True)
        self._keeper.start()

    def close(self) -> None:
        with self._lock:
            self._closing = True
            self._process.kill()
        self._keeper.join()

    def _start(self) -> "subprocess.Popen[bytes]":
        # -P keeps the working directory off the import path. Its own session keeps Ctrl-C for the driver.
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "gridtrial.studies.worker", self._address, self._scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | ONE_THREAD | {"TMPDIR": str(self._scratch)},
            start_new_session=True,
        )

    def _keep_alive(self) -> None:
        early_deaths = 0
        while True:
            started, last_words = time.monotonic(), b""
            with self._process as process:
                assert process.stdout
                for line in process.stdout:
                    last_words = line
            early_deaths = early_deaths + 1 if time.monotonic() - started < EARLY_S else 0
            with self._lock:
                if early_deaths >= MAX_EARLY_DEATHS:
                    self.failure = (
                        last_words.decode(errors="replace").strip() or f"status {process.returncode}"
                    )
                if self._closing or self.failure:
                    return
                self._process = self._start()


@contextmanager
def connect(workers: int | None, scheduler: str | None) -> Iterator[Cluster]:
    with ExitStack() as stack:
        # What Dask would log, such as a lost worker, is either mended or becomes a run's cause.
        logger = logging.getLogger("distributed")
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL + 1)
        local = []
        if scheduler is None:
            stack.enter_context(configured(LOCAL_CONFIG))
            scratch = stack.enter_context(
                tempfile.TemporaryDirectory(prefix="gridtrial-", ignore_cleanup_errors=True)
            )
            options = {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
            cluster = LocalCluster(
                n_workers=0, host=LOOPBACK, protocol="tcp", scheduler_kwargs=options, silence_logs=False
            )
            scheduler = stack.enter_context(cluster).scheduler_address
            local = [_LocalWorker(str(scheduler), Path(scratch)) for _ in range(workers or cpu_count())]
            for worker in local:
                stack.callback(worker.close)
        try:
            client = Client(scheduler, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"--scheduler {scheduler}: no Dask scheduler answers there ({error})") from None
        stack.callback(client.close)
        yield Cluster(client, local)
