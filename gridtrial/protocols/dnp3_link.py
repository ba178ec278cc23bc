"""DNP3's link and transport layers: application fragments to and from a byte stream."""

import struct
from collections.abc import Callable
from typing import NamedTuple

from fastcrc import crc16

START = b"\x05\x64"
FROM_MASTER, PRIMARY, UNCONFIRMED_DATA, CONFIRMED_DATA = 0x80, 0x40, 4, 3
REQUEST_STATUS, LINK_STATUS, ACKNOWLEDGE = 9, 11, 0
FINAL, FIRST = 0x80, 0x40
MAX_SEGMENT = 249
MAX_FRAGMENT = 65_536

_HEADER = struct.Struct("<2sBBHH")
_CRC_SIZE = 2
_BLOCK = 16
_COUNTED_HEADER = 5  # The length field counts the control byte and both addresses.


class Fragment(NamedTuple):
    source: int
    destination: int
    data: bytes


def _checked(block: bytes) -> bytes:
    return block + crc16.dnp(block).to_bytes(_CRC_SIZE, "little")


def starts_frame(data: bytes) -> bool:
    return data.startswith(START) and data.startswith(_checked(data[: _HEADER.size]))


def frame_size(start: bytes) -> int:
    """From a frame's first three bytes."""
    size = max(int.from_bytes(start[2:3]) - _COUNTED_HEADER, 0)
    return _HEADER.size + _CRC_SIZE + size + _CRC_SIZE * -(-size // _BLOCK)


def link_reply(source: int, destination: int, function: int) -> bytes:
    """An outstation's answer to a request of the link layer."""
    return _checked(
        _HEADER.pack(
            START,
            _COUNTED_HEADER,
            LINK_STATUS if function == REQUEST_STATUS else ACKNOWLEDGE,
            destination,
            source,
        )
    )


def first_sequence(frame: bytes) -> int:
    """The transport sequence number of a frame."""
    return frame[_HEADER.size + _CRC_SIZE] % 64


class Writer:
    def __init__(self, source: int, from_master: bool, sequence: int = 0) -> None:
        self._source = source
        self._control = PRIMARY | UNCONFIRMED_DATA | (FROM_MASTER if from_master else 0)
        self._sequence = sequence

    def write(self, destination: int, fragment: bytes) -> bytes:
        parts = []
        for at in range(0, len(fragment), MAX_SEGMENT):
            flags = (FIRST if at == 0 else 0) | (FINAL if at + MAX_SEGMENT >= len(fragment) else 0)
            segment = bytes([flags | self._sequence]) + fragment[at : at + MAX_SEGMENT]
            self._sequence = (self._sequence + 1) % 64
            parts.append(
                _HEADER.pack(START, _COUNTED_HEADER + len(segment), self._control, destination, self._source)
            )
            parts += [segment[start : start + _BLOCK] for start in range(0, len(segment), _BLOCK)]
        return b"".join(map(_checked, parts))


class Reader:
    """Takes a stream in pieces of any size. After a bad frame it counts one and looks for the next."""

    def __init__(self, on_request: Callable[[int, int, int], None] = lambda *request: None) -> None:
        """`on_request` gets the source, destination and function of each frame that the link layer
        must answer.
        """
        self.frames = self.bad_frames = 0
        self._on_request = on_request
        self._buffer = bytearray()
        # The next sequence number, and the data.
        self._partial: dict[tuple[int, int], tuple[int, bytes]] = {}

    def feed(self, data: bytes) -> list[Fragment]:
        buffer = self._buffer
        buffer += data
        fragments: list[Fragment] = []
        while (start := buffer.find(START)) >= 0:
            del buffer[:start]
            if len(buffer) < _HEADER.size + _CRC_SIZE:
                return fragments
            header = bytes(buffer[: _HEADER.size])
            _, length, control, destination, source = _HEADER.unpack(header)
            size = length - _COUNTED_HEADER
            if size < 0 or not buffer.startswith(_checked(header)):
                self._skip()
                continue
            first = _HEADER.size + _CRC_SIZE
            end = frame_size(header)
            if len(buffer) < end:
                return fragments
            stride = _BLOCK + _CRC_SIZE
            blocks = [bytes(buffer[at : min(at + stride, end)]) for at in range(first, end, stride)]
            if any(block != _checked(block[:-_CRC_SIZE]) for block in blocks):
                self._skip()
                continue
            del buffer[:end]
            self.frames += 1
            if control & PRIMARY and control & 0x0F != UNCONFIRMED_DATA:
                self._on_request(source, destination, control & 0x0F)
            if size and control & PRIMARY and control & 0x0F in (UNCONFIRMED_DATA, CONFIRMED_DATA):
                fragments += self._join(source, destination, b"".join(block[:-_CRC_SIZE] for block in blocks))
        del buffer[:-1]  # The last byte may begin a frame.
        return fragments

    def _skip(self) -> None:
        self.bad_frames += 1
        del self._buffer[: len(START)]

    def _join(self, source: int, destination: int, segment: bytes) -> list[Fragment]:
        flags, sequence = segment[0], segment[0] % 64
        expected, data = self._partial.pop((source, destination), (None, b""))
        if flags & FIRST:
            data = b""
        elif sequence != expected or len(data) > MAX_FRAGMENT:
            self.bad_frames += 1
            return []
        if flags & FINAL:
            return [Fragment(source, destination, data + segment[1:])]
        self._partial[source, destination] = (sequence + 1) % 64, data + segment[1:]
        return []
