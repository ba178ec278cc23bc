"""TCP for control traffic: the handshake, ordered delivery, and the retransmission timer of RFC 6298.

Control messages are small, so there is no congestion control, fast retransmit or delayed
acknowledgement. The window is fixed, and a connection ends with a reset.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from gridtrial.core.clock import Timer, ns
from gridtrial.network.address import Address
from gridtrial.network.simulator import Simulator

SYN, RST, ACK = 0x02, 0x04, 0x10
OVERHEAD_BYTES = 18 + 20 + 20  # Ethernet with its checksum, IPv4 and TCP
MAX_SEGMENT_BYTES = 1460
WINDOW_SEGMENTS = 10
RTO_AFTER_LOST_SYN_NS = ns(3)


class Segment(NamedTuple):
    flags: int
    sequence: int
    acknowledged: int
    data: bytes = b""


@dataclass
class _Outgoing:
    sequence: int
    data: bytes
    """Empty for the SYN."""
    note: str | None
    sent_ns: int = 0
    tries: int = 0


def send_reset(network: Simulator, address: Address) -> None:
    network.send(network.channel(address), Segment(RST, 0, 0), OVERHEAD_BYTES)


class Connection:
    def __init__(self, network: Simulator, address: Address, release: Callable[[], object]) -> None:
        self.on_data: Callable[[bytes], None] = lambda data: None
        self.established = False
        self.closed = False
        self._network, self._clock, self._settings = network, network.clock, network.settings.tcp
        self._channel = network.channel(address)
        self._release = release
        self._next_sequence = 1  # The SYN is number 0.
        self._unsent: deque[_Outgoing] = deque()
        self._unacknowledged: deque[_Outgoing] = deque()
        self._expected = 0
        self._owes_acknowledgement = False
        self._early: dict[int, bytes] = {}
        self._timer: Timer | None = None
        self._rto_ns = ns(self._settings.initial_rto)
        self._smoothed_ns: float | None = None
        self._variation_ns = 0.0

    @property
    def backlog(self) -> int:
        """The segments that the other end has not acknowledged."""
        return len(self._unsent) + len(self._unacknowledged)

    def open(self, note: str | None = None) -> None:
        self._launch(_Outgoing(0, b"", note))

    def send(self, data: bytes, note: str | None = None) -> None:
        """Data waits for the handshake. With a note, the timeline follows its tries."""
        for at in range(0, len(data), MAX_SEGMENT_BYTES):
            piece = data[at : at + MAX_SEGMENT_BYTES]
            self._unsent.append(_Outgoing(self._next_sequence, piece, note))
            self._next_sequence += len(piece)
        self._fill_window()

    def abort(self) -> None:
        if not self.closed:
            send_reset(self._network, self._channel.address)
            self._close()

    def receive(self, segment: Segment) -> None:
        if segment.flags & RST:
            return self._close()
        if segment.flags & SYN:
            first, self._expected = self._expected == 0, max(self._expected, 1)
            if segment.flags == SYN:
                if first:
                    self.open()
                elif not self.established:
                    self._transmit(self._unacknowledged[0])
                return None
            self._acknowledge()
        self._take_acknowledgement(segment.acknowledged)
        if segment.data:
            self._take_data(segment)

    def _take_acknowledgement(self, number: int) -> None:
        done = []
        while self._unacknowledged and self._unacknowledged[0].sequence < number:
            done.append(self._unacknowledged.popleft())
        if not done:
            return
        # Karn's rule: the answer to a repeated segment could be to any of its copies.
        if all(outgoing.tries == 1 for outgoing in done):
            self._measure(self._clock.now_ns - done[-1].sent_ns)
        elif not self.established:
            self._rto_ns = RTO_AFTER_LOST_SYN_NS
        self.established = True
        self._restart_timer()
        self._fill_window()

    def _take_data(self, segment: Segment) -> None:
        if segment.sequence >= self._expected:
            self._early[segment.sequence] = segment.data
        ready = b""
        while piece := self._early.pop(self._expected, b""):
            ready += piece
            self._expected += len(piece)
        self._owes_acknowledgement = True
        if ready:
            self.on_data(ready)
        if self._owes_acknowledgement and not self.closed:  # An answer would have carried it.
            self._acknowledge()

    def _measure(self, round_trip_ns: int) -> None:
        if self._smoothed_ns is None:
            self._smoothed_ns, self._variation_ns = round_trip_ns, round_trip_ns / 2
        else:
            self._variation_ns += (abs(self._smoothed_ns - round_trip_ns) - self._variation_ns) / 4
            self._smoothed_ns += (round_trip_ns - self._smoothed_ns) / 8
        rto_ns = max(round(self._smoothed_ns + 4 * self._variation_ns), ns(self._settings.min_rto))
        self._rto_ns = min(rto_ns, ns(self._settings.max_rto))

    def _fill_window(self) -> None:
        while (
            self.established
            and not self.closed
            and self._unsent
            and len(self._unacknowledged) < WINDOW_SEGMENTS
        ):
            self._launch(self._unsent.popleft())

    def _launch(self, outgoing: _Outgoing) -> None:
        self._unacknowledged.append(outgoing)
        if len(self._unacknowledged) == 1:
            self._restart_timer()
        self._transmit(outgoing)

    def _transmit(self, outgoing: _Outgoing) -> None:
        outgoing.sent_ns = self._clock.now_ns
        outgoing.tries += 1
        self._owes_acknowledgement = False
        flags = (ACK if self._expected else 0) | (0 if outgoing.data else SYN)
        segment = Segment(flags, outgoing.sequence, self._expected, outgoing.data)
        self._network.send(self._channel, segment, OVERHEAD_BYTES + len(outgoing.data), outgoing.note)

    def _acknowledge(self) -> None:
        sequence = self._unsent[0].sequence if self._unsent else self._next_sequence
        self._network.send(self._channel, Segment(ACK, sequence, self._expected), OVERHEAD_BYTES)

    def _restart_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self._clock.after(self._rto_ns, self._time_out) if self._unacknowledged else None

    def _time_out(self) -> None:
        oldest = self._unacknowledged[0]
        if oldest.tries > self._settings.retries:
            return self.abort()
        if oldest.note:
            detail = (
                f"TCP sends {oldest.note} again after {self._rto_ns / 1e6:.0f} ms (try {oldest.tries + 1})"
            )
            self._network.tell(self._channel.address.source, "retransmitted", detail)
        self._rto_ns = min(2 * self._rto_ns, ns(self._settings.max_rto))
        self._restart_timer()
        self._transmit(oldest)

    def _close(self) -> None:
        self.closed = True
        self._unacknowledged.clear()
        self._restart_timer()
        self._release()
