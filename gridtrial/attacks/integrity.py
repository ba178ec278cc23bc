"""Data integrity attacks: a compromised node on the path rewrites a number in the packets that pass it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field

from gridtrial.core.clock import SECOND_NS, ns
from gridtrial.core.errors import suggest
from gridtrial.core.events import LastingEvent
from gridtrial.core.marks import Mark
from gridtrial.core.settings import ONE_OR_MORE
from gridtrial.core.units import Number, Period, Share
from gridtrial.grid.feeder.settings import Area
from gridtrial.network.address import Address
from gridtrial.network.events import NetworkEvent
from gridtrial.network.interception import rewriting
from gridtrial.network.settings import Node
from gridtrial.network.signals import CONTROL, MEASUREMENT, Signal
from gridtrial.protocols.framing import FrameError

if TYPE_CHECKING:
    from gridtrial.network.simulator import Simulator


class IntegrityAttack(NetworkEvent, LastingEvent):
    parameters: ClassVar[tuple[str, ...]]  # The fields that the data set records.

    do: str
    via: Node
    """The compromised router, or the receiving host. It must be on the signal's path."""
    signal: Annotated[list[str], Field(min_length=1), ONE_OR_MORE]
    """`measurement` or `control` for volt-watt control, or signals by name, such as `bus5.voltage`."""
    area: Area | None = None
    """Only this area's signals."""

    def distort(self, value: float, elapsed_ns: int, base: float) -> float:
        raise NotImplementedError

    def choose(self, signals: Mapping[str, Signal]) -> dict[str, Signal]:
        """Raises ValueError for a name that matches nothing."""
        here = {name: signal for name, signal in signals.items() if self.area in (None, signal.location)}
        chosen: dict[str, Signal] = {}
        for wanted in self.signal:
            found = {name: signal for name, signal in here.items() if wanted in (name, signal.role)}
            if not found:
                where = f" in {self.area}" if self.area else ""
                roles = [
                    role for role in (MEASUREMENT, CONTROL) if any(s.role == role for s in here.values())
                ]
                raise ValueError(
                    f"no device{where} sends a signal '{wanted}': {suggest(wanted, [*roles, *here])}"
                )
            chosen |= found
        return chosen

    def start(self, network: "Simulator", source: str) -> None:
        chosen, parameters = self.choose(network.signals), self.model_dump(include=set(self.parameters))
        for name, signal in chosen.items():
            mark = Mark(source, self.do, True, signal.location, signal.role or name, parameters)
            network.intercept(
                self.via,
                f"{source}/{name}",
                rewriting(_Tamperer(self, signal, network.marks.add(mark), network)),
            )
        values = ", ".join(f"{key} {value:g}" for key, value in parameters.items())
        network.tell(
            source,
            "attack_started",
            f"{self.via} starts a {self.do} attack on {', '.join(chosen)} ({values})",
        )

    def stop(self, network: "Simulator", source: str) -> None:
        for name in self.choose(network.signals):
            network.stop_intercepting(self.via, f"{source}/{name}")
        network.marks.end(source)
        network.tell(source, "attack_ended", f"{self.via} stops its {self.do} attack")


class _Tamperer:
    def __init__(self, attack: IntegrityAttack, signal: Signal, mark: Mark, network: "Simulator") -> None:
        self._attack, self._signal, self._mark, self._clock = attack, signal, mark, network.clock
        self._tracer = network.tracer
        self._start_ns, self._base = network.clock.now_ns, signal.base

    def __call__(self, address: Address, data: bytes) -> bytes:
        rewritten = None
        with suppress(FrameError):  # A live client or a user's attack can send anything.
            rewritten = self._signal.rewrite(data, self._change) if self._signal.travels_in(address) else None
        if rewritten is None:
            return data
        self._tracer.handle(self._mark, data, altered=rewritten != data and self._signal.recorded)
        return rewritten

    def _change(self, value: float) -> float:
        self._base = self._base or abs(value)
        distorted = self._attack.distort(value, self._clock.now_ns - self._start_ns, self._base)
        return value if distorted == value else distorted  # So that a zero keeps its sign, and its bytes.


class Scale(IntegrityAttack):
    """Multiplies a signal by a constant."""

    parameters = ("factor",)

    do: Literal["scale"] = "scale"
    factor: Number = 1.1
    """1.1 adds a tenth."""

    def distort(self, value: float, elapsed_ns: int, base: float) -> float:
        return value * self.factor


class Pulse(IntegrityAttack):
    """Multiplies a signal during the first part of each period, and leaves it alone for the rest."""

    parameters = ("magnitude", "duty")

    do: Literal["pulse"] = "pulse"
    magnitude: Number = 1.1
    """The factor while it is on."""
    duty: Share = 0.5
    """The part of each period for which it is on."""
    period: Period = 100
    """Of one pulse and its pause."""

    def distort(self, value: float, elapsed_ns: int, base: float) -> float:
        return value * self.magnitude if elapsed_ns % ns(self.period) < ns(self.duty * self.period) else value


class Ramp(IntegrityAttack):
    """Adds an error that grows in a straight line."""

    parameters = ("ramp", "direction")

    do: Literal["ramp"] = "ramp"
    ramp: Annotated[Number, Field(ge=0)] = 0.5
    """The error after `per`, per unit of the signal's usual size: 1 pu of voltage, or a BESS's rating."""
    direction: Annotated[
        Literal[1, -1], BeforeValidator(lambda value: {"1": 1, "+1": 1, "-1": -1}.get(str(value), value))
    ] = 1
    """Up or down."""
    per: Period = 600
    """The time in which the error grows by `ramp`."""

    def distort(self, value: float, elapsed_ns: int, base: float) -> float:
        return value + self.direction * self.ramp * base * elapsed_ns / (SECOND_NS * self.per)
