"""What a federate is, and which ones a scenario has."""

import struct
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from gridtrial.core.clock import Ticks, ns
from gridtrial.scenarios.loading import Checked
from gridtrial.scenarios.model import Scenario

GRID, FEEDER, CYBER = TURN_ORDER = "grid", "feeder", "cyber"
DOWN = struct.Struct("<ddd")  # To the feeder: the bus's voltage in pu, its frequency, and the share not shed.
UP = struct.Struct("<dd")  # From the feeder: MW and Mvar, of all its copies.

Mail = dict[str, bytes]  # One packed message for, or from, each peer.


class Steps(Ticks):
    """The exchange instants. Step k covers the time from instant k to the next, or to the end."""

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario.step_s())
        self.end_ns = ns(scenario.duration)
        self.count = self.count_before(self.end_ns)
        self.per_row = self.per(scenario.row_period_s())

    def per(self, period_s: Fraction) -> int:
        return int(period_s / self.period_s)

    def start_ns(self, step: int) -> int:
        return min(self.time_ns(step), self.end_ns)


class Federate(Protocol):
    def turn(self, step: int, inbox: Mail) -> Mail:
        """Called for each step, and once more, with `Steps.count`, to finish. That turn sends nothing.

        The inbox has this step's mail from peers that come earlier in TURN_ORDER, and the last step's
        from those that come later.
        """

    def heartbeat(self) -> int:
        """A number that moves while it works. The watchdog reads it, to tell a long turn from a stuck one."""

    def summary(self) -> dict[str, Any]:
        """Its part of summary.json, after the last turn."""

    def close(self) -> None:
        """Writes out what it holds. It is called after a failure too."""


class Role(NamedTuple):
    name: str
    peers: tuple[str, ...]


def roles(scenario: Scenario) -> list[Role]:
    """The cyber federate is always there, because it also runs the scenario's events."""
    links = [(GRID, CYBER)] if scenario.transmission else []
    if scenario.feeder:
        links += [(FEEDER, CYBER), (GRID, FEEDER)] if scenario.feeder.coupling else [(FEEDER, CYBER)]
    peers = {
        name: tuple(peer for link in links if name in link for peer in link if peer != name)
        for name in TURN_ORDER
    }
    return [Role(name, peers[name]) for name in TURN_ORDER if peers[name] or name == CYBER]


def build_federate(name: str, checked: Checked, folder: Path) -> Federate:
    # Imported here, so that a process loads only the libraries of its own federate.
    if name == GRID:
        from gridtrial.federates.grid import GridFederate

        return GridFederate(checked, folder)
    if name == FEEDER:
        from gridtrial.federates.feeder import FeederFederate

        return FeederFederate(checked, folder)
    from gridtrial.federates.cyber import CyberFederate

    return CyberFederate(checked, folder)
