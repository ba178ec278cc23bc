"""What instruments can read of the grid, and how one instant's readings are packed."""

import math
from typing import NamedTuple

# The readings are one flat array: these, then a group for each meter.
FREQUENCY_HZ, STABLE, INTACT, VOLTAGE_DIP = range(4)
HEADER_SIZE = 4
NO_GRID = [math.nan, 1.0, 1.0, 0.0]
# VOLTAGE_DIP: every bus is inside its band; one is outside, and may yet come back; or it has stayed out.
NO_DIP, BRIEF_DIP, LASTING_DIP = range(3)


class Meter(NamedTuple):
    """A bus voltage, and the current in one piece of equipment at that bus."""

    bus: int
    to_bus: int | None = None
    """The far end of a branch. Without it: the generators, else the load, else the first branch."""
    circuit: str | None = None


class Reading(NamedTuple):
    """Positive-sequence RMS phasors. Angles are against a cosine at nominal frequency."""

    voltage_pu: float
    voltage_v: float  # line to neutral
    voltage_rad: float
    current_a: float
    current_rad: float
    frequency_hz: float  # NaN at a dead bus


READING_SIZE = len(Reading._fields)


class Readings:
    """The grid at the latest exchange instant."""

    def __init__(self, meters: list[Meter], nominal_hz: float) -> None:
        self.nominal_hz = nominal_hz
        self.size = HEADER_SIZE + READING_SIZE * len(meters)
        self.values: list[float] = []
        self._starts = {meter: HEADER_SIZE + READING_SIZE * index for index, meter in enumerate(meters)}

    def place(self, meter: Meter) -> slice:
        """Where this meter's Reading is in `values`."""
        return slice(self._starts[meter], self._starts[meter] + READING_SIZE)
