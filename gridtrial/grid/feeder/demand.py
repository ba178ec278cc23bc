"""What the feeder's loads ask for: their profile, steps and sheds."""

from datetime import timedelta
from typing import Any

import numpy as np

from gridtrial.core.clock import SECOND_NS, ns
from gridtrial.grid.feeder.engine import Engine
from gridtrial.grid.feeder.inputs import LOAD, FeederInputs
from gridtrial.grid.feeder.settings import Feeder
from gridtrial.grid.feeder.synthetic import SyntheticLoad

QUARTER_NS = ns(900)


class Demand:
    def __init__(self, engine: Engine, settings: Feeder, inputs: FeederInputs, seed: int) -> None:
        self.total_kw = 0.0
        """At nominal voltage."""
        self._engine, self._settings, self._start = engine, settings, inputs.start
        rated = [(load.Idx(), load.kW(), load.kvar()) for load in engine.Loads]
        self._numbers = [number for number, _, _ in rated]
        self._rated = np.array([power for _, *power in rated]).reshape(-1, 2)
        self._own_scale = engine.Solution.LoadMult()
        self._buses = inputs.circuit.load_buses
        self._series = inputs.series.get(LOAD)
        self._synthetic = (
            SyntheticLoad(seed, len(rated)) if settings.load_profile and not self._series else None
        )
        self._lead_ns = ns(
            (self._start - self._start.replace(minute=0, second=0, microsecond=0)).total_seconds()
        )
        self._factors: dict[str, Any] = {}
        self._slot: int | None = None

    def scale(self, source: str, factor: float, area: str | None = None) -> None:
        """Replaces this source's factor."""
        self._factors[source] = (
            np.where(np.isin(self._buses, self._settings.areas[area]), factor, 1) if area else factor
        )
        if factor == 1:
            del self._factors[source]
        self._slot = None

    def update(self, time_ns: int) -> bool:
        """Gives OpenDSS the loads of this time. False if they are as they were."""
        slot = self._series.slot(time_ns) if self._series else (self._lead_ns + time_ns) // QUARTER_NS
        if slot == self._slot:
            return False
        self._slot = slot
        shares = np.full(len(self._rated), self._settings.load_scale, float)
        if self._series:
            shares *= self._series.values[slot]
        elif self._synthetic:
            shares *= self._synthetic.at(self._start + timedelta(seconds=time_ns // SECOND_NS))
        for factor in self._factors.values():
            shares *= factor
        powers, loads = self._rated * shares[:, None], self._engine.Loads
        for number, (kw, kvar) in zip(self._numbers, powers.tolist(), strict=True):
            loads.Idx(number)
            loads.kW(kw)
            loads.kvar(kvar)
        self.total_kw = float(powers[:, 0].sum()) * self._own_scale
        return True
