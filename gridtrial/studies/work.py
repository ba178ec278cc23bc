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
from gridtrial.orchestrator import execute
from gridtrial.results.spool import PARTIAL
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
            run = execute(checked, out, tables=keep != "summary", report=keep == "all", scratch=True)
        except (InputError, RunError) as error:
            cause = error.cause if isinstance(error, RunError) else str(error)
            return Result(cause.replace(f"{home}{os.sep}", ""), {}, {})
        return Result(None, run.summary, _kept(out, keep))


def _kept(folder: Path, keep: str) -> dict[str, bytes]:
    if keep == "summary":
        return {}
    left_out = (PARTIAL, "truth") if keep == "dataset" else (PARTIAL,)
    names = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    return {name.as_posix(): (folder / name).read_bytes() for name in names if name.parts[0] not in left_out}
