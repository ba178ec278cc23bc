"""GENROU: a round-rotor machine with two rotor circuits on each axis. The air-gap flux saturates."""

import cmath
import math

from gridtrial.core.compiled import Row, Table, part
from gridtrial.grid.transmission.models import d_axis
from gridtrial.grid.transmission.models.base import Model, State, Terminal, require
from gridtrial.grid.transmission.models.saturation import compiled_excess, excess


def start(p: Row, unit: Row, terminal: Terminal) -> list[State]:
    require(min(p.Tq1, p.Tq2) > 0, "positive time constants and H")
    emf = d_axis.prepare(p, unit, terminal)
    require(p.X2 <= p.Xq1 <= p.Xq, "X''d <= X'q <= Xq")
    p.kq, p.sat_q = (p.X2 - p.Xl) / (p.Xq1 - p.Xl), (p.Xq - p.Xl) / (p.Xd - p.Xl)
    p.gq = (1 - p.kq) / (p.Xq1 - p.Xl)

    extra = excess(p, abs(emf)) / abs(emf)
    angle = cmath.phase(emf * (1 + extra * p.sat_q) + 1j * (p.Xq - p.X2) * terminal.current)
    states, emf, current = d_axis.start(p, unit, terminal, angle)
    unit.field_voltage += extra * emf.imag
    ed1 = emf.real - (p.Xq1 - p.X2) * current.imag
    return [
        *states,
        State("E'd", ed1, p.Tq1 / (1 + (p.Xq - p.Xq1) * (p.gq + p.kq**2 / p.X2))),
        State("q damper flux", ed1 + (p.Xq1 - p.Xl) * current.imag, p.Tq2 * p.X2 / p.Xq1),
    ]


@part
def set_emf(table: Table, units: Table, x: Table, dx: Table) -> None:
    for p in table:
        units[p.unit].emf_dq = complex(p.kq * x[p.first + 2] + (1 - p.kq) * x[p.first + 3], d_axis.emf(p, x))


@part
def derive(table: Table, units: Table, x: Table, dx: Table) -> None:
    for p in table:
        unit, i = units[p.unit], p.first + 2
        ed1, damper, ed2, eq2, i_q = x[i], x[i + 1], unit.emf_dq.real, unit.emf_dq.imag, unit.current_dq.imag
        flux = math.sqrt(ed2 * ed2 + eq2 * eq2) if p.sat_gain else 0.0
        extra = compiled_excess(p, flux) / flux if flux else 0.0
        d_axis.derive(p, unit, x, dx, extra * eq2)
        dx[i] = -(ed1 + (p.Xq - p.Xq1) * (p.gq * (ed1 - damper) - p.kq * i_q) + extra * p.sat_q * ed2) / p.Tq1
        dx[i + 1] = (ed1 - damper + (p.Xq1 - p.Xl) * i_q) / p.Tq2


# Open-circuit time constants and H are in seconds, and the rest per unit.
PARAMETERS = ("Td1", "Td2", "Tq1", "Tq2", "H", "D", "Xd", "Xq", "Xd1", "Xq1", "X2", "Xl", "S10", "S12")
MODEL = Model("GENROU", "machine", PARAMETERS, (*d_axis.FIELDS, "kq", "gq", "sat_q"), start, derive, set_emf)
