"""What a federate is, and which ones a scenario has."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from gridtrial.core.clock import Ticks, ns
from gridtrial.scenarios.loading import Checked
from gridtrial.scenarios.model import Scenario

GRID, CYBER = "grid", "cyber"

Mail = dict[str, bytes]  # One packed message for, or from, each peer.


class Steps(Ticks):
    """The exchange instants. Step k covers the time from instant k to the next, or to the end."""

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario.step_s())
        self.end_ns = ns(scenario.duration)
        self.count = self.count_before(self.end_ns)
        self.per_row = int(scenario.row_period_s() / self.period_s)

    def start_ns(self, step: int) -> int:
        return min(self.time_ns(step), self.end_ns)


class Federate(Protocol):
    def turn(self, step: int, inbox: Mail) -> Mail:
        """Called for each step, and once more, with `Steps.count`, to finish. That turn sends nothing."""

    def summary(self) -> dict[str, Any]:
        """Its part of summary.json, after the last turn."""

    def close(self) -> None:
        """Writes out what it holds. It is called after a failure too."""


class Role(NamedTuple):
    name: str
    leads: bool
    """A leader takes its turn first in each step, and hears its peers' answers in the next."""
    peers: tuple[str, ...]


def roles(scenario: Scenario) -> Iterator[Role]:
    """The cyber federate is always there, because it also runs the scenario's events."""
    grids = (GRID,) if scenario.transmission else ()
    yield from (Role(name, True, (CYBER,)) for name in grids)
    yield Role(CYBER, False, grids)


def build_federate(name: str, checked: Checked, folder: Path) -> Federate:
    # Imported here, so that a process loads only the libraries of its own federate.
    if name == GRID:
        from gridtrial.federates.grid import GridFederate

        return GridFederate(checked, folder)
    from gridtrial.federates.cyber import CyberFederate

    return CyberFederate(checked, folder)
