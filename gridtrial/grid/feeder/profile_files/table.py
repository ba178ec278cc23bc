"""Finds the rows of readings in a meter's export, among its titles, headers and totals."""

import re
import unicodedata
from dataclasses import dataclass, replace
from itertools import dropwhile, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridtrial.core.cells import is_number
from gridtrial.core.csv_file import refuse_extra_cells
from gridtrial.core.errors import InputError
from gridtrial.grid.feeder.profile_files.units import is_quantity
from gridtrial.grid.feeder.profile_settings import Profile

SAMPLED_ROWS = 500
MAX_PREAMBLE_ROWS = 100
MAX_DATED_TITLES = 3  # In a row. More, with numbers and times of day, are readings.

DATE = re.compile(
    r"(?!\d\.\d\.\d\b)"  # Such as 1.8.0, which is the code of a meter's register.
    r"(?:\d{1,4}[-/. ]+(?:\d{1,2}|[a-z]{3,9}\.?)[-/., ]+\d{1,4}(?!\.?\d)|[a-z]{3,9}\.? \d{1,2},? \d{4})",
    re.I,
)
CLOCK = re.compile(r"\d{1,2}:\d\d")
_STARTS_WITH_DATE = re.compile(rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?(?:{DATE.pattern})", re.I)
_COMPACT_DATE = re.compile(r"(?:19|20)\d\d[01]\d[0-3]\d(?:[ T]?[0-2]\d:?\d\d(?::?\d\d)?Z?)?$")
_END = re.compile(r"(?<![a-z])(end|ending|endtime|until|to|bis|ende|tot|fin)(?![a-z])", re.I)
_START = re.compile(r"start|begin|from|d.but|\b(von|van)\b", re.I)
_NOT_THE_READINGS_DATE = re.compile(r"export|creat|print|generat|download", re.I)


class Block(NamedTuple):
    """What stands above some rows of readings."""

    headers: list[list[str]]
    title: str

    def name(self, column: int) -> str:
        """Of the column: its lowest heading, or else its number."""
        heading = next((row[column] for row in self.headers[::-1] if row[column]), str(column + 1))
        return " ".join(heading.split())


@dataclass(frozen=True)
class Table:
    path: Path
    cells: pd.DataFrame
    """The rows of readings as text, indexed by line."""
    blocks: list[Block]
    block_of: NDArray[Any]
    """The number of each row's block."""
    stamps: NDArray[Any] | None = None
    """Each row's date and time, as text."""
    time_columns: frozenset[int] = frozenset()
    value_column: int | None = None
    readings: str | None = None
    """This and `value_column` are set where the layout leaves no choice."""
    stamps_are_ends: bool = False
    dates_in_titles: bool = False
    """If so, a new day starts wherever the time of day starts again."""
    into_day_s: NDArray[Any] | None = None
    """Where the stamps are bare dates: the time since each row's midnight."""

    def rows(self, chosen: NDArray[Any]) -> "Table":
        return replace(
            self,
            cells=self.cells.iloc[chosen],
            block_of=self.block_of[chosen],
            stamps=None if self.stamps is None else self.stamps[chosen],
            into_day_s=None if self.into_day_s is None else self.into_day_s[chosen],
        )

    def name(self, column: int) -> str:
        return self.blocks[int(self.block_of[0])].name(column)


def folded(name: str) -> str:
    """The same for all the ways to type a name."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")


def sampled(cells: Any) -> Any:
    """The first rows, and others from all through the file."""
    spread = np.linspace(0, len(cells) - 1, min(len(cells), SAMPLED_ROWS), dtype=int)
    return cells.iloc[np.union1d(np.arange(min(len(cells), MAX_PREAMBLE_ROWS)), spread)]


def find_table(path: Path, cells: pd.DataFrame, profile: Profile) -> Table:
    if profile.step is not None:
        return _in_blocks(path, cells, _undated_rows(path, cells))
    sample = sampled(cells)
    has_number = sample.map(is_quantity).any(axis=1)
    for pattern in (_STARTS_WITH_DATE, _COMPACT_DATE, CLOCK):
        counts = _matches(sample[has_number], pattern).sum()
        if counts.max() >= 2 or (counts.max() == 1 and has_number.sum() == 1):
            break
    else:
        if _matches(sample, _STARTS_WITH_DATE).sum().max() >= 2:
            raise InputError(f"{path}: has no column of numbers: separate cells with commas or semicolons")
        raise InputError(f"{path}: has no column of dates: add one such as 2024-07-01 00:15, or set 'step'")
    is_data = _dated_rows(path, cells, int(counts.idxmax()), pattern)
    table = _in_blocks(path, cells, is_data)
    if pattern is CLOCK:
        return _dated_by_titles(table, int(counts.idxmax()), profile)
    return _stamped(table, pattern)


def _matches(cells: pd.DataFrame, pattern: re.Pattern[str]) -> pd.DataFrame:
    return cells.map(lambda cell: bool(pattern.match(cell))).astype(bool)


def _undated_rows(path: Path, cells: pd.DataFrame) -> NDArray[np.bool_]:
    """From the first two rows that have a number in the same place. Joined files repeat their header."""
    numbers = cells.head(MAX_PREAMBLE_ROWS).map(is_quantity).to_numpy(bool)
    twice = (numbers[:-1] & numbers[1:]).any(1)
    if not twice.any():
        raise InputError(f"{path}: has no column of numbers: separate cells with commas or semicolons")
    first = int(twice.argmax())
    is_data = np.arange(len(cells)) >= first
    for heading in cells.to_numpy()[:first]:
        is_data &= (cells.to_numpy() != heading).any(1)
    return is_data


def _dated_rows(path: Path, cells: pd.DataFrame, column: int, pattern: re.Pattern[str]) -> NDArray[np.bool_]:
    """The rows with a date in this column, but for those of a preamble."""
    dated = np.array([bool(pattern.match(cell)) for cell in cells[column]])
    grid = cells.to_numpy()
    others = np.delete(grid, column, axis=1)
    usually_numbers = sampled(pd.DataFrame(others[dated])).map(is_quantity).mean().to_numpy() > 0.25

    def has_reading(row: int) -> bool:
        return any(map(is_quantity, others[row, usually_numbers] if usually_numbers.any() else others[row]))

    def has_clock(rows: Any) -> bool:
        return any(CLOCK.search(cell) for cell in grid[rows][:SAMPLED_ROWS].ravel())

    stretches = np.flatnonzero(np.diff(dated, prepend=False, append=False)).reshape(-1, 2)
    longest = slice(*max(stretches, key=np.ptp))
    for first, end in stretches:
        if first >= longest.start or has_reading(end):
            break
        has_header = first > 0 and grid[first - 1, 1:].any()
        few = (
            end - first <= (1 if has_header else MAX_DATED_TITLES)
            and end - first < longest.stop - longest.start
        )
        timeless = has_clock(longest) and not has_clock(slice(first, end))
        if any(map(has_reading, range(first, end))) and not few and not timeless:
            break
        dated[first:end] = False

    header = int(dated.argmax()) - 1
    after_data, before_data = np.append(False, dated[:-1]), np.append(dated[1:], False)
    for row in np.flatnonzero(~dated & (after_data | before_data)).tolist():
        cell = grid[row, column]
        among_data = after_data[row] and before_data[row]
        is_header = 0 <= header < row and (grid[row] == grid[header]).all()
        if has_reading(row) and (among_data or cell[:1].isdigit()) and not is_header:
            raise InputError(
                f"{path}:{cells.index[row]}: '{cell[:40]}' is not a date and time: correct or remove the row"
            )
    return dated


def _in_blocks(path: Path, cells: pd.DataFrame, is_data: NDArray[np.bool_]) -> Table:
    """A block without a header of its own has that of the block before."""
    grid = cells.to_numpy()
    rows = cells[is_data]
    widths = sampled(rows).ne("").to_numpy()[:, ::-1].cumsum(1).astype(bool).sum(1)
    usual_width = int(np.median(widths))
    blocks = [Block([], "")]
    block_of = np.zeros(len(cells), int)
    top = 0
    for first, end in np.flatnonzero(np.diff(is_data, prepend=False, append=False)).reshape(-1, 2):
        above = [row.tolist() for row in grid[top:first]]
        upwards = dropwhile(lambda row: usual_width > 1 and not any(row[1:]), above[::-1])
        headers = list(takewhile(lambda row: _may_be_header(row, usual_width), upwards))[::-1]
        if top and headers:  # Further down, a header is a row that is as full as the first one.
            headers = [
                row for row in headers[-1:] if not any(map(is_number, row)) or row in blocks[1].headers
            ]
        title = " ".join(cell for row in above if row not in headers[-1:] for cell in row if cell)
        blocks.append(Block(headers or blocks[-1].headers, title))
        block_of[first:end] = len(blocks) - 1
        top = end
    named = [at for block in blocks for row in block.headers[-2:] for at, cell in enumerate(row) if cell]
    width = max(named) + 1 if named else max(usual_width, widths[0])
    refuse_extra_cells(path, rows.iloc[:, width:].ne(""))
    return Table(path, rows.iloc[:, :width], blocks, block_of[is_data])


def _may_be_header(row: list[str], usual_width: int) -> bool:
    """A title has one cell, at the left, or has a date."""
    return (any(row[1:]) or usual_width == 1) and not any(map(_STARTS_WITH_DATE.match, row))


def _stamped(table: Table, date_pattern: re.Pattern[str]) -> Table:
    """Of several columns of dates or times, those that tell the rows apart and start their intervals."""
    sample = sampled(table.cells)
    dates = sample.columns[_matches(sample, date_pattern).mean() > 0.5].tolist()
    clocks = sample.columns[_matches(sample, CLOCK).mean() > 0.5].tolist()

    def is_end(column: int) -> bool:
        return bool(_END.search(table.name(column))) and not _START.search(table.name(column))

    def stamps(rows: pd.DataFrame, columns: list[int]) -> pd.Series:
        if len(columns) == 1:
            return rows[columns[0]]
        return rows[columns[0]].str.replace(r"[ T]0?0:00[:0.]*$", "", regex=True) + " " + rows[columns[1]]

    choices = []
    for date in sorted(dates, key=is_end):
        bare = not sample[date].str.contains(r"(?:[1-9]\d?|0[1-9]):\d\d|:0?[1-9]").any()
        choices.append([date, *sorted(clocks, key=is_end)[:1]] if bare else [date])
    if not choices:
        raise InputError(f"{table.path}: has no column of dates: add one such as 2024-07-01 00:15")
    distinct = [stamps(sample, columns).nunique() for columns in choices]
    chosen = next(each for each, count in zip(choices, distinct, strict=True) if count >= 0.9 * max(distinct))
    return replace(
        table,
        stamps=stamps(table.cells, chosen).to_numpy(object),
        time_columns=frozenset(dates + clocks),
        stamps_are_ends=is_end(chosen[-1]),
    )


def _dated_by_titles(table: Table, column: int, profile: Profile) -> Table:
    """For rows that have only a time of day, under a title that has their date."""
    days: list[str] = []
    for block in table.blocks[1:]:
        above = block.title
        found = {
            match[0]
            for match in DATE.finditer(above)
            if not _NOT_THE_READINGS_DATE.search(DATE.split(above[: match.start()])[-1][-25:])
        }
        if len(found) == 1 or days:
            days.append(min(found, default=days[-1] if days else ""))
        elif profile.start:
            days.append(profile.start.date().isoformat())
        else:
            raise InputError(
                f"{table.path}: has times of day, and no single date above them: set 'start' to the first "
                "row's date and time, or set 'step'"
            )
    stamps = np.array(days, object)[table.block_of - 1] + " " + table.cells[column].to_numpy(object)
    clocks = table.cells.columns[_matches(sampled(table.cells), CLOCK).mean() > 0.5]
    return replace(table, stamps=stamps, time_columns=frozenset(clocks), dates_in_titles=True)
