"""Reading a study's folder."""

import json
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from gridtrial.core.errors import InputError
from gridtrial.results.run import Run, frame_of
from gridtrial.results.sources import STUDY_RUNS, require_finished, study_manifest
from gridtrial.studies.patches import patched

if TYPE_CHECKING:
    import pandas as pd

JOURNAL, TABLE, BOUNDARIES, REPORT = "runs.jsonl", "study.parquet", "boundaries.json", "report.html"


class Entry(NamedTuple):
    """One run's line in the journal."""

    run: int
    seed: int
    parameters: dict[str, Any]
    cause: str | None
    figures: dict[str, Any]
    patch: dict[str, Any] | None


def run_name(number: int) -> str:
    return f"{number:06}"


def read_journal(folder: Path) -> tuple[dict[int, Entry], int]:
    """The last entry of each run, and the size of the lines that are whole."""
    entries, size = {}, 0
    if (folder / JOURNAL).exists():
        with (folder / JOURNAL).open("rb") as lines:
            for number, line in enumerate(lines, start=1):
                if not line.endswith(b"\n"):
                    break
                try:
                    entry = Entry(**json.loads(line))
                except (ValueError, TypeError):
                    raise InputError(f"{folder / JOURNAL}:{number}: is damaged: remove the line") from None
                entries[entry.run], size = entry, size + len(line)
    return entries, size


class Study:
    """A study's results."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).absolute()
        self.manifest = study_manifest(Path(folder))

    def __repr__(self) -> str:
        return f"<Study {self.name}, {self.manifest['status']}, in {self.folder}>"

    @property
    def name(self) -> str:
        return str(self.manifest["name"])

    @property
    def report(self) -> Path:
        return self.folder / REPORT

    @cached_property
    def table(self) -> "pd.DataFrame":
        """A row for each run. `attrs["parameters"]` gives the varied columns, with their units."""
        require_finished(self.folder, self.manifest)
        try:
            return frame_of(pq.read_table(self.folder / TABLE))
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"{self.folder / TABLE}: is damaged: {error}") from None

    @cached_property
    def boundaries(self) -> list[dict[str, Any]]:
        """What its search found, for each variant and grid value."""
        require_finished(self.folder, self.manifest)
        path = self.folder / BOUNDARIES
        return list(json.loads(path.read_bytes())) if path.exists() else []

    def run(self, number: int) -> Run:
        """One whose files were kept."""
        return Run(self.folder / STUDY_RUNS / run_name(number))

    def scenario(self, number: int) -> dict[str, Any]:
        """Of this run. Its paths are relative to the study's folder."""
        entries = read_journal(self.folder)[0]
        if number not in entries:
            raise InputError(f"{self.folder} has no run {number}: see the 'run' column of {TABLE}")
        if entries[number].patch is None:
            raise InputError(f"run {number} never started: {entries[number].cause}")
        return dict(patched(self.manifest["scenario"], entries[number].patch))
