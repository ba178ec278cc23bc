"""A load-shedding relay: a DNP3 outstation whose point 0 opens a breaker."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from gridtrial.core.clock import SECOND_NS, ns
from gridtrial.core.units import Count, Seconds, Share
from gridtrial.devices.base import Device, DeviceSettings, World
from gridtrial.grid.transmission.events import ShedLoad
from gridtrial.grid.transmission.settings import LoadBus
from gridtrial.network.settings import Host, Port
from gridtrial.protocols import dnp3, dnp3_link
from gridtrial.protocols.framing import FrameError

if TYPE_CHECKING:
    from gridtrial.network.tcp import Connection

BREAKER_POINT = 0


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

    def build(self, name: str, world: World) -> Device:
        return _Outstation(name, self, world)

    def claims(self) -> list[str]:
        return [f"TCP port {self.port} on {self.host}"]


class _Outstation(Device):
    def __init__(self, name: str, settings: Relay, world: World) -> None:
        super().__init__(name, world)
        self._settings = settings
        self._tripped = False
        world.hosts[settings.host].listen(settings.port, self._accept)

    def _accept(self, connection: "Connection") -> None:
        reader, writer = dnp3_link.Reader(), dnp3_link.Writer(self._settings.address, from_master=False)

        def receive(data: bytes) -> None:
            for fragment in reader.feed(data):
                if fragment.destination == self._settings.address and (reply := self._answer(fragment.data)):
                    connection.send(
                        writer.write(fragment.source, dnp3.encode(reply)), f"the reply from {self.name}"
                    )

        connection.on_data = receive

    def _answer(self, fragment: bytes) -> dnp3.Message | None:
        try:
            request = dnp3.decode(fragment)
        except FrameError:
            return None
        reply = dnp3.Message(request.sequence, dnp3.Function.RESPONSE, b"")
        if request.function != dnp3.Function.DIRECT_OPERATE:
            return reply._replace(indications=dnp3.FUNCTION_NOT_SUPPORTED)
        try:
            controls = dnp3.decode_controls(request.objects)
        except FrameError:
            return reply._replace(indications=dnp3.OBJECT_UNKNOWN)
        echoes = [control._replace(status=self._operate(control)) for control in controls]
        return reply._replace(objects=dnp3.encode_controls(echoes))

    def _operate(self, control: dnp3.Control) -> dnp3.Status:
        if control.point != BREAKER_POINT or control.code not in (dnp3.PULSE_TRIP, dnp3.LATCH_OFF):
            return dnp3.Status.NOT_SUPPORTED
        if self._tripped:
            self.tell("command_repeated", f"{self.name} gets the command again, and has already acted")
        else:
            self._tripped = True
            delay_s = self._settings.delay
            self.tell(
                "command_delivered", f"{self.name} gets the command, and takes {1e3 * delay_s:g} ms to open"
            )
            self.clock.after(ns(delay_s), self._open)
        return dnp3.Status.SUCCESS

    def _open(self) -> None:
        shed = ShedLoad(
            at=self.clock.now_ns / SECOND_NS, bus=self._settings.bus, fraction=self._settings.fraction
        )
        self.world.actuate(shed, self.name)
