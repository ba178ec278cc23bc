"""Cumulative registers, which count up the energy: the load is how fast they rise."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridtrial.core.errors import InputError
from gridtrial.grid.feeder.profile_files.units import kind_of

Values = NDArray[np.float64]

_REGISTER = re.compile(
    r"register|cumul|kumul|counter|odometer|z.{1,2}hlerstand|meterstand|\bindex\b|[12]\.8\.\d", re.I
)
_LOAD = re.compile(r"load|demand|power|multipl|factor|\bp\.?u\b", re.I)
MANY_RISES, FEW_RISES = 20, 3
FAR = 5  # Times what a register adds in the whole file.
DIGITS = 13  # Of a reading. The later digits of a difference are rounding errors.
RESET = 0.5  # A register that falls below this share of its reading has started again.


class _Course(NamedTuple):
    rises: int
    only_rises: bool
    """But for a reset now and then, and a rare correction."""
    never_falls: bool
    resets: bool
    far_from_zero: bool
    """A register that has run for long moves little beside its reading."""
    smooth: bool
    """As a ramp that somebody made up is, and no meter's count."""

    @classmethod
    def of(cls, values: Values) -> "_Course":
        read = _steps_read(values)
        known = values[read]
        steps = np.diff(known)
        resets = _resets(known)
        rises = np.count_nonzero(steps > 0)
        corrections = np.count_nonzero((steps < 0) & ~resets)
        changes = np.diff((steps / np.diff(read))[steps > 0]).round(9)
        return cls(
            int(rises),
            only_rises=bool(rises >= 2 and resets.sum() <= rises / 6 and corrections <= rises / 50),
            never_falls=bool(len(steps) > 1 and (steps >= 0).all()),
            resets=bool(resets.any()),
            far_from_zero=bool(rises and known[0] > FAR * steps[steps > 0].sum()),
            smooth=bool((changes >= 0).all() or (changes <= 0).all()),
        )


def kind_of_readings(path: Path, column: str, words: str, values: Values) -> str | None:
    """Power, energy or a register, by the file's `words` for the values and by their course."""
    kind = kind_of(words)
    if kind == "power":
        return kind
    named = bool(_REGISTER.search(words))
    course = _Course.of(values)
    if not course.only_rises:
        in_doubt = course.far_from_zero and (named or (kind == "energy" and course.never_falls))
    elif named:
        return "register"
    elif course.far_from_zero or (course.rises >= MANY_RISES and not course.smooth and not course.resets):
        if kind == "energy" and course.rises >= FEW_RISES:
            return "register"
        in_doubt = True
    elif kind == "energy":
        in_doubt = course.rises >= FEW_RISES
    else:
        in_doubt = course.rises >= FEW_RISES and not course.smooth and not _LOAD.search(words)
    if in_doubt:
        raise InputError(
            f"{path}: the column '{column}' looks like a cumulative register: set 'readings' to register "
            "if it is one, or to power or energy if each value is that of its own interval"
        )
    return kind


def _resets(known: Values) -> NDArray[np.bool_]:
    return (known[1:] < RESET * known[:-1]) & (known[:-1] > 0)


def _steps_read(values: Values) -> NDArray[np.intp]:
    read = np.flatnonzero(np.isfinite(values))
    return read[~_dropouts(values[read])]


def _dropouts(known: Values) -> NDArray[np.bool_]:
    """Marks the zeros that a logger wrote for want of a reading: the register then goes on where it was."""
    marks = np.zeros(len(known), bool)
    for first, end in np.flatnonzero(np.diff(known == 0, prepend=False, append=False)).reshape(-1, 2):
        if end < len(known):
            went_on = known[end] >= known[first - 1] if first else known[end] > FAR * np.ptp(known[end:])
            marks[first:end] = went_on
    return marks


def register_rises(readings: Values) -> tuple[Values, NDArray[np.bool_]]:
    """What each step adds, and which steps lack a reading.

    What is added across missing readings is shared among their steps. That of a reset is not known.
    """
    read = _steps_read(readings)
    known, lengths = readings[read], np.diff(read)
    added = np.diff(known).round(DIGITS - len(str(int(np.abs(known).max()))))
    shares = np.where(_resets(known), np.nan, added / lengths)
    rises = np.full(len(readings) - 1, np.nan)
    rises[read[0] : read[-1]] = np.repeat(shares, lengths)
    estimated = np.isnan(rises)
    estimated[read[0] : read[-1]] |= np.repeat(lengths > 1, lengths)
    return rises, estimated
