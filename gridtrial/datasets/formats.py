"""Writes one split's rows as they come: as Parquet or CSV."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from gridtrial.core.spreadsheets import as_text
from gridtrial.results.spool import ROW_GROUP_BYTES

Write = Callable[[pa.Table], None]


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
