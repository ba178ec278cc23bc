"""How the benchmarks measure."""

import statistics
import subprocess
import sys
from pathlib import Path

# Runs a command and prints its time and peak memory. A child of this large process would inherit our peak.
MEASURE = """import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def median(measure, repeats=5):
    measure()  # Warms the caches.
    return statistics.median(measure() for _ in range(repeats))


def run_command(*words):
    """The wall time in seconds and the peak memory in MB of a gridtrial command."""
    command = [Path(sys.executable).with_name("gridtrial"), *words]
    wall_s, peak_kb = subprocess.check_output([sys.executable, "-c", MEASURE, *command]).split()
    return float(wall_s), int(peak_kb) * 1024 / 1e6
