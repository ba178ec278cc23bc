"""The story of a run, as its components tell it."""

from typing import NamedTuple


class Entry(NamedTuple):
    time_ns: int
    source: str
    kind: str
    detail: str


Timeline = list[Entry]
