"""The cyber federate: the network, the devices on it, and the scenario's events."""

import math
from array import array
from pathlib import Path
from typing import Any

from gridtrial.core.clock import Clock
from gridtrial.core.events import Event
from gridtrial.devices.base import World
from gridtrial.federates import actuations
from gridtrial.federates.base import GRID, Mail, Steps
from gridtrial.grid.transmission.events import GridEvent
from gridtrial.grid.transmission.readings import FREQUENCY_HZ, STABLE, Readings
from gridtrial.network.events import NetworkEvent
from gridtrial.network.host import Host
from gridtrial.network.monitor import Monitor
from gridtrial.network.simulator import Simulator
from gridtrial.results.dataset import DatasetWriter
from gridtrial.results.labels import Facts
from gridtrial.results.spool import ROWS_PER_FLUSH, Spool, TimelineSpool
from gridtrial.scenarios.loading import Checked
from gridtrial.scenarios.script import Script


class CyberFederate:
    def __init__(self, checked: Checked, folder: Path) -> None:
        scenario = checked.scenario
        self._steps, self._clock = Steps(scenario), Clock()
        self._timeline = TimelineSpool(folder, "cyber")
        self._readings = Readings(scenario.meters(), checked.case.nominal_hz if checked.case else math.nan)
        self._actuations: list[actuations.Actuation] = []
        entries = self._timeline.entries

        self._network: Simulator | None = None
        hosts = {}
        if scenario.network:
            self._network = Simulator(scenario.network, self._clock, entries, scenario.seed)
            self._monitor = Monitor(self._network)
            self._queues = Spool(folder, "truth/network", self._monitor.take())
            hosts = {name: Host(name, self._network) for name in scenario.network.hosts}
        self._deliver_one = self._network.deliver_one if self._network else lambda limit_ns: False

        self._script = Script(scenario.events, self._clock, entries, self._perform)
        world = World(
            scenario.seed, self._clock, entries, hosts, self._readings, self._actuate, scenario.devices
        )
        self._devices = world.devices
        self._devices |= {name: settings.build(name, world) for name, settings in scenario.devices.items()}
        for device in self._devices.values():
            device.start()
        lag_ns = max((device.lag_ns for device in self._devices.values()), default=0)
        self._dataset = DatasetWriter(folder, [device.observe for device in self._devices.values()], lag_ns)
        self._row = 0, math.nan, True  # The time, frequency and stability of the row that is open.

    def turn(self, step: int, inbox: Mail) -> Mail:
        steps, readings = self._steps, self._readings
        if step == steps.count:
            return {}
        end_ns = steps.start_ns(step + 1)
        self._actuations = []
        if inbox:
            values = array("d", inbox[GRID]).tolist()
            readings.values = values
            if self._script.conditions:
                self._script.watch(readings, values[readings.size :], end_ns, lambda: bool(self._actuations))
        if step % steps.per_row == 0:
            truth = (readings.values[FREQUENCY_HZ], readings.values[STABLE] > 0) if inbox else self._row[1:]
            self._row = self._clock.now_ns, *truth

        self._clock.run(end_ns, self._deliver_one)

        if (step + 1) % steps.per_row == 0 or step + 1 == steps.count:
            attack = self._monitor.sample(self._row[0]) if self._network else (False, False)
            self._dataset.rows.append(Facts(*self._row, *attack))
        if (step + 1) % (steps.per_row * ROWS_PER_FLUSH) == 0:
            self._dataset.flush(end_ns)
            self._timeline.flush()
            if self._network:
                self._queues.write(self._monitor.take())
        return {GRID: actuations.pack(self._actuations)} if inbox else {}

    def summary(self) -> dict[str, Any]:
        devices = {name: summary for name, device in self._devices.items() if (summary := device.summary())}
        network = self._network.summary() if self._network else {}
        return {"events_not_fired": list(self._script.unfired), **network, "devices": devices}

    def close(self) -> None:
        self._timeline.close()
        self._dataset.close()
        if self._network:
            self._queues.write(self._monitor.take())
            self._queues.close()

    def _perform(self, event: Event, source: str, starts: bool) -> None:
        if isinstance(event, GridEvent):
            self._actuate(event, source, starts)
        else:
            assert isinstance(event, NetworkEvent) and self._network
            (event.start if starts else event.stop)(self._network, source)

    def _actuate(self, event: GridEvent, source: str, starts: bool = True) -> None:
        self._actuations.append(actuations.Actuation(self._clock.now_ns, source, starts, event))
