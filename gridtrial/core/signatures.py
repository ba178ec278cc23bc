"""Tests of whether a file has the form of one of ours, for folders that have no record of their files."""

import json
from pathlib import Path
from typing import Any


def starts_with(path: Path, head: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(head)) == head


def json_in(path: Path) -> Any:
    """None if it is not JSON."""
    try:
        return json.loads(path.read_bytes()) if path.is_file() else None
    except (ValueError, RecursionError):
        return None


def json_with(path: Path, *keys: str) -> dict[str, Any]:
    """The file's mapping if it has all these keys, and else an empty one."""
    content = json_in(path)
    return content if isinstance(content, dict) and content.keys() >= set(keys) else {}


def is_table(path: Path, *columns: str, from_pandas: bool = False) -> bool:
    """Whether it is Parquet with these columns. pandas marks what it saves, and few of ours come from it."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        schema = pq.read_schema(path)
    except (OSError, pa.ArrowException):
        return False
    return set(schema.names) >= set(columns) and (b"pandas" in (schema.metadata or {})) == from_pandas
