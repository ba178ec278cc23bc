"""The feeder federate: it takes the last step's orders at their times, solves, and publishes."""

import math
from operator import itemgetter
from pathlib import Path
from typing import Any

from gridtrial.core.clock import exact
from gridtrial.federates import actuations
from gridtrial.federates.base import CYBER, DOWN, GRID, UP, Mail, Steps
from gridtrial.grid.feeder.metering import FeederMetering
from gridtrial.grid.feeder.model import FeederModel
from gridtrial.results.spool import RowSpool, TimelineSpool
from gridtrial.scenarios.loading import Checked


class FeederFederate:
    def __init__(self, checked: Checked, folder: Path) -> None:
        scenario, settings = checked.scenario, checked.scenario.feeder
        assert settings and checked.feeder
        self._steps, period_s = Steps(scenario), scenario.feeder_period_s()
        self._per_solve = self._steps.per(period_s)
        self._per_row = math.lcm(self._per_solve, self._steps.per_row)
        self._timeline = TimelineSpool(folder, "feeder")
        self._model = FeederModel(settings, checked.feeder, period_s, scenario.seed, self._timeline.entries)
        self._batteries = list(self._model.batteries.values())
        self._metering = FeederMetering(self._model, settings, checked.feeder)
        self._truth = RowSpool(folder, "truth/feeder", self._metering.truth_columns, self._timeline.flush)
        laws = [device.control_laws(scenario.devices) for device in scenario.devices.values()]
        self._laws = {bess: law for each in laws for bess, law in each.items()}
        self._coupling = settings.coupling
        if self._coupling and checked.case:
            self._nominal_hz = checked.case.nominal_hz
            periods = self._coupling.down_period, self._coupling.up_period
            self._per_down, self._per_up = (
                self._steps.per(exact(each) if each else period_s) for each in periods
            )

    def turn(self, step: int, inbox: Mail) -> Mail:
        steps, model = self._steps, self._model
        self._obey(inbox.get(CYBER, b""))
        instant_ns = steps.time_ns(step)
        self._solve_before(min(instant_ns, steps.end_ns))
        shed = GRID in inbox and self._take_supply(step, *DOWN.unpack(inbox[GRID]))
        due = step % self._per_solve == 0 and instant_ns <= steps.end_ns
        if step == 0:
            model.settle(self._laws)
        if due or shed:
            self._metering.update(model.solve(instant_ns) or step == 0)
            if step % self._per_row == 0:
                self._metering.write_truth(self._truth.next_row())
        if step == steps.count:
            return {}
        outbox = {CYBER: self._metering.readings() if due else b""}  # Nothing means no news.
        if self._coupling:
            power_mva = model.source_kva * model.connected * self._coupling.multiplier / 1e3
            outbox[GRID] = (
                UP.pack(power_mva.real, power_mva.imag) if shed or step % self._per_up == 0 else b""
            )
        return outbox

    def heartbeat(self) -> int:
        return self._model.solves

    def summary(self) -> dict[str, Any]:
        return self._metering.summary(self._steps.end_ns)

    def close(self) -> None:
        self._timeline.close()
        self._truth.close()
        self._model.close()

    def _solve_before(self, time_ns: int) -> None:
        """What changes between two periods is solved at its own time, however long the period is."""
        model = self._model
        while model.next_ns < time_ns:
            self._metering.update(model.solve(model.next_ns))

    def _obey(self, message: bytes) -> None:
        events, set_points = actuations.unpack(message)
        # A battery must get its orders in the order of their times.
        orders: list[Any] = [*set_points, *events]
        for order in sorted(orders, key=itemgetter(0)) if events else orders:
            self._solve_before(order[0])
            if isinstance(order, actuations.Actuation):
                self._model.now_ns = self._model.next_ns = order.time_ns
                (order.event.start if order.starts else order.event.stop)(self._model, order.source)
            else:
                time_ns, number, power_kw = order
                self._model.command(self._batteries[number], time_ns, power_kw)

    def _take_supply(self, step: int, voltage_pu: float, frequency_hz: float, connected: float) -> bool:
        """True if copies have just been shed, which does not wait for the next solve."""
        shed = connected != self._model.connected
        if shed or step % self._per_down == 0:
            self._model.supply(voltage_pu, frequency_hz, self._nominal_hz, connected)
        return shed
