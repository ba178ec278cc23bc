"""From a profile's file to one series of values on an even step."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridtrial.core.clock import DAY_S
from gridtrial.core.csv_file import CsvFile
from gridtrial.core.errors import InputError
from gridtrial.grid.feeder.profile_files import channels
from gridtrial.grid.feeder.profile_files import times as timing
from gridtrial.grid.feeder.profile_files.days import by_interval, is_nem12, read_nem12
from gridtrial.grid.feeder.profile_files.registers import kind_of_readings, register_rises
from gridtrial.grid.feeder.profile_files.table import Table, find_table
from gridtrial.grid.feeder.profile_files.units import is_quantity, kind_of, read_quantities
from gridtrial.grid.feeder.profile_settings import Profile

MAX_FILE_BYTES = 200_000_000


class Readings(NamedTuple):
    values: NDArray[np.float64]
    """One for each step, and NaN in a gap."""
    gaps: NDArray[np.bool_]
    """Marks the steps that the file has no value of their own for."""
    step_s: float
    wall: NDArray[Any] | None
    """When each of the file's rows starts on the wall clock, in seconds since 1970."""
    elapsed_s: NDArray[Any]
    """The same from the start of the first row, on a clock that never jumps."""
    about: dict[str, Any]


class _Rows(NamedTuple):
    """Those of one column and one channel."""

    table: Table
    times: timing.Times | None
    values: NDArray[np.float64]
    names: dict[str, Any]
    """Their column, channel and unit."""
    words: str
    """All that the file calls them."""


def read_readings(profile: Profile) -> Readings:
    path = Path(profile.file)
    table, times, values, names, words = _chosen_rows(_table(path, profile), profile)
    _need_two(path, values)
    lines = table.cells.index.to_numpy()
    wall = None
    if times is None:
        step_s = profile.step or 0
        slots, lasts = np.arange(len(values)), np.ones(len(values), int)
    else:
        wall, steady = times.wall, times.steady
        if steady is None:
            wall, steady = timing.on_steady_clock(table, wall, values, profile.time_zone)
        kept = timing.once_each(path, lines, steady, values)
        lines, wall, values = lines[kept], wall[kept], values[kept]
        _need_two(path, values)
        step_s, slots, lasts = timing.find_slots(path, lines, steady[kept])

    on_step = _spread(values, slots, np.ones_like(lasts))
    kind = profile.readings or table.readings or kind_of_readings(path, names["column"], words, on_step)
    if kind == "register":
        even, gaps = register_rises(on_step)
        _need_two(path, np.append(even, np.nan))
    else:
        if kind is None and lasts.max() > 1:
            raise InputError(
                f"{path}:{lines[lasts.argmax()]}: the step is {lasts.max() * step_s:g} s here, and "
                f"{step_s:g} s elsewhere: set 'readings' to power or energy"
            )
        if times and times.are_ends and (profile.stamps or step_s < DAY_S):  # An end date is a whole day.
            lasts = np.append(lasts[0], lasts[:-1])
            wall = wall - lasts * int(step_s)
            slots = slots - lasts + lasts[0]
        even = _spread(values / lasts if kind == "energy" else values, slots, lasts)
        gaps = np.isnan(even)
    about = names | {"readings": kind, "rows": len(lines), "repeated_rows": len(table.cells) - len(lines)}
    return Readings(even, gaps, step_s, wall, slots * step_s, about)


def _table(path: Path, profile: Profile) -> Table:
    cells = CsvFile(path, MAX_FILE_BYTES).cells()
    if len(cells) == 0:
        raise InputError(f"{path}: is empty")
    return (
        read_nem12(path, cells) if is_nem12(cells) else by_interval(find_table(path, cells, profile), profile)
    )


def _chosen_rows(table: Table, profile: Profile) -> _Rows:
    places = channels.pick_column(table, profile.column)
    table = table.rows(places[table.block_of] >= 0)
    _need_two(table.path, np.zeros(len(table.cells)))
    times = None
    instants, judged = np.arange(len(table.cells)), np.ones(len(table.cells), bool)
    if table.stamps is not None:
        times = timing.read_times(table, profile)
        instants = times.wall if times.steady is None else times.steady
        judged = ~table.cells.assign(instant=instants).duplicated().to_numpy()
        if not (twice := timing.may_come_twice(times.wall)).all():
            judged &= ~twice
    names = channels.name_channels(table, places, instants, judged)
    chosen, channel = channels.pick_channel(table, names, profile.channel)
    table = table.rows(chosen)

    place_of_row = table.cells.columns.get_indexer(places[table.block_of])
    cells = pd.Series(
        table.cells.to_numpy()[np.arange(len(place_of_row)), place_of_row], table.cells.index, object
    )
    unit_at = channels.unit_column(table)
    row_units = None if unit_at is None else table.cells[unit_at]
    values, unit = read_quantities(table.path, cells, row_units, profile.decimal)
    block, place = table.blocks[table.block_of[0]], places[table.block_of[0]]
    described = {"column": block.name(place), "channel": channel or None, "unit": unit or None}
    # A column such as "Read Type" may say what the values are.
    labels = [cell for cell in table.cells.iloc[0] if kind_of(cell) and not is_quantity(cell)]
    words = " ".join([unit, channel, *(row[place] for row in block.headers[-2:]), *labels])
    return _Rows(table, times and times.rows(chosen), values, described, words)


def _need_two(path: Path, values: NDArray[np.float64]) -> None:
    if len(values) < 2 or np.isnan(values).all():
        raise InputError(f"{path}: needs at least two rows, with a value")


def _spread(values: NDArray[np.float64], slots: NDArray[Any], lasts: NDArray[Any]) -> NDArray[np.float64]:
    """Each value in the steps that it lasts, and NaN in the others."""
    steps = np.arange(slots[-1] + lasts[-1])
    row = np.searchsorted(slots, steps, side="right") - 1
    return np.where(steps < (slots + lasts)[row], values[row], np.nan)
