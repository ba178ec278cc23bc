"""An area's data aggregator: it records that area's own instruments, and nothing else."""

from fractions import Fraction
from operator import itemgetter
from typing import Literal

import numpy as np

from gridtrial.core.clock import Ticks, exact
from gridtrial.core.seeds import stream
from gridtrial.core.units import Period, Share
from gridtrial.devices.base import Columns, Device, DeviceSettings, World
from gridtrial.devices.held import Held
from gridtrial.grid.feeder.readings import BessReading, FeederReadings
from gridtrial.grid.feeder.settings import Area

BESS_COLUMNS = {"kw": "power_kw", "soc": "soc", "set_point_kw": "set_point_kw"}


class Aggregator(DeviceSettings):
    """Records an area's node voltages, PV output, and BESS power, charge and received set point."""

    sections = ("feeder",)

    type: Literal["aggregator"] = "aggregator"
    area: Area
    """The area that owns its columns."""
    period: Period | None = None
    """Between samples, each of which holds until the next. The default is each solve."""
    noise: Share = 1e-4
    """The standard deviation of each reading, as a share of it. A set point is a number, and has none."""

    def build(self, name: str, world: World) -> Device:
        return Recorder(name, self, world)

    def feeder_periods(self) -> list[Fraction]:
        return [exact(self.period)] if self.period else []

    def claims(self) -> list[str]:
        return [f"the columns of {self.area}"]


def places_in(area: str, readings: FeederReadings) -> dict[str, int]:
    """Where in the readings each of this area's columns is."""
    feeder, buses = readings.settings, readings.settings.areas[area]
    places = {
        f"v_{n.replace('.', '_')}_pu": at
        for n, at in readings.node_at.items()
        if n.rpartition(".")[0] in buses
    }
    places |= {f"pv_{pv}_kw": at for pv, at in readings.pv_at.items() if feeder.pv[pv].bus in buses}
    for bess, at in readings.bess_at.items():
        if feeder.bess[bess].bus in buses:
            places |= {
                f"bess_{bess}_{end}": at + BessReading._fields.index(key) for end, key in BESS_COLUMNS.items()
            }
    return {f"phys_{area}_{column}": at for column, at in places.items()}


class Recorder(Device):
    def __init__(self, name: str, settings: Aggregator, world: World) -> None:
        super().__init__(name, world)
        places = places_in(area := settings.area, world.feeder)
        self._area, self.columns = area, {column: number for number, column in enumerate(places)}
        self._pick = itemgetter(*places.values(), 0)  # With one place alone, it would not give a tuple.
        self._deviations = np.array(
            [0 if column.endswith("set_point_kw") else settings.noise for column in places]
        )
        self._random = stream(world.seed, f"aggregator/{area}")
        self._ticks = Ticks(exact(settings.period)) if settings.period else world.feeder_ticks
        self._fresh: dict[int, tuple[float, ...]] = {}  # By time.
        self._held = Held([np.nan] * len(places))

    def start(self) -> None:
        self.clock.every(self._ticks, self._sample)

    def owner(self) -> str:
        return self._area

    def observe(self, times_ns: list[int]) -> Columns:
        self._add_noise()
        return dict(zip(self.columns, self._held.take(times_ns), strict=True))

    def latest(self, columns: list[str]) -> list[float]:
        """As the data set will have them."""
        self._add_noise()
        return [self._held.latest[self.columns[column]] for column in columns]

    def _add_noise(self) -> None:
        exact_values = np.array([*self._fresh.values()]).reshape(-1, len(self.columns) + 1)[:, :-1]
        noisy = exact_values * (1 + self._deviations * self._random.standard_normal(exact_values.shape))
        for time_ns, row in zip(self._fresh, noisy, strict=True):
            self._held.record(time_ns, row)
        self._fresh.clear()

    def _sample(self) -> None:
        self._fresh[self.clock.now_ns] = self._pick(self.world.feeder.values)
