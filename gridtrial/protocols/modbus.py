"""Modbus/TCP: the application header, and reading and writing registers."""

import struct
from typing import NamedTuple

from gridtrial.protocols.framing import FrameError

PORT = 502
READ_HOLDING, READ_INPUT, WRITE_MANY = 3, 4, 16
FAILED = 0x80  # Added to the function of a reply that is an exception.
ILLEGAL_FUNCTION, ILLEGAL_ADDRESS, ILLEGAL_VALUE = 1, 2, 3

MAX_REGISTERS = 125  # In one read.

_HEADER = struct.Struct(">HHHBB")  # transaction, protocol, length, unit, function
_RANGE = struct.Struct(">HH")
_MAX_LENGTH = 254
HEADER_SIZE = _HEADER.size
# Where the registers start in the body of a reply to a read, and of a request to write many.
READ_REPLY_DATA, WRITE_REQUEST_DATA = 1, 5


class Message(NamedTuple):
    transaction: int
    unit: int
    function: int
    body: bytes


def encode(transaction: int, unit: int, function: int, body: bytes) -> bytes:
    return _HEADER.pack(transaction, 0, len(body) + 2, unit, function) + body


class Reader:
    """Takes a stream in pieces of any size. After a bad header it counts one and looks for the next."""

    def __init__(self) -> None:
        self.bad_frames = 0
        self._buffer = b""
        self._searching = False

    def feed(self, data: bytes) -> list[Message]:
        data, at, messages = self._buffer + data, 0, []
        while len(data) - at >= HEADER_SIZE:
            transaction, protocol, length, unit, function = _HEADER.unpack_from(data, at)
            if protocol or not 2 <= length <= _MAX_LENGTH:
                self.bad_frames += not self._searching
                self._searching, at = True, at + 1
                continue
            end = at + HEADER_SIZE + length - 2
            if end > len(data):
                break
            messages.append(Message(transaction, unit, function, data[at + HEADER_SIZE : end]))
            self._searching, at = False, end
        self._buffer = data[at:]
        return messages


def pack_range(first: int, count: int) -> bytes:
    """The body of a request to read, and of the reply to a write."""
    return _RANGE.pack(first, count)


def unpack_range(body: bytes) -> tuple[int, int]:
    if len(body) < _RANGE.size:
        raise FrameError("the request is too short")
    return _RANGE.unpack_from(body)


def pack_registers(registers: bytes) -> bytes:
    """The body of the reply to a read. After a range, it is the body of a request to write."""
    return bytes([len(registers)]) + registers


def unpack_registers(body: bytes, count: int) -> bytes:
    if len(body) != 1 + 2 * count or body[0] != 2 * count:
        raise FrameError("the count of bytes does not match the registers")
    return body[1:]
