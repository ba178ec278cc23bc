"""A BESS's inverter: a Modbus/TCP server that reports its voltage and takes a set point."""

import math
import struct
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from gridtrial.core.clock import Ticks, exact, ns
from gridtrial.core.seeds import stream
from gridtrial.core.units import Period, Share
from gridtrial.devices.aggregator import Aggregator
from gridtrial.devices.base import Device, Devices, DeviceSettings, Service, World
from gridtrial.devices.curve import Curve, Follower
from gridtrial.devices.provenance import Provenance, rewrites
from gridtrial.grid.feeder.readings import BESS_SIZE, BessReading
from gridtrial.grid.feeder.settings import BessName
from gridtrial.network.address import TCP
from gridtrial.network.settings import Host, Port
from gridtrial.network.tracing import Harm
from gridtrial.protocols import modbus
from gridtrial.protocols.framing import FrameError

if TYPE_CHECKING:
    from gridtrial.network.tcp import Connection

# Each value is a 32-bit float in two registers, high word first, from register 0.
INPUTS = ("voltage", "power", "soc")  # pu, kW, share
INPUT_REGISTERS, SET_POINT = struct.Struct(">fff"), struct.Struct(">f")  # The holding registers: kW.
UNIT = 1
LOCAL_GAIN = 0.5
FALLBACKS = {"hold": "holds its set point", "local": "falls back to local control", "stop": "stops"}
USUAL_PERIOD_S, PERIODS_TO_TIMEOUT = 10, 3.5


class Inverter(DeviceSettings):
    """Serves a BESS over Modbus/TCP. A set point beyond the rating is cut to it."""

    sections = ("network", "feeder")

    type: Literal["inverter"] = "inverter"
    host: Host
    """Where it runs."""
    bess: BessName
    """The BESS that it drives."""
    port: Port = modbus.PORT
    """Its TCP port."""
    noise: Share = 1e-4
    """The standard deviation of its voltage reading, as a share of it."""
    timeout: Period | None = None
    """With no set point for this long, it has lost contact. The default is 3.5 control periods."""
    fallback: Literal["hold", "local", "stop"] = "hold"
    """Without contact it keeps its set point, follows `curve` by itself, or goes to zero."""
    curve: Curve = Field(default_factory=Curve)
    """For local control."""

    def build(self, name: str, world: World) -> Device:
        return Server(name, self, world)

    def services(self, name: str, devices: Devices) -> dict[str, Service]:
        return {name: Service("Modbus", self.host, self.port)}

    def claims(self) -> list[str]:
        return [f"TCP port {self.port} on {self.host}", f"the BESS {self.bess}"]


class Server(Device):
    def __init__(self, name: str, settings: Inverter, world: World) -> None:
        super().__init__(name, world)
        self._settings, self._readings = settings, world.feeder
        self._at = world.feeder.bess_at[settings.bess]
        self._rating_kw = world.feeder.settings.bess[settings.bess].power
        self._gains = self._draw_gains()
        self._heard_ns, self._lost = 0, False
        self._written_kw: float | None = None
        self._follower: Follower | None = None  # There is one while it is under local control.
        self._isolated_by: set[str] = set()
        self.area = world.feeder.settings.area_of(world.feeder.settings.bess[settings.bess].bus)
        periods = [each.period for each in world.settings.values() if name in getattr(each, "inverters", ())]
        self._timeout_ns = ns(settings.timeout or PERIODS_TO_TIMEOUT * max(periods, default=USUAL_PERIOD_S))
        world.hosts[settings.host].listen(settings.port, self._accept)
        self._provenance = Provenance(world.clock, world.marks)
        recorders = [each for each in world.settings.values() if isinstance(each, Aggregator)]
        self._aggregator = next((each for each in recorders if each.area == self.area), None)
        self._tracer = world.hosts[settings.host].network.tracer
        ours = settings.host, TCP, settings.port
        self._tracer.follow(
            lambda address: (address.destination, address.protocol, address.destination_port) == ours,
            self._trace,
        )

    def start(self) -> None:
        self._watch_contact()

    def isolate(self, source: str) -> None:
        self._isolated_by.add(source)
        self.tell("local_control", f"{self.name} is switched to local control")
        self._fall_back()

    def release(self, source: str) -> None:
        """It goes on by itself until the next set point comes."""
        self._isolated_by.discard(source)
        if not self._isolated_by:
            self.tell("remote_control", f"{self.name} is switched back to wide-area control")
            if self._lost:
                self._fall_back()

    @property
    def _set_point_kw(self) -> float:
        if self._written_kw is None:
            return BessReading(*self._readings.values[self._at : self._at + BESS_SIZE]).set_point_kw
        return self._written_kw

    def _draw_gains(self) -> Iterator[float]:
        random = stream(self.world.seed, f"inverter/{self.name}")
        while True:
            yield from random.normal(1, self._settings.noise, 256).tolist()

    def _measure(self) -> tuple[float, float, float]:
        voltage_pu, power_kw, soc, _ = self._readings.values[self._at : self._at + BESS_SIZE]
        return voltage_pu * next(self._gains), power_kw, soc

    def _accept(self, connection: "Connection") -> None:
        reader = modbus.Reader()

        def receive(data: bytes) -> None:
            for transaction, unit, function, body in reader.feed(data):
                try:
                    reply = self._serve(function, body)
                except FrameError:
                    reply = modbus.ILLEGAL_VALUE
                if isinstance(reply, int):
                    function, reply = function | modbus.FAILED, bytes([reply])
                connection.send(modbus.encode(transaction, unit, function, reply))

        connection.on_data = receive

    def _serve(self, function: int, body: bytes) -> bytes | int:
        """The reply's body, or an exception code."""
        if function not in (modbus.READ_INPUT, modbus.READ_HOLDING, modbus.WRITE_MANY):
            return modbus.ILLEGAL_FUNCTION
        first, count = modbus.unpack_range(body)
        if not 1 <= count <= modbus.MAX_REGISTERS:
            return modbus.ILLEGAL_VALUE
        if function == modbus.WRITE_MANY:
            if (first, count) != (0, 2):
                return modbus.ILLEGAL_ADDRESS
            (set_point_kw,) = SET_POINT.unpack(modbus.unpack_registers(body[4:], count))
            if not math.isfinite(set_point_kw):
                return modbus.ILLEGAL_VALUE
            self._hear(set_point_kw)
            return body[:4]
        holding = function == modbus.READ_HOLDING
        registers = SET_POINT.pack(self._set_point_kw) if holding else INPUT_REGISTERS.pack(*self._measure())
        if 2 * (first + count) > len(registers):
            return modbus.ILLEGAL_ADDRESS
        return modbus.pack_registers(registers[2 * first : 2 * (first + count)])

    def _hear(self, set_point_kw: float) -> None:
        self._heard_ns = self.clock.now_ns
        if self._lost:
            self._lost = False
            self.tell("contact_regained", f"{self.name} gets set points again")
            self._watch_contact()
        if not self._isolated_by:
            self._follower = None
            self._apply(set_point_kw)
        elif self._provenance.pending:
            self._provenance.ignore(self._next_sample_ns())

    def _trace(self, harms: tuple[Harm, ...], arrived_ns: int | None) -> None:
        self._provenance.hear(harms, arrived_ns)
        for harm in harms:
            if not rewrites(harm):
                self._tracer.show_when_handled(harm)

    def _next_sample_ns(self) -> int:
        """When the data set first has a set point that is applied now."""
        period = self._aggregator.period if self._aggregator else None
        ticks = Ticks(exact(period)) if period else self.world.feeder_ticks
        return ticks.after(self.clock.now_ns)

    def _apply(self, set_point_kw: float) -> None:
        if self._provenance.pending:
            self._provenance.replace(self._next_sample_ns(), recorded=self._aggregator is not None)
        self._written_kw = set_point_kw
        self.world.set_power(self._at // BESS_SIZE, set_point_kw)

    def _watch_contact(self) -> None:
        deadline_ns = self._heard_ns + self._timeout_ns
        if self.clock.now_ns < deadline_ns:
            self.clock.at(deadline_ns, self._watch_contact)
            return
        self._lost, fallback = True, self._settings.fallback
        self.tell("contact_lost", f"{self.name} has lost contact, and {FALLBACKS[fallback]}")
        self._fall_back()

    def _fall_back(self) -> None:
        if self._isolated_by or self._settings.fallback == "local":
            if self._follower is None:
                self._follower = Follower(LOCAL_GAIN)
                self._follower.start_from(self._set_point_kw / self._rating_kw)
                self._control_locally(self._follower)
        else:
            self._follower = None
            if self._settings.fallback == "stop":
                self._apply(0)

    def _control_locally(self, follower: Follower) -> None:
        if follower is self._follower:
            self._apply(self._rating_kw * follower.step(self._settings.curve.share(self._measure()[0])))
            next_ns = self.world.feeder_ticks.after(self.clock.now_ns)
            self.clock.at(next_ns, partial(self._control_locally, follower))
