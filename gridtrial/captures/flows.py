"""Finds what each flow of a capture carries, and hands its frames on."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from gridtrial.captures import messages
from gridtrial.captures.packets import Payload
from gridtrial.captures.phasors import Phasors
from gridtrial.captures.reassembly import Reassembler
from gridtrial.protocols import c37118, dnp3, dnp3_link, modbus
from gridtrial.protocols.framing import FrameError

MAX_FLOWS = 20_000  # Beyond them the oldest is closed, and starts afresh if it goes on.
_READERS: dict[int, Any] = {
    c37118.TCP_PORT: c37118.Reader, c37118.UDP_PORT: c37118.Reader, dnp3.PORT: dnp3_link.Reader,
    modbus.PORT: modbus.Reader,
}  # fmt: skip


class _Flow:
    def __init__(self, key: bytes, reader: Any, is_tcp: bool) -> None:
        self.key, self.sender, self.reader = key, key[: len(key) // 2 - 2], reader
        self.order, self.last_ns = Reassembler() if is_tcp else None, 0


class Flows:
    def __init__(
        self, phasors: Phasors, on_message: Callable[[tuple[Any, ...]], None], counts: Counter[str]
    ) -> None:
        self._phasors, self._on_message, self._counts = phasors, on_message, counts
        self._flows: dict[tuple[bytes, bool], _Flow] = {}

    def read(self, payloads: Iterable[Payload]) -> None:
        flows = self._flows
        for time_ns, key, sequence, flags, data in payloads:
            if not (
                flow := flows.get((key, sequence is not None)) or self._open(key, data, sequence is not None)
            ):
                continue
            if flow.order is None or sequence is None:
                self._take(flow, time_ns, data)
            else:
                for piece in flow.order.feed(time_ns, sequence, flags, data):
                    self._take(flow, *piece)

    def close(self) -> None:
        while self._flows:
            self._close_oldest()

    def _open(self, key: bytes, data: bytes, is_tcp: bool) -> _Flow | None:
        """On a port that is not the usual one, the first bytes tell."""
        ports = int.from_bytes(key[-4:-2]), int.from_bytes(key[-2:])
        reader = (
            c37118.Reader
            if c37118.could_start(data)
            else dnp3_link.Reader
            if dnp3_link.starts_frame(data)
            else None
        )
        reader = (
            _READERS.get(min(ports), _READERS.get(max(ports), reader)) if is_tcp or reader is None else reader
        )
        if reader is None:
            return None
        if len(self._flows) == MAX_FLOWS:
            self._close_oldest()
        return self._flows.setdefault((key, is_tcp), _Flow(key, reader(), is_tcp))

    def _take(self, flow: _Flow, time_ns: int, data: bytes) -> None:
        reader, flow.last_ns = flow.reader, time_ns
        if type(reader) is c37118.Reader:
            for frame in reader.feed(data, whole=flow.order is None):
                self._phasors.add(time_ns, flow.sender, frame)
            return
        for each in reader.feed(data):
            ends = messages.ends_of(flow.key)
            try:
                row = (
                    messages.modbus_row(each, ends[3] == modbus.PORT)
                    if type(reader) is modbus.Reader
                    else messages.dnp3_row(each)
                )
            except FrameError:
                self._counts["bad_frames"] += 1
                continue
            self._counts[f"{row[0]}_messages"] += 1
            self._on_message((time_ns, *ends, *row))

    def _close_oldest(self) -> None:
        flow = self._flows.pop(next(iter(self._flows)))
        for piece in flow.order.drain() if flow.order else ():
            self._take(flow, *piece)
        if type(flow.reader) is c37118.Reader:  # A damaged size may be holding back the frames behind it.
            for frame in flow.reader.feed(b"", whole=True):
                self._phasors.add(flow.last_ns, flow.sender, frame)
        self._counts["bad_frames"] += flow.reader.bad_frames
        self._counts["dnp3_frames"] += getattr(flow.reader, "frames", 0)
        self._counts["tcp_gaps"] += flow.order.gaps if flow.order else 0
