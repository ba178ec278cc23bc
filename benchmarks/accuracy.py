"""Solvers are compared at equal error: each gets its quickest setting whose error is within one bound.

A solver's error is the largest in any machine's speed, at its own steps, against its own run with fine steps.
Differences between the solvers' models therefore do not count.
"""

from typing import Any, NamedTuple

import numpy as np

BOUND_MHZ = 5  # IEEE C37.118.1 allows a PMU this error in steady state.
NOMINAL_MHZ = 60_000


class Choice(NamedTuple):
    setting: Any
    error_mhz: float

    def beside(self, wall_s):
        time_text = f"{1e3 * wall_s:.3g} ms" if wall_s < 0.1 else f"{wall_s:.3g} s"
        return f"{time_text}, {self.error_mhz:.2g} mHz"


def error_mhz(trajectory, reference):
    """Each is the times, and the speeds in pu by time and machine."""
    times_s, speeds = trajectory
    fine_times_s, fine_speeds = reference
    expected = np.column_stack([np.interp(times_s, fine_times_s, machine) for machine in fine_speeds.T])
    return NOMINAL_MHZ * float(abs(speeds - expected).max())


def quickest(trajectory_with, candidates, reference):
    """`trajectory_with` runs a solver with one setting. The `candidates` are in order, the quickest first."""
    for setting in candidates:
        error = error_mhz(trajectory_with(setting), reference)
        if error <= BOUND_MHZ:
            return Choice(setting, error)
    raise RuntimeError(f"no setting is within {BOUND_MHZ} mHz: add a finer candidate")
