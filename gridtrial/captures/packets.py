"""From captured frames to the payloads of TCP and UDP."""

import struct
from collections import Counter
from collections.abc import Iterable, Iterator

from gridtrial.protocols.internet import TCP, UDP
from gridtrial.protocols.pcapng import ETHERNET, Captured

# Where the IP header starts, by link type: BSD loopback, raw IP, and Linux's two cooked captures.
STARTS = {ETHERNET: 14, 0: 4, 108: 4, 12: 0, 101: 0, 228: 0, 229: 0, 113: 16, 276: 20}
VLAN_TAGS, IP_TYPES = (b"\x81\x00", b"\x88\xa8", b"\x91\x00"), (b"\x08\x00", b"\x86\xdd")
MAX_FRAGMENTED = 1000
MORE_FRAGMENTS, OFFSET = 0x2000, 0x1FFF
_IPV4, _TCP = struct.Struct(">xxHHHxB").unpack_from, struct.Struct(">4xI4xBB").unpack_from

# The time; both addresses and both ports, as they are packed; TCP's number, or None; its flags; the data.
Payload = tuple[int, bytes, int | None, int, bytes]


def payloads(frames: Iterable[Captured], counts: Counter[str]) -> Iterator[Payload]:
    fragments: dict[bytes, dict[int, tuple[bytes, bool]]] = {}
    total = 0
    try:
        for time_ns, link, frame in frames:
            total += 1
            if (at := STARTS.get(link)) is None:
                counts["packets_of_unknown_links"] += 1
                continue
            if link == ETHERNET:
                while (kind := frame[at - 2 : at]) in VLAN_TAGS:
                    at += 4
                if kind not in IP_TYPES:
                    continue
            try:
                if frame[at] >> 4 == 4:
                    length, number, fragment, protocol = _IPV4(frame, at)
                    # A card that cuts up large segments leaves the length at 0.
                    addresses, body = (
                        frame[at + 12 : at + 20],
                        frame[at + 4 * (frame[at] & 15) : at + length if length else None],
                    )
                    if fragment & (MORE_FRAGMENTS | OFFSET):
                        body = _joined(fragments, addresses + number.to_bytes(2), fragment, body)
                        protocol = protocol if body else 0
                elif frame[at] >> 4 == 6:
                    protocol, addresses = frame[at + 6], frame[at + 8 : at + 40]
                    body = frame[at + 40 : at + 40 + int.from_bytes(frame[at + 4 : at + 6])]
                else:
                    continue
                if protocol == UDP:
                    yield time_ns, addresses + body[:4], None, 0, body[8:]
                elif protocol == TCP:
                    sequence, words, flags = _TCP(body)
                    yield time_ns, addresses + body[:4], sequence, flags, body[4 * (words >> 4) :]
            except (struct.error, IndexError):
                counts["packets_cut_short"] += 1
    finally:
        counts["packets"] = total


def _joined(
    waiting: dict[bytes, dict[int, tuple[bytes, bool]]], key: bytes, fragment: int, body: bytes
) -> bytes:
    """Empty until all of a datagram's fragments have come."""
    if len(waiting) > MAX_FRAGMENTED:
        del waiting[next(iter(waiting))]
    pieces = waiting.setdefault(key, {})
    pieces[8 * (fragment & OFFSET)] = body, bool(fragment & MORE_FRAGMENTS)
    whole = b""
    while len(whole) in pieces:
        piece, more = pieces[len(whole)]
        if not more or not piece:
            del waiting[key]
            return whole + piece
        whole += piece
    return b""
