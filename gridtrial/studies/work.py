"""What a worker does: one run, in a folder of its own, from which it sends back what is to be kept."""

import json
import os
import threading
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from gridtrial.core.cache import source_digest
from gridtrial.core.errors import InputError, RunError
from gridtrial.core.files import replacing
from gridtrial.core.record import RECORD
from gridtrial.orchestrator import execute
from gridtrial.scenarios.loading import Consent, check_tree
from gridtrial.scenarios.tree import from_python

_thread = threading.local()


class Result(NamedTuple):
    cause: str | None
    """Of its failure."""
    summary: dict[str, Any]
    files: dict[str, bytes]


def code_digest() -> str:
    return source_digest("")


def hold(name: str, files: dict[str, bytes]) -> tuple[str, dict[str, bytes]]:
    return name, files


def _home() -> Path:
    """Input files stay in one place, since a circuit is checked again wherever it is new."""
    if not hasattr(_thread, "home"):
        _thread.home = TemporaryDirectory(prefix="gridtrial-")
    return Path(_thread.home.name)


def run_one(
    name: str, scenario: str, inputs: tuple[str, dict[str, bytes]], keep: str, code: str, consent: Consent
) -> Result:
    if code != code_digest():
        raise InputError("a worker has another version of gridtrial: install this one on every machine")
    home = _home()
    for file, content in inputs[1].items():
        if not (path := home / "inputs" / inputs[0] / file).exists():
            with replacing(path) as draft:
                draft.write_bytes(content)
    with TemporaryDirectory(prefix="gridtrial-") as scratch:
        out = Path(scratch)
        try:
            checked = check_tree(name, from_python(json.loads(scenario), "scenario", home), [], consent)
            run = execute(checked, out, tables=keep != "summary", report=keep == "all")
        except (InputError, RunError) as error:
            cause = error.cause if isinstance(error, RunError) else str(error)
            return Result(cause.replace(f"{home}{os.sep}", ""), {}, {})
        paths = [] if keep == "summary" else [path for path in out.rglob("*") if path.is_file()]
        paths = [path for path in paths if path.name != RECORD]  # The study has one record for all its runs.
        kept = [path for path in paths if keep != "dataset" or path.parent.name != "truth"]
        return Result(
            None, run.summary, {path.relative_to(out).as_posix(): path.read_bytes() for path in kept}
        )
