"""The network as Python sees it: devices' packets in and out of the compiled path."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from gridtrial.core.clock import Clock
from gridtrial.core.compiled import Table, bind
from gridtrial.core.errors import SimulationError
from gridtrial.core.marks import Mark, Marks
from gridtrial.core.seeds import stream_key
from gridtrial.core.timeline import Entry, Timeline
from gridtrial.network import forwarding
from gridtrial.network.address import STRANGER, Address
from gridtrial.network.building import build_fabric
from gridtrial.network.fabric import (
    DELIVERED,
    DENIED,
    DESTROYED,
    HELD,
    NONE,
    OVERFLOWED,
    PACKET,
    SEEN,
    UNDER_WAY,
    appended,
)
from gridtrial.network.interception import Later, Tap, data_of
from gridtrial.network.routing import Routing
from gridtrial.network.rulebook import Rulebook
from gridtrial.network.settings import MIN_PACKET_BYTES, Network
from gridtrial.network.signals import Signal
from gridtrial.network.streams import COUNTS, Streams

if TYPE_CHECKING:
    from gridtrial.network.host import Host

FIRST_POOL = 1024
MAX_PACKETS_UNDER_WAY = 2**22


class Channel:
    """The packets from one port to another. Each channel has its own random stream."""

    def __init__(self, network: "Simulator", address: Address, origin: str) -> None:
        """They set out from `origin`, whatever source they claim."""
        self.address, self.origin = address, origin
        self.mark: Mark | None = None
        """Of the attack that sends them."""
        ends = network.index[address.source], network.index[address.destination]
        self.header = (network.index[origin], int(network.settings.is_urgent(address)), *ends, *address[2:])
        self.luck = stream_key(network.seed, repr(tuple(address))) >> 1  # Leaves room to count up.


class Simulator:
    def __init__(
        self, settings: Network, clock: Clock, timeline: Timeline, seed: int, marks: Marks | None = None
    ) -> None:
        self.settings, self.clock, self.timeline, self.seed = settings, clock, timeline, seed
        self.index = {name: index for index, name in enumerate([*settings.nodes, STRANGER])}
        self.receivers: dict[str, Callable[[Address, Any], None]] = {}
        self.hosts: dict[str, Host] = {}
        self.marks = marks or Marks()
        self.signals: dict[str, Signal] = {}
        self.fabric, self.lane_names = build_fabric(settings, self.index)
        self._taps: dict[int, dict[str, Tap]] = {}
        self._channels: dict[tuple[Address, str | None], Channel] = {}
        self._under_way: dict[int, tuple[Channel, Any, str | None]] = {}
        self._delivered = self._undelivered = self._held_up = 0
        self._grow_pool()
        self.routing, self.rules, self.streams = Routing(self), Rulebook(self), Streams(self, seed)
        self._run = bind(forwarding.run, self.fabric, 0)
        self._release = bind(forwarding.release, self.fabric, 0, 0, 0)
        self._send = bind(forwarding.send, self.fabric, (0,) * 7, 0, 0, 0)

    def channel(self, address: Address, origin: str | None = None) -> Channel:
        """Packets with an `origin` have a forged source."""
        if (address, origin) not in self._channels:
            if address.destination != STRANGER:
                self.routing.require(origin or address.source, address.destination)
            self._channels[address, origin] = Channel(self, address, origin or address.source)
        return self._channels[address, origin]

    def send(self, channel: Channel, payload: Any, size_bytes: int, note: str | None = None) -> None:
        """A packet with a note is one to tell about: the timeline says if and where it is dropped."""
        if channel.address.destination == STRANGER:  # It has no route.
            self._undelivered += 1
            return
        channel.luck += 1
        size_bytes = max(size_bytes, MIN_PACKET_BYTES)
        slot, fate, place = self._send(
            self.fabric, channel.header, size_bytes, channel.luck, self.clock.now_ns
        )
        if slot == forwarding.OUT_OF_PACKETS:
            self._grow_pool()
            channel.luck -= 1
            self.send(channel, payload, size_bytes, note)
        elif fate == UNDER_WAY:
            self._under_way[slot] = channel, payload, note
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
        elif place in self._taps and fate in (HELD, DELIVERED):
            self._meddle(slot, fate, place, *self._under_way.pop(slot))
        else:
            self._settle(slot, fate, place, *self._under_way.pop(slot))
        return True

    def _meddle(
        self, slot: int, fate: int, place: int, channel: Channel, payload: Any, note: str | None
    ) -> None:
        delay_ns, length = 0, len(data_of(payload))
        for tap in list(self._taps[place].values()):
            payload = None if payload is None else tap(channel.address, payload)
            if isinstance(payload, Later):
                payload, delay_ns = payload.payload, delay_ns + payload.delay_ns
        if payload is None:
            if fate == HELD:
                self._release(self.fabric, slot, NONE, self.clock.now_ns)
            return self._dropped(DESTROYED, place, note)
        if fate == HELD and (growth := len(data_of(payload)) - length):
            sizes = self.fabric.packets["size"]
            sizes[slot] = max(sizes[slot] + growth, MIN_PACKET_BYTES)

        def go_on() -> None:
            self._held_up -= 1
            after = (
                self._release(self.fabric, slot, place, self.clock.now_ns) if fate == HELD else (fate, place)
            )
            self._settle(slot, *after, channel, payload, note)

        self._held_up += 1
        if delay_ns:
            self.clock.after(delay_ns, go_on)
        else:
            go_on()

    def _settle(
        self, slot: int, fate: int, place: int, channel: Channel, payload: Any, note: str | None
    ) -> None:
        if fate == DELIVERED:
            self._delivered += 1
            if channel.mark:
                channel.mark.arrived_in_row = True
            self.receivers[channel.address.destination](channel.address, payload)
        elif fate == UNDER_WAY:
            self._under_way[slot] = channel, payload, note
        else:
            self._dropped(fate, place, note)

    def watch(self, node: str) -> Callable[[], Table]:
        """Returns a function that gives what has reached the node from each source since its last call."""
        row = len(self.fabric.seen)
        self.fabric.nodes["watcher"][self.index[node]] = row
        self.fabric = self.fabric._replace(
            seen=appended(self.fabric.seen, np.zeros((1, len(self.index)), SEEN))
        )

        def take() -> Table:
            seen: Table = self.fabric.seen[row].copy()
            self.fabric.seen[row] = 0
            return seen

        return take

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

    def summary(self) -> dict[str, Any]:
        own = (
            self._delivered + self._undelivered + len(self._under_way) + self._held_up,
            self._delivered,
            self._undelivered,
        )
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
            name = self.lane_names[place]
            why = f"dropped at the full queue {'from' if ' to ' in name else 'of the'} {name}"
        else:
            why = f"lost on the link from {self.lane_names[place]}"
        self.tell("network", "packet_dropped", f"{note} is {why}")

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
