"""Users' profiles: from a file to evenly spaced multipliers that start with the run."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridtrial.core.clock import DAY_S, ns
from gridtrial.core.errors import InputError
from gridtrial.grid.feeder.profile_settings import Profile

SHORT_GAP_S = 7200
_EPOCH = datetime(1970, 1, 1)


@dataclass(frozen=True)
class Series:
    """Each value holds for one step."""

    values: NDArray[np.float64]
    step_ns: int
    start_ns: int
    """Where the run starts, from the first value."""
    start: datetime | None
    about: dict[str, Any]
    """For the summary."""

    def slot(self, time_ns: int) -> int:
        return min((self.start_ns + time_ns) // self.step_ns, len(self.values) - 1)


def read_profile(profile: Profile, start: datetime | None, any_day: bool, duration_s: float) -> Series:
    """With `any_day`, a file that does not have `start` begins on its first day that has that time of day."""
    from gridtrial.grid.feeder.profile_files.readings import read_readings  # pandas is slow to import.

    path = Path(profile.file)
    values, gaps, step_s, wall, elapsed_s, described = read_readings(profile)
    end = int(np.flatnonzero(~np.isnan(values))[-1]) + 1
    if (len(values) - end) * step_s > SHORT_GAP_S:  # An export may list times that were still to come.
        values, gaps = values[:end], gaps[:end]
    offset_s, begins = 0.0, start
    if wall is not None:
        at, later_s = _find_start(path, wall, profile.start or start, any_day and not profile.start, step_s)
        offset_s = float(elapsed_s[at]) + later_s
        begins = _EPOCH + timedelta(seconds=int(wall[at]) + later_s)

    if (left_s := max(len(values) * step_s - offset_s, 0)) < duration_s:
        raise InputError(
            f"{path}: ends {left_s:g} s into a run of {duration_s:g} s: shorten the run, or start earlier"
        )
    base = profile.base or np.nanmax(values)
    if base <= 0:
        raise InputError(f"{path}: has no positive value to scale by: is its sign the wrong way round?")
    in_run = slice(int(offset_s // step_s), int(-(-(offset_s + duration_s) // step_s)))
    about = described | {
        "step_s": step_s,
        "base": float(base),
        "start": begins and begins.isoformat(" "),
        "gaps_filled": int(gaps.sum()),
        "gaps_filled_in_run": int(gaps[in_run].sum()),
    }
    return Series(fill_gaps(values, step_s) / base, ns(step_s), ns(offset_s), begins, about)


def _find_start(
    path: Path, wall: Any, start: datetime | None, any_day: bool, step_s: float
) -> tuple[int, float]:
    """The row in which the run starts, and how far into it."""
    if start is None:
        return 0, 0
    wanted_s = (start - _EPOCH).total_seconds()
    if not wall[0] <= wanted_s < wall[-1] + step_s:
        if not any_day:
            first, last = (_EPOCH + timedelta(seconds=int(wall[at])) for at in (0, -1))
            raise InputError(
                f"{path}: covers {first} to {last}, and the run starts at {start}: change 'start'"
            )
        wanted_s = wall[0] + (wanted_s - wall[0]) % DAY_S
    after = wall > wanted_s
    at = int(after.argmax() if after.any() else len(wall)) - 1
    return at, float(wanted_s - wall[at])


def fill_gaps(values: NDArray[np.float64], step_s: float) -> NDArray[np.float64]:
    """A gap of up to two hours is a straight line. A longer one repeats the day before, if there is one."""
    missing = np.isnan(values)
    filled: NDArray[np.float64] = np.interp(
        np.arange(len(values)), np.flatnonzero(~missing), values[~missing]
    )
    day = round(DAY_S / step_s)
    for first, end in np.flatnonzero(np.diff(missing, prepend=False, append=False)).reshape(-1, 2):
        if (end - first) * step_s > SHORT_GAP_S and first >= day > 0:
            filled[first:end] = np.resize(filled[first - day : first], end - first)
    return filled
