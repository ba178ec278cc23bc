"""Shows a capture the packets that pass its taps, and later their fates."""

from typing import TYPE_CHECKING, Any, Protocol

from gridtrial.core.marks import Mark
from gridtrial.network.address import Address
from gridtrial.network.channel import Channel
from gridtrial.network.fabric import DELIVERED, DENIED, DESTROYED, LOST, OVERFLOWED
from gridtrial.network.settings import Capture

if TYPE_CHECKING:
    from gridtrial.network.simulator import Simulator

FATES = {
    DELIVERED: "delivered",
    OVERFLOWED: "overflowed",
    LOST: "lost",
    DENIED: "denied",
    DESTROYED: "destroyed",
}


class Sink(Protocol):
    settings: Capture

    def see(
        self,
        time_ns: int,
        tap: str,
        address: Address,
        origin: str,
        payload: Any,
        cause: Mark | None,
        stands_for: int,
    ) -> list[Any]: ...

    def end(self, row: list[Any], fate: str, place: str) -> None: ...


class Trail:
    """What a capture knows of one packet on its way."""

    __slots__ = ("cause", "rows")

    def __init__(self, cause: Mark | None) -> None:
        self.cause = cause
        self.rows: list[list[Any]] = []


class Sniffer:
    def __init__(self, network: "Simulator", sink: Sink) -> None:
        self.sample_per_s = sink.settings.flood_sample.per_second
        self._network, self._sink, self._nodes = network, sink, network.settings.nodes
        self._taps = {network.index[node] for node in sink.settings.at or ()}
        for node in sink.settings.at or ():
            network.hold_at(node)

    def passes(self, node: int, channel: Channel, payload: Any, trail: Trail) -> None:
        """The packet sets out from this node, or arrives at it."""
        if node in self._taps:
            self._see(self._nodes[node], channel, payload, trail)

    def ends(self, fate: int, place: int, channel: Channel, payload: Any, trail: Trail) -> None:
        where = self._network.lane_names[place] if fate in (OVERFLOWED, LOST) else self._nodes[place]
        if not self._taps:
            self._see(where, channel, payload, trail)
        for row in trail.rows:
            self._sink.end(row, FATES[fate], where)

    def _see(self, tap: str, channel: Channel, payload: Any, trail: Trail) -> None:
        now_ns = self._network.clock.now_ns
        trail.rows.append(
            self._sink.see(
                now_ns, tap, channel.address, channel.origin, payload, trail.cause, channel.stands_for
            )
        )
