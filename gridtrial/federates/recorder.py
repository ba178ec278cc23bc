"""The cyber federate's tables: the data set, and the truth about the network."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from gridtrial.attacks import ATTACKS
from gridtrial.attacks.adversarial import ActivationAttack
from gridtrial.attacks.flood import Flood
from gridtrial.core.marks import Marks
from gridtrial.devices.base import Device
from gridtrial.results.dataset import DatasetWriter
from gridtrial.results.labels import Facts, Labeller
from gridtrial.results.spool import ROWS_PER_FLUSH, Spool
from gridtrial.scenarios.model import Scenario

if TYPE_CHECKING:
    from gridtrial.network.simulator import Simulator


class Recorder:
    def __init__(
        self,
        folder: Path,
        scenario: Scenario,
        devices: list[Device],
        network: "Simulator | None",
        marks: Marks,
        on_flush: Callable[[], None],
    ) -> None:
        self._marks, self._on_flush = marks, on_flush
        self._monitor = None
        if network:
            from gridtrial.network.monitor import Monitor

            self._monitor = Monitor(network)
            self._queues = Spool(folder, "truth/network", self._monitor.take())
        varied = any(
            isinstance(event, ATTACKS) and not isinstance(event, Flood) for event in scenario.events.values()
        )
        adversarial = any(isinstance(event, ActivationAttack) for event in scenario.events.values())
        labeller = Labeller(
            varied or scenario.feeder is not None or scenario.record.detailed_labels,
            adversarial,
            scenario.transmission is not None,
        )
        observers = [(device.owner(), device.observe) for device in devices]
        self._dataset = DatasetWriter(
            folder, observers, labeller, max((d.lag_ns for d in devices), default=0)
        )
        self._row, self._rows = (0, math.nan, True, True), 0

    def open_row(self, time_ns: int, frequency_hz: float, stable: bool, intact: bool) -> None:
        self._row = time_ns, frequency_hz, stable, intact

    def close_row(self, now_ns: int) -> None:
        flood = self._monitor.sample(self._row[0]) if self._monitor else (False, False)
        self._dataset.rows.append(Facts(*self._row, *flood, self._marks.close_row()))
        self._rows += 1
        if self._rows % ROWS_PER_FLUSH == 0:
            self._dataset.flush(now_ns)
            self._on_flush()
            if self._monitor:
                self._queues.write(self._monitor.take())

    def close(self) -> None:
        self._dataset.close()
        if self._monitor:
            self._queues.write(self._monitor.take())
            self._queues.close()
