"""Times each shed of load from the disturbance that set it off."""

import numpy as np

from gridtrial.core.clock import SECOND_NS
from gridtrial.core.timeline import DISTURBANCES, Entry
from gridtrial.devices.custom import CustomController
from gridtrial.devices.relay import Relay
from gridtrial.devices.sps import Sps
from gridtrial.grid.transmission.metering import Metering
from gridtrial.grid.transmission.readings import Reading, Readings
from gridtrial.grid.transmission.solver import PROTECTION
from gridtrial.scenarios.model import Scenario

MOVING_HZ_S = 0.1


class ShedDelay:
    def __init__(self, scenario: Scenario, metering: Metering, nominal_hz: float) -> None:
        self.delay_s: float | None = None
        """Of the last shed that a disturbance set off."""
        self._scenario = scenario
        self._metering = metering
        self._readings = Readings(scenario.meters(), nominal_hz)
        self._schemes = {name: each for name, each in scenario.devices.items() if isinstance(each, Sps)}
        self._initial_v = {name: reading.voltage_v for name, reading in self._read_watched().items()}
        self._outage_ns: dict[str, int] = {}  # By scheme: since when what it watches has been out.
        self._scripted_ns: dict[str, int] = {}  # By event.
        self._initiating_ns: int | None = None

    def hear(self, entry: Entry, rocof_hz_s: float) -> None:
        """Takes each switching action, and the rate of change of frequency just before it."""
        if entry.kind == "load_shed":
            if (cause_ns := self._cause_ns(entry.source)) is not None:
                self.delay_s = (entry.time_ns - cause_ns) / SECOND_NS
            return
        if entry.kind in DISTURBANCES:
            self._scripted_ns[entry.source] = entry.time_ns
            follows = entry.source == PROTECTION or abs(rocof_hz_s) > MOVING_HZ_S
            if self._initiating_ns is None or not follows:
                self._initiating_ns = entry.time_ns
        for name, reading in self._read_watched().items():
            if self._schemes[name].is_open(reading.current_a, 3 * self._initial_v[name]):
                self._outage_ns.setdefault(name, entry.time_ns)
            else:
                self._outage_ns.pop(name, None)

    def _cause_ns(self, source: str) -> int | None:
        scenario = self._scenario
        relay = scenario.devices.get(source)
        if isinstance(relay, Relay):
            outages_ns = [at for name, at in self._outage_ns.items() if source in self._schemes[name].relays]
            if outages_ns:
                return min(outages_ns)
            scripted = any(isinstance(each, CustomController) for each in scenario.devices.values())
            # Otherwise only a forged command, false data or a live client can have opened it.
            return self._initiating_ns if relay.stages or scripted else None
        event = scenario.events.get(source)
        while event and event.after:
            if event.after in self._scripted_ns:
                return self._scripted_ns[event.after]
            event = scenario.events[event.after]
        return self._initiating_ns

    def _read_watched(self) -> dict[str, Reading]:
        values = np.frombuffer(self._metering.readings())
        devices = self._scenario.devices
        return {
            name: Reading(*values[self._readings.place(scheme.watched(devices))].tolist())
            for name, scheme in self._schemes.items()
        }
