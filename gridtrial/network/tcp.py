"""TCP: the handshake, ordered delivery, the timer of RFC 6298, and NewReno's congestion control.

That is slow start, congestion avoidance, fast retransmit and fast recovery (RFC 5681), with the partial
acknowledgements of RFC 6582. Every segment is acknowledged at once, and a connection ends with a reset.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from gridtrial.core.clock import Timer, ns
from gridtrial.network.address import Address
from gridtrial.network.congestion import MAX_SEGMENT_BYTES, CongestionWindow
from gridtrial.network.simulator import Simulator

SYN, RST, ACK = 0x02, 0x04, 0x10
OVERHEAD_BYTES = 18 + 20 + 20  # Ethernet with its checksum, IPv4 and TCP
RTO_AFTER_LOST_SYN_NS = ns(3)


class Segment(NamedTuple):
    flags: int
    sequence: int
    acknowledged: int
    data: bytes = b""


@dataclass(slots=True)
class _Outgoing:
    sequence: int
    end: int
    """The number that acknowledges it."""
    data: bytes
    """Empty for the SYN."""
    note: str | None
    sent_ns: int = 0
    tries: int = 0


def send_reset(network: Simulator, address: Address) -> None:
    network.send(network.channel(address), Segment(RST, 0, 0), OVERHEAD_BYTES)


def _merge_first(queue: deque[_Outgoing]) -> None:
    """Small writes that have piled up share a segment. One that the timeline follows keeps its own."""
    first = queue.popleft()
    while queue and first.data and not first.note and not queue[0].note:
        if queue[0].end - first.sequence > MAX_SEGMENT_BYTES:
            break
        following = queue.popleft()
        first.data += following.data
        first.end = following.end
    queue.appendleft(first)


class Connection:
    def __init__(self, network: Simulator, address: Address, release: Callable[[], object]) -> None:
        self.on_data: Callable[[bytes], None] = lambda data: None
        self.established = False
        self.closed = False
        self._network, self._clock, self._settings = network, network.clock, network.settings.tcp
        self._channel = network.channel(address)
        self._release = release

        self._waiting: deque[_Outgoing] = deque()  # Not yet sent, or given up as lost at a timeout.
        self._in_flight: deque[_Outgoing] = deque()
        self._acknowledged = 0
        self._highest_sent = 0
        self._next_sequence = 1  # The SYN is number 0.
        self._last_sent_ns = 0
        self._window = CongestionWindow()

        self._expected = 0
        self._owes_acknowledgement = False
        self._early: dict[int, bytes] = {}

        self._timer: Timer | None = None
        self._timeouts = 0  # In a row.
        self._rto_ns = ns(self._settings.initial_rto)
        self._least_margin_ns = ns(self._settings.min_rto)
        self._max_rto_ns = ns(self._settings.max_rto)
        self._smoothed_ns: float | None = None
        self._variation_ns = 0.0

    @property
    def backlog(self) -> int:
        """The segments that the other end has not acknowledged."""
        return len(self._waiting) + len(self._in_flight)

    def open(self, note: str | None = None) -> None:
        self._launch(_Outgoing(0, 1, b"", note))

    def send(self, data: bytes, note: str | None = None) -> None:
        """Data waits for the handshake. With a note, the timeline follows its tries."""
        if not self._in_flight and self._clock.now_ns - self._last_sent_ns > self._rto_ns:
            self._window.restart_after_idle()
        for at in range(0, len(data), MAX_SEGMENT_BYTES):
            piece = data[at : at + MAX_SEGMENT_BYTES]
            start = self._next_sequence
            self._next_sequence += len(piece)
            self._waiting.append(_Outgoing(start, self._next_sequence, piece, note))
        self._fill_window()

    def abort(self) -> None:
        if not self.closed:
            send_reset(self._network, self._channel.address)
            self._close()

    def receive(self, segment: Segment) -> None:
        flags, _, acknowledged, data = segment
        if flags & RST:
            return self._close()
        if flags & SYN:
            first, self._expected = self._expected == 0, max(self._expected, 1)
            if flags == SYN:
                if first:
                    self.open()
                elif not self.established:
                    self._transmit(self._in_flight[0])
                return None
            self._acknowledge()
        if self._acknowledged < acknowledged <= self._highest_sent:
            self._take_acknowledgement(acknowledged)
        elif acknowledged == self._acknowledged and flags == ACK and not data and self._in_flight:
            self._take_duplicate()
        if data:
            self._take_data(segment)

    def _take_acknowledgement(self, number: int) -> None:
        new_bytes = number - self._acknowledged
        self._acknowledged = number
        sent_ns = self._forget_acknowledged()
        if sent_ns is not None:
            self._measure(self._clock.now_ns - sent_ns)
        if not self.established:
            self.established = True
            if sent_ns is None:
                self._rto_ns = RTO_AFTER_LOST_SYN_NS
                self._window.size = MAX_SEGMENT_BYTES
        elif self._window.on_new_acknowledgement(number, new_bytes, self._highest_sent - number):
            self._retransmit_fast()
        self._timeouts = 0
        self._restart_timer()
        if self._waiting:
            self._fill_window()

    def _forget_acknowledged(self) -> int | None:
        """Returns when the last of it was sent, if that gives a round trip.

        By Karn's rule it does not if any was sent twice, since the answer could be to either copy.
        """
        sent_ns = None
        repeated = False
        while (queue := self._in_flight or self._waiting) and queue[0].sequence < self._acknowledged:
            oldest = queue[0]
            sent_ns = oldest.sent_ns
            if oldest.tries > 1:
                repeated = True
            if oldest.end <= self._acknowledged:
                queue.popleft()
            else:  # The answer to a smaller segment, from before it was merged.
                oldest.data = oldest.data[self._acknowledged - oldest.sequence :]
                oldest.sequence = self._acknowledged
        return None if repeated else sent_ns

    def _take_duplicate(self) -> None:
        if self._window.on_duplicate(self._acknowledged, self._highest_sent):
            self._retransmit_fast()
        self._fill_window()

    def _retransmit_fast(self) -> None:
        _merge_first(self._in_flight)
        self._tell_of_retransmission("at once, since later data has arrived")
        self._transmit(self._in_flight[0])

    def _take_data(self, segment: Segment) -> None:
        if segment.sequence == self._expected and not self._early:
            ready = segment.data
        else:
            ready = self._reassemble(segment)
        self._expected += len(ready)
        self._owes_acknowledgement = True
        if ready:
            self.on_data(ready)
        if self._owes_acknowledgement and not self.closed:  # An answer would have carried it.
            self._acknowledge()

    def _reassemble(self, segment: Segment) -> bytes:
        """The bytes that now follow without a gap. A merged segment can overlap others."""
        if len(segment.data) >= len(self._early.get(segment.sequence, b"")):
            self._early[segment.sequence] = segment.data
        ready = b""
        for sequence in sorted(self._early):
            known = self._expected + len(ready) - sequence
            if known < 0:
                break
            ready += self._early.pop(sequence)[known:]
        return ready

    def _measure(self, round_trip_ns: int) -> None:
        if self._smoothed_ns is None:
            self._smoothed_ns, self._variation_ns = round_trip_ns, round_trip_ns / 2
        else:
            self._variation_ns += (abs(self._smoothed_ns - round_trip_ns) - self._variation_ns) / 4
            self._smoothed_ns += (round_trip_ns - self._smoothed_ns) / 8
        # As in Linux, the floor is under the margin, so a steady long path does not time out at any jitter.
        margin_ns = max(4 * self._variation_ns, self._least_margin_ns)
        self._rto_ns = min(round(self._smoothed_ns + margin_ns), self._max_rto_ns)

    def _fill_window(self) -> None:
        waiting = self._waiting
        while waiting and self.established and not self.closed:
            if len(waiting) > 1:
                _merge_first(waiting)
            if not self._window.allows(waiting[0].end - self._acknowledged):
                return
            self._launch(waiting.popleft())

    def _launch(self, outgoing: _Outgoing) -> None:
        self._in_flight.append(outgoing)
        if self._timer is None:
            self._timer = self._clock.after(self._rto_ns, self._time_out)
        self._transmit(outgoing)

    def _transmit(self, outgoing: _Outgoing) -> None:
        outgoing.sent_ns = self._last_sent_ns = self._clock.now_ns
        outgoing.tries += 1
        if outgoing.end > self._highest_sent:
            self._highest_sent = outgoing.end
        self._owes_acknowledgement = False
        flags = (ACK if self._expected else 0) | (0 if outgoing.data else SYN)
        segment = Segment(flags, outgoing.sequence, self._expected, outgoing.data)
        self._network.send(self._channel, segment, OVERHEAD_BYTES + len(outgoing.data), outgoing.note)

    def _acknowledge(self) -> None:
        self._network.send(self._channel, Segment(ACK, self._highest_sent, self._expected), OVERHEAD_BYTES)

    def _restart_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self._clock.after(self._rto_ns, self._time_out) if self._in_flight else None

    def _time_out(self) -> None:
        if self._timeouts >= self._settings.retries:
            return self.abort()
        self._tell_of_retransmission(f"after {self._rto_ns / 1e6:.0f} ms")
        if self.established:
            self._window.on_timeout(self._acknowledged, self._highest_sent, first=not self._timeouts)
        self._timeouts += 1
        self._rto_ns = min(2 * self._rto_ns, self._max_rto_ns)
        self._timer = None
        # All that is in flight counts as lost, and follows the oldest as the window opens again.
        self._waiting.extendleft(reversed(self._in_flight))
        self._in_flight.clear()
        _merge_first(self._waiting)
        self._launch(self._waiting.popleft())

    def _tell_of_retransmission(self, when: str) -> None:
        oldest = self._in_flight[0]
        if oldest.note:
            detail = f"TCP sends {oldest.note} again {when} (try {oldest.tries + 1})"
            self._network.tell(self._channel.address.source, "retransmitted", detail)

    def _close(self) -> None:
        self.closed = True
        self._in_flight.clear()
        self._restart_timer()
        self._release()
