"""Ethernet, IP, TCP, UDP and ICMP headers.

scapy builds a thousand packets a second. So it frames one packet for each pair of ends, and each later
packet is that one with its own lengths, numbers and checksums.
"""

import struct
from functools import lru_cache

ICMP, TCP, UDP = 1, 6, 17
ETHERNET_BYTES, IP_BYTES = 14, 20
PUSH = 0x08
ECHO_REPLY, ECHO_REQUEST = 0, 8

_IP_VARYING, _TWO, _TCP_VARYING, _ECHO = (
    struct.Struct(each) for each in (">HH4sH", ">HH", ">IIBBHH2x", ">BxHHH")
)


def _sum(data: bytes) -> int:
    """The sum of its 16-bit words in ones' complement, since 2**16 leaves 1 over 0xFFFF."""
    return (int.from_bytes(data) << 8 * (len(data) & 1)) % 0xFFFF


def _checksum(total: int) -> int:
    return 0xFFFF - ((total - 1) % 0xFFFF + 1)


def mac_of(ip: str) -> str:
    """One that is locally administered."""
    return ":".join(f"{int(part):02x}" for part in ["2", "0", *ip.split(".")])


class Framer:
    """Makes the frames from one address and port to another."""

    def __init__(self, source: str, destination: str, protocol: int, ports: tuple[int, int]) -> None:
        head = _template(destination, protocol)
        origin = bytes(map(int, source.split(".")))
        self._start = head[:8] + origin + head[12:16]
        self._middle, self._addresses = head[20:24], origin + head[30:34]
        self._ports = b"" if protocol == ICMP else _TWO.pack(*ports)
        self._ip_sum = _sum(head[14:16] + self._middle + self._addresses)
        self._own_sum = _sum(self._addresses + self._ports) + protocol
        self._count = 0

    def datagram(self, data: bytes) -> bytes:
        length = 8 + len(data)
        checksum = _checksum(self._own_sum + 2 * length + _sum(data)) or 0xFFFF
        return self._frame(self._ports + _TWO.pack(length, checksum) + data)

    def segment(self, flags: int, sequence: int, acknowledged: int, data: bytes) -> bytes:
        flags, window, words = flags | (PUSH if data else 0), 0xFFFF, 5 << 4
        total = (
            self._own_sum
            + 20
            + len(data)
            + sequence
            + acknowledged
            + (words << 8)
            + flags
            + window
            + _sum(data)
        )
        varying = _TCP_VARYING.pack(
            sequence % 2**32, acknowledged % 2**32, words, flags, window, _checksum(total)
        )
        return self._frame(self._ports + varying + data)

    def echo(self, is_reply: bool, number: int, data: bytes) -> bytes:
        kind, number = ECHO_REPLY if is_reply else ECHO_REQUEST, number % 2**16
        return self._frame(
            _ECHO.pack(kind, _checksum((kind << 8) + 1 + number + _sum(data)), 1, number) + data
        )

    def _frame(self, payload: bytes) -> bytes:
        length, self._count = IP_BYTES + len(payload), (self._count + 1) % 2**16
        varying = _IP_VARYING.pack(
            length, self._count, self._middle, _checksum(self._ip_sum + length + self._count)
        )
        return self._start + varying + self._addresses + payload


@lru_cache(maxsize=4096)
def _template(destination: str, protocol: int) -> bytes:
    from scapy.layers.inet import IP
    from scapy.layers.l2 import Ether

    # Without both MAC addresses, scapy would ask for one on a real interface.
    ether = Ether(src=mac_of("0.0.0.0"), dst=mac_of(destination))
    return bytes(ether / IP(src="0.0.0.0", dst=destination, proto=protocol, flags="DF"))
