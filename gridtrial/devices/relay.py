"""A load-shedding relay: a DNP3 outstation. Point 0 opens a breaker, and point 1 arms its stages."""

from fractions import Fraction
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from gridtrial.core.clock import NEVER_NS, SECOND_NS, Ticks, exact, ns
from gridtrial.core.units import Count, Period, Seconds, Share
from gridtrial.devices.base import Device, Devices, DeviceSettings, Service, World
from gridtrial.devices.outstation import Session
from gridtrial.devices.stages import Stage, Stages
from gridtrial.grid.transmission.events import ShedLoad
from gridtrial.grid.transmission.readings import Meter
from gridtrial.grid.transmission.settings import LoadBus
from gridtrial.network.settings import Host, Port
from gridtrial.protocols import dnp3

if TYPE_CHECKING:
    from gridtrial.network.tcp import Connection

BREAKER_POINT, STAGES_POINT = 0, 1
CODES = {BREAKER_POINT: (dnp3.PULSE_TRIP, dnp3.LATCH_OFF), STAGES_POINT: (dnp3.LATCH_ON, dnp3.LATCH_OFF)}
COMMANDS = {
    "shed": dnp3.Control(BREAKER_POINT, dnp3.PULSE_TRIP),
    "block_stages": dnp3.Control(STAGES_POINT, dnp3.LATCH_OFF),
}


class Relay(DeviceSettings):
    """Sheds a block of load on a DNP3 direct-operate command. Repeated commands shed no more."""

    sections = ("network", "transmission")

    type: Literal["relay"] = "relay"
    host: Host
    """Where it runs."""
    bus: LoadBus
    """Where its load is."""
    fraction: Share
    """The part of the bus's initial load that is behind its breaker."""
    delay: Seconds = 0.05
    """From accepting the command to the breaker being open."""
    port: Port = dnp3.PORT
    """Its TCP port."""
    address: Annotated[Count, Field(le=65519)] = 10
    """Its DNP3 link address."""
    connections: Annotated[Count, Field(ge=1, le=10_000)] = 32
    """The size of its table of TCP connections, half-open ones included.

    When it is full, a SYN is ignored.
    """
    stages: Annotated[list[Stage], Field(max_length=20)] = []
    """Of under-frequency load shedding, which needs no network. Each sheds a block of its own."""
    measure_every: Period = 1 / 30
    """How often the stages measure the frequency at its bus."""

    def meters(self) -> list[Meter]:
        return [Meter(self.bus)] if self.stages else []

    def grid_periods(self) -> list[Fraction]:
        return [exact(self.measure_every)] if self.stages else []

    def build(self, name: str, world: World) -> Device:
        return _Outstation(name, self, world)

    def services(self, name: str, devices: Devices) -> dict[str, Service]:
        return {name: Service("DNP3", self.host, self.port)}

    def claims(self) -> list[str]:
        return [f"TCP port {self.port} on {self.host}"]


class _Outstation(Device):
    def __init__(self, name: str, settings: Relay, world: World) -> None:
        super().__init__(name, world)
        self._settings = settings
        self._opens_ns = NEVER_NS
        self._stages = Stages(self, settings.bus, settings.stages, self._open)
        world.hosts[settings.host].listen(settings.port, self._accept, settings.connections)

    def start(self) -> None:
        if self._settings.stages:
            self.clock.every(Ticks(exact(self._settings.measure_every)), self._stages.measure)

    def summary(self) -> dict[str, Any]:
        refused = self.world.hosts[self._settings.host].refused[self._settings.port]
        counts = {"connections_refused": refused, "stages_tripped": self._stages.tripped}
        return {key: count for key, count in counts.items() if count}

    def _accept(self, connection: "Connection") -> None:
        Session(connection, self._settings.address, self.name, self.clock, self._points, self._operate)

    def _points(self) -> list[bool]:
        return [self.clock.now_ns < self._opens_ns, self._stages.armed]

    def _operate(self, control: dnp3.Control, act: bool) -> dnp3.Status:
        if control.code not in CODES.get(control.point, ()):
            return dnp3.Status.NOT_SUPPORTED
        if not act:
            return dnp3.Status.SUCCESS
        if control.point == STAGES_POINT:
            self._stages.armed = armed = control.code == dnp3.LATCH_ON
            self.tell(
                "command_delivered", f"{self.name} {'arms' if armed else 'blocks'} its under-frequency stages"
            )
            return dnp3.Status.SUCCESS
        if self._opens_ns < NEVER_NS:
            self.tell("command_repeated", f"{self.name} gets the command again, and has already acted")
        else:
            delay_s = self._settings.delay
            self._opens_ns = self.clock.now_ns + ns(delay_s)
            self.tell(
                "command_delivered", f"{self.name} gets the command, and takes {1e3 * delay_s:g} ms to open"
            )
            self._open(self._settings.fraction)
        return dnp3.Status.SUCCESS

    def _open(self, fraction: float) -> None:
        at_ns = self.clock.now_ns + ns(self._settings.delay)
        shed = ShedLoad(at=at_ns / SECOND_NS, bus=self._settings.bus, fraction=fraction)
        self.clock.at(at_ns, lambda: self.world.actuate(shed, self.name))
