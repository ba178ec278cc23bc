"""Exports runs as a data set. It holds one piece of one run at a time."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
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
from gridtrial.datasets.folder import ATTACKS, CARD, EXPORT, RUNS, SUFFIXES
from gridtrial.datasets.plan import SPLITS, Plan
from gridtrial.results.sources import EXPORT_FORMAT, EXPORT_MANIFEST
from gridtrial.studies.study import Study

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
    study = Study(folder) if plan.is_study else None
    about = (study.manifest["study"] if study else plan.runs[0].manifest).get("description") or ""
    manifest = {"format_version": EXPORT_FORMAT, "status": "interrupted", "format": kind, "splits": {}}
    manifest |= {"name": study.name if study else folder.resolve().name, "description": about}
    files = {split: split + SUFFIXES[kind] for split in SPLITS if split in plan.splits}
    output = claim(
        out, EXPORT, overwrite, [*EXPORT.names, *files.values(), *([ATTACKS] if kind == "ipal" else [])]
    )
    try:
        output.clear()
        write_json(out / EXPORT_MANIFEST, manifest)
        audit = Audit(
            plan,
            list(dict.fromkeys(labels or ())) or [each for each in USUALLY_AUDITED if each in known],
            seed,
        )
        files = _write(plan, study, out, kind, audit, on_progress)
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


def _write(
    plan: Plan, study: Study | None, out: Path, kind: str, audit: Audit, on_progress: OnProgress
) -> dict[str, str]:
    """Returns each split's file."""
    ipal = formats.Ipal(plan)
    openers: dict[str, formats.Opener] = {
        "parquet": partial(formats.parquet_file, plan.schema),
        "csv": partial(formats.csv_file, plan.schema),
        "ipal": ipal.file,
    }
    files = {split: split + SUFFIXES[kind] for split in SPLITS if split in plan.splits}
    with ExitStack() as stack:
        drafts = {split: stack.enter_context(replacing(out / file)) for split, file in files.items()}
        writers = {split: stack.enter_context(openers[kind](draft)) for split, draft in drafts.items()}
        for at, split in enumerate(plan.splits):
            for table in plan.tables(at):
                writers[split](table)
                audit.add(table, at)
            on_progress(at + 1, len(plan.runs), "runs")

    runs = pd.DataFrame({"run": plan.numbers, "split": plan.splits})
    if kind == "ipal":
        write_json(out / ATTACKS, ipal.attacks)
        runs["start_timestamp"] = [round(each) for each in ipal.starts_s.values()]
    if study:
        runs = runs.merge(study.table[["run", "seed", *study.table.attrs["parameters"], "outcome"]], on="run")
    else:
        runs[["name", "seed", "outcome"]] = [
            (run.folder.name, run.manifest["seed"], run.outcome) for run in plan.runs
        ]
    write_csv(runs, out / RUNS, digits=12)
    return files
