"""The special protection scheme: when PMU data show that a generator is lost, it sheds load."""

import math
from collections import deque
from collections.abc import Iterator
from statistics import median
from typing import Annotated, Any, Literal, cast

from pydantic import Field

from gridtrial.core.clock import ns
from gridtrial.core.errors import suggest
from gridtrial.core.settings import ONE_OR_MORE, Name, refers_to
from gridtrial.core.units import Count, Megawatts, Period, Seconds
from gridtrial.devices.base import Device, Devices, DeviceSettings, World
from gridtrial.devices.master import Master, Retry, rewrite_on_time
from gridtrial.devices.pdc import AMPS, CURRENT_RAD, MISSING, VOLTAGE_RAD, VOLTS, Concentrator, Sample
from gridtrial.devices.pmu import streams_to
from gridtrial.grid.feeder.settings import Feeder
from gridtrial.grid.transmission.readings import Meter
from gridtrial.network.signals import Signal

MEMORY_WINDOWS = 5  # So that there is still a window of frames from before a long fault.
SAG = 0.8  # Under this share of the usual voltage, a frame shows a fault and not the loading.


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
    """It acts only on the outage of something that carried more than this just before, in MW."""
    arming_window: Annotated[Period, Field(le=60)] = 1
    """The flow before an outage is the median over this time, leaving out any fault."""
    tripped_below: Megawatts = 1
    """A trip is a current too small to carry this many MW at full voltage. A fault is no trip."""
    confirm: Annotated[Count, Field(ge=1)] = 2
    """The frames in a row that must show the trip. Missing frames do not count either way."""
    delay: Seconds = 0.005
    """From seeing the trip to sending the commands."""
    connection: Literal["standing", "on_demand"] = "standing"
    """Whether its connections are opened at the start of the run, or only for the command."""
    retry: Retry = Field(default_factory=Retry)

    def build(self, name: str, world: World) -> Device:
        return _Scheme(name, self, world)

    def watched(self, devices: Devices) -> Meter:
        return streams_to(self.pdc, devices)[self.watch].sites[self.watch].meter

    def is_open(self, current_a: float, full_voltage_v: float) -> bool:
        """The voltage is the sum over the phases."""
        return current_a * full_voltage_v < 1e6 * self.tripped_below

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
        self._frames_open = 0
        self._trip_seen = False
        self._full_voltage_v = 0.0
        rate = streams_to(settings.pdc, world.settings)[settings.watch].rate
        self._window = math.ceil(settings.arming_window * rate)
        self._loaded: deque[Sample] = deque(maxlen=MEMORY_WINDOWS * self._window)  # The latest with current.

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
            "armed": self._flow_before_mw() > self._settings.armed_above,
            "trip_seen": self._trip_seen,
            "confirmed_by": [relay for relay, master in self._masters.items() if master.confirmed],
        }

    def _judge(self, samples: list[Sample]) -> None:
        sample, settings = samples[self._site], self._settings
        if sample is MISSING or self._trip_seen:
            return
        self._full_voltage_v = max(self._full_voltage_v, sum(sample[VOLTS]))
        if not settings.is_open(max(sample[AMPS]), self._full_voltage_v):
            self._frames_open = 0
            self._loaded.append(sample)
            return
        self._frames_open += 1
        if self._frames_open != settings.confirm or not self._loaded:
            return
        seen = f"{self.name} sees no current at {settings.watch}"
        flow_mw = self._flow_before_mw()
        if flow_mw > settings.armed_above:
            self._trip_seen = True
            self.tell("trip_seen", f"{seen}: the trip is confirmed")
            self.clock.after(ns(settings.delay), self._command)
        else:
            self.tell("not_armed", f"{seen}, but is not armed: the flow before was only {flow_mw:.1f} MW")

    def _flow_before_mw(self) -> float:
        if not self._loaded:
            return 0
        usual_v = median(sum(sample[VOLTS]) for sample in self._loaded)
        healthy = [sample for sample in self._loaded if not sum(sample[VOLTS]) < SAG * usual_v]
        return median(abs(_power_mw(sample)) for sample in healthy[-self._window :])

    def _command(self) -> None:
        for master in self._masters.values():
            master.send()


def _power_mw(sample: Sample) -> float:
    phases = zip(sample[VOLTS], sample[AMPS], sample[VOLTAGE_RAD], sample[CURRENT_RAD], strict=True)
    return sum(v * i * math.cos(v_rad - i_rad) for v, i, v_rad, i_rad in phases) / 1e6
