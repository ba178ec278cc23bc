"""Tells a federation that is computing from one that is stuck, by the processor time that it uses."""

import time
from collections.abc import Callable, Container, Iterable
from contextlib import suppress

import psutil

from gridtrial.federates.sentinel import Sentinel
from gridtrial.scenarios.loading import Checked

POLL_S = 0.1
IDLE_SHARE = 0.01  # Of a core. A loop that only sleeps and looks again uses less.
# No test tells a long computation from an endless one, so these limit it, in stall timeouts.
COMPUTING_LIMIT = 20
WALL_LIMIT = 120
READINGS_PER_TIMEOUT = 5


def post_sentinel(checked: Checked) -> Sentinel | None:
    """Only users' code needs one: ours lets go of Python's lock."""
    return Sentinel(WALL_LIMIT * checked.scenario.stall_timeout) if checked.consent.code else None


class CpuMeter:
    """The processor time that federates use: in any thread of a process, or in programs that it starts."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._totals_s: dict[int, float] = {}

    def read(self, other_threads: Container[int | None]) -> float:
        """The seconds used since the last reading.

        `other_threads` work even while a federate is stuck, as a progress bar's or a Dask worker's do.
        """
        try:
            process = psutil.Process(self._pid)
            threads = [thread for thread in process.threads() if thread.id not in other_threads]
            used_s = self._rise((thread.id, thread.user_time + thread.system_time) for thread in threads)
            # Finding its programs means reading every process on the machine, so that comes second.
            return used_s or self._rise([(-1, _programs_cpu_s(process))])
        except psutil.Error:
            return 0.0

    def _rise(self, totals_s: Iterable[tuple[int, float]]) -> float:
        rise_s = 0.0
        for key, total_s in totals_s:
            rise_s += max(total_s - self._totals_s.get(key, 0.0), 0.0)
            self._totals_s[key] = total_s
        return rise_s


def _programs_cpu_s(process: psutil.Process) -> float:
    ended = process.cpu_times()
    total_s = ended.children_user + ended.children_system
    for child in process.children(recursive=True):
        with suppress(psutil.Error):
            times = child.cpu_times()
            total_s += times.user + times.system + times.children_user + times.children_system
    return total_s


class Stall:
    """A stretch without progress.

    Waits are counted in polls, so that time in which we too were suspended does not count.
    """

    def __init__(
        self, timeout_s: float, read_cpu_s: Callable[[], float], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.waited_s = 0.0
        self._timeout_s = timeout_s
        self._read_cpu_s = read_cpu_s
        self._clock = clock
        self._read_at_s = clock()
        self._has_baseline = False
        self._computed_s = 0.0
        self._idle_s = 0.0
        self._computed_before_idle_s = 0.0

    def add_poll(self) -> None:
        self.waited_s += POLL_S
        self._idle_s += POLL_S
        elapsed_s = self._clock() - self._read_at_s
        if elapsed_s < self._timeout_s / READINGS_PER_TIMEOUT:
            return
        self._read_at_s += elapsed_s
        used_s = self._read_cpu_s()
        if self._has_baseline:
            self._computed_s += min(used_s, elapsed_s)  # Many cores at once count as one.
        if self._computed_s - self._computed_before_idle_s > IDLE_SHARE * self._timeout_s:
            self._idle_s = 0.0
            self._computed_before_idle_s = self._computed_s
        self._has_baseline = True

    def verdict(self) -> str | None:
        """Why it counts as stuck, if it does."""
        if self._idle_s > self._timeout_s:
            return f"it has neither made progress nor computed for {self._timeout_s:g} s"
        if self._computed_s > COMPUTING_LIMIT * self._timeout_s:
            return f"it has computed for {COMPUTING_LIMIT * self._timeout_s:g} s without progress"
        if self.waited_s > WALL_LIMIT * self._timeout_s:
            return f"no progress in {WALL_LIMIT * self._timeout_s:g} s"
        return None
