"""GENCLS: a constant voltage behind the source impedance. H = 0 makes it an infinite bus."""

import cmath

from gridtrial.core.compiled import Row
from gridtrial.grid.transmission.models.base import Model, State, Terminal, require

INFINITE_INERTIA_S = 1e12


def start(p: Row, unit: Row, terminal: Terminal) -> list[State]:
    require(p.H >= 0, "an H of 0 or more")
    require(terminal.source_impedance.imag > 0, "a source reactance, which only a raw file gives (ZX)")
    emf = terminal.voltage + terminal.source_impedance * terminal.current
    unit.admittance, unit.initial_angle = 1 / terminal.source_impedance, cmath.phase(emf)
    unit.inertia_s, unit.damping = p.H or INFINITE_INERTIA_S, p.D
    unit.emf_dq = 1j * abs(emf)
    return []


MODEL = Model("GENCLS", "machine", parameters=("H", "D"), derived=(), start=start)
