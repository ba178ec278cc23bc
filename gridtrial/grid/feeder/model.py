"""The feeder through time: one OpenDSS power flow for each instant at which something has changed."""

import math
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import numpy as np

from gridtrial.core.clock import SECOND_NS, ns
from gridtrial.core.errors import SimulationError
from gridtrial.core.timeline import Entry, Timeline
from gridtrial.grid.feeder import engine as opendss
from gridtrial.grid.feeder.battery import Battery
from gridtrial.grid.feeder.demand import Demand
from gridtrial.grid.feeder.inputs import FeederInputs
from gridtrial.grid.feeder.regulators import Regulators
from gridtrial.grid.feeder.settings import ControlLaw, Feeder, Plant
from gridtrial.grid.feeder.synthetic import clear_sky

CONTROLS_OFF, CONTROLS_TIMED = -1, 2
# With solves this far apart, the controls' own delays have run out between them.
SETTLED_CONTROLS_S = 30
CEASE_BELOW_PU = 0.5  # Inverters stop, as do OpenDSS's generators from giving their set power.
DEAD_PU = 0.01
SETTLED_SHARE, MAX_SETTLING_SOLVES = 1e-4, 200
MINUTE_NS = ns(60)


class FeederModel:
    def __init__(
        self, settings: Feeder, inputs: FeederInputs, period_s: float, seed: int, timeline: Timeline
    ) -> None:
        self.now_ns = 0
        self.batteries = {name: Battery(bess) for name, bess in settings.bess.items()}
        self.clouds: dict[str, float] = {}
        self.voltages = np.zeros(len(inputs.circuit.nodes))
        self.source_kva, self.solves = 0j, 0
        self.pv_kw: list[float] = []
        self.connected = 1.0
        """The share of a coupled feeder's copies whose breakers are closed. The model is one of those."""
        self._settings, self._inputs, self._timeline = settings, inputs, timeline
        self._engine = engine = opendss.acquire()
        opendss.compile_script(
            engine, [(settings.circuit, c) for c in inputs.circuit.commands], inputs.circuit.data
        )
        self._solution, self._generators = engine.Solution, engine.Generators

        self._node_at = {node: index for index, node in enumerate(inputs.circuit.nodes)}
        plants = [*settings.bess.values(), *settings.pv.values()]
        self._plant_numbers = [self._add_plant(index, plant) for index, plant in enumerate(plants)]
        self.bess_nodes = [self.places(self._nodes(bess)) for bess in settings.bess.values()]
        self.demand = Demand(engine, settings, inputs, seed)
        self.regulators = Regulators(
            engine, inputs.circuit.regulators, settings.taps, settings.regulator_volts
        )
        self.positions = self.regulators.positions()
        if not settings.controls:
            self._solution.ControlMode(CONTROLS_OFF)
        self._timed = self._solution.ControlMode() != CONTROLS_OFF and period_s < SETTLED_CONTROLS_S
        engine.Vsources.Name("source")
        self._source_pu = self._solved_pu = engine.Vsources.PU()
        self._frequency_hz = self._nominal_hz = self._solution.Frequency()
        self._plants_kw: list[float] = []
        self._waiting = False
        self._sun: tuple[int, float] = -1, 0.0

    def places(self, nodes: list[str]) -> list[int]:
        """Of these nodes in `voltages`."""
        return [self._node_at[node] for node in nodes]

    def tell(self, source: str, kind: str, detail: str) -> None:
        self._timeline.append(Entry(self.now_ns, source, kind, detail))

    def supply(self, voltage_pu: float, frequency_hz: float, nominal_hz: float, connected: float) -> None:
        self.connected = connected
        self._source_pu = voltage_pu if connected > 0 else 0.0
        self._frequency_hz = frequency_hz
        self._nominal_hz = nominal_hz

    def settle(self, laws: Mapping[str, ControlLaw]) -> None:
        """Finds the starting state: regulators at rest, and each controlled BESS where its law puts it."""
        self.solve(0)
        self._check_plants()
        controlled = [
            (self.batteries[name], self.bess_nodes[list(self.batteries).index(name)], law)
            for name, law in laws.items()
        ]
        gain, worst = 0.5, math.inf
        for _ in range(MAX_SETTLING_SOLVES):
            errors = [
                law(float(self.voltages[nodes].mean()), battery.soc)
                - battery.set_point_kw / battery.settings.power
                for battery, nodes, law in controlled
            ]
            worst, before = max(map(abs, errors), default=0), worst
            if worst < SETTLED_SHARE:
                break
            gain = gain / 2 if worst >= before else min(1.1 * gain, 0.5)
            for (battery, _, _), error in zip(controlled, errors, strict=True):
                battery.start_at(battery.set_point_kw + gain * error * battery.settings.power)
            self.solve(0)
        self._waiting = True  # One more solve, or what OpenDSS's tolerance left would show as a drift.
        self.solve(0)
        if self._timed:  # From now on, the controls take their time.
            self._solution.ControlMode(CONTROLS_TIMED)

    def solve(self, time_ns: int) -> bool:
        """Brings everything to this time. False if the power flow is as it was."""
        self.now_ns = time_ns
        online = self._source_pu >= CEASE_BELOW_PU
        plants_kw = []
        for battery in self.batteries.values():
            battery.sense(time_ns, online, self._frequency_hz, self._nominal_hz)
            plants_kw.append(battery.power_kw)
        if self._settings.pv:
            self.pv_kw = [kw * online for kw in self._pv_output_kw()]
            plants_kw += self.pv_kw
        changed = self.demand.update(time_ns) or self.regulators.moved or self._waiting
        if not changed and plants_kw == self._plants_kw and self._source_pu == self._solved_pu:
            return False
        self._plants_kw = plants_kw
        if self._source_pu < DEAD_PU:
            self.voltages, self.source_kva, self._solved_pu = np.zeros_like(self.voltages), 0j, -1
        else:
            self._power_flow()
        return True

    def close(self) -> None:
        opendss.release(self._engine)

    def _power_flow(self) -> None:
        engine, solution, generators = self._engine, self._solution, self._generators
        for number, power_kw in zip(self._plant_numbers, self._plants_kw, strict=True):
            generators.Idx(number)
            generators.kW(power_kw)
        if self._source_pu != self._solved_pu:
            self._solved_pu = self._source_pu
            engine.Vsources.Name("source")
            engine.Vsources.PU(self._source_pu)
        solution.DblHour(self.now_ns / (3600 * SECOND_NS))
        try:
            solution.Solve()
        except opendss.DSSException as error:
            raise SimulationError(f"OpenDSS says: {opendss.message(error)}") from None
        self.source_kva = -complex(*engine.Circuit.TotalPower())
        # OpenDSS reports neither of these by itself.
        if not solution.Converged() or not math.isfinite(self.source_kva.real):
            raise SimulationError(
                "the power flow does not converge: check the loads, their profile and the plants' ratings"
            )
        self.voltages = engine.Circuit.AllBusMagPu()
        if solution.ControlIterations() > 1 or self.regulators.moved:
            self.positions, self.regulators.moved = self.regulators.positions(), False
        self.solves += 1
        self._waiting = self._timed and engine.CtrlQueue.QueueSize() > 0

    def _check_plants(self) -> None:
        if self._engine.Circuit.AllNodeNames() != self._inputs.circuit.nodes:
            raise SimulationError("adding the plants changed the circuit's nodes")
        for name, nodes in zip(self.batteries, self.bess_nodes, strict=True):
            if self.voltages[nodes].min() < CEASE_BELOW_PU <= self._source_pu:
                raise SimulationError(
                    f"BESS {name} is on a phase that has no supply: move it, or close a switch"
                )

    def _nodes(self, plant: Plant) -> list[str]:
        return [f"{plant.bus}.{phase}" for phase in plant.phases or self._inputs.circuit.phases[plant.bus]]

    def _add_plant(self, index: int, plant: Plant) -> int:
        """A generator, because changing a Storage element's power rebuilds the admittance matrix."""
        phases = [node.rpartition(".")[2] for node in self._nodes(plant)]
        kv = self._inputs.circuit.base_kv[plant.bus] * (math.sqrt(3) if len(phases) > 1 else 1)
        self._engine.Text.Command(
            f'new generator.gridtrial_{index} bus1="{plant.bus}.{".".join(phases)}" phases={len(phases)} '
            f"kv={kv!r} kw=0 pf=1 model=1 status=fixed vminpu={CEASE_BELOW_PU} vmaxpu=2"
        )
        self._generators.Name(f"gridtrial_{index}")
        return int(self._generators.Idx())

    def _pv_output_kw(self) -> list[float]:
        if (minute := self.now_ns // MINUTE_NS) != self._sun[0]:
            self._sun = minute, clear_sky(self._inputs.start + timedelta(minutes=minute))
        clear, outputs = math.prod(self.clouds.values()), []
        for name, plant in self._settings.pv.items():
            series: Any = self._inputs.series.get(("pv", name, "profile"))
            share = min(max(float(series.values[series.slot(self.now_ns)]), 0), 1) if series else self._sun[1]
            outputs.append(plant.power * share * clear)
        return outputs
