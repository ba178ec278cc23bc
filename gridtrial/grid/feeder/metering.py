"""Reads the feeder's state: for instruments, for the truth table and for the summary."""

import math
from array import array
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridtrial.core.clock import SECOND_NS
from gridtrial.grid.feeder.inputs import FeederInputs
from gridtrial.grid.feeder.model import FeederModel
from gridtrial.grid.feeder.profile_settings import SYNTHETIC
from gridtrial.grid.feeder.readings import FeederReadings
from gridtrial.grid.feeder.settings import Feeder
from gridtrial.grid.feeder.time_mode import HOUR_NS

UNSUPPLIED_PU = 0.1  # A load under this is off, which is not a voltage violation.
BESS_COLUMNS = ("pu", "kw", "soc", "set_point_kw")


class FeederMetering:
    def __init__(self, model: FeederModel, settings: Feeder, inputs: FeederInputs) -> None:
        circuit = inputs.circuit
        self._model, self._settings, self._inputs = model, settings, inputs
        self._area_nodes = np.array(model.places(FeederReadings(settings, circuit).nodes), int)
        phases = [(*phase, load.rated_volts) for load in circuit.loads for phase in load.phases]
        self._load_from = np.array(model.places([node for node, _, _ in phases]), int)
        self._load_to = np.array(model.places([node for _, node, _ in phases]), int)
        self._load_volts = np.array([volts for _, _, volts in phases])
        self._plants: list[float] = []
        self._bess_pu: list[float] = []
        self._range_pu = self._extremes_pu = math.nan, math.nan
        self._violating = False
        self._time_ns = self._violation_ns = 0
        self.truth_columns = [
            "time_s", "source_kw", "source_kvar", "demand_kw", "load_min_pu", "load_max_pu",
            *(f"bess_{name}_{part}" for name in settings.bess for part in BESS_COLUMNS),
            *(f"pv_{name}_kw" for name in settings.pv),
            *model.der.columns,
            *model.regulators.columns,
            *(["connected"] if settings.coupling else []),
            *(f"v_{'_'.join(node.rsplit('.', 1))}_pu" for node in circuit.nodes),
        ]  # fmt: skip
        self._power_columns = [
            index
            for index, name in enumerate(self.truth_columns)
            if name.endswith(("_kw", "_kvar")) and not name.startswith(("tap_", "capacitor_"))
        ]

    def update(self, changed: bool) -> None:
        """Call after each solve. A state counts from its solve until the next."""
        model = self._model
        self._accumulate(model.now_ns)
        if changed:
            voltage = model.voltages.item
            self._bess_pu = [sum(map(voltage, nodes)) / len(nodes) for nodes in model.bess_nodes]
            across = model.phasors[self._load_from] - model.phasors[self._load_to]
            self._judge(np.abs(across) / self._load_volts)
        plants: list[float] = []
        for voltage_pu, battery in zip(self._bess_pu, model.batteries.values(), strict=True):
            plants += voltage_pu, battery.power_kw, battery.soc, battery.set_point_kw
        self._plants = plants + model.pv_kw

    def readings(self) -> bytes:
        return array("d", self._plants).tobytes() + bytes(self._model.voltages[self._area_nodes].data)

    def write_truth(self, row: NDArray[np.float64]) -> None:
        model = self._model
        source = model.source_kva
        demand_kw = model.demand.total_kw(model.time_mode.hour)
        head = [model.now_ns / SECOND_NS, source.real, source.imag, demand_kw, *self._range_pu, *self._plants]
        if model.der.columns:
            head += model.der.values(model.supplied)
        head += model.positions
        if self._settings.coupling:
            head.append(model.connected)
        row[: len(head)] = head
        row[len(head) :] = model.voltages
        if model.connected < 1:  # Powers are means over all copies, and those that were shed have none.
            row[self._power_columns] *= model.connected

    def summary(self, end_ns: int) -> dict[str, Any]:
        self._accumulate(end_ns)
        self._model.finish(end_ns)
        bess = {}
        for name, battery in self._model.batteries.items():
            bess[name] = {key: getattr(battery, key) for key in ("soc", "charged_kwh", "discharged_kwh")}
        series = self._inputs.series
        low_pu, high_pu = (None if math.isnan(value) else value for value in self._extremes_pu)
        return {
            "violation_minutes": 60 * self._violation_ns / HOUR_NS,
            "voltage_min_pu": low_pu,
            "voltage_max_pu": high_pu,
            "band_pu": list(self._settings.band),
            "source_kwh": self._model.energy.kwh,
            "bess": bess,
            "start": self._inputs.start.isoformat(" "),
            "profiles": {
                ".".join(k): series[k].about if k in series else SYNTHETIC for k in self._settings.profiles()
            },
            "skipped_commands": self._inputs.circuit.skipped,
        }

    def _accumulate(self, time_ns: int) -> None:
        span_ns, self._time_ns = time_ns - self._time_ns, time_ns
        self._violation_ns += span_ns * self._violating

    def _judge(self, voltages: NDArray[np.float64]) -> None:
        if len(voltages) and voltages.item(voltages.argmin()) < UNSUPPLIED_PU:
            voltages = voltages[voltages >= UNSUPPLIED_PU]
        low = high = math.nan
        if len(voltages):
            low = voltages.item(voltages.argmin())
            high = voltages.item(voltages.argmax())
        self._range_pu = low, high
        if not math.isnan(low):
            self._extremes_pu = min(low, self._extremes_pu[0]), max(high, self._extremes_pu[1])
        violating = low < self._settings.band[0] or high > self._settings.band[1]
        if violating != self._violating:
            self._violating = violating
            kind, words = ("violation_started", "leave") if violating else ("violation_ended", "return to")
            detail = (
                "the loads lose supply"
                if math.isnan(low)
                else f"load voltages {words} the band: {low:.3f} to {high:.3f} pu"
            )
            self._model.tell("feeder", kind, detail)
