"""What the codecs share."""

import struct
from collections.abc import Callable

_FLOAT32 = struct.Struct(">f")
_LARGEST = 3.4e38


class FrameError(ValueError):
    """Bytes that are not a valid frame. Receivers count these and go on."""


def change_float32(data: bytes, at: int, change: Callable[[float], float]) -> bytes:
    """The bytes with the big-endian float at this offset changed. It saturates, as a real field would."""
    if len(data) < at + _FLOAT32.size:
        raise FrameError("it is too short to hold the value")
    value = change(_FLOAT32.unpack_from(data, at)[0])
    return data[:at] + _FLOAT32.pack(max(min(value, _LARGEST), -_LARGEST)) + data[at + _FLOAT32.size :]
