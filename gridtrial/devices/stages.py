"""Staged under-frequency load shedding, from a relay's own measurement."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

from pydantic import Field

from gridtrial.core.clock import Timer, ns
from gridtrial.core.settings import Settings
from gridtrial.core.units import Hertz, Seconds, Share
from gridtrial.devices.base import Device
from gridtrial.grid.transmission.readings import Meter, Reading


class Stage(Settings):
    """Sheds once, when every measurement for `delay` has been below its frequency."""

    below: Annotated[Hertz, Field(gt=0)]
    """In Hz."""
    fraction: Share
    """The part of the bus's initial load that it sheds."""
    delay: Seconds = 0.1
    """The relay's own `delay`, for the breaker, comes after it."""


class Stages:
    def __init__(self, relay: Device, bus: int, stages: list[Stage], shed: Callable[[float], None]) -> None:
        self.armed, self.tripped = True, 0
        self._relay, self._meter, self._shed = relay, Meter(bus), shed
        self._left = dict(enumerate(stages))
        self._timers: dict[int, Timer] = {}

    def measure(self) -> None:
        readings = self._relay.world.readings
        frequency_hz = Reading(*readings.values[readings.place(self._meter)]).frequency_hz
        for number, stage in self._left.items():
            if not (self.armed and frequency_hz < stage.below):
                if timer := self._timers.pop(number, None):
                    timer.cancel()
            elif number not in self._timers:
                self._timers[number] = self._relay.clock.after(ns(stage.delay), partial(self._trip, number))

    def _trip(self, number: int) -> None:
        stage = self._left.pop(number)
        self.tripped += 1
        self._relay.tell("stage_tripped", f"{self._relay.name} finds the frequency below {stage.below:g} Hz")
        self._shed(stage.fraction)
