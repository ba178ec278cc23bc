"""The grid federate: it integrates the step that the cyber federate has just simulated, and publishes."""

from pathlib import Path
from typing import Any

import numpy as np

from gridtrial.federates import actuations
from gridtrial.federates.base import CYBER, Mail, Steps
from gridtrial.grid.transmission.metering import Metering
from gridtrial.grid.transmission.solver import Solver
from gridtrial.results.spool import ROWS_PER_FLUSH, Spool, TimelineSpool
from gridtrial.scenarios.loading import Checked


class GridFederate:
    def __init__(self, checked: Checked, folder: Path) -> None:
        scenario = checked.scenario
        assert checked.case and scenario.transmission
        self._steps = Steps(scenario)
        self._timeline = TimelineSpool(folder, "grid")
        self._solver = Solver(checked.case, scenario.transmission, self._timeline.entries)
        self._metering = Metering(self._solver, scenario.meters())
        self._forecasts = any(event.when for event in scenario.events.values())
        self._rows = np.zeros((ROWS_PER_FLUSH, len(self._metering.truth_columns)))
        self._filled = 0
        self._truth = Spool(folder, "truth/transmission", self._take_rows())

    def turn(self, step: int, inbox: Mail) -> Mail:
        solver, steps = self._solver, self._steps
        for time_ns, source, starts, event in actuations.unpack(inbox.get(CYBER, b"")):
            solver.advance(time_ns)
            (event.start if starts else event.stop)(solver, source)
        instant_ns = steps.time_ns(step)
        solver.advance(min(instant_ns, steps.end_ns))
        if step % steps.per_row == 0 and instant_ns <= steps.end_ns:
            self._record()
        if step == steps.count:
            return {}
        readings = self._metering.readings()
        return {CYBER: readings + self._forecast(step + 1, len(readings)) if self._forecasts else readings}

    def summary(self) -> dict[str, Any]:
        return self._solver.summary()

    def close(self) -> None:
        self._timeline.close()
        self._truth.write(self._take_rows())
        self._truth.close()

    def _forecast(self, step: int, size: int) -> bytes:
        """The readings at the next instant if nothing switches. They are NaN if protection will."""
        until_ns = self._steps.start_ns(step)
        with self._solver.preview(until_ns) as reached:
            return self._metering.readings() if reached else np.full(size // 8, np.nan).tobytes()

    def _record(self) -> None:
        self._metering.write_truth(self._rows[self._filled])
        self._filled += 1
        if self._filled == ROWS_PER_FLUSH:
            self._truth.write(self._take_rows())
            self._timeline.flush()

    def _take_rows(self) -> dict[str, Any]:
        rows, self._filled = self._rows[: self._filled], 0
        return dict(zip(self._metering.truth_columns, rows.T.copy(), strict=True))
