"""GENROU: a round-rotor machine with two rotor circuits on each axis and quadratic saturation.

Names ending in 1 are transient and those ending in 2 subtransient. The stator neglects changes of
speed, and X''q equals X''d.
"""

import cmath
import math

from gridtrial.core.compiled import Row, Table, inline
from gridtrial.grid.transmission.models.base import Model, State, Terminal, require


def saturation(p: Row, flux: float) -> float:
    """The extra excitation that this air-gap flux needs, as a share of the flux."""
    return float(p.sat_gain * (flux - p.sat_knee) ** 2 / flux) if flux > p.sat_knee else 0.0


_saturation = inline(saturation)


def start(p: Row, unit: Row, terminal: Terminal) -> list[State]:
    require(min(p.Td1, p.Td2, p.Tq1, p.Tq2, p.H) > 0, "positive time constants and H")
    require(0 <= p.Xl < p.X2 <= p.Xd1 <= p.Xd, "Xl < X''d <= X'd <= Xd")
    require(p.X2 <= p.Xq1 <= p.Xq, "X''d <= X'q <= Xq")
    require(p.S10 == p.S12 == 0 or 0 <= p.S10 < p.S12, "S(1.0) < S(1.2), or both 0")
    p.kd, p.kq = (p.X2 - p.Xl) / (p.Xd1 - p.Xl), (p.X2 - p.Xl) / (p.Xq1 - p.Xl)
    p.gd, p.gq = (1 - p.kd) / (p.Xd1 - p.Xl), (1 - p.kq) / (p.Xq1 - p.Xl)
    p.sat_q = (p.Xq - p.Xl) / (p.Xd - p.Xl)
    root_gain = (math.sqrt(1.2 * p.S12) - math.sqrt(p.S10)) / 0.2
    p.sat_gain = root_gain**2
    p.sat_knee = 1 - math.sqrt(p.S10) / root_gain if root_gain else math.inf

    impedance = complex(terminal.source_impedance.real, p.X2)
    emf = terminal.voltage + impedance * terminal.current
    extra = saturation(p, abs(emf))
    angle = cmath.phase(emf * (1 + extra * p.sat_q) + 1j * (p.Xq - p.X2) * terminal.current)
    to_dq = 1j * cmath.exp(-1j * angle)
    emf, current = emf * to_dq, terminal.current * to_dq
    eq1 = emf.imag + (p.Xd1 - p.X2) * current.real
    ed1 = emf.real - (p.Xq1 - p.X2) * current.imag

    unit.admittance, unit.initial_angle, unit.inertia_s, unit.damping = 1 / impedance, angle, p.H, p.D
    unit.field_voltage = emf.imag * (1 + extra) + (p.Xd - p.X2) * current.real
    # A winding is fastest with the stator shorted.
    return [
        State("E'q", eq1, p.Td1 / (1 + (p.Xd - p.Xd1) * (p.gd + p.kd**2 / p.X2))),
        State("E'd", ed1, p.Tq1 / (1 + (p.Xq - p.Xq1) * (p.gq + p.kq**2 / p.X2))),
        State("d damper flux", eq1 - (p.Xd1 - p.Xl) * current.real, p.Td2 * p.X2 / p.Xd1),
        State("q damper flux", ed1 + (p.Xq1 - p.Xl) * current.imag, p.Tq2 * p.X2 / p.Xq1),
    ]


@inline
def set_emf(table: Table, units: Table, x: Table) -> None:
    for p in table:
        i = p.first
        eq1, ed1, damper_d, damper_q = x[i], x[i + 1], x[i + 2], x[i + 3]
        units[p.unit].emf_dq = complex(p.kq * ed1 + (1 - p.kq) * damper_q, p.kd * eq1 + (1 - p.kd) * damper_d)


@inline
def derive(table: Table, units: Table, x: Table, dx: Table) -> None:
    for p in table:
        unit, i = units[p.unit], p.first
        eq1, ed1, damper_d, damper_q = x[i], x[i + 1], x[i + 2], x[i + 3]
        ed2, eq2, i_d, i_q = unit.emf_dq.real, unit.emf_dq.imag, unit.current_dq.real, unit.current_dq.imag
        extra = _saturation(p, math.sqrt(ed2 * ed2 + eq2 * eq2)) if p.sat_gain else 0.0
        field_current = eq1 + (p.Xd - p.Xd1) * (p.kd * i_d + p.gd * (eq1 - damper_d)) + extra * eq2
        q_current = ed1 + (p.Xq - p.Xq1) * (p.gq * (ed1 - damper_q) - p.kq * i_q) + extra * p.sat_q * ed2
        dx[i] = (unit.field_voltage - field_current) / p.Td1
        dx[i + 1] = -q_current / p.Tq1
        dx[i + 2] = (eq1 - damper_d - (p.Xd1 - p.Xl) * i_d) / p.Td2
        dx[i + 3] = (ed1 - damper_q + (p.Xq1 - p.Xl) * i_q) / p.Tq2


MODEL = Model(
    "GENROU",
    "machine",
    # Open-circuit time constants and H are in seconds, and the rest per unit.
    parameters=("Td1", "Td2", "Tq1", "Tq2", "H", "D", "Xd", "Xq", "Xd1", "Xq1", "X2", "Xl", "S10", "S12"),
    derived=("kd", "kq", "gd", "gq", "sat_q", "sat_gain", "sat_knee"),
    start=start,
)
