"""The cyber federate's tables: the data set, and the truth about the network."""

from bisect import bisect_left
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from gridtrial.attacks import ATTACKS
from gridtrial.attacks.adversarial import ActivationAttack
from gridtrial.attacks.flood import Flood
from gridtrial.core.clock import NEVER_NS
from gridtrial.core.marks import Marks
from gridtrial.devices.base import Device
from gridtrial.grid.transmission.readings import (
    FREQUENCY_HZ,
    INTACT,
    LASTING_DIP,
    NO_DIP,
    STABLE,
    VOLTAGE_DIP,
)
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
        self._devices = devices
        self._network = network
        self._marks = marks
        self._on_flush = on_flush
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
            marks,
            varied or scenario.feeder is not None or scenario.record.detailed_labels,
            adversarial,
            scenario.transmission is not None,
        )
        observers = [(device.owner(), device.observe) for device in devices]
        self._dataset = DatasetWriter(folder, observers, labeller)
        self._lag_ns = max((device.lag_ns for device in devices), default=0)
        self._waiting: list[Facts] = []  # The rows whose features or labels can still change.
        self._dipping: list[Facts] = []  # Those in a voltage dip that may yet prove brief.
        self._count = 0

    def open_row(self, time_ns: int, readings: list[float]) -> None:
        self._row = Facts(time_ns, readings[FREQUENCY_HZ], readings[STABLE] > 0, readings[INTACT] > 0)
        if readings[VOLTAGE_DIP] == NO_DIP:
            self._dipping.clear()
        else:
            self._dipping.append(self._row)
            if readings[VOLTAGE_DIP] == LASTING_DIP:
                self._condemn_dip()

    def close_row(self, now_ns: int) -> None:
        if self._monitor:
            self._monitor.sample(self._row.time_ns)
        self._waiting.append(self._row)
        self._count += 1
        if self._count % ROWS_PER_FLUSH == 0:
            self._write_before(self._final_until_ns(now_ns))
            self._on_flush()
            if self._monitor:
                self._queues.write(self._monitor.take())

    def finish(self) -> None:
        """Labels the last rows."""
        if self._waiting:
            self._condemn_dip()  # The voltage never came back.
            if self._network:
                self._network.report_unsettled()
            self._write_before(NEVER_NS)

    def close(self) -> None:
        self.finish()
        self._dataset.close()
        if self._monitor:
            self._queues.write(self._monitor.take())
            self._queues.close()

    def _condemn_dip(self) -> None:
        for row in self._dipping:
            row.stable = False
        self._dipping.clear()

    def _final_until_ns(self, now_ns: int) -> int:
        limits_ns = [now_ns - self._lag_ns + 1]
        if self._dipping:
            limits_ns.append(self._dipping[0].time_ns)
        if self._network and self._marks.all:
            limits_ns.append(self._marks.row_of(self._network.settled_until_ns()))
        return min(limits_ns)

    def _write_before(self, time_ns: int) -> None:
        count = bisect_left(self._waiting, time_ns, key=lambda row: row.time_ns)
        rows = self._waiting[:count]
        del self._waiting[:count]
        if rows:
            times_ns = [row.time_ns for row in rows]
            for device in self._devices:
                device.explain(times_ns)
            self._dataset.write(rows)
