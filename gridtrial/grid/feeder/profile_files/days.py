"""Exports that count the intervals of each day: in a row of values, or in a column of hours."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridtrial.core.clock import DAY_S
from gridtrial.core.errors import InputError
from gridtrial.grid.feeder.profile_files.table import CLOCK, Block, Table, folded, sampled
from gridtrial.grid.feeder.profile_files.units import is_quantity
from gridtrial.grid.feeder.profile_settings import Profile

HOUR_S = 3600
INTERVALS_A_DAY = (24, 48, 96, 144, 288, 1440)
_TIME_OF_DAY = re.compile(r"(\d{1,2}):(\d\d)(?::\d\d)?\s*([ap]m)?", re.I)
_NUMBERED = re.compile(r"(\D*)(\d{1,4})(\D*)")
_INTERVAL_NUMBER = re.compile(
    r"(?<![a-z])(hour|hr|he|hora|heure|stunde|uur|ora|period|interval)(?![a-z])", re.I
)
# The record types of Australia's Meter Data File Format, and the fields of a channel's record.
NEM_CHANNEL, NEM_DAY = "200", "300"
NEM_METER, NEM_SUFFIX, NEM_UNIT, NEM_MINUTES = 1, 4, 7, 8


def is_nem12(cells: pd.DataFrame) -> bool:
    if cells.shape[1] <= INTERVALS_A_DAY[0]:
        return False
    kinds = cells[0].head(3).tolist()
    return (NEM_CHANNEL, NEM_DAY) in (tuple(kinds[:2]), tuple(kinds[1:]))


def read_nem12(path: Path, cells: pd.DataFrame) -> Table:
    """A row for each interval. A channel is named by its meter and its suffix, such as E1."""
    days = []
    for line, *record in cells.itertuples():
        if record[0] == NEM_CHANNEL:
            channel = {0: f"{record[NEM_METER]} {record[NEM_SUFFIX]}", 1: record[NEM_UNIT]}
            minutes = record[NEM_MINUTES]
            if minutes not in [str(DAY_S // 60 // count) for count in INTERVALS_A_DAY]:
                raise InputError(
                    f"{path}:{line}: '{minutes[:40]}' is no interval of NEM12, such as 30 minutes"
                )
            count = DAY_S // 60 // int(minutes)
        elif record[0] == NEM_DAY:
            values, after = record[2 : 2 + count], record[2 + count : 3 + count]
            if not after or not after[0][:1].isalpha():  # The day's quality flag follows its values.
                raise InputError(f"{path}:{line}: does not have the {count} values of a day: correct the row")
            times = {"day": record[1], "into_day_s": np.arange(count) * 60 * int(minutes)}
            days.append(pd.DataFrame(channel | {2: values} | times, index=[line] * count))
    rows = pd.concat(days)
    return Table(
        path,
        rows[[0, 1, 2]].astype(object),
        [Block([["channel", "unit", "interval value"]], "")],
        np.zeros(len(rows), int),
        stamps=rows.day.to_numpy(object),
        readings="energy",
        into_day_s=rows.into_day_s.to_numpy(),
    )


def by_interval(table: Table, profile: Profile) -> Table:
    """A row for each interval, if the stamps are bare dates and the table counts each day's intervals."""
    if table.stamps is None or any(
        CLOCK.search(re.sub(r"[ T]0?0:00[:0.]*$", "", stamp)) for stamp in sampled(pd.Series(table.stamps))
    ):
        return table
    names = {at: table.name(at) for at in table.cells.columns if at not in table.time_columns}
    starts_s = _named_by_time(names) or _named_by_number(table, names)
    if starts_s and folded(profile.column or "") not in map(folded, names.values()):
        return _melted(table, starts_s)
    for at, name in names.items():
        if _INTERVAL_NUMBER.search(name) and table.cells[at].str.fullmatch("[0-9]{1,4}").all():
            numbers = table.cells[at].astype(int).to_numpy()
            if pd.Series(numbers).groupby(table.stamps).nunique().max() > 1:
                return _counted(table, at, numbers)
    return table


def _step_s(count: int) -> int | None:
    """For a day of so many intervals, which may have an hour more for the day when the clocks go back."""
    return next((DAY_S // usual for usual in INTERVALS_A_DAY if count in (usual, usual * 25 // 24)), None)


def _named_by_time(names: dict[int, str]) -> dict[int, int]:
    """When each column's interval starts, for names such as 00:30. A day's first may be named by its end."""
    times_s: dict[int, int] = {}
    for at, name in names.items():
        if match := _TIME_OF_DAY.search(name):
            hour = int(match[1]) % 12 + (12 if match[3].lower() == "pm" else 0) if match[3] else int(match[1])
            time_s = hour * HOUR_S + 60 * int(match[2])
            if time_s < max(times_s.values(), default=0) - DAY_S / 2:
                time_s += DAY_S
            if time_s not in times_s.values():
                times_s[at] = time_s
    if len(times_s) < 3:
        return {}
    first_s, second_s = list(times_s.values())[:2]
    named_by_end = second_s == 2 * first_s
    return {at: time_s - first_s for at, time_s in times_s.items()} if named_by_end else times_s


def _named_by_number(table: Table, names: dict[int, str]) -> dict[int, int]:
    """The same for names such as H1 to H24, and for a day's values with no names at all."""
    alike: dict[tuple[str, str], dict[int, int]] = {}
    has_number = sampled(table.cells).map(is_quantity).any()
    named = bool(table.blocks[table.block_of[0]].headers)
    for at, name in names.items():
        if (match := _NUMBERED.fullmatch(name)) and (named or has_number[at]):
            alike.setdefault((match[1], match[3]), {})[at] = int(match[2])
    numbers = max(alike.values(), key=len, default={})
    step_s = _step_s(len(numbers))
    if not step_s or (np.diff(list(numbers.values())) != 1).any():
        return {}
    if not named and len(numbers) not in INTERVALS_A_DAY:  # The last could be the day's total.
        return {}
    return {at: number * step_s for number, at in enumerate(numbers)}


def _melted(table: Table, starts_s: dict[int, int]) -> Table:
    """The values become one column, and the rest of a day's row is repeated beside each."""
    values = table.cells[list(starts_s)].to_numpy()
    before_the_end = np.cumsum(values[:, ::-1] != "", axis=1)[:, ::-1] > 0
    rows, slots = np.nonzero(before_the_end)
    others = [at for at in table.cells.columns if at not in starts_s]
    long = replace(table, cells=table.cells[others]).rows(rows)
    first, *_, last = starts_s
    name = f"{table.name(first)} to {table.name(last)}"
    blocks = [
        block._replace(headers=[[name if at == first else block.name(at) for at in table.cells.columns]])
        for block in table.blocks
    ]
    cells = long.cells.copy()
    cells[first] = values[rows, slots]
    into_day_s: NDArray[Any] = np.array(list(starts_s.values()))[slots]
    return replace(long, cells=cells, blocks=blocks, value_column=first, into_day_s=into_day_s)


def _counted(table: Table, column: int, numbers: NDArray[Any]) -> Table:
    """Intervals that are counted from 0, or from 1 as with "hour ending"."""
    first = min(numbers.min(), 1)
    count = numbers.max() - first + 1
    step_s = _step_s(count)
    if not step_s and count < 24 and not re.search("period|interval", table.name(column), re.I):
        step_s = HOUR_S
    if not step_s:
        raise InputError(
            f"{table.path}: '{table.name(column)}' counts {count} intervals in a day, and their length "
            "is not clear: add a column of times such as 00:15"
        )
    return replace(table, time_columns=table.time_columns | {column}, into_day_s=(numbers - first) * step_s)
