"""The truth about the network: queues, drops, and when attack packets were about."""

from typing import Any

import numpy as np

from gridtrial.core.compiled import Table, bind, kernel
from gridtrial.core.marks import ACTS, ARRIVES
from gridtrial.network.fabric import NONE, Fabric
from gridtrial.network.forwarding import count_waiting
from gridtrial.network.simulator import Simulator

# Places are the lanes, then the nodes.
SAMPLE = np.dtype(
    [
        ("time_ns", "i8"),
        ("place", "i8"),
        ("queue_peak", "i8"),
        ("overflowed", "i8"),
        ("lost", "i8"),
        ("denied", "i8"),
    ]
)
FLOOD = np.dtype([("attack", "i8"), ("reached", "?")])


@kernel
def _sample(
    fabric: Fabric, time_ns: int, now_ns: int, samples: Table, count: int, floods: Table
) -> tuple[int, int]:
    """Appends a sample for each place with something to tell, and resets the counters.

    Returns the new count, and how many `floods` have had packets in the network since the last call.
    """
    for place in range(len(fabric.lanes) + len(fabric.nodes)):
        sample = samples[count]
        sample.time_ns, sample.place = time_ns, place
        sample.queue_peak = sample.overflowed = sample.lost = sample.denied = 0
        if place < len(fabric.lanes):
            lane = fabric.lanes[place]
            sample.queue_peak, sample.overflowed, sample.lost = lane.peak, lane.overflowed, lane.lost
            lane.peak, lane.overflowed, lane.lost = count_waiting(fabric, lane, now_ns), 0, 0
        else:
            node = fabric.nodes[place - len(fabric.lanes)]
            sample.denied, node.denied = node.denied, 0
        count += sample.queue_peak + sample.overflowed + sample.lost + sample.denied > 0
    present = 0
    for flow in fabric.flows:  # Those of one flood stand together.
        if flow.attack != NONE and flow.sent > flow.ended_before:
            if present == 0 or floods[present - 1].attack != flow.attack:
                floods[present].attack = flow.attack
                floods[present].reached = False
                present += 1
            floods[present - 1].reached |= flow.delivered > flow.delivered_before
            flow.delivered_before = flow.delivered
            flow.ended_before = flow.delivered + flow.dropped
    return count, present


class Monitor:
    def __init__(self, network: Simulator) -> None:
        self._network = network
        self._places = np.array(network.lane_names + network.settings.nodes, dtype=object)
        self._samples = np.zeros(2 * len(self._places), SAMPLE)
        self._count = 0
        self._floods = np.zeros(0, FLOOD)
        self._sample = bind(_sample, network.fabric, 0, 0, self._samples, 0, self._floods)

    def sample(self, start_ns: int) -> None:
        """Closes the row that began at `start_ns`, and marks the floods that had packets in the network."""
        network = self._network
        if self._count + len(self._places) > len(self._samples):
            self._samples = np.concatenate([self._samples, self._samples])
        if len(self._floods) < len(network.fabric.flows):
            self._floods = np.zeros(len(network.fabric.flows), FLOOD)
        self._count, present = self._sample(
            network.fabric, start_ns, network.clock.now_ns, self._samples, self._count, self._floods
        )
        if present:
            for number, reached in self._floods[:present].tolist():
                effects = ACTS | ARRIVES if reached else ACTS
                network.marks.show(network.marks.all[number], start_ns, start_ns + 1, effects)

    def take(self) -> dict[str, Any]:
        """The samples since the last call, as columns."""
        samples, self._count = self._samples[: self._count], 0
        columns = {"time_s": samples["time_ns"] / 1e9, "place": self._places[samples["place"]].tolist()}
        return columns | {
            name: samples[name].copy() for name in ("queue_peak", "overflowed", "lost", "denied")
        }
