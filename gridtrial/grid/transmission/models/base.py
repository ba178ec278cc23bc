"""What a dynamic model provides, and the signals that a generator's models share."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from gridtrial.core.compiled import Row

# A generating unit. Quantities are per unit on the machine's own base; dq phasors are d + jq.
UNIT = np.dtype(
    [
        ("node", "i8"),
        ("online", "?"),
        ("base_ratio", "f8"),  # machine base over system base
        ("admittance", "c16"),  # of the stator, behind which the machine model sets emf_dq
        ("inertia_s", "f8"),  # H
        ("damping", "f8"),  # D
        ("initial_angle", "f8"),  # of the q axis, in radians
        ("speed", "f8"),
        ("rotor", "c16"),  # turns a dq phasor into the network's frame
        ("emf_dq", "c16"),
        ("current_dq", "c16"),
        ("voltage", "f8"),  # at the terminals
        ("field_voltage", "f8"),  # the exciter sets it; without one it stays as it started
        ("mechanical_power", "f8"),  # the governor sets it; without one it stays as it started
        ("island", "i8"),
        ("trip_at_ns", "i8"),  # when protection will trip it, unless its speed returns
    ],
    align=True,
)


class State(NamedTuple):
    name: str
    value: float
    fastest_s: float
    """The shortest time constant that it can show. Zero means that it has no dynamics."""
    low: float = -math.inf
    high: float = math.inf


class Terminal(NamedTuple):
    """A machine in the power flow, on its own base."""

    voltage: complex
    current: complex
    source_impedance: complex
    """ZR + jZX in a raw file. Other formats have none."""


@dataclass(frozen=True)
class Model:
    name: str
    role: Literal["machine", "exciter", "governor"]
    parameters: tuple[str, ...]
    """In the order of a dyr record."""
    derived: tuple[str, ...]
    """Constants that `start` works out."""
    start: Callable[[Row, Row, Terminal], list[State]]
    """Sets the derived constants and the unit's signals, and returns the states at equilibrium.

    It raises ValueError for parameters that make no sense.
    """

    @property
    def dtype(self) -> np.dtype[np.void]:
        """A row of the model's table. Its states are x[first], x[first + 1] and so on."""
        constants = [(name, "f8") for name in self.parameters + self.derived]
        return np.dtype([("unit", "i8"), ("first", "i8"), *constants])


def require(holds: bool, rule: str) -> None:
    if not holds:
        raise ValueError(f"it needs {rule}")
