"""The truth about the network: queues, drops, and when attack packets were about."""

from typing import Any

import numpy as np

from gridtrial.core.compiled import Table, bind, kernel
from gridtrial.network.fabric import Fabric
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


@kernel
def _sample(
    fabric: Fabric, time_ns: int, now_ns: int, samples: Table, count: int
) -> tuple[int, int, int, int]:
    """Appends a sample for each place with something to tell, and resets the counters.

    Returns the new count, and the attack packets sent, delivered and dropped so far.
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
    sent = delivered = dropped = 0
    for flow in fabric.flows:
        if flow.hostile:
            sent, delivered, dropped = sent + flow.sent, delivered + flow.delivered, dropped + flow.dropped
    return count, sent, delivered, dropped


class Monitor:
    def __init__(self, network: Simulator) -> None:
        self._network = network
        self._places = np.array(network.lane_names + network.settings.nodes, dtype=object)
        self._samples = np.zeros(2 * len(self._places), SAMPLE)
        self._count = self._delivered = self._ended = 0
        self._sample = bind(_sample, network.fabric, 0, 0, self._samples, 0)

    def sample(self, start_ns: int) -> tuple[bool, bool]:
        """Closes the interval that began at `start_ns`.

        Returns whether attack packets were in the network during it, and whether any reached their target.
        """
        if self._count + len(self._places) > len(self._samples):
            self._samples = np.concatenate([self._samples, self._samples])
        self._count, sent, delivered, dropped = self._sample(
            self._network.fabric, start_ns, self._network.clock.now_ns, self._samples, self._count
        )
        present, reached = sent > self._ended, delivered > self._delivered
        self._delivered, self._ended = delivered, delivered + dropped
        return present, reached

    def take(self) -> dict[str, Any]:
        """The samples since the last call, as columns."""
        samples, self._count = self._samples[: self._count], 0
        columns = {"time_s": samples["time_ns"] / 1e9, "place": self._places[samples["place"]].tolist()}
        return columns | {
            name: samples[name].copy() for name in ("queue_peak", "overflowed", "lost", "denied")
        }
