"""The ground truth that attacks and benign events emit, from which the data set's labels are made."""

from dataclasses import dataclass, field
from typing import NamedTuple


@dataclass(eq=False)
class Mark:
    """One event's say on one signal. It counts from the first packet that it touches until it is over."""

    episode: str
    type: str
    hostile: bool
    location: str = "none"
    signal: str = "none"
    parameters: dict[str, float] = field(default_factory=dict)
    late: bool = False
    """Whether what it does shows only in the next row."""
    on_model: bool = False
    """Whether it is an attack on a detector, which has a label of its own."""
    sends: bool = False
    """Whether it works by sending packets, which may never arrive."""
    arrived_in_row: bool = False
    touched: bool = False
    changed: bool = False
    """Whether the last packet that it touched came out different."""
    touched_in_row: bool = False
    changed_in_row: bool = False
    over: bool = False

    def touch(self, changed: bool = True) -> None:
        self.touched = self.touched_in_row = True
        self.changed = changed
        self.changed_in_row |= changed


class Cause(NamedTuple):
    mark: Mark
    changed: bool
    arrived: bool = True


class Marks:
    def __init__(self) -> None:
        self._active: list[Mark] = []
        self._held_over: list[Cause] = []

    def add(self, mark: Mark) -> Mark:
        self._active.append(mark)
        return mark

    def named(self, episode: str) -> Mark | None:
        return next((mark for mark in self._active if mark.episode == episode), None)

    def end(self, episode: str) -> None:
        for mark in self._active:
            mark.over |= mark.episode == episode

    def close_row(self) -> list[Cause]:
        """The causes that the row which has just ended can show."""
        causes, self._held_over = self._held_over, []
        for mark in self._active:
            # One that is over counts only if it did something in this row.
            if mark.touched and (not mark.over or mark.touched_in_row):
                (self._held_over if mark.late else causes).append(
                    Cause(mark, mark.changed or mark.changed_in_row, mark.arrived_in_row or not mark.sends)
                )
            mark.touched_in_row = mark.changed_in_row = mark.arrived_in_row = False
        if self._active:
            self._active = [mark for mark in self._active if not mark.over]
        return causes
