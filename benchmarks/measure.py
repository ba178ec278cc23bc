"""How the benchmarks measure."""

import os
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

GRIDTRIAL = Path(sys.executable).with_name("gridtrial")
# Runs a command and prints its time and peak memory. A child of this large process would inherit our peak.
MEASURE = """import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


@contextmanager
def quiet():
    """The peers print from compiled code."""
    sys.stdout.flush()
    saved = [os.dup(1), os.dup(2)]
    with Path(os.devnull).open("w") as sink:
        for stream in (1, 2):
            os.dup2(sink.fileno(), stream)
        try:
            yield
        finally:
            sys.stdout.flush()
            for stream, original in enumerate(saved, start=1):
                os.dup2(original, stream)


def median(measure, repeats=5):
    """Of an odd number of runs. Results that are tuples go by their first item."""
    measure()  # Warms the caches.
    return statistics.median_low(measure() for _ in range(repeats))


def run_program(*command):
    """The wall time in seconds and the peak memory in MB."""
    wall_s, peak_kb = subprocess.check_output([sys.executable, "-c", MEASURE, *command]).split()
    return float(wall_s), int(peak_kb) * 1024 / 1e6


def run_command(*words):
    return run_program(GRIDTRIAL, *words)


def timed(function):
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def watch_command(*words):
    """The wall time, and the memory in MB of the command and of all its children, twice a second."""
    command = [GRIDTRIAL, *map(str, words)]
    started, samples = time.perf_counter(), []
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                samples.append([each.memory_info().rss / 1e6 for each in (process, *process.children(True))])
            with suppress(psutil.TimeoutExpired):
                process.wait(0.5)
    assert process.returncode == 0, f"{words} failed"
    return time.perf_counter() - started, samples
