"""IEEE C37.118.2 synchrophasor frames: data, configuration 2 and commands."""

import struct
from binascii import crc_hqx
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from gridtrial.protocols.framing import FrameError

SYNC = 0xAA
VERSION = 2  # C37.118.2-2011. Version 1, of 2005, has the same layout.
TIME_BASE = 1_000_000
TCP_PORT, UDP_PORT = 4712, 4713
STOP, START, SEND_HEADER, SEND_CAPABILITIES, SEND_CONFIGURATION = range(1, 6)  # The commands.
POLAR, FLOAT_PHASORS, FLOAT_ANALOGS, FLOAT_FREQUENCY = 1, 2, 4, 8
FLOAT_POLAR = POLAR | FLOAT_PHASORS | FLOAT_ANALOGS | FLOAT_FREQUENCY

_HEADER = struct.Struct(">BBHHII")
_CHECKSUM_SIZE = 2
_CRC_START = 0xFFFF
_STATION = struct.Struct(">16sHHHHH")
_NAME_SIZE = 16


class Kind(IntEnum):
    DATA = 0
    HEADER = 1
    CONFIGURATION_1 = 2
    CONFIGURATION_2 = 3
    COMMAND = 4
    CONFIGURATION_3 = 5


class Frame(NamedTuple):
    kind: int
    idcode: int
    second: int
    """Since 1970, in UTC."""
    fraction: int
    """Of a second, in counts of the stream's time base."""
    body: bytes


def encode(kind: int, idcode: int, second: int, fraction: int, body: bytes) -> bytes:
    size = _HEADER.size + len(body) + _CHECKSUM_SIZE
    frame = _HEADER.pack(SYNC, kind << 4 | VERSION, size, idcode, second, fraction) + body
    return frame + crc_hqx(frame, _CRC_START).to_bytes(_CHECKSUM_SIZE)


def decode(data: bytes) -> Frame:
    """Reads exactly one frame."""
    if len(data) < _HEADER.size + _CHECKSUM_SIZE:
        raise FrameError(f"{len(data)} bytes are too few for a frame")
    sync, kind, size, idcode, second, fraction = _HEADER.unpack_from(data)
    if sync != SYNC or size != len(data):
        raise FrameError("the sync byte or the frame size is wrong")
    if crc_hqx(data, _CRC_START):  # A frame with its own checksum leaves no remainder.
        raise FrameError("the checksum is wrong")
    # The top byte of the fraction holds time quality flags.
    return Frame(kind >> 4 & 7, idcode, second, fraction & 0xFFFFFF, data[_HEADER.size : -_CHECKSUM_SIZE])


def could_start(data: bytes) -> bool:
    """Whether a frame of a known kind and version may start here."""
    return (
        len(data) > 1 and data[0] == SYNC and data[1] >> 4 <= Kind.CONFIGURATION_3 and 1 <= data[1] & 15 <= 3
    )


class Reader:
    """Takes a stream in pieces of any size. After a bad frame it counts one and looks for the next."""

    def __init__(self) -> None:
        self.bad_frames = 0
        self._buffer, self._searching = b"", False

    def feed(self, data: bytes, whole: bool = False) -> list[Frame]:
        """If the data are `whole`, as a datagram is, it waits for no more."""
        data, at, frames = self._buffer + data, 0, []
        while at < len(data):
            start = data[at : at + 4]
            end = at + int.from_bytes(start[2:])
            if not whole and (len(start) < 4 or (end > len(data) and could_start(start))):
                break
            try:
                frames.append(decode(data[at:end] if could_start(start) else b""))
                self._searching, at = False, end
            except FrameError:
                self.bad_frames += not self._searching
                self._searching, at = True, data.find(SYNC, at + 1) % (len(data) + 1)
        self._buffer, self._searching = data[at:], self._searching and not whole
        return frames


def command_body(command: int) -> bytes:
    return command.to_bytes(2)


class Phasor(NamedTuple):
    name: str
    is_current: bool
    scale: int = 0
    """Of integer values, in 10 µV or 10 µA."""


@dataclass(frozen=True)
class Station:
    name: str
    idcode: int
    phasors: tuple[Phasor, ...]
    nominal_hz: int
    format: int = FLOAT_POLAR
    analogs: int = 0
    digitals: int = 0
    analog_names: tuple[str, ...] = field(default=(), compare=False)

    @property
    def layout(self) -> str:
        """Its part of a data frame: status, phasors, frequency, its rate of change, analogs, digitals."""
        phasor = "ff" if self.format & FLOAT_PHASORS else "Hh" if self.format & POLAR else "hh"
        frequency = "ff" if self.format & FLOAT_FREQUENCY else "hh"
        analog = "f" if self.format & FLOAT_ANALOGS else "h"
        return f"H{phasor * len(self.phasors)}{frequency}{analog * self.analogs}{'H' * self.digitals}"


@dataclass(frozen=True)
class Configuration:
    stations: tuple[Station, ...]
    rate: int
    """Frames a second, or if it is negative, seconds a frame."""
    time_base: int = TIME_BASE

    def to_body(self) -> bytes:
        parts = [struct.pack(">IH", self.time_base, len(self.stations))]
        for station in self.stations:
            counts = len(station.phasors), station.analogs, station.digitals
            parts.append(_STATION.pack(_name(station.name), station.idcode, station.format, *counts))
            parts += [_name(phasor.name) for phasor in station.phasors]
            parts.append(_name("") * (station.analogs + 16 * station.digitals))
            parts += [(phasor.is_current << 24 | phasor.scale).to_bytes(4) for phasor in station.phasors]
            parts.append(bytes(4 * (station.analogs + station.digitals)))
            parts.append(struct.pack(">HH", station.nominal_hz == 50, 0))
        return b"".join([*parts, struct.pack(">h", self.rate)])

    @classmethod
    def from_body(cls, body: bytes) -> "Configuration":
        try:
            time_base, count = struct.unpack_from(">IH", body)
            at, stations = 6, []
            for _ in range(count):
                name, idcode, form, phasors, analogs, digitals = _STATION.unpack_from(body, at)
                names = struct.unpack_from(f"{_NAME_SIZE}s" * (phasors + analogs), body, at + _STATION.size)
                at += _STATION.size + _NAME_SIZE * (phasors + analogs + 16 * digitals)
                units = struct.unpack_from(f">{phasors}I", body, at)
                at += 4 * (phasors + analogs + digitals)
                nominal, _changes = struct.unpack_from(">HH", body, at)
                at += 4
                channels = [
                    Phasor(_text(n), u >> 24 == 1, u & 0xFFFFFF) for n, u in zip(names, units, strict=False)
                ]
                nominal_hz = 50 if nominal & 1 else 60
                stations.append(
                    Station(
                        _text(name),
                        idcode,
                        tuple(channels),
                        nominal_hz,
                        form,
                        analogs,
                        digitals,
                        tuple(map(_text, names[phasors:])),
                    )
                )
            (rate,) = struct.unpack(">h", body[at:])
        except struct.error:
            raise FrameError("the configuration's counts do not match its size") from None
        if not time_base & 0xFFFFFF:
            raise FrameError("the time base is zero")
        return cls(tuple(stations), rate, time_base & 0xFFFFFF)


class DataLayout:
    """Packs and unpacks data frame bodies: each station's values in turn, as they are on the wire."""

    def __init__(self, configuration: Configuration) -> None:
        self._struct = struct.Struct(">" + "".join(station.layout for station in configuration.stations))

    def pack(self, values: Sequence[float]) -> bytes:
        return self._struct.pack(*values)

    def unpack(self, body: bytes) -> tuple[float, ...]:
        try:
            return self._struct.unpack(body)
        except struct.error:
            raise FrameError("the data frame does not match the configuration") from None


def _name(text: str) -> bytes:
    return text.encode("ascii", "replace")[:_NAME_SIZE].ljust(_NAME_SIZE)


def _text(name: bytes) -> str:
    return name.decode("ascii", "replace").rstrip(" \0")
