"""What outside federates can read of a run, and ask of it."""

import json
from collections.abc import Callable
from typing import Any

from pydantic import TypeAdapter, ValidationError

from gridtrial.core.clock import SECOND_NS
from gridtrial.core.errors import SimulationError
from gridtrial.core.events import Event, LastingEvent
from gridtrial.devices.base import World
from gridtrial.grid.feeder.readings import BESS_SIZE, BessReading
from gridtrial.grid.transmission.readings import FREQUENCY_HZ, Meter, Reading
from gridtrial.scenarios.loading import Checked
from gridtrial.scenarios.model import AnyEvent

ALLOWED = (
    "trip_generator",
    "trip_line",
    "fault",
    "shed_load",
    "load_step",
    "cloud_cover",
    "tap_change",
    "set_bess",
)
MAX_MESSAGE_BYTES = 10_000


class Window:
    def __init__(self, checked: Checked, world: World, perform: Callable[[Event, str, bool], None]) -> None:
        scenario = checked.scenario
        self._checked, self._world, self._perform, self._count = checked, world, perform, 0
        self._adapter: TypeAdapter[Any] = TypeAdapter(AnyEvent)
        self._meters = {bus: Meter(bus) for bus in scenario.outside.buses} if scenario.outside else {}

    def state(self) -> tuple[float, str]:
        """The true frequency, and all that is published, as JSON."""
        world, readings = self._world, self._world.readings
        frequency_hz = readings.values[FREQUENCY_HZ] if readings.values else float("nan")
        buses = {
            bus: _known(Reading(*readings.values[readings.place(meter)])._asdict())
            for bus, meter in self._meters.items()
        }
        state: dict[str, Any] = _known(
            {"time_s": world.clock.now_ns / SECOND_NS, "frequency_hz": frequency_hz}
        ) | {"buses": buses}
        if self._checked.feeder:
            values, places = world.feeder.values, world.feeder.bess_at
            state["bess"] = {
                name: _known(BessReading(*values[at : at + BESS_SIZE])._asdict())
                for name, at in places.items()
            }
        return frequency_hz, json.dumps(state)

    def obey(self, sender: str, message: bytes) -> None:
        """The message is an event as a scenario has it, without a trigger."""
        clock, self._count = self._world.clock, self._count + 1
        try:
            data = json.loads(message[:MAX_MESSAGE_BYTES])
            if data["do"] not in ALLOWED or data.keys() & {"at", "until", "delay"}:
                raise ValueError(f"send one of {', '.join(ALLOWED)}, with no time but 'lasts'")
            event = self._adapter.validate_python(
                data | {"at": clock.now_ns / SECOND_NS}, context=self._checked.known
            )
            if getattr(self._checked.scenario, event.section) is None:
                raise ValueError(f"the scenario has no '{event.section}' section")
        except ValidationError as failure:
            error = failure.errors()[0]
            raise SimulationError(
                f"{sender} sent a bad event: {'.'.join(map(str, error['loc']))}: {error['msg']}"
            ) from None
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            raise SimulationError(
                f"{sender} sent {message[:80]!r}, which is no event that it may send: {error}"
            ) from None
        source = f"outside-{self._count}"
        self._perform(event, source, True)
        if isinstance(event, LastingEvent) and event.lasts is not None:
            clock.after(round(event.lasts * SECOND_NS), lambda: self._perform(event, source, False))


def _known(values: dict[str, float]) -> dict[str, Any]:
    """JSON has no NaN."""
    return {key: value if value == value else None for key, value in values.items()}
