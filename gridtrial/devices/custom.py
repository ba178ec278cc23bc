"""Users' own controllers and detectors."""

from collections.abc import Callable
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from gridtrial.core.clock import SECOND_NS, ns
from gridtrial.core.errors import SimulationError, suggest
from gridtrial.core.seeds import stream
from gridtrial.core.units import Count
from gridtrial.core.user_code import Plugin, UsersCode
from gridtrial.core.user_files.scope import in_callers_scope
from gridtrial.devices.alarm import Alarm
from gridtrial.devices.base import Columns, Device, World
from gridtrial.devices.held import Held
from gridtrial.devices.inverter import INPUT_REGISTERS, INPUTS, SET_POINT, UNIT
from gridtrial.devices.master import Master, Retry
from gridtrial.devices.sampling import Sampling
from gridtrial.protocols import modbus

Sample = dict[str, float]


class Host:
    """What a controller can do. Its commands cross the network, and may come late or never."""

    def __init__(self, device: Device, host: str) -> None:
        self.random = stream(device.world.seed, f"devices.{device.name}")
        """A numpy generator of its own, which follows the run's seed."""
        self._device, self._host = device, host
        self._masters: dict[str, Master] = {}

    @property
    def time_s(self) -> float:
        return self._device.clock.now_ns / SECOND_NS

    def after(self, delay_s: float, call: Callable[[], object]) -> None:
        self._device.clock.after(max(ns(delay_s), 1), in_callers_scope(call))

    def note(self, text: str) -> None:
        """Adds a line to the run's timeline."""
        self._device.tell("note", str(text))

    def connect(self, relay: str) -> None:
        """Opens a connection ahead of time, so that a command needs no handshake."""
        self._find(relay, "relay")
        self._masters[relay] = self._masters.get(relay) or Master(self._device, self._host, relay, Retry())

    def shed(self, relay: str) -> None:
        """Sends the relay its DNP3 command, with the usual retries."""
        self.connect(relay)
        self._masters.pop(relay).send()

    def read_inverter(self, inverter: str, on_reply: Callable[[Sample], object]) -> None:
        """Asks over Modbus. The reply has `voltage` in pu, `power` in kW, and `soc`."""

        def hear(body: bytes) -> None:
            on_reply(dict(zip(INPUTS, INPUT_REGISTERS.unpack(body[modbus.READ_REPLY_DATA :]), strict=True)))

        self._ask(inverter, modbus.READ_INPUT, modbus.pack_range(0, 2 * len(INPUTS)), in_callers_scope(hear))

    def set_power(self, inverter: str, power_kw: float) -> None:
        """Writes its set point over Modbus. Positive power discharges."""
        body = modbus.pack_range(0, 2) + modbus.pack_registers(SET_POINT.pack(power_kw))
        self._ask(inverter, modbus.WRITE_MANY, body, lambda reply: None)

    def _ask(self, inverter: str, function: int, body: bytes, on_reply: Callable[[bytes], None]) -> None:
        self._find(inverter, "inverter")
        world, reader = self._device.world, modbus.Reader()
        connection = world.hosts[self._host].connect(
            world.settings[inverter].host, world.settings[inverter].port
        )

        def receive(data: bytes) -> None:
            for reply in reader.feed(data):
                connection.abort()
                if reply.function == function:
                    on_reply(reply.body)

        connection.on_data = receive
        connection.send(modbus.encode(1, UNIT, function, body))

    def _find(self, name: str, kind: str) -> None:
        if name not in (
            names := [key for key, each in self._device.world.settings.items() if each.type == kind]
        ):
            raise SimulationError(f"{self._device.name} asks for the {kind} '{name}': {suggest(name, names)}")


class Controller(Plugin):
    def start(self, host: Host) -> None:
        """Called at time zero."""

    def on_sample(self, host: Host, sample: Sample) -> None:
        """Called with `time_s` and the data set's columns of the PDCs and probes on its host.

        What is missing is NaN.
        """


class Detector(Plugin):
    def judge(self, sample: Sample) -> str | None:
        """Takes what a controller does. Returns what its alarm says, or None if all is well."""
        raise NotImplementedError


class CustomController(UsersCode, Sampling):
    """Runs your subclass of `gridtrial.plugins.Controller`. It needs `--allow-code`."""

    base: ClassVar[type[Plugin]] = Controller

    type: Literal["custom_controller"] = "custom_controller"

    def build(self, name: str, world: World) -> Device:
        return _Application(name, self, world)


class CustomDetector(UsersCode, Sampling):
    """Runs your subclass of `gridtrial.plugins.Detector`. It needs `--allow-code`."""

    base: ClassVar[type[Plugin]] = Detector
    detects = True

    type: Literal["custom_detector"] = "custom_detector"
    confirm: Annotated[Count, Field(ge=1)] = 1
    """The verdicts in a row that raise an alarm."""

    def build(self, name: str, world: World) -> Device:
        return _Watcher(name, self, world)

    def alarm_grace_s(self) -> float:
        return self.deadline + self.confirm / self.rate + 1


class _Application(Device):
    def __init__(self, name: str, settings: CustomController | CustomDetector, world: World) -> None:
        super().__init__(name, world)
        self._settings, self._own, self._columns = settings, settings.make(), settings.columns(world.settings)
        self.lag_ns, self._host = ns(settings.deadline) + 1, Host(self, settings.host)

    def start(self) -> None:
        self.clock.after(0, lambda: self._own.start(self._host))
        self._settings.sample(
            self.world, lambda at_ns, values: self._own.on_sample(self._host, self._named(at_ns, values))
        )

    def _named(self, at_ns: int, values: list[float]) -> Sample:
        return dict(zip(self._columns, values, strict=True), time_s=at_ns / SECOND_NS)


class _Watcher(_Application):
    def __init__(self, name: str, settings: CustomDetector, world: World) -> None:
        super().__init__(name, settings, world)
        self._alarm, self._verdicts, self._numbers = Alarm(self, settings.confirm), Held([0]), {"none": 0}

    def start(self) -> None:
        self._settings.sample(self.world, self._judge)

    def observe(self, times_ns: list[int]) -> Columns:
        names = list(self._numbers)
        return {f"ml_{self.name}_class": [names[int(number)] for number in self._verdicts.take(times_ns)[0]]}

    def _judge(self, at_ns: int, values: list[float]) -> None:
        verdict = str(said) if (said := self._own.judge(self._named(at_ns, values))) else None
        self._verdicts.record(at_ns, [self._numbers.setdefault(verdict or "none", len(self._numbers))])
        self._alarm.hear(verdict)
