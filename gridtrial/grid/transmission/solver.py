"""The dynamic simulation of a case: switching, protection and the verdict on it all."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gridtrial.core.clock import NEVER_NS, SECOND_NS
from gridtrial.core.compiled import Row, bind
from gridtrial.core.errors import SimulationError, listed
from gridtrial.core.timeline import Entry, Timeline
from gridtrial.grid.transmission import integrator
from gridtrial.grid.transmission.case import Case
from gridtrial.grid.transmission.settings import Transmission
from gridtrial.grid.transmission.system import ISLAND, build_system
from gridtrial.grid.transmission.topology import factorise, find_islands

STEADY_PER_S = 1e-4


class Solver:
    def __init__(
        self, case: Case, settings: Transmission, timeline: Timeline, tie_bus: int | None = None
    ) -> None:
        self.case = case
        self.timeline = timeline
        self.closed = np.ones(len(case.branches), bool)
        self.system = build_system(case, settings, tie_bus)
        self.status: Row = self.system.status.view(np.recarray)[0]
        self.connected = np.ones(len(case.loads))  # The share of each load that is not shed.
        self.load_powers = case.loads["power"].copy()  # Less what feeders stand for.
        self._tie_bus = tie_bus
        self._faults: dict[str, tuple[int, complex]] = {}
        self._live = case.tables["nodes"]["voltage"] != 0
        self._told_in_band, self._told_lost_step, self._left_band = True, False, False
        self._first_trip_ns: int | None = None
        self._last_shed_ns: int | None = None
        self._shed_mw = 0.0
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
                self._tell_verdict()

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
        if self._first_trip_ns is None:
            self._first_trip_ns = int(self.status.time_ns)
        self._switch(source, "generator_tripped", f"{name} trips{why}, losing {self._mw(power):.1f} MW")

    def trip_branch(self, index: int, source: str) -> None:
        name = "branch {from_bus}-{to_bus} circuit {circuit}".format_map(self.case.branches[index])
        if not self.closed[index]:
            return self._tell(source, "no_effect", f"{name} is already open")
        self.closed[index] = False
        self._switch(source, "line_tripped", f"{name} opens")

    def apply_fault(self, bus: int, impedance_pu: complex, source: str) -> None:
        self._faults[source] = bus, impedance_pu
        self._switch(source, "fault_applied", f"three-phase fault at bus {bus}")

    def clear_fault(self, source: str) -> None:
        self._switch(source, "fault_cleared", f"the fault at bus {self._faults.pop(source)[0]} is removed")

    def shed_load(self, bus: int, fraction: float, source: str) -> None:
        index = self.case.loads["bus"].tolist().index(bus)
        load, share = self.case.loads[index], min(fraction, self.connected[index])
        if not self._live[load["node"]] or share == 0:
            return self._tell(source, "no_effect", f"nothing is shed at bus {bus}")
        if bus == self._tie_bus:  # At once, though the feeder hears of it only at the next instant.
            self.system.loads["admittance"][-1] *= 1 - share / self.connected[index]
        self.connected[index] -= share
        shed_mw = self._mw(share * load["power"])
        self._shed_mw += shed_mw
        self._last_shed_ns = int(self.status.time_ns)
        self._switch(source, "load_shed", f"{shed_mw:.1f} MW ({100 * share:.3g} %) is shed at bus {bus}")

    def summary(self) -> dict[str, Any]:
        status, loads = self.status, self.case.loads
        if status.blackout:
            outcome = "blackout"
        elif status.lost_step or not status.in_band:
            outcome = "unstable"
        else:
            outcome = "recovered" if self._left_band else "stable"
        trip_ns, shed_ns = self._first_trip_ns, self._last_shed_ns
        dark = (loads["bus"] >= 0) & ~self._live[loads["node"]]
        return {
            "outcome": outcome,
            "frequency_nadir_hz": float(status.nadir_hz),
            "frequency_nadir_at_s": int(status.nadir_ns) / SECOND_NS,
            "frequency_peak_hz": float(status.peak_hz),
            "frequency_final_hz": None if status.blackout else float(status.worst_hz),
            "band_hz": [float(status.band_low_hz), float(status.band_high_hz)],
            "lost_step": bool(status.lost_step),
            "shed_mw": self._shed_mw,
            "shed_delay_s": (shed_ns - trip_ns) / SECOND_NS
            if trip_ns is not None and shed_ns is not None and shed_ns >= trip_ns
            else None,
            "blacked_out_mw": self._mw((loads["power"] * self.connected)[dark].sum()),
            "dead_buses": self._dead_buses(),
            "typical_machines": len(self.case.tables["typical"]),
        }

    def _mw(self, power_pu: complex) -> float:
        return float(power_pu.real * self.case.base_mva)

    def _dead_buses(self) -> list[int]:
        dead: list[int] = self.case.buses["number"][~self._live[self.case.buses["node"]]].tolist()
        return dead

    def _tell(self, source: str, kind: str, detail: str) -> None:
        self.timeline.append(Entry(int(self.status.time_ns), source, kind, detail))

    def _protect(self) -> None:
        for index in np.flatnonzero(self.system.units["trip_at_ns"] <= self.status.time_ns):
            speed = self.system.units["speed"][index]
            why = (
                f" on {'under' if speed < 1 else 'over'}-frequency at {speed * self.status.nominal_hz:.2f} Hz"
            )
            self.trip_generator(int(index), "protection", why)

    def _tell_verdict(self) -> None:
        status = self.status
        if status.in_band != self._told_in_band:
            self._told_in_band, self._left_band = status.in_band, True
            kind, verb = ("band_regained", "returns to") if status.in_band else ("band_left", "leaves")
            detail = f"frequency {verb} the band of {status.band_low_hz:g} to {status.band_high_hz:g} Hz"
            self.timeline.append(Entry(int(status.crossed_ns), "grid", kind, detail))
        if status.lost_step and not self._told_lost_step:
            self._told_lost_step = True
            self._tell("grid", "lost_step", "machines lose step: rotor angles have parted by 180 degrees")

    def _switch(self, source: str, kind: str, detail: str) -> None:
        self._tell(source, kind, detail)
        dead_before, was_black = set(self._dead_buses()), self.status.blackout
        self.rebuild_network()
        if self.status.blackout and not was_black:
            self._tell("grid", "blackout", "no load has a generator left to supply it")
        elif died := sorted(set(self._dead_buses()) - dead_before):
            self._tell("grid", "buses_dead", f"no generator reaches bus {listed(died)}")
        self.advance(int(self.status.time_ns))

    def rebuild_network(self) -> None:
        case, system, status = self.case, self.system, self.status
        nodes, branches = case.tables["nodes"], case.branches[self.closed]
        units, loads = system.units, system.loads
        online = units[units["online"]]
        island_of = find_islands(len(nodes), branches)
        self._live = np.isin(island_of, island_of[online["node"]])

        own = loads[: len(case.loads)]
        own["admittance"] = np.conj(self.load_powers) * self.connected / own["initial_voltage"] ** 2
        loads["in_matrix"] = loads["admittance"]
        loads["voltage"] *= self._live[loads["node"]]
        shunts = nodes["shunt"].copy()
        np.add.at(shunts, loads["node"], loads["admittance"])
        np.add.at(shunts, online["node"], online["admittance"] * online["base_ratio"])
        for bus, impedance_pu in self._faults.values():
            shunts[case.bus_rows[bus]["node"]] += 1 / impedance_pu

        powered = np.unique(island_of[online["node"]])
        units["island"] = np.searchsorted(powered, island_of[units["node"]])
        islands = np.zeros(len(powered), ISLAND)
        load_nodes = loads["node"][loads["sheddable"]]
        islands["judged"] = np.isin(powered, island_of[load_nodes]) if len(load_nodes) else True
        status.running, status.blackout, status.switched = len(online) > 0, not islands["judged"].any(), True
        status.intact = (
            units["online"].all()
            and self.closed.all()
            and self.connected.min(initial=1) == 1
            and not self._faults
        )
        self.system = system._replace(islands=islands, factors=factorise(shunts, branches, self._live))
