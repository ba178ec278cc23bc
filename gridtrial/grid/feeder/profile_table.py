"""Finds the dates and the numbers in a CSV file, as people really save them."""

import csv
import io
import re
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from gridtrial.core.cells import is_number, read_numbers, separator_of
from gridtrial.core.errors import InputError, listed, suggest
from gridtrial.core.files import read_limited
from gridtrial.grid.feeder.profile_settings import Profile

MAX_FILE_BYTES = 200_000_000
MAX_HEAD_ROWS = 100

_DATE = re.compile(
    r"\d{1,4}[-/. ]+(\d{1,2}|[a-z]{3,9}\.?)[-/., ]+\d{1,4}(?!\.?\d)|[a-z]{3,9}\.? \d{1,2},? \d{4}", re.I
)
_CLOCK = re.compile(r"\d{1,2}:\d\d.*")

Rows = list[tuple[int, list[str]]]


class Columns(NamedTuple):
    lines: list[int]
    stamps: list[str] | None
    values: list[float]
    """NaN where one is missing."""


def read_columns(path: Path, profile: Profile) -> Columns:
    text = read_limited(path, MAX_FILE_BYTES).decode("utf-8-sig", errors="replace").rstrip("\x1a")
    if "\0" in text:
        raise InputError(f"{path}: is not plain text: save it as CSV in UTF-8")
    rows = _rows(path, text, dated=profile.step is None)
    is_data = _DATE.match if profile.step is None else is_number
    # A title may hold a date too, but the row after it then has none in the same place.
    places = [{at for at, cell in enumerate(cells) if is_data(cell)} for _, cells in rows[:MAX_HEAD_ROWS]]
    first = next((row for row, (here, after) in enumerate(pairwise(places)) if here & after), None)
    if first is None:
        raise InputError(f"{path}: has no column of dates: add one such as 2024-07-01 00:15, or set 'step'")
    sample = rows[first][1]
    heads = [cells for _, cells in rows[:first] if sum(map(bool, cells)) >= min(2, len(sample))]
    rows = [row for row in rows[first:] if row[1] not in heads]  # Joined files repeat their header.

    date_at = next((i for i, cell in enumerate(sample) if _DATE.match(cell)), None)
    stamp_at = [] if date_at is None else [date_at]
    if date_at is not None and not _CLOCK.search(sample[date_at]):
        stamp_at += [i for i, cell in enumerate(sample) if _CLOCK.fullmatch(cell)][:1]
    width = max(map(len, heads or [sample]))
    for line, cells in rows:
        if any(cells[width:]):
            raise InputError(
                f"{path}:{line}: has more cells than the first row: are there decimal commas without quotes?"
            )
        cells += [""] * (width - len(cells))
    value_at = _choose(path, rows, heads, stamp_at, profile.column)
    lines = [line for line, _ in rows]
    stamps = [" ".join(cells[i] for i in stamp_at) for _, cells in rows] if profile.step is None else None
    return Columns(
        lines, stamps, read_numbers(path, lines, [cells[value_at] for _, cells in rows], profile.decimal)
    )


def _rows(path: Path, text: str, dated: bool) -> Rows:
    head = text[:20_000].splitlines()[:MAX_HEAD_ROWS]
    data = [line for line in head if (_DATE.search(line) if dated else re.match(r"\W*\d", line))]
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator_of(data), skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{path}:{reader.line_num}: is not valid CSV ({error})") from None
    return [(line, cells) for line, cells in rows if any(cells) and not cells[0].startswith("#")]


def _choose(path: Path, rows: Rows, heads: list[list[str]], stamp_at: list[int], wanted: str | None) -> int:
    numeric = {i for _, cells in rows[:1000] for i, cell in enumerate(cells) if is_number(cell)}
    numeric -= set(stamp_at)
    names = {
        i: next((head[i] for head in heads[::-1] if i < len(head) and head[i]), str(i + 1))
        for i in sorted(numeric)
    }
    if not names:
        raise InputError(
            f"{path}:{rows[0][0]}: has no column of numbers: separate cells with commas or semicolons"
        )
    if wanted is None:
        if len(names) > 1:
            raise InputError(
                f"{path}: has several value columns: set 'column' to one of {listed(names.values())}"
            )
        return next(iter(names))
    folded = wanted.strip().casefold()
    matches = sorted({i for head in heads for i, name in enumerate(head) if name.casefold() == folded})
    if len(matches) > 1:
        raise InputError(f"{path}: several columns are named '{wanted}': choose one by number")
    if not matches and folded.isdecimal() and int(folded) - 1 in names:
        return int(folded) - 1
    if not matches:
        raise InputError(f"{path}: has no column '{wanted}': {suggest(wanted, names.values())}")
    return matches[0]
