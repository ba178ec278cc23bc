"""The story of a run, as its components tell it."""

from typing import NamedTuple

# The kinds of entry that disturb the grid.
DISTURBANCES = ("generator_tripped", "line_tripped", "fault_applied")


class Entry(NamedTuple):
    time_ns: int
    source: str
    kind: str
    detail: str


Timeline = list[Entry]
