"""The grid federate: it integrates the step that the cyber federate has just simulated, and publishes."""

from pathlib import Path
from typing import Any

import numpy as np

from gridtrial.federates import actuations
from gridtrial.federates.base import CYBER, DOWN, FEEDER, UP, Mail, Steps
from gridtrial.federates.shed_delay import ShedDelay
from gridtrial.grid.transmission.metering import Metering
from gridtrial.grid.transmission.readings import Meter, Reading, Readings
from gridtrial.grid.transmission.solver import Solver
from gridtrial.grid.transmission.tie import Tie
from gridtrial.results.spool import RowSpool, TimelineSpool
from gridtrial.scenarios.loading import Checked


class GridFederate:
    def __init__(self, checked: Checked, folder: Path) -> None:
        scenario = checked.scenario
        assert checked.case and scenario.transmission
        coupling = scenario.feeder.coupling if scenario.feeder else None
        self._steps = Steps(scenario)
        self._timeline = TimelineSpool(folder, "grid")
        self._solver = Solver(
            checked.case, scenario.transmission, self._timeline.entries, coupling.bus if coupling else None
        )
        self._metering = Metering(self._solver, scenario.meters())
        self._shed_delay = ShedDelay(scenario, self._metering, checked.case.nominal_hz)
        self._solver.on_switch = self._shed_delay.hear
        self._forecasts = any(event.watches_grid for event in scenario.events.values())
        self._tie = Tie(self._solver, coupling.bus) if coupling else None
        if coupling:
            self._tie_reading = Readings(scenario.meters(), checked.case.nominal_hz).place(
                Meter(coupling.bus)
            )
        columns = self._metering.truth_columns + (["feeder_mw", "feeder_mvar"] if coupling else [])
        self._truth = RowSpool(folder, "truth/transmission", columns, self._timeline.flush)

    def turn(self, step: int, inbox: Mail) -> Mail:
        solver, steps = self._solver, self._steps
        if self._tie and inbox.get(FEEDER):
            self._tie.update(complex(*UP.unpack(inbox[FEEDER])), steps.time_ns(step - 1))
            if (step - 1) % steps.per_row == 0:
                self._record_tie(self._tie)  # The row then shows both sides after their exchange.
        for time_ns, source, starts, event in actuations.unpack(inbox.get(CYBER, b""))[0]:
            solver.advance(time_ns)
            (event.start if starts else event.stop)(solver, source)
        instant_ns = steps.time_ns(step)
        solver.advance(min(instant_ns, steps.end_ns))
        if step % steps.per_row == 0 and instant_ns <= steps.end_ns:
            self._row = self._truth.next_row()
            self._metering.write_truth(self._row)
            if self._tie:
                self._record_tie(self._tie)
        if step == steps.count:
            return {}
        readings = self._metering.readings()
        outbox = {CYBER: readings + self._forecast(step + 1, len(readings)) if self._forecasts else readings}
        if self._tie:
            bus = Reading(*np.frombuffer(readings)[self._tie_reading].tolist())
            outbox[FEEDER] = DOWN.pack(bus.voltage_pu, bus.frequency_hz, self._tie.connected)
        return outbox

    def heartbeat(self) -> int:
        return int(self._solver.status.time_ns)

    def summary(self) -> dict[str, Any]:
        return self._solver.summary() | {"shed_delay_s": self._shed_delay.delay_s}

    def close(self) -> None:
        self._timeline.close()
        self._truth.close()

    def _record_tie(self, tie: Tie) -> None:
        drawn_mva = tie.drawn_mva()
        self._row[-2:] = drawn_mva.real, drawn_mva.imag

    def _forecast(self, step: int, size: int) -> bytes:
        """The readings at the next instant if nothing switches. They are NaN if protection will."""
        until_ns = self._steps.start_ns(step)
        with self._solver.preview(until_ns) as reached:
            return self._metering.readings() if reached else np.full(size // 8, np.nan).tobytes()
