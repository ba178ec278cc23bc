"""study.parquet: a row for each run, with its parameters and its summary."""

import json
from collections.abc import Container
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gridtrial.core.files import replacing
from gridtrial.results.folder import HEADLINES
from gridtrial.studies.ranges import as_column
from gridtrial.studies.study import Entry


def figures_of(summary: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """The summary on one level, with dotted names. Lists of names become text, and others are left out."""
    figures: dict[str, Any] = {}
    for key, value in summary.items():
        if isinstance(value, dict):
            figures |= figures_of(value, f"{prefix}{key}.")
        elif not isinstance(value, list):
            figures[prefix + key] = value
        elif all(isinstance(each, str | int) for each in value):
            figures[prefix + key] = ", ".join(map(str, value))
    return figures


def write_table(path: Path, entries: list[Entry], named: Container[str]) -> None:
    """The parameters in `named` are variants, whose names stay text."""
    columns: dict[str, Any] = {
        "run": [entry.run for entry in entries],
        "seed": [entry.seed for entry in entries],
    }
    units = {}
    for key in entries[0].parameters:
        values = [entry.parameters[key] for entry in entries]
        columns[key], units[key] = (values, "") if key in named else as_column(values)
    columns["status"] = ["complete" if entry.cause is None else "failed" for entry in entries]
    columns["cause"] = pa.array([entry.cause for entry in entries], pa.string())
    for key in dict.fromkeys([*HEADLINES, *(key for entry in entries for key in entry.figures)]):
        if key != "status":
            columns[f"summary.{key}" if key in columns else key] = _typed(
                [entry.figures.get(key) for entry in entries], key
            )
    table = pa.table(columns).replace_schema_metadata({"PANDAS_ATTRS": json.dumps({"parameters": units})})
    with replacing(path) as draft:
        pq.write_table(table, draft)


def _typed(values: list[Any], key: str) -> pa.Array:
    kinds = {type(value) for value in values if value is not None}
    if str in kinds or key == "outcome":
        return pa.array([value if value is None else str(value) for value in values], pa.string())
    return pa.array(values, None if kinds else pa.float64())
