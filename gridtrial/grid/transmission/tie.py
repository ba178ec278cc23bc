"""Where feeders hang on the transmission system."""

import numpy as np

from gridtrial.core.compiled import bind, kernel
from gridtrial.core.errors import SimulationError
from gridtrial.grid.transmission.equations import POWER_FLOOR_PU, load_admittance, magnitude
from gridtrial.grid.transmission.solver import Solver
from gridtrial.grid.transmission.system import System

TOLERANCE = 1e-7
MAX_PASSES = 30


@kernel
def _drawn_pu(system: System) -> complex:
    load = system.loads[-1]
    voltage = magnitude(system.voltages[load.node])
    return load_admittance(system.status[0], load, voltage).conjugate() * voltage**2


@kernel
def _aim(system: System, power_pu: complex) -> float:
    """Makes the feeders' load draw this power at the present voltage, which it returns."""
    load = system.loads[-1]
    voltage = magnitude(system.voltages[load.node])
    if voltage > 0:
        load.admittance, load.initial_voltage = power_pu.conjugate() / voltage**2, voltage
        system.status[0].switched = True
    return voltage


class Tie:
    """The feeders are the solver's last load. Between updates it follows voltage as the others do."""

    def __init__(self, solver: Solver, bus: int) -> None:
        self._solver, self._bus, self._base_mva = solver, bus, solver.case.base_mva
        self._index = solver.case.loads["bus"].tolist().index(bus)
        self._started = False
        self._drawn_pu, self._aim = bind(_drawn_pu, solver.system), bind(_aim, solver.system, 0j)

    @property
    def connected(self) -> float:
        """The share of the bus's load that has not been shed."""
        return float(self._solver.switches.connected[self._index])

    def drawn_mva(self) -> complex:
        return self._drawn_pu(self._solver.system) * self._base_mva

    def update(self, power_mva: complex, now_ns: int) -> None:
        """The new power moves the voltage, so it is aimed again until the bus gives exactly that."""
        solver, power_pu = self._solver, power_mva / self._base_mva
        if not self._started:
            self._take_place(power_pu)
        for _ in range(MAX_PASSES):
            voltage = self._aim(solver.system, power_pu)
            solver.advance(now_ns)
            # In a deep sag there may be no such state, and the feeders count as an impedance.
            if voltage < POWER_FLOOR_PU or abs(self._drawn_pu(solver.system) - power_pu) <= TOLERANCE:
                return

    def _take_place(self, power_pu: complex) -> None:
        """The feeders replace as much of the bus's own load, so the power flow stands and nothing swings."""
        self._started = True
        own = self._solver.switches.load_powers
        if power_pu.real > own[self._index].real:
            have_mw, need_mw = np.real([own[self._index], power_pu]) * self._base_mva
            raise SimulationError(
                f"the feeders draw {need_mw:.1f} MW, and bus {self._bus} has {have_mw:.1f} MW of load "
                "for them to replace: lower feeder.coupling.multiplier"
            )
        own[self._index] -= power_pu
        self._aim(self._solver.system, power_pu)
        self._solver.rebuild_network()
