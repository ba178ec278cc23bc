"""Wide-area volt-watt control: voltages come to the control centre, and set points go back."""

import math
from collections.abc import Mapping
from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

from pydantic import Field

from gridtrial.core.clock import SECOND_NS, Ticks, exact
from gridtrial.core.events import Event
from gridtrial.core.settings import ONE_OR_MORE, Name, refers_to
from gridtrial.core.units import Period, PerUnit, Share
from gridtrial.devices.base import Columns, Device, Devices, DeviceSettings, World
from gridtrial.devices.curve import Curve, Follower
from gridtrial.devices.held import Held
from gridtrial.devices.inverter import INPUT_REGISTERS, INPUTS, SET_POINT, UNIT, USUAL_PERIOD_S, Inverter
from gridtrial.devices.provenance import LoopTrace, Provenance
from gridtrial.grid.feeder.settings import ControlLaw, Feeder
from gridtrial.network.address import TCP, Address
from gridtrial.network.settings import Host
from gridtrial.network.signals import CONTROL, MEASUREMENT, Change, Signal
from gridtrial.protocols import modbus
from gridtrial.protocols.framing import FrameError, change_float32

if TYPE_CHECKING:
    from gridtrial.network.tcp import Connection

INPUT_COUNT = INPUT_REGISTERS.size // 2
POLL, WRITE = modbus.pack_range(0, INPUT_COUNT), modbus.pack_range(0, 2)
PATIENCE_NS = 3 * SECOND_NS  # Before a silent connection is replaced. It lets a lost SYN be sent again.
NOTHING = math.nan, math.nan


class VoltWatt(DeviceSettings):
    """Polls each inverter's voltage over Modbus/TCP, and writes back a set point from the curve."""

    sections = ("network", "feeder")

    type: Literal["volt_watt"] = "volt_watt"
    host: Host
    """Where it runs."""
    inverters: Annotated[list[Annotated[Name, refers_to("inverter")]], Field(min_length=1), ONE_OR_MORE]
    """The inverters that it controls."""
    period: Period = USUAL_PERIOD_S
    """Between polls."""
    curve: Curve = Field(default_factory=Curve)
    gain: Annotated[Share, Field(gt=0)] = 0.5
    """The most of the way to the curve that a set point moves in one step. It backs off if it overshoots."""
    charge_balancing: PerUnit = 0
    """Shifts the curve by this many pu for each unit of charge over a half, to keep headroom."""

    def build(self, name: str, world: World) -> Device:
        return Controller(name, self, world)

    def feeder_periods(self) -> list[Fraction]:
        return [exact(self.period)]

    def target(self, curve: Curve, voltage_pu: float, soc: float) -> float:
        return curve.share(voltage_pu - self.charge_balancing * (soc - 0.5))

    def control_laws(self, devices: Devices) -> dict[str, ControlLaw]:
        return {devices[inverter].bess: partial(self.target, self.curve) for inverter in self.inverters}

    def claims(self) -> list[str]:
        return [f"control of {inverter}" for inverter in self.inverters]

    def routes(self, devices: Devices) -> list[tuple[str, str]]:
        return [(self.host, devices[inverter].host) for inverter in self.inverters]

    def signals(self, devices: Devices, feeder: Feeder | None) -> dict[str, Signal]:
        if feeder is None:
            return {}
        signals = {}
        for name in self.inverters:
            inverter: Inverter = devices[name]
            bess = feeder.bess[inverter.bess]
            signal = partial(Signal, port=inverter.port, location=feeder.area_of(bess.bus) or "feeder")
            for index, (value, base) in enumerate(zip(INPUTS, (1, bess.power, 1), strict=True)):
                rewrite = partial(_rewrite, modbus.READ_INPUT, modbus.READ_REPLY_DATA + 4 * index)
                role = MEASUREMENT if value == "voltage" else None
                recorded = value == "voltage" or (value == "soc" and self.charge_balancing > 0)
                signals[f"{name}.{value}"] = signal(
                    inverter.host, self.host, rewrite=rewrite, base=base, role=role, recorded=recorded
                )
            rewrite = partial(_rewrite, modbus.WRITE_MANY, modbus.WRITE_REQUEST_DATA)
            signals[f"{name}.set_point"] = signal(
                self.host, inverter.host, rewrite=rewrite, base=bess.power, role=CONTROL
            )
        return signals


def _rewrite(function: int, at: int, data: bytes, change: Change) -> bytes | None:
    messages = modbus.Reader().feed(data)
    if len(messages) != 1 or messages[0].function != function or len(messages[0].body) < at + 4:
        return None
    return change_float32(data, modbus.HEADER_SIZE + at, change)


class SetCurve(Event):
    """Gives a volt-watt controller another curve."""

    section = "devices"

    do: Literal["set_curve"] = "set_curve"
    controller: Annotated[Name, refers_to("volt_watt")]
    """The device's name."""
    curve: Curve

    def start(self, devices: Mapping[str, Device], source: str) -> None:
        cast(Controller, devices[self.controller]).use(self.curve)


class Controller(Device):
    def __init__(self, name: str, settings: VoltWatt, world: World) -> None:
        super().__init__(name, world)
        self.settings, self.curve = settings, settings.curve
        self._curves = [{"from_s": 0.0} | settings.curve.model_dump()]
        self._polls = 0
        self._loops: dict[str, _Loop] = {}

    def start(self) -> None:
        self._loops = {name: _Loop(self, self.world.settings[name]) for name in self.settings.inverters}
        self.clock.every(Ticks(exact(self.settings.period)), self._poll)

    def use(self, curve: Curve) -> None:
        self.curve = curve
        self._curves.append({"from_s": self.clock.now_ns / SECOND_NS} | curve.model_dump())
        self.tell("curve_changed", f"{self.name} takes a curve from {curve.v1:g} to {curve.v2:g} pu")

    def observe(self, times_ns: list[int]) -> Columns:
        columns = {}
        for name, loop in self._loops.items():
            columns[f"cyber_{name}_voltage_pu"], columns[f"cyber_{name}_set_point_kw"] = loop.held.take(
                times_ns
            )
        return columns

    def explain(self, times_ns: list[int]) -> None:
        for loop in self._loops.values():
            loop.explain(times_ns)

    def summary(self) -> dict[str, Any]:
        loops = {
            name: {"bess": loop.inverter.bess, "rating_kw": loop.rating_kw, "unanswered": loop.unanswered}
            for name, loop in self._loops.items()
        }
        balancing_pu = self.settings.charge_balancing
        return {
            "polls": self._polls,
            "curves": self._curves,
            "charge_balancing_pu": balancing_pu,
            "inverters": loops,
        }

    def _poll(self) -> None:
        for loop in self._loops.values():
            loop.poll()
        self._polls += 1


class _Loop:
    """The controller's dealings with one inverter. It has one request outstanding at a time."""

    def __init__(self, controller: Controller, inverter: Inverter) -> None:
        self.inverter, self.held, self.unanswered = inverter, Held(NOTHING), 0
        self.rating_kw = controller.world.feeder.settings.bess[inverter.bess].power
        self._controller, self._clock = controller, controller.clock
        self._follower = Follower(controller.settings.gain)
        self._transaction, self._asked_ns, self._waiting, self._missed = 0, 0, False, True
        world, settings = controller.world, controller.settings
        tracer = world.hosts[settings.host].network.tracer
        self._provenance = Provenance(self._clock, world.marks)
        self._trace = LoopTrace(world.marks, tracer, Ticks(exact(settings.period)), settings.gain)
        tracer.follow(self._is_reply, self._provenance.hear)
        tracer.follow(
            lambda address: self._is_reply(address) or self._is_reply(address.reversed()), self._trace.hear
        )
        self._connection = self._connect()

    def explain(self, times_ns: list[int]) -> None:
        self._trace.explain(times_ns, lambda time_ns: self.held.at(time_ns) is NOTHING)

    def _is_reply(self, address: Address) -> bool:
        ours = self.inverter.host, self.inverter.port, self._controller.settings.host
        return address.protocol == TCP and (address.source, address.source_port, address.destination) == ours

    def _hold(self, values: tuple[float, float]) -> None:
        self.held.record(self._clock.now_ns, values)
        if self._provenance.pending:
            self._provenance.replace(self._clock.now_ns)

    def poll(self) -> None:
        if self._waiting:
            self.unanswered += 1
            self._missed = True
            self._hold(NOTHING)
            if self._clock.now_ns - self._asked_ns < PATIENCE_NS and not self._connection.closed:
                return
            self._connection.abort()
        if self._connection.closed:
            self._connection = self._connect()
        self._ask(modbus.READ_INPUT, POLL)

    def _connect(self) -> "Connection":
        host = self._controller.world.hosts[self._controller.settings.host]
        connection, self._reader = host.connect(self.inverter.host, self.inverter.port), modbus.Reader()
        connection.on_data = self._receive
        return connection

    def _ask(self, function: int, body: bytes) -> None:
        self._transaction = (self._transaction + 1) % 65536
        self._waiting, self._asked_ns = True, self._clock.now_ns
        self._connection.send(modbus.encode(self._transaction, UNIT, function, body))

    def _receive(self, data: bytes) -> None:
        for transaction, _, function, body in self._reader.feed(data):
            if transaction == self._transaction:
                self._waiting = False
                if function == modbus.READ_INPUT:
                    self._decide(body)
                else:
                    self._trace.done_ns.append(self._clock.now_ns)

    def _decide(self, body: bytes) -> None:
        try:
            voltage_pu, power_kw, soc = INPUT_REGISTERS.unpack(modbus.unpack_registers(body, INPUT_COUNT))
        except FrameError:
            return
        if not math.isfinite(voltage_pu + power_kw + soc):
            return
        if self._missed:  # At the start and after a silence, go on from where the inverter is.
            self._missed = False
            self._follower.start_from(power_kw / self.rating_kw)
        controller = self._controller
        target = controller.settings.target(controller.curve, voltage_pu, soc)
        set_point_kw = self.rating_kw * self._follower.step(target)
        self._hold((voltage_pu, set_point_kw))
        self._trace.read_ns.append(self._clock.now_ns)
        self._ask(modbus.WRITE_MANY, WRITE + modbus.pack_registers(SET_POINT.pack(set_point_kw)))
