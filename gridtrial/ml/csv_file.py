"""Reads a table with a header from a CSV file, as people really save them."""

import csv
import re
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import Any

import pandas as pd

from gridtrial.core.cells import is_number, separator_of
from gridtrial.core.errors import InputError

HEAD_LINES = 100
MAX_LINE_CHARACTERS = 1_000_000


def read_csv(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table, indexed by line, and its first rows as text. What is not plain numbers stays text."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        head = list(islice(iter(lambda: file.readline(MAX_LINE_CHARACTERS), ""), HEAD_LINES))
    if any("\0" in line or len(line) == MAX_LINE_CHARACTERS for line in head):
        raise InputError(f"{path}: is not a plain table: save it as CSV in UTF-8, or as Parquet")
    separator = separator_of([line for line in head if re.search(r"\w", line)])
    options: dict[str, Any] = {
        "sep": separator,
        "header": None,
        "skipinitialspace": True,
        "skip_blank_lines": False,
    }
    options |= {
        "keep_default_na": False,
        "na_values": [""],
        "encoding_errors": "replace",
        "low_memory": False,
    }
    try:
        rows = [[cell.strip() for cell in next(csv.reader([line], delimiter=separator), [])] for line in head]
        at = _header(path, rows)
        options |= {"skiprows": at + 1, "names": range(max(map(len, rows[at:])))}
        whole, first = pd.read_csv(path, **options), pd.read_csv(path, dtype=str, nrows=HEAD_LINES, **options)
    except (csv.Error, pd.errors.ParserError) as error:
        raise InputError(
            f"{path}: is not valid CSV ({str(error).rpartition('error: ')[2].strip()})"
        ) from None
    return _named(path, whole, rows[at], at + 2), _named(path, first, rows[at], at + 2)


def _header(path: Path, rows: list[list[str]]) -> int:
    """The first row that is about as full as most, so that a title is passed over."""
    filled = [0 if row and row[0].startswith("#") else sum(map(bool, row)) for row in rows]
    if sum(count > 1 for count in filled) < 2:
        raise InputError(
            f"{path}: has no header with rows under it: separate cells with commas or semicolons"
        )
    usual = mode(count for count in filled if count > 1)
    at = next(at for at, count in enumerate(filled) if count >= max(usual - 1, 2))
    if 2 * sum(map(is_number, rows[at])) > filled[at]:
        raise InputError(f"{path}:{at + 1}: has numbers where the columns' names should be: add a header")
    return at


def _named(path: Path, frame: pd.DataFrame, names: list[str], first_line: int) -> pd.DataFrame:
    frame.index += first_line
    beyond = frame.iloc[:, len(names) :].notna().any(axis=1)
    if beyond.any():
        raise InputError(
            f"{path}:{beyond.idxmax()}: has more cells than the header: "
            "are there decimal commas without quotes?"
        )
    # Joined files repeat their header.
    named = [at for at, name in enumerate(names) if name]
    aside = frame[named[0]].eq(names[named[0]]) & frame[named[1]].eq(names[named[1]])
    if not pd.api.types.is_numeric_dtype(frame[0]):
        aside |= frame[0].astype(str).str.startswith(("#", "\x1a")) & frame.iloc[:, 1:].isna().all(axis=1)
    kept = frame.loc[~aside & frame.notna().any(axis=1), named]
    return kept.set_axis([names[at] for at in named], axis=1)
