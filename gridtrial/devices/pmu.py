"""Phasor measurement units, which stream C37.118.2 frames over UDP, and over TCP to whoever asks."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal, Self

from numpy.random import Generator
from pydantic import Field, ValidationInfo, model_validator

from gridtrial.core.clock import EPOCH_S, SECOND_NS, Ticks, exact
from gridtrial.core.seeds import stream
from gridtrial.core.settings import Name, Settings, refers_to
from gridtrial.core.units import Count, Degrees, Hertz, Share
from gridtrial.devices.base import Device, Devices, DeviceSettings, Service, World
from gridtrial.grid.feeder.settings import Feeder
from gridtrial.grid.transmission.events import check_branch
from gridtrial.grid.transmission.readings import Meter
from gridtrial.grid.transmission.settings import Bus, Identifier
from gridtrial.network.address import Address
from gridtrial.network.settings import Host
from gridtrial.network.signals import Change, Signal
from gridtrial.protocols import c37118
from gridtrial.protocols.framing import FrameError, change_float32

if TYPE_CHECKING:
    from gridtrial.network.tcp import Connection

PHASORS = tuple(c37118.Phasor(f"{kind}{phase}", kind == "I") for kind in "VI" for phase in "ABC")
PHASE_SHIFTS_RAD = (0, -math.tau / 3, math.tau / 3)
STATUS_BYTES = 2
# What attacks can name, and where its floats are in a data frame.
QUANTITIES: dict[str, tuple[int, ...]] = {
    "voltage": (0, 2, 4), "voltage_angle": (1, 3, 5), "current": (6, 8, 10), "current_angle": (7, 9, 11),
    "frequency": (12,), "rocof": (13,),
    **{f"{phasor.name.lower()}_mag": (2 * index,) for index, phasor in enumerate(PHASORS)},
    **{f"{phasor.name.lower()}_ang": (2 * index + 1,) for index, phasor in enumerate(PHASORS)},
}  # fmt: skip
NOISE_BLOCK = 256
MAX_BACKLOG = 100  # A TCP client that falls further behind misses frames.
SILENT = 1e-6  # volts or amperes
_DATA = int(c37118.Kind.DATA)


class Site(Settings):
    """One PMU. It meters the bus's generators, else its load, else its first branch."""

    host: Host
    """Where it runs."""
    bus: Bus
    """Whose voltage it measures."""
    toward: Bus | None = None
    """Meter the branch to this bus instead."""
    circuit: Identifier | None = None
    """Which circuit, where several lead there."""

    @model_validator(mode="after")
    def _names_a_branch(self, info: ValidationInfo) -> Self:
        if self.toward is not None:
            check_branch(info, self.bus, self.toward, self.circuit)
        elif self.circuit is not None:
            raise ValueError("'circuit' goes with 'toward'")
        return self

    @property
    def meter(self) -> Meter:
        return Meter(self.bus, self.toward, self.circuit)


class Noise(Settings):
    """Standard deviations of independent Gaussian errors."""

    magnitude: Share = 0.001
    """As a share of the reading."""
    angle: Degrees = 0.05
    """In degrees."""
    frequency: Hertz = 0.001
    """In Hz."""


class Pmus(DeviceSettings):
    """PMUs of one make. Each sends three-phase voltage and current, frequency and its rate of change."""

    sections = ("network", "transmission")

    type: Literal["pmus"] = "pmus"
    sites: Annotated[dict[Name, Site], Field(min_length=1)]
    """By the name that each has in the data set."""
    to: Annotated[Name, refers_to("pdc")]
    """The PDC that gets the frames."""
    rate: Annotated[Count, Field(ge=1, le=1000)] = 30
    """Frames a second."""
    noise: Noise = Field(default_factory=Noise)

    def build(self, name: str, world: World) -> Device:
        return _Fleet(name, self, world)

    def meters(self) -> list[Meter]:
        return [site.meter for site in self.sites.values()]

    def sample_rates(self) -> list[int]:
        return [self.rate]

    def claims(self) -> list[str]:
        return [f"the PMU name '{site}'" for site in self.sites]

    def routes(self, devices: Devices) -> list[tuple[str, str]]:
        return [(site.host, devices[self.to].host) for site in self.sites.values()]

    def services(self, name: str, devices: Devices) -> dict[str, Service]:
        """PMUs that share a host have one port after another."""
        hosts = [
            (site, each.host)
            for fleet in devices.values()
            if isinstance(fleet, Pmus)
            for site, each in fleet.sites.items()
        ]
        before = Counter[str]()
        services = {}
        for site, host in hosts:
            services[site] = Service("C37.118", host, c37118.TCP_PORT + before[host])
            before[host] += 1
        return {site: services[site] for site in self.sites}

    def idcodes(self, devices: Devices) -> dict[str, int]:
        numbered = enumerate(streams_to(self.to, devices), start=1)
        return {name: idcode for idcode, name in numbered if name in self.sites}

    def signals(self, devices: Devices, feeder: Feeder | None) -> dict[str, Signal]:
        pdc = devices[self.to]
        return {
            f"{name}.{quantity}": Signal(
                self.sites[name].host,
                pdc.host,
                pdc.port,
                partial(_rewrite, idcode, fields),
                "transmission",
                1 if "ang" in quantity else None,
            )
            for name, idcode in self.idcodes(devices).items()
            for quantity, fields in QUANTITIES.items()
        }


def _rewrite(idcode: int, fields: tuple[int, ...], data: bytes, change: Change) -> bytes | None:
    frame = c37118.decode(data)
    if frame.kind != c37118.Kind.DATA or frame.idcode != idcode:
        return None
    body = frame.body
    for index in fields:
        body = change_float32(body, STATUS_BYTES + 4 * index, change)
    return c37118.encode(*frame._replace(body=body))  # With a new checksum.


def streams_to(pdc: str, devices: Devices) -> dict[str, Pmus]:
    """The sites that report to a PDC. Their ID codes count from 1, in this order."""
    fleets = [device for device in devices.values() if isinstance(device, Pmus) and device.to == pdc]
    return {site: fleet for fleet in fleets for site in fleet.sites}


class _Fleet(Device):
    def __init__(self, name: str, settings: Pmus, world: World) -> None:
        super().__init__(name, world)
        services = settings.services(name, world.settings)
        self._pmus = [
            _Pmu(site, idcode, services[site].port, settings, world)
            for site, idcode in settings.idcodes(world.settings).items()
        ]
        self._ticks = Ticks(1 / exact(settings.rate))

    def start(self) -> None:
        for pmu in self._pmus:
            pmu.send_configuration()
        self.clock.every(self._ticks, self._report)

    def _report(self) -> None:
        second, fraction = timestamp(self.clock.now_ns)
        for pmu in self._pmus:
            pmu.report(second, fraction)


def timestamp(time_ns: int) -> tuple[int, int]:
    second, rest_ns = divmod(time_ns, SECOND_NS)
    return EPOCH_S + second, round(rest_ns * c37118.TIME_BASE / SECOND_NS) % c37118.TIME_BASE


class _Pmu:
    def __init__(self, name: str, idcode: int, port: int, fleet: Pmus, world: World) -> None:
        site, pdc = fleet.sites[name], world.settings[fleet.to]
        station = c37118.Station(name, idcode, PHASORS, round(world.readings.nominal_hz))
        self._configuration = c37118.Configuration((station,), fleet.rate)
        self._layout = c37118.DataLayout(self._configuration)
        self._idcode, self._rate, self._clock = idcode, fleet.rate, world.clock
        self._readings, self._place = world.readings, world.readings.place(site.meter)
        self._errors = _errors(fleet.noise, stream(world.seed, f"pmu/{name}"))
        self._last_hz = world.readings.nominal_hz
        host = world.hosts[site.host]
        self._send = host.sender(host.bind(None, self._receive), pdc.host, pdc.port)
        self._listening: list[Connection] = []
        host.listen(port, self._accept)

    def send_configuration(self) -> None:
        self._send(self._frame(c37118.Kind.CONFIGURATION_2, self._configuration.to_body()))

    def report(self, second: int, fraction: int) -> None:
        _, volts, voltage_rad, amps, current_rad, frequency_hz = self._readings.values[self._place]
        va, vb, vc, ia, ib, ic, va_rad, vb_rad, vc_rad, ia_rad, ib_rad, ic_rad, error_hz = next(self._errors)
        # With no signal there is no angle to measure, and a PMU reports zero.
        v_on, i_on = volts > SILENT, amps > SILENT
        wrap, turn = math.remainder, math.tau
        frequency_hz += error_hz
        values = (
            0,  # The status word: all is well.
            volts * va, v_on and wrap(voltage_rad + va_rad, turn),
            volts * vb, v_on and wrap(voltage_rad + vb_rad, turn),
            volts * vc, v_on and wrap(voltage_rad + vc_rad, turn),
            amps * ia, i_on and wrap(current_rad + ia_rad, turn),
            amps * ib, i_on and wrap(current_rad + ib_rad, turn),
            amps * ic, i_on and wrap(current_rad + ic_rad, turn),
            frequency_hz, (frequency_hz - self._last_hz) * self._rate,
        )  # fmt: skip
        self._last_hz = frequency_hz
        self._send(frame := c37118.encode(_DATA, self._idcode, second, fraction, self._layout.pack(values)))
        if self._listening:
            self._listening = [connection for connection in self._listening if not connection.closed]
            for connection in self._listening:
                if connection.backlog < MAX_BACKLOG:
                    connection.send(frame)

    def _frame(self, kind: int, body: bytes) -> bytes:
        return c37118.encode(kind, self._idcode, *timestamp(self._clock.now_ns), body)

    def _accept(self, connection: "Connection") -> None:
        reader, configuration = c37118.Reader(), self._configuration.to_body()
        answers = {
            c37118.SEND_HEADER: (c37118.Kind.HEADER, b"A PMU that gridtrial simulates"),
            c37118.SEND_CAPABILITIES: (c37118.Kind.CONFIGURATION_1, configuration),
            c37118.SEND_CONFIGURATION: (c37118.Kind.CONFIGURATION_2, configuration),
        }

        def receive(data: bytes) -> None:
            for command in (
                int.from_bytes(each.body[:2])
                for each in reader.feed(data)
                if each.kind == c37118.Kind.COMMAND
            ):
                if command in answers:
                    connection.send(self._frame(*answers[command]))
                elif command in (c37118.START, c37118.STOP):
                    others = [each for each in self._listening if each is not connection]
                    self._listening = others + [connection] * (command == c37118.START)

        connection.on_data = receive

    def _receive(self, address: Address, data: bytes) -> None:
        try:
            frame = c37118.decode(data)
        except FrameError:
            return
        if frame.kind == c37118.Kind.COMMAND and frame.body == c37118.command_body(c37118.SEND_CONFIGURATION):
            self.send_configuration()


def _errors(noise: Noise, random: Generator) -> Iterator[list[float]]:
    """For each frame: six gains, six angle offsets that include the phase shifts, and a frequency error."""
    means = [1.0] * 6 + [*PHASE_SHIFTS_RAD] * 2 + [0.0]
    deviations = [noise.magnitude] * 6 + [math.radians(noise.angle)] * 6 + [noise.frequency]
    while True:
        yield from (random.standard_normal((NOISE_BLOCK, len(means))) * deviations + means).tolist()
