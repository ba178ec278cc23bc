"""What the files beside a table say about its runs: their seeds, and the split that an export gave them."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from gridtrial.core.errors import InputError
from gridtrial.ml.splits import TRAINING
from gridtrial.results.run import MANIFEST, Run
from gridtrial.results.sources import EXPORT_MANIFEST

EXPORTED_RUNS = "runs.csv"
PARTS = {"train": TRAINING, "validation": "validation", "test": "test", "data": ""}


class Origin(NamedTuple):
    seed: str = ""
    """Of a table that is one run."""
    seeds: dict[str, str] | None = None
    """Of an export's table, by the number in its column `run`."""
    part: str = ""


def origin_of(path: Path) -> Origin:
    """Of a run's folder, its data set's file, or one of an export's files."""
    run_folder = path.parent if path.name == "dataset.parquet" else path
    if (run_folder / MANIFEST).is_file() and (run_folder / "scenario.yaml").is_file():
        return Origin(seed=str(Run(run_folder).manifest["seed"]))
    split, listing = path.name.partition(".")[0], path.with_name(EXPORTED_RUNS)
    if split not in PARTS or not (path.with_name(EXPORT_MANIFEST).is_file() and listing.is_file()):
        return Origin()
    try:
        runs = pd.read_csv(listing, usecols=["run", "seed"], dtype=str, keep_default_na=False)
    except ValueError:
        raise InputError(f"{listing}: no longer gives each run's seed: export the data set again") from None
    return Origin(seeds=dict(zip(runs.run, runs.seed, strict=True)), part=PARTS[split])
