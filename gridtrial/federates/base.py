"""What a federate is, and which ones a scenario has."""

import struct
from bisect import bisect_left
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from gridtrial.core.clock import Ticks, ns
from gridtrial.scenarios.loading import Checked
from gridtrial.scenarios.model import Scenario

GRID, FEEDER, CYBER = TURN_ORDER = "grid", "feeder", "cyber"  # The ML federates all come after these.
CUT_GRID_NS = 10_000  # It keeps exchanges further apart than the turns within one.
DOWN = struct.Struct("<ddd")  # To the feeder: the bus's voltage in pu, its frequency, and the share not shed.
UP = struct.Struct("<dd")  # From the feeder: MW and Mvar, of all its copies.

Mail = dict[str, bytes]  # One packed message for, or from, each peer.


class Steps:
    """The exchange instants. Step k covers the time from instant k to the next, or to the end.

    Where an ML federate must answer within the scenario's step, each such step is cut while it computes.
    """

    def __init__(self, scenario: Scenario) -> None:
        self._ticks, step_ns = Ticks(scenario.step_s()), ns(float(scenario.step_s()))
        cuts_ns = {
            ns(helper.asked_at_s + helper.delay_s / 2) % step_ns // CUT_GRID_NS * CUT_GRID_NS
            for helper in scenario.helpers().values()
            if ns(helper.delay_s) < step_ns + CUT_GRID_NS
        }
        self._cuts_ns = sorted({0} | {cut_ns for cut_ns in cuts_ns if cut_ns < step_ns - CUT_GRID_NS})
        self.end_ns = ns(scenario.duration)
        last = self._ticks.count_before(self.end_ns) - 1
        self.count = last * len(self._cuts_ns) + bisect_left(
            self._cuts_ns, self.end_ns - self._ticks.time_ns(last)
        )
        self.per_row = self.per(scenario.row_period_s())

    def time_ns(self, step: int) -> int:
        whole, part = divmod(step, len(self._cuts_ns))
        return self._ticks.time_ns(whole) + self._cuts_ns[part]

    def per(self, period_s: Fraction) -> int:
        return int(period_s / self._ticks.period_s) * len(self._cuts_ns)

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


def place_of(name: str) -> int:
    return TURN_ORDER.index(name) if name in TURN_ORDER else len(TURN_ORDER)


def roles(scenario: Scenario) -> list[Role]:
    """The cyber federate is always there, because it also runs the scenario's events."""
    links = [(GRID, CYBER)] if scenario.transmission else []
    if scenario.feeder:
        links += [(FEEDER, CYBER), (GRID, FEEDER)] if scenario.feeder.coupling else [(FEEDER, CYBER)]
    helpers = scenario.helpers()
    links += [(CYBER, name) for name in helpers]
    peers = {
        name: tuple(peer for link in links if name in link for peer in link if peer != name)
        for name in (*TURN_ORDER, *helpers)
    }
    return [Role(name, own) for name, own in peers.items() if own or name == CYBER]


def build_federate(name: str, checked: Checked, folder: Path) -> Federate:
    # Imported here, so that a process loads only the libraries of its own federate.
    if name == GRID:
        from gridtrial.federates.grid import GridFederate

        return GridFederate(checked, folder)
    if name == FEEDER:
        from gridtrial.federates.feeder import FeederFederate

        return FeederFederate(checked, folder)
    if name != CYBER:
        from gridtrial.federates.helpers import HelperFederate

        return HelperFederate(checked.scenario.helpers()[name])
    from gridtrial.federates.cyber import CyberFederate

    return CyberFederate(checked, folder)
