"""Collects C37.118 data frames on disk, and then lines the streams up by their timestamps."""

import re
import struct
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gridtrial.core.errors import InputError
from gridtrial.protocols import c37118
from gridtrial.protocols.c37118_values import Array, body_type, quantities
from gridtrial.protocols.framing import FrameError

BUFFER_BYTES, CELLS_AT_ONCE = 100_000, 1_500_000
MAX_STREAMS, MAX_COLUMNS = 2000, 50_000
_STAMP = struct.Struct(">qII")
_STAMP_TYPE = [("arrived_ns", ">i8"), ("second", ">u4"), ("fraction", ">u4")]


class _Stream:
    """The data frames of one sender and ID code that have one layout."""

    def __init__(self, path: Path, size: int, configuration: c37118.Configuration | None) -> None:
        self.size, self.configuration, self.buffer, self._path = size, configuration, bytearray(), path

    def flush(self) -> None:
        with self._path.open("ab") as file:
            file.write(self.buffer)
        self.buffer.clear()

    def count(self) -> int:
        return self._path.stat().st_size // (_STAMP.size + self.size)

    def index(self) -> int:
        """Sorts the frames by their instants, in µs. Returns how many repeat another's."""
        assert self.configuration
        rate, base = self.configuration.rate, self.configuration.time_base
        self._type = np.dtype([*_STAMP_TYPE, ("body", body_type(self.configuration))])
        count, step, parts = self.count(), CELLS_AT_ONCE // self.size + 1, []
        for first in range(0, count, step):
            stamps = np.fromfile(self._path, self._type, step, offset=first * self._type.itemsize)
            share = stamps["fraction"] / base
            # PMUs round a frame's instant in their own ways, which must not put them in different rows.
            share = (
                np.where(
                    np.abs(share * rate - (share * rate).round()) < 0.05, (share * rate).round() / rate, share
                )
                if rate > 0
                else share
            )
            parts.append(
                stamps["second"].astype(np.int64) * 1_000_000 + (share * 1e6).round().astype(np.int64)
            )
        self.instants, self._rows = np.concatenate(parts), None
        del parts
        if not (self.instants[1:] > self.instants[:-1]).all():
            self.instants, self._rows = np.unique(self.instants, return_index=True)
        return count - len(self.instants)

    def between(self, first: int, last: int) -> tuple[Array, Array]:
        span = slice(np.searchsorted(self.instants, first), np.searchsorted(self.instants, last, "right"))
        # Mapped anew each time, so that the pages that have been read do not stay in memory.
        records = np.memmap(self._path, self._type, "r")
        return self.instants[span], np.array(records[span if self._rows is None else self._rows[span]])


class Phasors:
    def __init__(self, scratch: Path, counts: Counter[str]) -> None:
        self.owners: dict[str, str] = {}
        self._scratch, self._counts = scratch, counts
        self._streams: dict[tuple[bytes, int, int, Any], _Stream] = {}
        self._current: dict[tuple[bytes, int], _Stream] = {}
        self._configurations: dict[tuple[bytes, int], list[c37118.Configuration]] = {}
        self._capabilities: dict[tuple[bytes, int], c37118.Configuration] = {}
        self._stations: dict[tuple[bytes, int, int], str] = {}

    def add(self, time_ns: int, sender: bytes, frame: c37118.Frame) -> None:
        kind, idcode, second, fraction, body = frame
        if kind:
            return self._other(sender, frame)
        stream = self._current.get((sender, idcode))
        if stream is None or stream.size != len(body):
            stream = self._current[sender, idcode] = self._stream(sender, idcode, len(body))
        stream.buffer += _STAMP.pack(time_ns, second, fraction) + body
        if len(stream.buffer) > BUFFER_BYTES:
            stream.flush()
        self._counts["data_frames"] += 1
        return None

    def tables(self) -> Iterator[dict[str, Array]]:
        """A row for each instant that any stream has. What a stream lacks there is NaN."""
        streams = self._usable()
        instants = np.zeros(0, np.int64)
        for _, stream in streams:
            self._counts["data_frames_repeated"] += stream.index()
            known = len(instants) == len(stream.instants) and (instants == stream.instants).all()
            instants = (
                instants
                if known
                else np.union1d(instants, stream.instants)
                if len(instants)
                else stream.instants
            )
        if not streams:
            return
        names = list(self._columns(streams, instants[:1], instants[0]))
        if len(names) > MAX_COLUMNS:
            raise InputError(f"its streams have {len(names):,} columns, and the limit is {MAX_COLUMNS:,}")
        step = max(CELLS_AT_ONCE // len(names), 100)
        for at in range(0, len(instants), step):
            yield self._columns(streams, instants[at : at + step], instants[0])

    def _columns(
        self, streams: list[tuple[tuple[bytes, int], _Stream]], instants: Array, first: int
    ) -> dict[str, Array]:
        columns = {"time_s": (instants - first) / 1e6, "timestamp": instants.astype("datetime64[us]")}
        for source, stream in streams:
            assert stream.configuration
            own, records = stream.between(instants[0], instants[-1])
            rows, seen = np.searchsorted(instants, own), Counter[str]()
            numbers = {id(station): number for number, station in enumerate(stream.configuration.stations)}
            late = stream.configuration.stations[0], "latency_ms", (records["arrived_ns"] / 1e3 - own) / 1e3
            with np.errstate(all="ignore"):  # A float on the wire can be anything.
                for station, quantity, values in [*quantities(stream.configuration, records["body"]), late]:
                    owner = self._station((*source, numbers[id(station)]), station)
                    prefix = {"status": "status", "latency_ms": "cyber"}.get(quantity, "phys")
                    name = f"{prefix}_{owner}_{_plain(quantity)}".removesuffix("_status")
                    seen[name] += 1
                    name = name if seen[name] == 1 else f"{prefix}_{owner}_{seen[name]}_{_plain(quantity)}"
                    self.owners[name] = owner
                    columns.setdefault(name, np.full(len(instants), np.nan))[rows] = np.where(
                        np.isinf(values), np.nan, values
                    )
        return columns

    def _station(self, key: tuple[bytes, int, int], station: c37118.Station) -> str:
        if key not in self._stations:
            name = _plain(station.name) or f"pmu{station.idcode}"
            self._stations[key] = (
                f"{name}_{len(self._stations) + 1}" if name in self._stations.values() else name
            )
        return self._stations[key]

    def _other(self, sender: bytes, frame: c37118.Frame) -> None:
        names = {c37118.Kind.COMMAND: "command_frames", c37118.Kind.HEADER: "header_frames"}
        self._counts[names.get(c37118.Kind(frame.kind), "configuration_frames")] += 1
        if frame.kind in (c37118.Kind.CONFIGURATION_1, c37118.Kind.CONFIGURATION_2):
            try:
                configuration, source = c37118.Configuration.from_body(frame.body), (sender, frame.idcode)
            except FrameError:
                self._counts["bad_frames"] += 1
                return
            if frame.kind == c37118.Kind.CONFIGURATION_1:
                self._capabilities[source] = configuration
            elif self._configurations.setdefault(source, [])[-1:] != [configuration]:
                self._configurations[source].append(configuration)
                self._current.pop(source, None)

    def _stream(self, sender: bytes, idcode: int, size: int) -> _Stream:
        latest = self._configurations.get((sender, idcode), [None])[-1]
        key = sender, idcode, size, latest if latest and _fits(latest, size) else None
        if key not in self._streams:
            if len(self._streams) == MAX_STREAMS:
                raise InputError(f"it has more than the limit of {MAX_STREAMS:,} streams of phasors")
            self._streams[key] = _Stream(self._scratch / str(len(self._streams)), size, key[-1])
        return self._streams[key]

    def _usable(self) -> list[tuple[tuple[bytes, int], _Stream]]:
        """Frames that came before any configuration take the first later one that fits."""
        usable = []
        for (sender, idcode, size, _), stream in self._streams.items():
            stream.flush()
            later = [
                *self._configurations.get((sender, idcode), []),
                self._capabilities.get((sender, idcode)),
            ]
            stream.configuration = stream.configuration or next(
                (each for each in later if each and _fits(each, size)), None
            )
            if stream.configuration:
                usable.append(((sender, idcode), stream))
            else:
                self._counts["data_frames_without_configuration"] += stream.count()
        return usable


def _fits(configuration: c37118.Configuration, size: int) -> bool:
    return body_type(configuration).itemsize == size > 0


def _plain(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")
