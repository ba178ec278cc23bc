"""Reads a table's timestamps: the order of day and month, UTC offsets and daylight saving."""

import re
from pathlib import Path
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridtrial.core.clock import DAY_S
from gridtrial.core.errors import InputError, suggest

Seconds = NDArray[np.int64]

# Between them these have the clock changes of most places that have any.
LIKELY_ZONES = (
    "Europe/Berlin", "Europe/London", "Europe/Helsinki", "America/New_York",
    "Australia/Sydney", "Pacific/Auckland",
)  # fmt: skip
_NUMERIC = r"^(\d{1,2})([-/.]) ?(\d{1,2})[-/.] ?(\d{4}|\d\d)(?!\d),?"
_OFFSET = r"(?i)(?:(?<=:\d\d)|(?<=[AP]M))((?:\.\d+)?)\s*(?:Z|UTC|GMT|(?:UTC|GMT)?([-+])(\d\d):?(\d\d)?)$"


def read_times(path: Path, lines: list[int], stamps: list[str], day_first: bool | None) -> Seconds:
    """Each row's time on a clock that never jumps, in seconds since 1970."""
    wall, steady = read_stamps(path, lines, stamps, day_first)
    if steady is not None:
        return steady
    return min([wall, *(t for zone in LIKELY_ZONES if (t := _steady(wall, zone)) is not None)], key=_jumps)


def read_stamps(
    path: Path, lines: list[int], stamps: list[str], day_first: bool | None
) -> tuple[Seconds, Seconds | None]:
    """Each row's time on the wall clock and, if the stamps have UTC offsets, in UTC."""
    texts = pd.Series(stamps)
    offsets = texts.str.extract(_OFFSET)
    texts = texts.str.replace(_OFFSET, r"\1", regex=True)
    wall = _wall_times(path, lines, texts, day_first)
    if offsets[0].notna().any():
        if offsets[0].isna().any():
            line = lines[offsets[0].isna().argmax()]
            raise InputError(
                f"{path}:{line}: has no UTC offset, though other rows have: give all one, or none"
            )
        hours, minutes = (offsets[part].fillna("0").astype(int).to_numpy() for part in (2, 3))
        return wall, wall - np.where(offsets[1] == "-", -1, 1) * (3600 * hours + 60 * minutes)
    return wall, None


def known_zone(name: str) -> str:
    if name not in available_timezones():
        raise InputError(f"'{name}' is no time zone: {suggest(name, available_timezones())}")
    return name


def _jumps(times: Seconds) -> int:
    steps = np.diff(times)
    return int((steps != np.median(steps)).sum())


def _steady(wall: Seconds, zone: str) -> Seconds | None:
    order = 1 if wall[-1] >= wall[0] else -1
    try:
        local = pd.to_datetime(wall[::order], unit="s").tz_localize(ZoneInfo(zone), ambiguous="infer")
    except Exception:  # The error for a time that the zone does not have differs between versions of pandas.
        return None
    return np.asarray(local.as_unit("s").asi8[::order])


def _wall_times(path: Path, lines: list[int], texts: pd.Series, day_first: bool | None) -> Seconds:
    numeric = re.match(_NUMERIC, texts[0])
    if day_first is None and numeric and numeric[2] == ".":
        day_first = True  # Nobody writes the month first with dots.
    orders = [True] if not numeric else [True, False] if day_first is None else [day_first]
    readings = sorted((_parse(texts, order) for order in orders), key=lambda times: times.isna().sum())
    if readings[0].isna().any():
        at = readings[0].isna().argmax()
        raise InputError(
            f"{path}:{lines[at]}: '{texts[at][:40]}' is not a date and time: correct or remove the row"
        )
    valid = [
        times.dt.round("s").dt.as_unit("s").astype("int64").to_numpy()
        for times in readings
        if times.notna().all()
    ]
    # Read the wrong way round, the days of one month become the first days of many.
    valid.sort(key=np.ptp)
    if len(valid) > 1 and not np.array_equal(*valid):
        daily = np.abs(np.diff(valid[0])).min(initial=DAY_S) >= DAY_S
        if daily or np.ptp(valid[0]) == np.ptp(valid[1]):
            raise InputError(
                f"{path}:{lines[0]}: '{texts[0]}' could have the day or the month first: set 'day_first'"
            )
    return np.asarray(valid[0])


def _parse(texts: pd.Series, day_first: bool) -> pd.Series:
    def year_first(match: re.Match[str]) -> str:
        day, month = (match[1], match[3]) if day_first else (match[3], match[1])
        year = match[4] if len(match[4]) == 4 else f"{'20' if match[4] < '70' else '19'}{match[4]}"
        return f"{year}-{month:0>2}-{day:0>2}" if int(month) <= 12 else "no date"

    midnight = texts.str.contains(r"[ T]24:00")
    texts = texts.str.replace(_NUMERIC, year_first, regex=True).str.replace(
        r"([ T])24:00", r"\g<1>00:00", regex=True
    )
    texts = texts.mask(texts.str.contains(r"[-+]\d+:\d+$|:.*[-+]"), "no date")  # An offset out of its place.
    times = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
    # What is left has month names or AM and PM. A name of a time zone would be ignored, so it is refused.
    other = (
        times.isna()
        & texts.str.contains(r"\d.*\d{2}")
        & ~texts.str.contains(r"^no date|:\d\d\s*(?![AP]M)[A-Z]{2,}")
    )
    if other.any():
        times[other] = pd.to_datetime(texts[other], format="mixed", errors="coerce", utc=True)
    return times + pd.to_timedelta(midnight.astype(int), unit="D")
