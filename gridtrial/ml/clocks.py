"""Columns that tell the time. A model would learn from one when the attacks come, and not what they are."""

import re

import numpy as np

from gridtrial.ml.tables import Table

_TIME_WORDS = {"time", "timestamp", "stamp", "datetime", "date", "epoch", "elapsed", "unix", "utc"}
_CALENDAR_WORDS = {"year", "month", "week", "weekday", "day", "hour", "minute", "second", "seconds"}
_QUALIFIERS = {"s", "sec", "ms", "us", "ns", "min", "h", "of", "local", "sim", "simulation"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
JUDGED_ROWS, LEAST_ROWS = 5000, 10
STEADY_SHARE = 0.9  # The other steps may be gaps, or the starts of runs.


def _words(column: str) -> set[str]:
    return {word.casefold() for word in _WORD.findall(column)}


def named_as_time(column: str) -> bool:
    words = _words(column) - _QUALIFIERS
    return bool(words) and words <= _TIME_WORDS | _CALENDAR_WORDS


def tells_time(table: Table, column: str) -> bool:
    """By its name alone, by a name such as `frame_time` on values that only rise, or by counting the rows."""
    if named_as_time(column) or table.holds_dates(column):
        return True
    if len(table) < LEAST_ROWS or table.holds_text(column):
        return False
    steps = np.diff(table.numbers(column)[:JUDGED_ROWS])
    if np.mean(steps < 0) > np.mean(steps > 0):  # The newest row comes first.
        steps = -steps
    rises = steps[steps > 0]
    if len(rises) < LEAST_ROWS - 1:
        return False
    if _words(column) & _TIME_WORDS and len(rises) >= STEADY_SHARE * np.count_nonzero(steps):
        return True
    return bool(np.isclose(steps, np.median(rises), rtol=0.05, atol=0).mean() >= STEADY_SHARE)
