"""The dynamic simulation of a case, with its switching and its protection."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gridtrial.core.clock import NEVER_NS, SECOND_NS
from gridtrial.core.compiled import Row, Table, bind
from gridtrial.core.errors import SimulationError, listed
from gridtrial.core.timeline import Entry, Timeline
from gridtrial.grid.transmission import integrator
from gridtrial.grid.transmission.case import Case
from gridtrial.grid.transmission.settings import Transmission
from gridtrial.grid.transmission.switching import Switches, connect, dark_loads
from gridtrial.grid.transmission.system import build_system
from gridtrial.grid.transmission.unprotected import UnprotectedGrid
from gridtrial.grid.transmission.verdict import Verdict

STEADY_PER_S = 1e-4
PROTECTION = "protection"  # The source of its trips.


class Solver:
    def __init__(
        self, case: Case, settings: Transmission, timeline: Timeline, tie_bus: int | None = None
    ) -> None:
        self.case = case
        self.timeline = timeline
        self.switches = Switches(case)
        self.system = build_system(case, settings, tie_bus)
        self.status: Row = self.system.status.view(np.recarray)[0]
        self.on_switch: Callable[[Entry, float], None] = lambda entry, rocof_hz_s: None
        """Called after each switching action, with the rate of change of frequency just before it."""
        self._tie_bus = tie_bus
        self._verdict = Verdict(self.status, settings.voltage_band, timeline)
        self._unprotected: UnprotectedGrid | None = None
        self._shed_mw = 0.0
        self._blacked_out_mw = 0.0
        self.rebuild_network()
        self._advance = bind(integrator.advance, self.system, 0)
        self.advance(0)
        self._check_steady()

    def _check_steady(self) -> None:
        worst = int(np.argmax(abs(self.system.dx)))
        if not abs(self.system.dx[worst]) < STEADY_PER_S:
            name = self.case.tables["states"]["name"][worst]
            raise SimulationError(
                f"the start is not steady: the {name} moves by {self.system.dx[worst]:.3g} a second"
            )

    def advance(self, until_ns: int) -> None:
        while (reason := self._advance(self.system, until_ns)) != integrator.ARRIVED:
            if reason == integrator.NO_SOLUTION:
                raise SimulationError(
                    f"the network equations have no solution at {self.status.time_ns / SECOND_NS:.4f} s. "
                    "Voltage may have collapsed: try a smaller share of constant power in transmission.loads"
                )
            if reason == integrator.TRIP_DUE:
                self._protect()
            else:
                self._verdict.tell_changes()
        if self._unprotected:
            self._advance_unprotected(self._unprotected, until_ns)

    def _advance_unprotected(self, grid: UnprotectedGrid, until_ns: int) -> None:
        slipped = grid.advance(until_ns)
        if slipped is not None and not self.status.lost_step:
            self._verdict.tripped_out_of_step(self.case.generator_labels[slipped], grid.time_ns)
        if grid.over:
            self._unprotected = None

    @contextmanager
    def preview(self, until_ns: int) -> Iterator[bool]:
        """Shows the state that is coming if nothing switches, and then goes back to the present.

        Yields False if it cannot get there, as when protection would act on the way.
        """
        system = self.system
        changing = (system.status, system.units, system.loads, system.x, system.dx, system.voltages)
        saved = [array.copy() for array in changing]
        while (reason := self._advance(system, until_ns)) == integrator.VERDICT_CHANGED:
            pass
        try:
            yield reason == integrator.ARRIVED
        finally:
            for array, values in zip(changing, saved, strict=True):
                array[:] = values

    def trip_generator(self, index: int, source: str, why: str = "") -> None:
        unit, name = self.system.units[index], f"generator {self.case.generator_labels[index]}"
        if not unit["online"]:
            return self._tell(source, "no_effect", f"{name} is already off")
        power = (
            self.system.voltages[unit["node"]]
            * np.conj(unit["current_dq"] * unit["rotor"])
            * unit["base_ratio"]
        )
        unit["online"], unit["trip_at_ns"] = False, NEVER_NS
        self.status.next_trip_ns = self.system.units["trip_at_ns"].min()
        self._switch(source, "generator_tripped", f"{name} trips{why}, losing {self._mw(power):.1f} MW")

    def trip_branch(self, index: int, source: str) -> None:
        name = "branch {from_bus}-{to_bus} circuit {circuit}".format_map(self.case.branches[index])
        if not self.switches.closed[index]:
            return self._tell(source, "no_effect", f"{name} is already open")
        self.switches.closed[index] = False
        self._switch(source, "line_tripped", f"{name} opens")

    def apply_fault(self, bus: int, impedance_pu: complex, source: str) -> None:
        self.switches.faults[source] = bus, impedance_pu
        self._switch(source, "fault_applied", f"three-phase fault at bus {bus}")

    def clear_fault(self, source: str) -> None:
        bus, _ = self.switches.faults.pop(source)
        self._switch(source, "fault_cleared", f"the fault at bus {bus} is removed")

    def shed_load(self, bus: int, fraction: float, source: str) -> None:
        index = self.case.loads["bus"].tolist().index(bus)
        connected = self.switches.connected[index]
        share = min(fraction, connected)
        if not self._live[self.case.loads["node"][index]] or share == 0:
            return self._tell(source, "no_effect", f"nothing is shed at bus {bus}")
        shed_mw = float(self._demands_mw()[index] * share / connected)
        self._shed_mw += shed_mw
        if bus == self._tie_bus:  # At once, though the feeder hears of it only at the next instant.
            self.system.loads["admittance"][-1] *= 1 - share / connected
        # Thirds must leave nothing, and not a rounding error that would count as load.
        self.switches.connected[index] = connected - share if connected - share > 1e-9 else 0
        self._switch(source, "load_shed", f"{shed_mw:.1f} MW ({100 * share:.3g} %) is shed at bus {bus}")

    def summary(self) -> dict[str, Any]:
        dark = dark_loads(self.case, self.switches, self._live)
        dark_buses = self.case.loads["bus"][dark].tolist()
        faulted_buses = sorted({bus for bus, _ in self.switches.faults.values()} - set(self._dead_buses()))
        return self._verdict.summary(self.system, self._blacked_out_mw, dark_buses, faulted_buses) | {
            "shed_mw": self._shed_mw,
            "blacked_out_mw": self._blacked_out_mw,
            "dead_buses": self._dead_buses(),
            "set_points_replaced": int(self.case.tables["set_points_replaced"]),
            "typical_machines": len(self.case.tables["typical"]),
        }

    def _demands_mw(self) -> Table:
        """What is connected of each load: at its initial voltage, with feeders as they last reported."""
        demands: Table = self.switches.load_powers.real * self.switches.connected
        if self._tie_bus is not None:
            feeders = self.system.loads[-1]
            feeders_pu = feeders["admittance"].real * feeders["initial_voltage"] ** 2
            demands[self.case.loads["bus"] == self._tie_bus] += feeders_pu
        return demands * self.case.base_mva

    def _mw(self, power_pu: complex) -> float:
        return float(power_pu.real * self.case.base_mva)

    def _dead_buses(self) -> list[int]:
        dead: list[int] = self.case.buses["number"][~self._live[self.case.buses["node"]]].tolist()
        return dead

    def _tell(self, source: str, kind: str, detail: str) -> None:
        self.timeline.append(Entry(int(self.status.time_ns), source, kind, detail))

    def _protect(self) -> None:
        now_ns = int(self.status.time_ns)
        due = np.flatnonzero(self.system.units["trip_at_ns"] <= now_ns).tolist()
        if self._unprotected:
            self._advance_unprotected(self._unprotected, now_ns)
        if not self.status.lost_step:
            self._unprotected = self._unprotected or UnprotectedGrid(self.system, self._advance)
            for index in due:
                self._unprotected.spare(index, now_ns)
        for index in due:
            speed = self.system.units["speed"][index]
            side = "under" if speed < 1 else "over"
            why = f" on {side}-frequency at {speed * self.status.nominal_hz:.2f} Hz"
            self.trip_generator(index, PROTECTION, why)

    def _switch(self, source: str, kind: str, detail: str) -> None:
        entry = Entry(int(self.status.time_ns), source, kind, detail)
        self.timeline.append(entry)
        rocof_hz_s = self._mean_acceleration() * self.status.nominal_hz
        dead_before = set(self._dead_buses())
        dark_before = dark_loads(self.case, self.switches, self._live)
        was_black = self.status.blackout
        self.rebuild_network()
        gone_dark = dark_loads(self.case, self.switches, self._live) & ~dark_before
        self._blacked_out_mw += float(self._demands_mw()[gone_dark].sum())
        if self.status.blackout and not was_black:
            self._tell("grid", "blackout", "no load has a generator left to supply it")
        elif died := sorted(set(self._dead_buses()) - dead_before):
            self._tell("grid", "buses_dead", f"no generator reaches bus {listed(died)}")
        if self._unprotected:
            self._unprotected.follow(self.case, self.switches, self.system)
        self.advance(entry.time_ns)
        self.on_switch(entry, rocof_hz_s)

    def _mean_acceleration(self) -> float:
        """Of the rotors, weighted by inertia, in pu a second."""
        units = self.system.units
        inertias = units["inertia_s"] * units["base_ratio"]
        counted = units["online"] & np.isfinite(inertias)
        accelerations = self.system.dx[2 : 2 + 2 * len(units) : 2]
        return float(np.average(accelerations[counted], weights=inertias[counted])) if counted.any() else 0.0

    def rebuild_network(self) -> None:
        self.system, self._live = connect(self.case, self.switches, self.system)
