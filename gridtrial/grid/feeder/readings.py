"""What instruments can read of the feeder, and how one instant's readings are packed."""

from typing import NamedTuple

from gridtrial.grid.feeder.circuit import Circuit
from gridtrial.grid.feeder.settings import Feeder


class BessReading(NamedTuple):
    voltage_pu: float  # the mean of its phases
    power_kw: float
    soc: float
    set_point_kw: float


BESS_SIZE = len(BessReading._fields)


class FeederReadings:
    """One flat array: each BESS's reading, each PV plant's kW, then the areas' node voltages in pu."""

    def __init__(self, settings: Feeder, circuit: Circuit) -> None:
        self.settings = settings
        self.values: list[float] = []
        self.nodes = [
            f"{bus}.{phase}"
            for buses in settings.areas.values()
            for bus in buses
            for phase in circuit.phases[bus]
        ]
        self.bess_at = {name: BESS_SIZE * index for index, name in enumerate(settings.bess)}
        self.pv_at = {name: BESS_SIZE * len(settings.bess) + index for index, name in enumerate(settings.pv)}
        self.node_at = {
            node: BESS_SIZE * len(settings.bess) + len(settings.pv) + i for i, node in enumerate(self.nodes)
        }
