"""Puts a profile's readings on an even step, through clock changes, repeated rows and changes of step."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridtrial.core.clock import DAY_S
from gridtrial.core.dates import LIKELY_ZONES, Seconds, known_zone, read_stamps
from gridtrial.core.errors import InputError
from gridtrial.grid.feeder.profile_files.table import DATE, Table, sampled
from gridtrial.grid.feeder.profile_settings import Profile

MAX_SLOTS = 20_000_000
JITTER = 0.1  # Of a step.
SUSTAINED = 12  # So many equal steps in a row are a step of the file's, and not a gap.

_UNTIL = r"\s*(?:[-\u2013\u2014/~]|to|bis|until)\s*"
_SECOND_DATE = re.compile(rf"(?<=[\dMZ)]){_UNTIL}(?:{DATE.pattern})(?:[ T,].*)?$", re.I)
_SECOND_CLOCK = re.compile(rf"(:\d\d(?:\s*[AP]M)?){_UNTIL}(\d{{1,2}}:\d\d(?::\d\d)?(?:\s*[AP]M)?)$", re.I)
_COMPACT = r"^(\d{4})(\d\d)(\d\d)[ T]?(\d\d):?(\d\d):?"


class Times(NamedTuple):
    """In seconds since 1970."""

    wall: Seconds
    steady: Seconds | None
    """On a clock that never jumps, if the stamps have UTC offsets."""
    are_ends: bool

    def rows(self, chosen: NDArray[Any]) -> "Times":
        return Times(self.wall[chosen], None if self.steady is None else self.steady[chosen], self.are_ends)


def read_times(table: Table, profile: Profile) -> Times:
    codes, distinct = pd.factorize(table.stamps)
    stamps = pd.Series(distinct, dtype=object)
    starts = _interval_starts(stamps)
    lines = table.cells.index[np.unique(codes, return_index=True)[1]].tolist()
    wall, steady = read_stamps(table.path, lines, _spelled_out(starts).tolist(), profile.day_first)
    times = Times(wall, steady, table.stamps_are_ends and starts.equals(stamps)).rows(codes)
    if table.dates_in_titles:
        new_day = np.diff(times.wall, prepend=times.wall[0]) < -DAY_S / 2
        days_later = (
            pd.Series(new_day & (np.diff(table.block_of, prepend=0) == 0)).groupby(table.block_of).cumsum()
        )
        times = times._replace(wall=times.wall + DAY_S * days_later.to_numpy())
    if table.into_day_s is not None:
        return Times(times.wall + table.into_day_s, None, are_ends=False)
    return times._replace(are_ends=profile.stamps == "end" if profile.stamps else times.are_ends)


def _interval_starts(stamps: pd.Series) -> pd.Series:
    """From "start - end" to the start. In 00:00-05:00, a UTC offset shows by staying the same."""
    sample = sampled(stamps)
    if sample.str.contains(_SECOND_DATE).any():
        return stamps.map(_before_second_date)
    ends = sample.str.extract(_SECOND_CLOCK)[1]
    if ends.nunique() > 2 or (ends.notna() & sample.str.contains(" - | to ")).any():
        return stamps.str.replace(_SECOND_CLOCK, r"\1", regex=True)
    return stamps


def _before_second_date(stamp: str) -> str:
    first = DATE.search(stamp)
    second = first and _SECOND_DATE.search(stamp, first.end())
    return stamp[: second.start()] if second else stamp


def _spelled_out(stamps: pd.Series) -> pd.Series:
    """Without a day's name or ENTSO-E's note of the season, and with the separators of 202405130015."""
    stamps = stamps.str.replace(r"^[A-Za-z]+\.?,? (?=\d+[-/.]\d)|\s*\([CEW]ES?T\)$", "", regex=True)
    return stamps.str.replace(_COMPACT, r"\1-\2-\3 \4:\5:", regex=True).str.replace(
        r":(Z?)$", r"\1", regex=True
    )


def may_come_twice(wall: Seconds) -> NDArray[np.bool_]:
    """Marks the small hours of the Sundays on which clocks may go back."""
    times = pd.to_datetime(wall, unit="s")
    return np.asarray((times.dayofweek == 6) & (times.hour < 4) & times.month.isin([3, 4, 10, 11]))


def on_steady_clock(
    table: Table, wall: Seconds, values: Any, time_zone: str | None
) -> tuple[Seconds, Seconds]:
    """The wall and the steady times, by the clock changes that leave the fewest clashes and gaps."""
    if time_zone:
        if times := _in_zone(table, wall, values, known_zone(time_zone)):
            return times
        raise InputError(
            f"{table.path}: its times do not fit the clock changes of {time_zone}: check 'time_zone'"
        )

    def misfit(times: tuple[Seconds, Seconds]) -> tuple[int, int]:
        rows = pd.DataFrame({"time": times[1], "value": values}).dropna()
        steps = np.diff(np.unique(rows.time))
        uneven = np.count_nonzero(np.diff(steps))
        return 2 * rows.drop_duplicates().time.duplicated().sum() + uneven, rows.time.duplicated().sum()

    if misfit((wall, wall)) == (0, 0):
        return wall, wall
    zoned = [times for zone in LIKELY_ZONES if (times := _in_zone(table, wall, values, zone))]
    return min([(wall, wall), *zoned], key=misfit)


def _in_zone(table: Table, wall: Seconds, values: Any, zone: str) -> tuple[Seconds, Seconds] | None:
    """None if a reading has a time that the zone's clocks skip."""
    if table.into_day_s is not None:  # Such a day has 23 or 25 hours.
        midnights = pd.to_datetime(wall - table.into_day_s, unit="s")
        local = midnights.tz_localize(zone, ambiguous=np.ones(len(wall), bool), nonexistent="shift_forward")
        local += pd.to_timedelta(table.into_day_s, unit="s")
        return local.tz_localize(None).as_unit("s").asi8, local.as_unit("s").asi8
    order = 1 if wall[-1] >= wall[0] else -1
    alike = pd.Series(np.nan_to_num(values[::order], nan=np.inf)).groupby(wall[::order])
    # Of the rows with one time, the first is in summer time. So are its copies, if another row differs.
    copy_of_first = (alike.obj == alike.transform("first")) & (alike.transform("nunique") > 1)
    in_summer = ((alike.cumcount() == 0) | copy_of_first).to_numpy()[::order]
    local = pd.to_datetime(wall, unit="s").tz_localize(zone, ambiguous=in_summer, nonexistent="shift_forward")
    skipped = local.tz_localize(None).as_unit("s").asi8 != wall
    return None if np.isfinite(values[skipped]).any() else (wall, local.as_unit("s").asi8)


def once_each(path: Path, lines: Any, steady: Seconds, values: Any) -> NDArray[Any]:
    """The rows in order of time, without those that repeat another or that leave its value out."""
    order = np.lexsort((np.isnan(values), steady))
    again = np.append(False, np.diff(steady[order]) == 0)
    differs = again & (np.diff(values[order], prepend=0) != 0) & ~np.isnan(values[order])
    if differs.any():
        at = int(differs.argmax())
        raise InputError(
            f"{path}:{lines[order[at]]}: has the same time as line {lines[order[at - 1]]}, and another "
            "value: remove one, or set 'time_zone' if the clocks went back"
        )
    return np.asarray(order[~again])


def find_slots(path: Path, lines: Any, steady: Seconds) -> tuple[float, NDArray[Any], NDArray[Any]]:
    """The file's step, each row's place on it, and how many steps the row lasts.

    A row lasts several where the file has a longer step for a while, as when a meter was exchanged.
    """
    steps = np.diff(steady)
    stretches = np.append(0, np.cumsum(np.diff(steps) != 0))
    sustained = np.bincount(stretches)[stretches] >= SUSTAINED
    usual, counts = np.unique(steps, return_counts=True)
    step_s = float(np.min(steps[sustained], initial=usual[counts.argmax()]))
    slots = np.rint((steady - steady[0]) / step_s).astype(int)
    off = (abs(steady - steady[0] - slots * step_s) > JITTER * step_s) | (np.diff(slots, prepend=-1) == 0)
    if off.any():
        raise InputError(
            f"{path}:{lines[off.argmax()]}: is off the file's step of {step_s:g} s: resample the file"
        )
    lasts = np.where(sustained, np.diff(slots), 1)
    lasts = np.append(lasts, lasts[-1])
    if slots[-1] > min(MAX_SLOTS, 20 * lasts.sum()):
        raise InputError(f"{path}:{lines[steps.argmax() + 1]}: is so late that most of the profile is a gap")
    return step_s, slots, lasts
