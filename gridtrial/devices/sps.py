"""The special protection scheme: when PMU data show that a generator is lost, it sheds load."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal, cast

from pydantic import Field

from gridtrial.core.clock import ns
from gridtrial.core.errors import suggest
from gridtrial.core.settings import ONE_OR_MORE, Name, refers_to
from gridtrial.core.units import Count, Megawatts, Seconds
from gridtrial.devices.base import Device, Devices, DeviceSettings, World
from gridtrial.devices.master import Master, Retry, rewrite_on_time
from gridtrial.devices.pdc import AMPS, CURRENT_RAD, MISSING, VOLTAGE_RAD, VOLTS, Concentrator, Sample
from gridtrial.devices.pmu import streams_to
from gridtrial.grid.feeder.settings import Feeder
from gridtrial.network.signals import Signal


class Sps(DeviceSettings):
    """Runs on its PDC's host, watches one PMU's current, and commands its relays once."""

    type: Literal["sps"] = "sps"
    pdc: Annotated[Name, refers_to("pdc")]
    """Where its data come from."""
    watch: Name
    """The PMU site that meters the generator, or a line."""
    relays: Annotated[list[Annotated[Name, refers_to("relay")]], Field(min_length=1), ONE_OR_MORE]
    """The relays to command."""
    armed_above: Megawatts = 10
    """It is armed once it has seen this much power flow, in MW."""
    tripped_below: Megawatts = 1
    """A trip is a current too small to carry this many MW at the arming voltage. A fault is no trip."""
    confirm: Annotated[Count, Field(ge=1)] = 2
    """The frames in a row that must show the trip. Missing frames do not count either way."""
    delay: Seconds = 0.005
    """From seeing the trip to sending the commands."""
    connection: Literal["standing", "on_demand"] = "standing"
    """Whether its connections are opened at the start of the run, or only for the command."""
    retry: Retry = Field(default_factory=Retry)

    def build(self, name: str, world: World) -> Device:
        return _Scheme(name, self, world)

    def routes(self, devices: Devices) -> list[tuple[str, str]]:
        return [(devices[self.pdc].host, devices[relay].host) for relay in self.relays]

    def signals(self, devices: Devices, feeder: Feeder | None) -> dict[str, Signal]:
        return {
            f"{relay}.on_time": Signal(*ends, devices[relay].port, rewrite_on_time, "transmission")
            for relay, ends in zip(self.relays, self.routes(devices), strict=True)
        }

    def problems(self, name: str, devices: Devices) -> Iterator[tuple[str, str]]:
        sites = streams_to(self.pdc, devices)
        if self.watch not in sites:
            yield "watch", f"no PMU named '{self.watch}' reports to {self.pdc}: {suggest(self.watch, sites)}"
        if self.tripped_below >= self.armed_above:
            yield "tripped_below", f"it must be less than armed_above, which is {self.armed_above:g} MW"


class _Scheme(Device):
    def __init__(self, name: str, settings: Sps, world: World) -> None:
        super().__init__(name, world)
        self._settings = settings
        self._open_below_a: float | None = None
        self._frames_open = 0

    def start(self) -> None:
        settings = self._settings
        pdc = cast(Concentrator, self.world.devices[settings.pdc])
        self._site = pdc.sites.index(settings.watch)
        pdc.subscribers.append(self._judge)
        host = self.world.settings[settings.pdc].host
        self._masters = {
            relay: Master(self, host, relay, settings.retry, settings.connection == "standing")
            for relay in settings.relays
        }

    def summary(self) -> dict[str, Any]:
        return {
            "armed": self._open_below_a is not None,
            "trip_seen": self._frames_open >= self._settings.confirm,
            "confirmed_by": [relay for relay, master in self._masters.items() if master.confirmed],
        }

    def _judge(self, samples: list[Sample]) -> None:
        sample, settings = samples[self._site], self._settings
        if sample is MISSING or self._frames_open >= settings.confirm:
            return
        if self._open_below_a is None:
            return self._arm(sample)
        self._frames_open = self._frames_open + 1 if max(sample[AMPS]) < self._open_below_a else 0
        if self._frames_open == settings.confirm:
            self.tell("trip_seen", f"{self.name} sees no current at {settings.watch}: the trip is confirmed")
            self.clock.after(ns(settings.delay), self._command)

    def _arm(self, sample: Sample) -> None:
        phases = zip(sample[VOLTS], sample[AMPS], sample[VOLTAGE_RAD], sample[CURRENT_RAD], strict=True)
        power_mw = sum(v * i * math.cos(v_rad - i_rad) for v, i, v_rad, i_rad in phases) / 1e6
        if abs(power_mw) > self._settings.armed_above:
            self._open_below_a = 1e6 * self._settings.tripped_below / sum(sample[VOLTS])

    def _command(self) -> None:
        for master in self._masters.values():
            master.send()
