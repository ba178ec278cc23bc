"""Capture files: pcapng out, and pcap or pcapng in."""

import struct
from collections.abc import Iterator, Mapping
from typing import BinaryIO

from gridtrial.protocols.framing import FrameError

ETHERNET = 1
SECTION, INTERFACE, OLD_PACKET, SIMPLE_PACKET, NAMES, PACKET = 0x0A0D0D0A, 1, 2, 3, 4, 6
BYTE_ORDER, NAME_OPTION, RESOLUTION_OPTION, OFFSET_OPTION = 0x1A2B3C4D, 2, 9, 14
MAX_RECORD_BYTES, CHUNK_BYTES = 16_000_000, 1_000_000
# By its first four bytes: the byte order, and the nanoseconds in a tick.
_PCAP = {
    b"\xd4\xc3\xb2\xa1": ("<", 1000), b"\xa1\xb2\xc3\xd4": (">", 1000),
    b"\x4d\x3c\xb2\xa1": ("<", 1), b"\xa1\xb2\x3c\x4d": (">", 1),
}  # fmt: skip
_PACKET = struct.Struct("<7I")

Captured = tuple[int, int, bytes]  # The time in ns since 1970, the link type, and the frame.


class CutShort(FrameError):
    """The file ends, or is damaged, after the packets that have been read."""


def _block(kind: int, body: bytes) -> bytes:
    return struct.pack("<II", kind, len(body) + 12) + body + struct.pack("<I", len(body) + 12)


def _option(code: int, value: bytes) -> bytes:
    return struct.pack("<HH", code, len(value)) + value + bytes(-len(value) % 4)


def file_head(interfaces: list[str], names: Mapping[str, str]) -> bytes:
    """`names` has the host for each IPv4 address. Times are in nanoseconds."""
    options = [
        _option(NAME_OPTION, name.encode()) + _option(RESOLUTION_OPTION, b"\x09") + _option(0, b"")
        for name in interfaces
    ]
    records = [
        _option(1, bytes(map(int, ip.split("."))) + name.encode() + b"\0") for ip, name in names.items()
    ]
    blocks = [_block(INTERFACE, struct.pack("<HxxI", ETHERNET, 0) + each) for each in options]
    return b"".join(
        [
            _block(SECTION, struct.pack("<IHHq", BYTE_ORDER, 1, 0, -1)),
            *blocks,
            _block(NAMES, b"".join(records) + bytes(4)),
        ]
    )


def packet_block(interface: int, time_ns: int, frame: bytes) -> bytes:
    size = len(frame)
    total = 32 + size + -size % 4
    head = _PACKET.pack(PACKET, total, interface, time_ns >> 32, time_ns & 0xFFFFFFFF, size, size)
    return head + frame + bytes(-size % 4) + head[4:8]


def read_packets(file: BinaryIO) -> Iterator[Captured]:
    start = file.read(24)
    if len(start) == 24 and start[:4] in _PCAP:
        return _read_pcap(file, start)
    if len(start) == 24 and int.from_bytes(start[:4]) == SECTION:
        return _read_pcapng(file, start)
    raise FrameError("it is neither pcap nor pcapng")


def _read_pcap(file: BinaryIO, start: bytes) -> Iterator[Captured]:
    order, tick_ns = _PCAP[start[:4]]
    link, unpack, data = (
        struct.unpack_from(f"{order}I", start, 20)[0] & 0xFFFF,
        struct.Struct(f"{order}III").unpack_from,
        b"",
    )
    while more := file.read(CHUNK_BYTES):
        data, at = data + more, 0
        while at + 16 <= len(data):
            second, ticks, size = unpack(data, at)
            if size > MAX_RECORD_BYTES:
                raise CutShort("a packet's length is damaged")
            if (end := at + 16 + size) > len(data):
                break
            yield second * 1_000_000_000 + ticks * tick_ns, link, data[at + 16 : end]
            at = end
        data = data[at:]
    if data:
        raise CutShort("it ends in the middle of a packet")


def _read_pcapng(file: BinaryIO, data: bytes) -> Iterator[Captured]:
    order, time_ns = "<", 0
    head, packet = struct.Struct("<II").unpack_from, struct.Struct("<8xIIII").unpack_from
    interfaces: list[tuple[int, int, int]] = []
    while more := file.read(CHUNK_BYTES):
        data, at = data + more, 0
        while at + 12 <= len(data):
            kind, size = head(data, at)
            if kind == SECTION:
                order, interfaces = ">" if data[at + 8] == BYTE_ORDER >> 24 else "<", []
                head, packet = (struct.Struct(order + each).unpack_from for each in ("II", "8xIIII"))
                size = head(data, at)[1]
            if not 12 <= size <= MAX_RECORD_BYTES:
                raise CutShort("a block's length is damaged")
            if at + size > len(data):
                break
            try:
                if kind in (PACKET, OLD_PACKET):
                    number, high, low, length = packet(data, at)
                    link, ticks_per_s, offset_ns = interfaces[
                        number if kind == PACKET else struct.unpack_from(f"{order}H", data, at + 8)[0]
                    ]
                    time_ns = (high << 32 | low) * 1_000_000_000 // ticks_per_s + offset_ns
                    yield time_ns, link, data[at + 28 : at + min(28 + length, size)]
                elif kind == SIMPLE_PACKET:  # It has no time of its own.
                    yield time_ns, interfaces[0][0], data[at + 12 : at + size - 4]
                elif kind == INTERFACE:
                    interfaces.append(_interface(order, data[at + 8 : at + size - 4]))
            except (struct.error, IndexError):
                raise CutShort("a block is damaged") from None
            at += size
        data = data[at:]
    if data:
        raise CutShort("it ends in the middle of a block")


def _interface(order: str, body: bytes) -> tuple[int, int, int]:
    """Its link type, its ticks in a second, and what is added to its times in ns."""
    at, ticks_per_s, offset_s = 8, 10**6, 0
    while at + 4 <= len(body):
        code, length = struct.unpack_from(f"{order}HH", body, at)
        if code == RESOLUTION_OPTION:
            ticks_per_s = 2 ** (body[at + 4] & 0x7F) if body[at + 4] & 0x80 else 10 ** body[at + 4]
        elif code == OFFSET_OPTION:
            (offset_s,) = struct.unpack_from(f"{order}q", body, at + 4)
        at += 4 + length + -length % 4
    return struct.unpack_from(f"{order}H", body)[0], ticks_per_s, offset_s * 1_000_000_000
