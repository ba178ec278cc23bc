"""Imports a capture. It holds little of the file in memory, whatever the file's size."""

import gzip
import json
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, cast

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gridtrial.captures import messages
from gridtrial.captures.flows import Flows
from gridtrial.captures.packets import payloads
from gridtrial.captures.phasors import Phasors
from gridtrial.core.errors import GridtrialError, InputError
from gridtrial.core.files import replacing, write_json
from gridtrial.core.outputs import Kind, claim
from gridtrial.core.progress import OnProgress
from gridtrial.core.signatures import is_table, json_with
from gridtrial.protocols.framing import FrameError
from gridtrial.protocols.pcapng import Captured, CutShort, read_packets
from gridtrial.results.sources import IMPORT_FORMAT, IMPORTED

SUMMARY, DATASET, MESSAGES = "summary.json", "dataset.parquet", "messages.parquet"
MESSAGES_AT_ONCE, TELL_EVERY = 50_000, 100_000
LATEST_NS = 2**63
COUNTS = (
    "packets", "data_frames", "configuration_frames", "command_frames", "header_frames", "dnp3_frames",
    "dnp3_messages", "modbus_messages", "bad_frames", "data_frames_repeated",
    "data_frames_without_configuration", "tcp_gaps", "packets_cut_short", "packets_of_unknown_links", "rows",
)  # fmt: skip


def _imported_files(folder: Path) -> Iterator[str]:
    if json_with(folder / IMPORTED, "format_version", "status", "name"):
        yield IMPORTED
        summary = json_with(folder / SUMMARY, "packets", "data_frames", "rows")
        if summary:
            yield SUMMARY
        if summary.get("rows") != 0 and is_table(folder / DATASET, "time_s"):
            yield DATASET
        if is_table(folder / MESSAGES, *messages.SCHEMA.names[:2]):
            yield MESSAGES


IMPORT = Kind("an imported capture", (IMPORTED, SUMMARY, DATASET, MESSAGES), _imported_files)


def import_capture(
    path: Path, out: Path, attacks_s: Sequence[tuple[float, float]], overwrite: bool, on_progress: OnProgress
) -> dict[str, Any]:
    counts, notes = Counter(dict.fromkeys(COUNTS, 0)), list[str]()
    with ExitStack() as stack:
        try:
            raw = stack.enter_context(path.open("rb"))
            frames = read_packets(
                cast(BinaryIO, gzip.GzipFile(fileobj=raw)) if path.suffix.lower() == ".gz" else raw
            )
        except (OSError, EOFError, zlib.error, FrameError) as error:
            raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None
        output = claim(out, IMPORT, overwrite)
        megabytes = path.stat().st_size / 1e6

        def sound_frames() -> Iterator[Captured]:
            try:
                for number, frame in enumerate(frames):
                    if not 0 <= frame[0] < LATEST_NS:
                        raise CutShort("a packet's time is damaged")
                    if number % TELL_EVERY == 0:
                        on_progress(raw.tell() / 1e6, round(megabytes), "MB")
                    yield frame
            except (CutShort, EOFError, zlib.error, gzip.BadGzipFile) as error:
                notes.append(f"Only the first part of the file could be read: {error}.")

        try:
            output.clear()
            write_json(
                out / IMPORTED, {"format_version": IMPORT_FORMAT, "status": "interrupted", "name": path.name}
            )
            # Beside the results, since the usual temporary folder may be in memory.
            phasors = Phasors(
                Path(stack.enter_context(TemporaryDirectory(dir=out, prefix=".frames-"))), counts
            )
            _read(sound_frames(), phasors, out, counts)
            _write_dataset(phasors, out, attacks_s, counts)
            summary = {
                **counts,
                "stations": list(dict.fromkeys(phasors.owners.values())),
                "notes": notes + _remarks(counts),
            }
            write_json(out / SUMMARY, summary)
            write_json(
                out / IMPORTED, {"format_version": IMPORT_FORMAT, "status": "complete", "name": path.name}
            )
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except OSError as error:
            raise GridtrialError(f"{out}: the import is not complete: {error.strerror or error}") from None
    return summary


def _read(frames: Iterator[Captured], phasors: Phasors, out: Path, counts: Counter[str]) -> None:
    rows: list[tuple[Any, ...]] = []
    with replacing(out / MESSAGES) as draft, pq.ParquetWriter(draft, messages.SCHEMA) as writer:

        def write() -> None:
            if rows:
                writer.write_table(pa.table(list(zip(*rows, strict=True)), messages.SCHEMA))
                rows.clear()

        def on_message(row: tuple[Any, ...]) -> None:
            rows.append(row)
            if len(rows) == MESSAGES_AT_ONCE:
                write()

        flows = Flows(phasors, on_message, counts)
        flows.read(payloads(frames, counts))
        flows.close()
        write()


def _write_dataset(
    phasors: Phasors, out: Path, attacks_s: Sequence[tuple[float, float]], counts: Counter[str]
) -> None:
    with ExitStack() as stack:
        writer = None
        for columns in phasors.tables():
            if attacks_s:
                columns["label_attack"] = np.any(
                    [(start <= columns["time_s"]) & (columns["time_s"] < end) for start, end in attacks_s],
                    axis=0,
                )
            table = pa.table(columns, metadata={"PANDAS_ATTRS": json.dumps({"owners": phasors.owners})})
            if writer is None:
                draft = stack.enter_context(replacing(out / DATASET))
                writer = stack.enter_context(
                    pq.ParquetWriter(draft, table.schema, use_dictionary=False, write_statistics=["time_s"])
                )
            writer.write_table(table)
            counts["rows"] += len(table)


def _remarks(counts: Counter[str]) -> list[str]:
    remarks = {
        "bad_frames": "frames were damaged, and are skipped",
        "data_frames_without_configuration": "data frames have no CFG-1 or CFG-2 frame in the capture, "
        "and cannot be read",
        "data_frames_repeated": "data frames repeat an earlier one's timestamp, and are left out",
        "packets_of_unknown_links": "packets are of a kind of link that is not supported",
    }
    found = [f"{counts[key]:,} {words}." for key, words in remarks.items() if counts[key]]
    return (
        found
        if counts["data_frames"] or counts["dnp3_frames"] or counts["modbus_messages"]
        else [*found, "It has no C37.118, DNP3 or Modbus."]
    )
