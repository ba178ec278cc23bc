"""What goes into an export: its runs, their splits, and the columns that they have between them."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gridtrial.core.errors import InputError
from gridtrial.ml.splits import LEAST_GROUPS, hold_out
from gridtrial.results.dataset import PREFIX_ORDER
from gridtrial.results.run import MANIFEST, Run
from gridtrial.results.sources import STUDY_MANIFEST, runs_in
from gridtrial.studies.study import Study, run_name

TRAIN, VALIDATION, TEST, WHOLE = "train", "validation", "test", "data"
SPLITS = (TRAIN, VALIDATION, TEST, WHOLE)
FEATURE_PREFIXES = ("phys_", "cyber_", "timeout_")
BALANCED = ("label_attack", "label_type", "label_stable")


class Missing(NamedTuple):
    """A run that the data set should have had."""

    run: int | str
    failed: bool
    cause: str


class Plan:
    def __init__(self, folder: Path, seed: int) -> None:
        self.study = Study(folder) if (folder / STUDY_MANIFEST).is_file() else None
        self.runs, self.missing = _study_runs(self.study) if self.study else _loose_runs(folder)
        self.owners: dict[str, str] = {}
        self.rows: list[int] = []
        self.classes: list[dict[str, dict[str, int]]] = []
        """For each run and label, the rows of each class."""
        fields: dict[str, pa.Field] = {}
        for run in self.runs:
            with run.holding_open():
                schema = run.schema("dataset")
                labels = run.table(
                    "dataset", ["time_s", *(field.name for field in schema if _is_class(field))]
                )
            fields |= {field.name: field for field in schema}
            self.owners |= json.loads((schema.metadata or {}).get(b"PANDAS_ATTRS", "{}")).get("owners", {})
            self.rows.append(len(labels))
            self.classes.append({name: _counts(labels[name]) for name in labels.column_names[1:]})
        ordered = sorted(fields.values(), key=lambda field: PREFIX_ORDER.index(field.name.partition("_")[0]))
        notes = {"PANDAS_ATTRS": json.dumps({"owners": self.owners})}
        self.schema = pa.schema([("run", pa.int64()), *ordered], notes)
        self.features = [name for name in self.schema.names if name.startswith(FEATURE_PREFIXES)]
        self.numbers = [int(run.folder.name) if self.study else at for at, run in enumerate(self.runs)]
        self.split_by, self.splits = self._split(seed)

    def tables(self, at: int) -> Iterator[pa.Table]:
        """One run in pieces, with every column. Those that it lacks are empty."""
        for batch in self.runs[at].record_batches("dataset"):
            has = dict(zip(batch.schema.names, batch.columns, strict=True))
            has["run"] = pa.repeat(pa.scalar(self.numbers[at], pa.int64()), len(batch))
            columns = [
                has[field.name] if field.name in has else pa.nulls(len(batch), field.type)
                for field in self.schema
            ]
            yield pa.Table.from_arrays(columns, schema=self.schema)

    def balance(self, split: str) -> dict[str, dict[str, int]]:
        totals: dict[str, Counter[str]] = {}
        for own, classes in zip(self.splits, self.classes, strict=True):
            for label, counts in classes.items() if own == split else ():
                totals.setdefault(label, Counter()).update(counts)
        return {label: dict(sorted(counts.items())) for label, counts in totals.items()}

    def _split(self, seed: int) -> tuple[str, list[str]]:
        """Runs that share a seed share their noise, so a model that saw one would know the other."""
        groups = np.unique([str(run.manifest["seed"]) for run in self.runs], return_inverse=True)[1]
        if groups.max() + 1 < LEAST_GROUPS:
            words = f"not split, since that takes runs with {LEAST_GROUPS} different seeds."
            return words, [WHOLE] * len(self.runs)
        words = "split by whole runs, and those that share a seed are in one split."
        found = [{(label, name) for label in BALANCED for name in own.get(label, ())} for own in self.classes]
        kinds = sorted(set().union(*found))
        has = np.zeros((groups.max() + 1, len(kinds)), bool)
        np.logical_or.at(has, groups, [[kind in own for kind in kinds] for own in found])
        parts = hold_out(has[:, has.sum(0) >= LEAST_GROUPS], seed) or hold_out(has[:, :0], seed) or {}
        names = {
            group: TRAIN if name == "training" else name for name, part in parts.items() for group in part
        }
        return words, [names[group] for group in groups]


def _study_runs(study: Study) -> tuple[list[Run], list[Missing]]:
    """The study's table says which runs it has, whatever else lies among their folders."""
    table = study.table
    if (table.status == "failed").all():
        raise InputError(f"{study.folder}: every run failed, so there are no data: {table.cause.iloc[0]}")
    kept = {run.folder.name: run for run in runs_in(study.folder)}
    runs = []
    missing = []
    for number, status, cause in zip(table.run.tolist(), table.status, table.cause, strict=True):
        if status == "failed":
            missing.append(Missing(number, True, cause))
        elif run_name(number) in kept:
            runs.append(kept[run_name(number)])
        else:
            missing.append(Missing(number, False, "its data set is not in the study's folder"))
    if not runs:
        raise InputError(
            f"{study.folder}: holds none of its runs' data sets: a study needs 'keep: dataset' or more"
        )
    return runs, missing


def _loose_runs(folder: Path) -> tuple[list[Run], list[Missing]]:
    runs = runs_in(folder)
    if (folder / MANIFEST).is_file():
        return runs, []
    kept = {run.folder.name for run in runs}
    others = [
        Run(path.parent) for path in sorted(folder.glob(f"*/{MANIFEST}")) if path.parent.name not in kept
    ]
    return runs, [
        Missing(
            run.folder.name, run.manifest["status"] == "failed", run.manifest["cause"] or "it has no data set"
        )
        for run in others
    ]


def _is_class(field: pa.Field) -> bool:
    return bool(
        field.name.startswith("label_") and field.name != "label_episode" and field.type != pa.float64()
    )


def _counts(column: pa.ChunkedArray) -> dict[str, int]:
    return {each["values"]: each["counts"] for each in column.cast(pa.string()).value_counts().to_pylist()}
