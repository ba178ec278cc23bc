"""What a device is given, and what it may offer."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple

from pydantic import Field

from gridtrial.core.clock import Clock, Ticks
from gridtrial.core.marks import Marks
from gridtrial.core.settings import Settings
from gridtrial.core.timeline import Entry, Timeline
from gridtrial.core.units import Period
from gridtrial.grid.feeder.readings import FeederReadings
from gridtrial.grid.feeder.settings import ControlLaw, Feeder
from gridtrial.grid.transmission.events import GridEvent
from gridtrial.grid.transmission.readings import Meter, Readings
from gridtrial.network.signals import Signal

if TYPE_CHECKING:
    from gridtrial.network.host import Host

Devices = Mapping[str, Any]  # The settings of all devices, by name.
Columns = dict[str, Any]
ComputeDelay = Annotated[Period, Field(ge=1e-3)]


class Helper(NamedTuple):
    """A federate that does some of a device's computing."""

    asked_at_s: float
    """How long after one of the device's sampling instants it is asked."""
    delay_s: float
    """How long it takes to answer."""
    start: Callable[[], Callable[[bytes], bytes]]
    """Called in its own federate. Returns what answers each request."""


class Service(NamedTuple):
    """A TCP server that live mode can put on a real port."""

    protocol: str
    host: str
    port: int


@dataclass
class World:
    """A device learns of the grid only through its own meters, and of others only through the network."""

    seed: int
    clock: Clock
    timeline: Timeline
    readings: Readings
    actuate: Callable[[GridEvent, str], None]
    """Makes the grid do this now, in the name of this source."""
    settings: Devices
    marks: Marks
    """The record of causes. A device says there which rows an attack shows in, and never acts on it."""
    devices: dict[str, "Device"] = field(default_factory=dict)
    hosts: Mapping[str, "Host"] = field(default_factory=dict)
    ask: Callable[[str, bytes, Callable[[bytes], None]], None] = field(init=False)
    alarm: Callable[[str, str | None, str], None] = field(init=False)
    """Takes a detector's name, its verdict or None if all is well, and its subject if it watches several."""
    # These are set only where the scenario has a feeder.
    feeder: FeederReadings = field(init=False)
    feeder_ticks: Ticks = field(init=False)
    """The instants at which its readings are fresh."""
    set_power: Callable[[int, float], None] = field(init=False)
    """Gives the BESS of this number a set point now, in kW."""


class Device:
    lag_ns = 0
    """How long after an instant `observe` may be asked about it."""

    def __init__(self, name: str, world: World) -> None:
        self.name, self.world, self.clock = name, world, world.clock

    def start(self) -> None:
        """Called at time zero, when every device exists."""

    def observe(self, times_ns: list[int]) -> Columns:
        """Its columns of the data set at these instants, which follow those of the last call."""
        return {}

    def explain(self, times_ns: list[int]) -> None:
        """Tells the record of causes which of these rows bear an attack's traces. It precedes `observe`."""

    def peek(self, time_ns: int) -> list[float]:
        """Its `live_columns` for a recent instant, as far as they are known by now."""
        return []

    def owner(self) -> str:
        """The area or host whose data its columns are."""
        return str(getattr(self.world.settings[self.name], "host", self.name))

    def summary(self) -> dict[str, Any]:
        return {}

    def ask(self, helper: str, request: bytes, on_answer: Callable[[bytes], None]) -> None:
        self.world.ask(f"{self.name}.{helper}", request, on_answer)

    def tell(self, kind: str, detail: str) -> None:
        self.world.timeline.append(Entry(self.clock.now_ns, self.name, kind, detail))


class DeviceSettings(Settings):
    sections: ClassVar[tuple[str, ...]] = ("network",)  # The sections of the scenario that it needs.
    detects: ClassVar[bool] = False  # Whether it raises alarms, which are scored against every attack.

    def build(self, name: str, world: World) -> Device:
        raise NotImplementedError

    def meters(self) -> list[Meter]:
        return []

    def sample_rates(self) -> list[int]:
        """How many times a second it reads its meters."""
        return []

    def grid_periods(self) -> list[Fraction]:
        """How often it reads its meters without making rows of them, in seconds."""
        return []

    def feeder_periods(self) -> list[Fraction]:
        """How often it needs fresh readings of the feeder, in seconds."""
        return []

    def signals(self, devices: Devices, feeder: Feeder | None) -> dict[str, Signal]:
        """The numbers that it sends or asks for, by the names that attacks use."""
        return {}

    def control_laws(self, devices: Devices) -> dict[str, ControlLaw]:
        """Where it holds each BESS in a steady state, so that the feeder can start there."""
        return {}

    def services(self, name: str, devices: Devices) -> dict[str, Service]:
        return {}

    def helpers(self) -> dict[str, Helper]:
        return {}

    def stored_files(self) -> dict[str, dict[str, bytes]]:
        """For each key that names files, their contents by suffix. The key then names the first."""
        return {}

    def alarms(self) -> list[str] | None:
        """What its alarms can say, if that is known."""
        return None

    def accuses(self, verdict: str) -> bool:
        """Whether this verdict says that there is an attack."""
        return True

    def live_columns(self, name: str, devices: Devices) -> list[str]:
        """Its columns that other applications on its host can read during the run."""
        return []

    def alarm_grace_s(self) -> float:
        """How long after an attack's end an alarm may still be about it."""
        return 0

    def claims(self) -> list[str]:
        """What no other device may also have, such as a port."""
        return []

    def routes(self, devices: Devices) -> list[tuple[str, str]]:
        """The pairs of hosts that must be able to reach each other."""
        return []

    def problems(self, name: str, devices: Devices) -> Iterator[tuple[str, str]]:
        """Its keys that do not fit with the other devices, and why."""
        return iter(())

    def input_problems(self, devices: Devices, feeder: FeederReadings | None) -> Iterator[tuple[str, str]]:
        """Likewise for what is in the files that it names."""
        return iter(())
