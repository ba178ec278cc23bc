"""DNP3's application layer, as far as a relay needs it: control relay output blocks (g12v1) and
binary points.
"""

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
CLASS, WITH_FLAGS, ONLINE, STATE = 60, 2, 0x01, 0x80
_STATIC, _EVENTS = (1, 10), (2, 11)  # The groups of binary inputs and of output statuses.
_RANGE_SIZES = {0x00: 2, 0x01: 4, 0x06: 0, 0x07: 1, 0x08: 2}  # By qualifier.


class Function(IntEnum):
    CONFIRM = 0
    READ = 1
    WRITE = 2
    SELECT = 3
    OPERATE = 4
    DIRECT_OPERATE = 5
    DIRECT_OPERATE_UNANSWERED = 6
    DISABLE_UNSOLICITED = 21
    RESPONSE = 0x81


class Status(IntEnum):
    SUCCESS = 0
    TIMEOUT = 1
    NO_SELECT = 2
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


def answer_read(objects: bytes, states: list[bool]) -> bytes:
    """Gives all the points, as binary inputs and as output statuses. There are never any events."""
    groups, at = dict[int, None](), 0
    while at < len(objects):
        if (
            len(objects) < at + 3
            or objects[at + 2] not in _RANGE_SIZES
            or objects[at] not in (*_STATIC, *_EVENTS, CLASS)
        ):
            raise FrameError("it asks for objects that a relay has not")
        group, variation, qualifier = objects[at : at + 3]
        groups |= dict.fromkeys(_STATIC if (group, variation) == (CLASS, 1) else {group} & set(_STATIC))
        at += 3 + _RANGE_SIZES[qualifier]
    flags = bytes(ONLINE | STATE * state for state in states)
    return b"".join(bytes([group, WITH_FLAGS, 0, 0, len(states) - 1]) + flags for group in groups)


def encode_controls(controls: list[Control], qualifier: int = _WIDE_INDEX) -> bytes:
    index = _INDEX_FORMATS[qualifier]
    header = _CONTROL_OBJECT + struct.pack(f"<B{index}", qualifier, len(controls))
    return header + b"".join(struct.pack(f"<{index}{_BLOCK}", *control) for control in controls)


def decode_controls(objects: bytes) -> list[Control]:
    if len(objects) < 3 or objects[:2] != _CONTROL_OBJECT or objects[2] not in _INDEX_FORMATS:
        raise FrameError("the objects are not indexed control relay output blocks")
    index = _INDEX_FORMATS[objects[2]]
    start, block = 3 + struct.calcsize(index), struct.Struct(f"<{index}{_BLOCK}")
    if len(objects) != start + block.size * int.from_bytes(objects[3:start], "little"):
        raise FrameError("the count of controls does not match their size")
    return [Control(*values) for values in block.iter_unpack(objects[start:])]
