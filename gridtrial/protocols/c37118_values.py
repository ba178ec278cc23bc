"""Turns many C37.118 data frames at once into quantities, whatever their format."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridtrial.protocols import c37118

Array = NDArray[Any]
VOLT_PER_COUNT, RAD_PER_COUNT, HZ_PER_COUNT, HZ_PER_S_PER_COUNT = 1e-5, 1e-4, 1e-3, 1e-2
ABSENT = -0x8000  # In a whole number, since the standard of 2011.
DO_NOT_USE = 0x8000  # In the status: invalid data, test mode, or what a PDC has put in a gap.


def body_type(configuration: c37118.Configuration) -> np.dtype[np.void]:
    return np.dtype([("", f">{code}") for station in configuration.stations for code in station.layout])


def quantities(
    configuration: c37118.Configuration, bodies: Array
) -> Iterator[tuple[c37118.Station, str, Array]]:
    """Each station's columns: its status, its phasors in V, A and degrees, its frequency, and the rest."""
    fields = (bodies[name] for name in bodies.dtype.names or ())
    for station in configuration.stations:
        status = next(fields)
        yield station, "status", status.astype(float)
        unusable = status & DO_NOT_USE > 0
        for name, values in _measured(station, fields):
            yield station, name, np.where(unusable, np.nan, values)


def _measured(station: c37118.Station, fields: Iterator[Array]) -> Iterator[tuple[str, Array]]:
    for phasor in station.phasors:
        magnitude, radians = _polar(station, phasor, next(fields), next(fields))
        yield f"{phasor.name}_mag_{'a' if phasor.is_current else 'v'}", magnitude
        yield f"{phasor.name}_ang_deg", np.degrees(radians)
    frequency, rate = _known(next(fields)), _known(next(fields))
    whole = not station.format & c37118.FLOAT_FREQUENCY
    yield "frequency_hz", station.nominal_hz + HZ_PER_COUNT * frequency if whole else frequency
    yield "rocof_hz_per_s", HZ_PER_S_PER_COUNT * rate if whole else rate
    for number in range(station.analogs):
        yield f"analog_{station.analog_names[number] or number + 1}", next(fields).astype(float)
    for number in range(station.digitals):
        yield f"digital_{number + 1}", next(fields).astype(float)


def _known(values: Array) -> Array:
    return np.where(values == ABSENT, np.nan, values) if values.dtype.kind == "i" else values.astype(float)


def _polar(station: c37118.Station, phasor: c37118.Phasor, one: Array, other: Array) -> tuple[Array, Array]:
    whole, first, second = not station.format & c37118.FLOAT_PHASORS, _known(one), _known(other)
    scale = VOLT_PER_COUNT * phasor.scale if whole else 1
    if station.format & c37118.POLAR:
        return np.where(np.isnan(second) & whole, np.nan, scale * first), second * (
            RAD_PER_COUNT if whole else 1
        )
    return scale * np.hypot(first, second), np.arctan2(second, first)
