"""A reproduction's folder, and the studies that fill it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gridtrial.core.errors import GridtrialError
from gridtrial.core.files import claim_folder, write_json
from gridtrial.core.progress import OnProgress
from gridtrial.results.folder import versions
from gridtrial.studies.driver import run_study
from gridtrial.studies.loading import StudySource, load_study

STAMP, REPORT = "reproduction.json", "report.html"


def claim(out: Path, overwrite: bool) -> None:
    """One that was cut short has no report, and goes on from the runs that it has."""
    claim_folder(out, [STAMP], "a reproduction", overwrite or not (out / REPORT).exists())
    (out / REPORT).unlink(missing_ok=True)
    write_json(out / STAMP, {"versions": versions()})


def simulate(
    study: StudySource, changes: Mapping[str, Any], out: Path, overwrite: bool, on_progress: OnProgress
) -> Path:
    table = run_study(load_study(study, changes), out, overwrite, None, None, on_progress).table
    if len(failed := table[table.status == "failed"]):
        raise GridtrialError(f"run {failed.run.iloc[0]} in {out} failed: {failed.cause.iloc[0]}")
    return out
