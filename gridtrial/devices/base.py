"""What a device is given, and what it may offer."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from gridtrial.core.clock import Clock
from gridtrial.core.settings import Settings
from gridtrial.core.timeline import Entry, Timeline
from gridtrial.grid.transmission.events import GridEvent
from gridtrial.grid.transmission.readings import Meter, Readings

if TYPE_CHECKING:
    from gridtrial.network.host import Host

EPOCH_S = 1_704_067_200  # Frames are stamped as if each run began on 2024-01-01, UTC.

Devices = Mapping[str, Any]  # The settings of all devices, by name.
Columns = dict[str, Any]


@dataclass
class World:
    """A device learns of the grid only through its own meters, and of others only through the network."""

    seed: int
    clock: Clock
    timeline: Timeline
    hosts: Mapping[str, "Host"]
    readings: Readings
    actuate: Callable[[GridEvent, str], None]
    """Makes the grid do this now, in the name of this source."""
    settings: Devices
    devices: dict[str, "Device"] = field(default_factory=dict)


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

    def summary(self) -> dict[str, Any]:
        return {}

    def tell(self, kind: str, detail: str) -> None:
        self.world.timeline.append(Entry(self.clock.now_ns, self.name, kind, detail))


class DeviceSettings(Settings):
    sections: ClassVar[tuple[str, ...]] = ("network",)  # The sections of the scenario that it needs.

    def build(self, name: str, world: World) -> Device:
        raise NotImplementedError

    def meters(self) -> list[Meter]:
        return []

    def sample_rates(self) -> list[int]:
        """How many times a second it reads its meters."""
        return []

    def claims(self) -> list[str]:
        """What no other device may also have, such as a port."""
        return []

    def routes(self, devices: Devices) -> list[tuple[str, str]]:
        """The pairs of hosts that must be able to reach each other."""
        return []

    def problems(self, name: str, devices: Devices) -> Iterator[tuple[str, str]]:
        """Its keys that do not fit with the other devices, and why."""
        return iter(())
