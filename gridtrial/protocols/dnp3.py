"""DNP3's application layer, as far as controls need it: control relay output blocks (g12v1)."""

import struct
from enum import IntEnum
from typing import NamedTuple

from gridtrial.protocols.framing import FrameError

PORT = 20000
SINGLE_FRAGMENT = 0xC0
PULSE_TRIP, LATCH_ON, LATCH_OFF = 0x81, 0x03, 0x04
# Internal indications, as one big-endian word.
FUNCTION_NOT_SUPPORTED, OBJECT_UNKNOWN = 0x0001, 0x0002

_CONTROL_OBJECT = b"\x0c\x01"
_WIDE_INDEX = 0x28
_INDEX_FORMATS = {0x17: "B", _WIDE_INDEX: "H"}  # By qualifier: the count and each index have this size.
_BLOCK = "BBIIB"


class Function(IntEnum):
    SELECT = 3
    OPERATE = 4
    DIRECT_OPERATE = 5
    RESPONSE = 0x81


class Status(IntEnum):
    SUCCESS = 0
    NOT_SUPPORTED = 4


class Control(NamedTuple):
    point: int
    code: int
    repeats: int = 1
    on_ms: int = 100
    off_ms: int = 0
    status: int = Status.SUCCESS


class Message(NamedTuple):
    sequence: int
    function: int
    objects: bytes
    indications: int = 0
    """Only responses have them."""


def encode(message: Message) -> bytes:
    indications = message.indications.to_bytes(2) if message.function >= Function.RESPONSE else b""
    return bytes([SINGLE_FRAGMENT | message.sequence, message.function]) + indications + message.objects


def decode(fragment: bytes) -> Message:
    start = 4 if fragment[1:2] >= bytes([Function.RESPONSE]) else 2
    if len(fragment) < start:
        raise FrameError("the fragment is shorter than its header")
    return Message(fragment[0] % 16, fragment[1], fragment[start:], int.from_bytes(fragment[2:start]))


def encode_controls(controls: list[Control]) -> bytes:
    header = _CONTROL_OBJECT + struct.pack("<BH", _WIDE_INDEX, len(controls))
    return header + b"".join(struct.pack(f"<H{_BLOCK}", *control) for control in controls)


def decode_controls(objects: bytes) -> list[Control]:
    if len(objects) < 3 or objects[:2] != _CONTROL_OBJECT or objects[2] not in _INDEX_FORMATS:
        raise FrameError("the objects are not indexed control relay output blocks")
    index = _INDEX_FORMATS[objects[2]]
    start, block = 3 + struct.calcsize(index), struct.Struct(f"<{index}{_BLOCK}")
    if len(objects) != start + block.size * int.from_bytes(objects[3:start], "little"):
        raise FrameError("the count of controls does not match their size")
    return [Control(*values) for values in block.iter_unpack(objects[start:])]
