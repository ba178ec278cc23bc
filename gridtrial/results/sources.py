"""Finds the runs that a folder holds."""

from pathlib import Path

from gridtrial.core.errors import InputError
from gridtrial.results.run import MANIFEST, Run

STUDY_MANIFEST, STUDY_RUNS = "study.json", "runs"


def runs_in(folder: Path) -> list[Run]:
    """A run folder's run, or the complete runs of a study or of a folder of runs. Each has a data set."""
    if (folder / MANIFEST).is_file():
        run = Run(folder)
        if run.manifest["status"] != "complete":
            raise InputError(f"{folder}: the run did not complete ({run.manifest['cause']}): run it again")
        return [run]
    parent = folder / STUDY_RUNS if (folder / STUDY_MANIFEST).is_file() else folder
    runs = [Run(path.parent) for path in sorted(parent.glob(f"*/{MANIFEST}"))]
    runs = [run for run in runs if run.manifest["status"] == "complete" and run.has("dataset")]
    if not runs:
        advice = ": a study needs 'keep: dataset' or more" if parent != folder else ""
        raise InputError(f"{folder}: holds no complete run with a data set{advice}")
    return runs
