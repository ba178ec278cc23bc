"""What the scenario's PV plants give under a clear sky."""

from datetime import timedelta

from gridtrial.core.clock import NEVER_NS, ns
from gridtrial.grid.feeder.demand import next_slot_ns
from gridtrial.grid.feeder.inputs import FeederInputs
from gridtrial.grid.feeder.settings import Feeder
from gridtrial.grid.feeder.synthetic import clear_sky

MINUTE_NS = ns(60)


class Sunlight:
    def __init__(self, settings: Feeder, inputs: FeederInputs) -> None:
        self.next_ns = 0 if settings.pv else NEVER_NS
        """When a plant's profile next takes a new value."""
        self._start = inputs.start
        self._plants = [
            (plant.power, inputs.series.get(("pv", name, "profile"))) for name, plant in settings.pv.items()
        ]
        self._outputs_kw: list[float] = []

    def outputs_kw(self, time_ns: int) -> list[float]:
        if time_ns < self.next_ns:
            return self._outputs_kw
        self._outputs_kw = []
        self.next_ns = NEVER_NS
        for rating_kw, series in self._plants:
            if series:
                share = min(max(float(series.values[series.slot(time_ns)]), 0), 1)
                until_ns = next_slot_ns(series, time_ns)
            else:
                minute = time_ns // MINUTE_NS
                share = clear_sky(self._start + timedelta(minutes=minute))
                until_ns = (minute + 1) * MINUTE_NS
            self._outputs_kw.append(rating_kw * share)
            self.next_ns = min(self.next_ns, until_ns)
        return self._outputs_kw
