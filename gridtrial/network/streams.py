"""Floods and background traffic: flows that the compiled path makes and absorbs by itself."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gridtrial.core.clock import SECOND_NS
from gridtrial.core.compiled import bind
from gridtrial.core.seeds import stream_key
from gridtrial.network import forwarding
from gridtrial.network.fabric import ALARM, FLOW, appended
from gridtrial.network.settings import Stream

if TYPE_CHECKING:
    from gridtrial.network.simulator import Simulator

COUNTS = ("sent", "delivered", "dropped")


class Streams:
    def __init__(self, network: "Simulator", seed: int) -> None:
        self._network, self._seed = network, seed
        self._flows: list[tuple[str, str]] = []  # The owner and the target of each.
        self._start_flow = bind(forwarding.start_flow, network.fabric, 0, 0)

    def start(self, owner: str, source: str, stream: Stream, hostile: bool) -> None:
        network, per_second = self._network, stream.rate.packets_per_second(stream.size)
        for target in stream.targets if per_second else []:
            network.route(source, target)
            flow = np.zeros(1, FLOW)
            flow["source"], flow["destination"] = network.index[source], network.index[target]
            flow["port"], flow["size"], flow["gap_ns"] = stream.port, stream.size, SECOND_NS / per_second
            flow["poisson"], flow["hostile"] = stream.arrivals == "poisson", hostile
            flow["luck"] = stream_key(self._seed, f"{owner}/{target}")
            alarms = appended(network.fabric.alarms, np.zeros(1, ALARM))
            network.fabric = network.fabric._replace(
                flows=appended(network.fabric.flows, flow), alarms=alarms
            )
            self._start_flow(network.fabric, len(self._flows), network.clock.now_ns)
            self._flows.append((owner, target))

    def stop(self, owner: str) -> None:
        for flow, (name, _) in zip(self._network.fabric.flows, self._flows, strict=True):
            flow["active"] &= name != owner

    def summary(self) -> dict[str, dict[str, Any]]:
        streams: dict[str, dict[str, Any]] = {}
        for flow, (owner, target) in zip(self._network.fabric.flows, self._flows, strict=True):
            delay_s = (
                float(flow["total_delay_ns"] / SECOND_NS / flow["delivered"]) if flow["delivered"] else None
            )
            streams.setdefault(owner, {})[target] = {key: int(flow[key]) for key in COUNTS} | {
                "mean_delay_s": delay_s
            }
        return streams
