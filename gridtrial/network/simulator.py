"""The network as Python sees it: devices' packets in and out of the compiled path."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gridtrial.core.clock import SECOND_NS, Clock, ns
from gridtrial.core.compiled import bind
from gridtrial.core.errors import SimulationError
from gridtrial.core.marks import Marks
from gridtrial.core.seeds import stream_key
from gridtrial.core.timeline import Entry, Timeline
from gridtrial.network import forwarding
from gridtrial.network.address import Address
from gridtrial.network.fabric import (
    ALARM,
    DELIVERED,
    DENIED,
    DESTROYED,
    FLOW,
    HELD,
    LANE,
    NODE,
    NONE,
    OVERFLOWED,
    PACKET,
    RULE,
    STATUS,
    UNDER_WAY,
    Fabric,
    appended,
)
from gridtrial.network.interception import Tap
from gridtrial.network.rulebook import Rulebook
from gridtrial.network.settings import MIN_PACKET_BYTES, Network
from gridtrial.network.signals import Signal
from gridtrial.network.streams import COUNTS, Streams
from gridtrial.network.topology import build_graph, next_hops

FIRST_POOL = 1024
MAX_PACKETS_UNDER_WAY = 2**22


class Channel:
    """The packets from one port to another. Each channel has its own random stream."""

    def __init__(self, network: "Simulator", address: Address, luck: int) -> None:
        self.address = address
        self.numbers = (network.index[address.source], network.index[address.destination], *address[2:])
        self.luck = luck >> 1  # Leaves room to count up.


class Simulator:
    def __init__(
        self, settings: Network, clock: Clock, timeline: Timeline, seed: int, marks: Marks | None = None
    ) -> None:
        self.settings, self.clock, self.timeline, self.seed = settings, clock, timeline, seed
        self.index = {name: index for index, name in enumerate(settings.nodes)}
        self.lane_ends = [
            ends for link in settings.links.values() for ends in (link.between, link.between[::-1])
        ]
        self.receivers: dict[str, Callable[[Address, Any], None]] = {}
        self.marks = marks or Marks()
        self.signals: dict[str, Signal] = {}
        self.fabric = self._build_fabric()
        self._taps: dict[int, dict[str, Tap]] = {}
        self._graph = build_graph(settings)
        self._routed: set[str] = set()
        self._channels: dict[Address, Channel] = {}
        self._under_way: dict[int, tuple[Address, Any, str | None]] = {}
        self._delivered = self._undelivered = 0
        self._grow_pool()
        self.rules, self.streams = Rulebook(self), Streams(self, seed)
        self._run = bind(forwarding.run, self.fabric, 0)
        self._release = bind(forwarding.release, self.fabric, 0, 0, 0)
        self._send = bind(forwarding.send, self.fabric, (0, 0, 0, 0, 0), 0, 0, 0)

    def channel(self, address: Address) -> Channel:
        if address not in self._channels:
            self.route(address.source, address.destination)
            self._channels[address] = Channel(self, address, stream_key(self.seed, repr(tuple(address))))
        return self._channels[address]

    def send(self, channel: Channel, payload: Any, size_bytes: int, note: str | None = None) -> None:
        """A packet with a note is one to tell about: the timeline says if and where it is dropped."""
        channel.luck += 1
        size_bytes = max(size_bytes, MIN_PACKET_BYTES)
        slot, fate, place = self._send(
            self.fabric, channel.numbers, size_bytes, channel.luck, self.clock.now_ns
        )
        if slot == forwarding.OUT_OF_PACKETS:
            self._grow_pool()
            channel.luck -= 1
            self.send(channel, payload, size_bytes, note)
        elif fate == UNDER_WAY:
            self._under_way[slot] = channel.address, payload, note
        else:
            self._dropped(fate, place, note)

    def deliver_one(self, limit_ns: int) -> bool:
        """Settles the next packet from a device that is due before the limit. False if there is none."""
        slot, fate, place, time_ns = self._run(self.fabric, limit_ns)
        if slot == NONE:
            return False
        self.clock.now_ns = time_ns
        if slot < 0:
            if slot == forwarding.OUT_OF_PACKETS:
                self._grow_pool()
            return True
        address, payload, note = self._under_way.pop(slot)
        if place in self._taps and fate in (HELD, DELIVERED):
            for tap in list(self._taps[place].values()):
                payload = None if payload is None else tap(address, payload)
        if payload is None:
            if fate == HELD:
                self._release(self.fabric, slot, NONE, time_ns)
            fate = DESTROYED
        elif fate == HELD:
            fate, place = self._release(self.fabric, slot, place, time_ns)
        if fate == UNDER_WAY:
            self._under_way[slot] = address, payload, note
        elif fate == DELIVERED:
            self._delivered += 1
            self.receivers[address.destination](address, payload)
        else:
            self._dropped(fate, place, note)
        return True

    def taps_at(self, node: str) -> dict[str, Tap]:
        """By owner."""
        return self._taps.setdefault(self.index[node], {})

    def intercept(self, node: str, owner: str, tap: Tap) -> None:
        self.taps_at(node)[owner] = tap
        self.fabric.nodes["tapped"][self.index[node]] = True

    def stop_intercepting(self, node: str, owner: str) -> None:
        del self.taps_at(node)[owner]
        self.fabric.nodes["tapped"][self.index[node]] = bool(self.taps_at(node))

    def tell(self, source: str, kind: str, detail: str) -> None:
        self.timeline.append(Entry(self.clock.now_ns, source, kind, detail))

    def lane_name(self, lane: int) -> str:
        return " to ".join(self.lane_ends[lane])

    def summary(self) -> dict[str, Any]:
        own = self._delivered + self._undelivered + len(self._under_way), self._delivered, self._undelivered
        packets = {
            key: count + int(self.fabric.flows[key].sum()) for key, count in zip(COUNTS, own, strict=True)
        }
        return {"packets": packets, "streams": self.streams.summary()}

    def _dropped(self, fate: int, place: int, note: str | None) -> None:
        self._undelivered += 1
        if note is None:
            return
        if fate == DENIED:
            why = f"denied by the firewall at {self.settings.nodes[place]}"
        elif fate == DESTROYED:
            why = f"destroyed by the attacker at {self.settings.nodes[place]}"
        elif fate == OVERFLOWED:
            why = f"dropped at the full queue from {self.lane_name(place)}"
        else:
            why = f"lost on the link from {self.lane_name(place)}"
        self.tell("network", "packet_dropped", f"{note} is {why}")

    def _build_fabric(self) -> Fabric:
        lanes = np.zeros(len(self.lane_ends), LANE)
        links = [link for link in self.settings.links.values() for _direction in range(2)]
        for lane, link, (_, end) in zip(lanes, links, self.lane_ends, strict=True):
            lane["ns_per_byte"], lane["capacity"] = 8 * SECOND_NS / link.bandwidth, link.queue
            lane["delay_ns"], lane["jitter_ns"], lane["loss"] = ns(link.delay), ns(link.jitter), link.loss
            lane["to_node"], lane["head"] = self.index[end], NONE
        size = len(self.index)
        return Fabric(
            status=np.array([(0, NONE)], STATUS),
            alarms=np.zeros(len(lanes), ALARM),
            packets=np.zeros(0, PACKET),
            lanes=lanes,
            nodes=np.zeros(size, NODE),
            routes=np.full((size, size), NONE, np.uint32),
            rules=np.zeros(0, RULE),
            rule_hosts=np.zeros((0, 2, size), bool),
            flows=np.zeros(0, FLOW),
        )

    def route(self, source: str, destination: str) -> None:
        """Routes are worked out on first use, and the kernel relies on this check."""
        routes = self.fabric.routes[:, self.index[destination]]
        if destination not in self._routed:
            self._routed.add(destination)
            hops = next_hops(self._graph, destination)
            for lane, (start, end) in enumerate(self.lane_ends):
                if hops.get(start) == end:
                    routes[self.index[start]] = lane
        if routes[self.index[source]] == NONE:
            raise SimulationError(f"no route leads from {source} to {destination}")

    def _grow_pool(self) -> None:
        size = len(self.fabric.packets)
        if size >= MAX_PACKETS_UNDER_WAY:
            raise SimulationError(
                f"{size} packets are under way, which is the limit: shorten queues or delays"
            )
        more = np.zeros(size or FIRST_POOL, PACKET)
        more["next"] = [*range(size + 1, size + len(more)), NONE]
        self.fabric.status["free"] = size
        self.fabric = self.fabric._replace(packets=appended(self.fabric.packets, more))
