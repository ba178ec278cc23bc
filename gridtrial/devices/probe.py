"""Round-trip time probes, by ICMP echo."""

import math
from typing import Any, Literal

from gridtrial.core.clock import ns
from gridtrial.core.units import Period
from gridtrial.devices.base import Columns, Device, Devices, DeviceSettings, World
from gridtrial.devices.held import Held
from gridtrial.network.settings import Host, Hosts

# Round-trip time and its variation in ms, and whether the last probe timed out.
_NO_ANSWER_YET = (math.nan, math.nan, False)
_TIMED_OUT = (math.nan, math.nan, True)


class Probe(DeviceSettings):
    """Pings its targets. Each result is held in the data set until the next one."""

    type: Literal["probe"] = "probe"
    host: Host
    """Where it runs."""
    targets: Hosts
    """The hosts to ping."""
    period: Period = 1
    """Between pings."""
    timeout: Period = 0.9
    """A later reply counts as none."""

    def build(self, name: str, world: World) -> Device:
        return _Prober(name, self, world)

    def claims(self) -> list[str]:
        return [f"the round-trip columns of {target}" for target in self.targets]

    def live_columns(self, name: str, devices: Devices) -> list[str]:
        return [column for target in self.targets for column in _columns(target)]

    def routes(self, devices: Devices) -> list[tuple[str, str]]:
        return [(self.host, target) for target in self.targets]


def _columns(target: str) -> tuple[str, str, str]:
    return f"cyber_{target}_rtt_ms", f"cyber_{target}_rtt_var_ms", f"timeout_{target}"


class _Target:
    def __init__(self) -> None:
        self.results = Held(_NO_ANSWER_YET)
        self.last_ms: float | None = None
        self.variation_ms = 0.0
        self.replies = self.timeouts = 0


class _Prober(Device):
    def __init__(self, name: str, settings: Probe, world: World) -> None:
        super().__init__(name, world)
        self._settings = settings
        self._targets = {target: _Target() for target in settings.targets}

    def start(self) -> None:
        for name, target in self._targets.items():
            self._ping(name, target)
        self.clock.after(ns(self._settings.period), self.start)

    def _ping(self, name: str, target: _Target) -> None:
        sent_ns, timeout_ns = self.clock.now_ns, ns(self._settings.timeout)

        def time_out() -> None:
            target.timeouts += 1
            target.results.record(self.clock.now_ns, _TIMED_OUT)

        def reply() -> None:
            if self.clock.now_ns - sent_ns >= timeout_ns:
                return
            timer.cancel()
            rtt_ms = (self.clock.now_ns - sent_ns) / 1e6
            if target.last_ms is not None:  # A running mean of the change between replies.
                target.variation_ms += (abs(rtt_ms - target.last_ms) - target.variation_ms) / 4
            target.last_ms = rtt_ms
            target.replies += 1
            target.results.record(self.clock.now_ns, (rtt_ms, target.variation_ms, False))

        timer = self.clock.after(timeout_ns, time_out)
        self.world.hosts[self._settings.host].ping(name, reply)

    def observe(self, times_ns: list[int]) -> Columns:
        columns: Columns = {}
        for name, target in self._targets.items():
            rtt_ms, variation_ms, timed_out = target.results.take(times_ns)
            columns.update(zip(_columns(name), (rtt_ms, variation_ms, timed_out.astype(bool)), strict=True))
        return columns

    def peek(self, time_ns: int) -> list[float]:
        return [value for target in self._targets.values() for value in target.results.at(time_ns)]

    def summary(self) -> dict[str, Any]:
        return {
            name: {"replies": each.replies, "timeouts": each.timeouts} for name, each in self._targets.items()
        }
