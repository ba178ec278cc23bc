"""Writes one split's rows as they come: as Parquet, CSV or IPAL."""

import gzip
import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from gridtrial.core.clock import EPOCH_S
from gridtrial.core.spreadsheets import as_text
from gridtrial.datasets.plan import Plan
from gridtrial.results.spool import ROW_GROUP_BYTES

LINES_AT_ONCE = 2000
GAP_S = 60  # Between runs, on IPAL's one clock.

Write = Callable[[pa.Table], None]
Opener = Callable[[Path], AbstractContextManager[Write]]


@contextmanager
def parquet_file(schema: pa.Schema, path: Path) -> Iterator[Write]:
    """Short runs are gathered, since the file's index grows with each group of rows."""
    waiting: list[pa.Table] = []
    texts = [field.name for field in schema if field.type == pa.string()]
    with pq.ParquetWriter(path, schema, use_dictionary=texts, write_statistics=["run", "time_s"]) as writer:

        def write(table: pa.Table) -> None:
            if sum(each.get_total_buffer_size() for each in waiting) > 2 * ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(waiting))
                waiting.clear()
            waiting.append(table)

        yield write
        writer.write_table(pa.concat_tables(waiting))


@contextmanager
def csv_file(schema: pa.Schema, path: Path) -> Iterator[Write]:
    def cells(column: pa.ChunkedArray) -> Any:
        if column.type == pa.string():
            coded = column.combine_chunks().dictionary_encode()
            return pa.array(map(as_text, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)
        # What never arrived is an empty cell.
        return pa.array(column.to_numpy(), from_pandas=True) if column.type == pa.float64() else column

    with pyarrow.csv.CSVWriter(path, schema) as writer:
        yield lambda table: writer.write_table(
            pa.Table.from_arrays(list(map(cells, table.columns)), schema=schema)
        )


class Ipal:
    """IPAL's state format. The runs follow each other on one clock, and each stretch of attack has an id."""

    def __init__(self, plan: Plan) -> None:
        self.attacks: list[dict[str, Any]] = []
        lengths_s = [np.ceil(run.manifest["duration_s"]) + GAP_S for run in plan.runs]
        self.starts_s = dict(zip(plan.numbers, np.cumsum([EPOCH_S, *lengths_s]).tolist(), strict=False))
        self._features, self._last = plan.features, None

    @contextmanager
    def file(self, path: Path) -> Iterator[Write]:
        # With no name or date inside, the same data give the same bytes.
        with path.open("wb") as raw, gzip.GzipFile("", "wb", 1, raw, mtime=0) as file:
            yield lambda table: file.writelines(
                self._lines(table.slice(at, LINES_AT_ONCE)).encode()
                for at in range(0, len(table), LINES_AT_ONCE)
            )

    def _lines(self, table: pa.Table) -> str:
        times_s = (self.starts_s[table["run"][0].as_py()] + table["time_s"].to_numpy()).round(6).tolist()
        frame = table.select(self._features).to_pandas(ignore_metadata=True)
        states = (
            frame.to_json(orient="records", lines=True, double_precision=15).splitlines()
            if self._features
            else ["{}"] * len(table)
        )
        keys = [
            key
            for key in ("run", "label_attack", "label_type", "label_location", "label_episode")
            if key in table.column_names
        ]
        return "".join(
            f'{{"timestamp":{time_s},"state":{state},"malicious":{json.dumps(self._attack(time_s, row))}}}\n'
            for time_s, state, row in zip(times_s, states, table.select(keys).to_pylist(), strict=True)
        )

    def _attack(self, time_s: float, row: Any) -> int | bool:
        new, self._last = row != self._last, row
        if not row["label_attack"]:
            return False
        if new:
            # A run with no details has only floods.
            kind, place = row.get("label_type") or "flood", row.get("label_location") or "network"
            about = {
                "id": len(self.attacks) + 1,
                "attack_point": [place],
                "description": f"{kind} in run {row['run']}",
            }
            self.attacks.append(about | {"start": time_s})
        self.attacks[-1]["end"] = time_s
        return len(self.attacks)
