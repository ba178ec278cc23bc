"""Exports runs as a data set. It holds one piece of one run at a time."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd

from gridtrial.core.errors import GridtrialError, InputError, suggest
from gridtrial.core.files import replacing, write_json
from gridtrial.core.outputs import claim
from gridtrial.core.progress import OnProgress
from gridtrial.core.spreadsheets import write_csv
from gridtrial.datasets import card, formats
from gridtrial.datasets.audit import Audit
from gridtrial.datasets.folder import BENIGN, CARD, EXPORT, RUNS, SUFFIXES, attacks_file
from gridtrial.datasets.ipal import Ipal
from gridtrial.datasets.plan import SPLITS, TRAIN, Plan
from gridtrial.results.sources import EXPORT_FORMAT, EXPORT_MANIFEST

USUALLY_AUDITED = ("label_attack", "label_type", "label_location")


def export(
    folder: Path,
    out: Path,
    kind: str,
    labels: Sequence[str] | None,
    seed: int,
    overwrite: bool,
    on_progress: OnProgress,
) -> dict[str, Any]:
    if kind not in SUFFIXES:
        raise InputError(f"--format {kind}: {suggest(kind, SUFFIXES)}")
    if not folder.is_dir():
        raise InputError(f"{folder}: is no folder: give that of a run or a study")
    plan = Plan(folder, seed)
    known = list(dict.fromkeys(label for classes in plan.classes for label in classes))
    for label in labels or ():
        if label not in known:
            raise InputError(f"--label {label}: {suggest(label, known)}")
    study = plan.study
    about = (study.manifest["study"] if study else plan.runs[0].manifest).get("description") or ""
    manifest = {"format_version": EXPORT_FORMAT, "status": "interrupted", "format": kind, "splits": {}}
    manifest |= {"name": study.name if study else folder.resolve().name, "description": about}
    files = _files(plan, kind)
    names = [name for own in files.values() for name in own.values()]
    output = claim(out, EXPORT, overwrite, [*EXPORT.names, *names])
    try:
        output.clear()
        write_json(out / EXPORT_MANIFEST, manifest)
        audit = Audit(
            plan,
            list(dict.fromkeys(labels or ())) or [each for each in USUALLY_AUDITED if each in known],
            seed,
        )
        ipal = Ipal(plan) if kind == "ipal" else None
        _write_splits(plan, out, files, kind, ipal, audit, on_progress)
        _write_runs(plan, ipal, out / RUNS)
        manifest |= card.facts(plan, files) | {
            "audit": audit.result(),
            "split_seed": seed,
            "status": "complete",
        }
        card.write_markdown(manifest, out / CARD)
        write_json(out / EXPORT_MANIFEST, manifest)
    except OSError as error:
        raise GridtrialError(f"{out}: the export is not complete: {error.strerror or error}") from None
    return manifest


def _files(plan: Plan, kind: str) -> dict[str, dict[str, str]]:
    """Each split's files, by their keys in the card."""
    files = {split: {"file": split + SUFFIXES[kind]} for split in SPLITS if split in plan.splits}
    if kind == "ipal":
        for split, own in files.items():
            own["attacks_file"] = attacks_file(split)
        if TRAIN in files:
            files[TRAIN]["benign_file"] = BENIGN
    return files


def _write_splits(
    plan: Plan,
    out: Path,
    files: dict[str, dict[str, str]],
    kind: str,
    ipal: Ipal | None,
    audit: Audit,
    on_progress: OnProgress,
) -> None:
    with ExitStack() as stack:

        def draft(name: str) -> Path:
            return stack.enter_context(replacing(out / name))

        writers = {}
        for split, own in files.items():
            if ipal:
                benign = draft(own["benign_file"]) if "benign_file" in own else None
                writer = ipal.file(draft(own["file"]), benign)
            elif kind == "csv":
                writer = formats.csv_file(plan.schema, draft(own["file"]))
            else:
                writer = formats.parquet_file(plan.schema, draft(own["file"]))
            writers[split] = stack.enter_context(writer)
        for at, split in enumerate(plan.splits):
            for table in plan.tables(at):
                writers[split](table)
                audit.add(table, at)
            on_progress(at + 1, len(plan.runs), "runs")
    if ipal:
        for split, attacks in ipal.attacks.items():
            write_json(out / files[split]["attacks_file"], attacks)


def _write_runs(plan: Plan, ipal: Ipal | None, path: Path) -> None:
    runs = pd.DataFrame({"run": plan.numbers, "split": plan.splits})
    if ipal:
        runs["start_timestamp"] = ipal.starts_s
    if plan.study:
        table = plan.study.table
        runs = runs.merge(table[["run", "seed", *table.attrs["parameters"], "outcome"]], on="run")
    else:
        runs[["name", "seed", "outcome"]] = [
            (run.folder.name, run.manifest["seed"], run.outcome) for run in plan.runs
        ]
    write_csv(runs, path, digits=12)
