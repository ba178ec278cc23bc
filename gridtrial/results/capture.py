"""Writes traffic.pcapng, a labelled row for each of its packets, and their flows."""

from collections import deque
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridtrial.core.clock import EPOCH_S, NEVER_NS, SECOND_NS
from gridtrial.core.marks import Mark
from gridtrial.network.address import PROTOCOLS, TCP, Address
from gridtrial.network.settings import Capture
from gridtrial.network.wire import Wire
from gridtrial.protocols import pcapng
from gridtrial.results.folder import PCAP
from gridtrial.results.spool import TEXT, Spool

ENDS = "where each packet ends"
UNDER_WAY = "under_way"
_PROTOCOL_NAMES = {number: name for name, number in PROTOCOLS.items()}
_FLOW = ["tap", "source", "destination", "protocol", "source_port", "destination_port"]
_FIELDS = pa.schema(
    [
        ("time_ns", pa.int64()), ("tap", TEXT), ("source", TEXT), ("destination", TEXT), ("protocol", TEXT),
        ("source_port", pa.int64()), ("destination_port", pa.int64()), ("length", pa.int64()),
        ("tcp_flags", pa.int64()), ("stands_for", pa.int64()), ("origin", TEXT), ("label_attack", pa.bool_()),
        ("label_type", TEXT), ("label_episode", TEXT), ("fate", TEXT), ("fate_at", TEXT),
    ]
)  # fmt: skip
_FATE = len(_FIELDS) - 2
_NO_CAUSE = False, "none", "none"


class CaptureWriter:
    """A row waits for its packet's fate, and rows leave in the order of the file's frames."""

    def __init__(self, folder: Path, settings: Capture, hosts: list[str]) -> None:
        self.settings, self._wire = settings, Wire(hosts)
        self._taps = {name: number for number, name in enumerate(settings.at or [ENDS])}
        self._file = (folder / PCAP).open("wb")
        self._file.write(
            pcapng.file_head(list(self._taps), {ip: host for host, ip in self._wire.ips.items()})
        )
        self._rows: deque[list[Any]] = deque()
        self._frames = 0
        packets = self._table([])
        self._packets, self._flows = (
            Spool(folder, "packets", _columns(packets)),
            Spool(folder, "flows", _columns(flows_of(packets))),
        )

    def see(
        self,
        time_ns: int,
        tap: str,
        address: Address,
        origin: str,
        payload: Any,
        cause: Mark | None,
        stands_for: int,
    ) -> list[Any]:
        """Returns the packet's row, for `end`."""
        frame, (source, destination, protocol, source_port, destination_port) = (
            self._wire.frame(address, payload),
            address,
        )
        self._file.write(pcapng.packet_block(self._taps.get(tap, 0), EPOCH_S * SECOND_NS + time_ns, frame))
        self._rows.append(
            row := [
                time_ns, tap, source, destination, _PROTOCOL_NAMES[protocol], max(source_port, 0),
                max(destination_port, 0), len(frame), frame[47] if protocol == TCP else 0, stands_for, origin,
                *((cause.hostile, cause.type, cause.episode) if cause else _NO_CAUSE), UNDER_WAY, "",
            ]
        )  # fmt: skip
        return row

    @staticmethod
    def end(row: list[Any], fate: str, place: str) -> None:
        row[_FATE:] = fate, place

    def flush(self, now_ns: int) -> None:
        """Whole seconds only, so that a flow's second is never cut in two."""
        open_ns = (
            next((row[0] for row in self._rows if row[_FATE] == UNDER_WAY), now_ns)
            if now_ns < NEVER_NS
            else now_ns
        )
        ready, limit_ns = [], open_ns // SECOND_NS * SECOND_NS
        while self._rows and self._rows[0][0] < limit_ns:
            ready.append(self._rows.popleft())
        self._file.flush()
        if ready:
            packets = self._table(ready)
            self._packets.write(_columns(packets))
            self._flows.write(_columns(flows_of(packets)))

    def close(self) -> None:
        self.flush(NEVER_NS)
        for each in (self._packets, self._flows, self._file):
            each.close()

    def _table(self, rows: list[list[Any]]) -> pa.Table:
        table = pa.table(list(zip(*rows, strict=True)) or [()] * len(_FIELDS), _FIELDS)
        frames, self._frames = self._frames + 1 + np.arange(len(rows)), self._frames + len(rows)
        return table.set_column(0, "time_s", [table["time_ns"].to_numpy() / SECOND_NS]).add_column(
            0, "frame", [frames]
        )


def flows_of(packets: pa.Table) -> pa.Table:
    """A row for each second of each flow at each tap. A sampled packet counts for all that it stands for."""
    weights, flags = packets["stands_for"].to_numpy(), packets["tcp_flags"].to_numpy()
    table = pa.table(
        {
            "time_s": pc.floor(packets["time_s"]),
            **{key: packets[key] for key in (*_FLOW, "length", "label_attack")},
            "at": packets["time_s"],
            "packets": weights,
            "bytes": weights * packets["length"].to_numpy(),
            "syns": weights * (flags & 0x02 > 0),
            "resets": weights * (flags & 0x04 > 0),
            "type": pc.if_else(packets["label_attack"], packets["label_type"], None),
        }
    )
    wanted = [(key, "sum") for key in ("packets", "bytes", "syns", "resets")] + [
        ("length", how) for how in ("mean", "stddev", "max")
    ]
    wanted += [("at", "min"), ("at", "max"), ("at", "count"), ("label_attack", "any"), ("type", "min")]
    flows = table.group_by(["time_s", *_FLOW], use_threads=False).aggregate(wanted)
    span_s, seen = flows["at_max"].to_numpy() - flows["at_min"].to_numpy(), flows["at_count"].to_numpy()
    gaps = np.where(seen > 1, (seen - 1) * flows["packets_sum"].to_numpy() / seen, np.nan)
    return pa.table(
        {key: flows[key] for key in ("time_s", *_FLOW)}
        | {key: flows[f"{key}_sum"] for key in ("packets", "bytes", "syns", "resets")}
        | {f"length_{how}": flows[f"length_{how}"] for how in ("mean", "stddev", "max")}
        | {"span_s": span_s, "mean_gap_s": span_s / gaps}
        | {"label_attack": flows["label_attack_any"], "label_type": flows["type_min"].fill_null("none")}
    )


def _columns(table: pa.Table) -> dict[str, Any]:
    return {
        name: column.combine_chunks() for name, column in zip(table.column_names, table.columns, strict=True)
    }
