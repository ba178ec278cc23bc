"""A run folder's life: claimed, filled and sealed."""

import hashlib
import json
import platform
import shutil
import time
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from gridtrial.core.errors import InputError
from gridtrial.core.files import replacing, write_json
from gridtrial.results.run import FORMAT_VERSION, MANIFEST, SUMMARY, Run
from gridtrial.results.spool import PARTIAL, write_tables

DEFAULT_PARENT = Path("runs")
PACKAGES = (
    "gridtrial",
    "helics",
    "numba",
    "numpy",
    "scipy",
    "pandapower",
    "opendssdirect.py",
    "networkx",
    "pyarrow",
)
PCAP, LIVE = "traffic.pcapng", "live.json"
# What --overwrite removes. Files that a user has added stay.
OURS = (
    SUMMARY, "scenario.yaml", "report.html", "events.parquet", "dataset.parquet",
    "truth/transmission.parquet", "truth/network.parquet", "truth/feeder.parquet",
    PCAP, "packets.parquet", "flows.parquet", LIVE,
)  # fmt: skip
HEADLINES = ("outcome", "frequency_nadir_hz", "frequency_final_hz", "shed_mw", "shed_delay_s")


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}


class RunFolder:
    """Holds the folder's lock from `claim` to `seal`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = _lock(path)
        self.manifest: dict[str, Any] = {}
        self._started: float | None = None

    @classmethod
    def claim(cls, out: Path | None, name: str, overwrite: bool) -> "RunFolder":
        """Without `out`, the folder is the first of runs/NAME, runs/NAME-2 and so on that is free."""
        path = out or DEFAULT_PARENT / name
        try:
            if out is None and not overwrite:
                return cls(_make_new(path))
            path.mkdir(parents=True, exist_ok=True)
            if any(path.iterdir()) and not _old_inputs(path):
                raise InputError(f"{path} has other files in it: choose an empty or a new folder")
            if any(path.iterdir()) and not overwrite:
                raise InputError(f"{path} already holds a run: choose another folder, or pass --overwrite")
            return cls(path)
        except Timeout:
            raise InputError(f"another run is writing to {path}: choose another folder") from None
        except OSError as error:
            raise InputError(f"{path}: cannot be used as a run folder: {error.strerror}") from None

    def begin(self, scenario_yaml: str, inputs: dict[str, bytes], **about: Any) -> None:
        self._started = time.monotonic()
        files = {"scenario.yaml": scenario_yaml.encode()} | inputs
        self.manifest = {
            "format_version": FORMAT_VERSION,
            # True until it is rewritten, so that a run that is killed never passes for complete.
            "status": "interrupted",
            "cause": "the run was killed, or is still going",
            **about,
            "started": datetime.now(UTC).isoformat(timespec="seconds"),
            "versions": versions(),
            "input_sha256": {name: hashlib.sha256(content).hexdigest() for name, content in files.items()},
        }
        # Only files in inputs/ can go, whatever the old manifest names.
        listed = _old_inputs(self.path)
        old = [path for path in self.path.glob("inputs/*") if f"inputs/{path.name}" in listed]
        write_json(self.path / MANIFEST, self.manifest)
        for path in [*old, *(self.path / name for name in OURS), *(self.path / PARTIAL).rglob("*.arrows")]:
            path.unlink(missing_ok=True)
        for name, content in files.items():
            with replacing(self.path / name) as draft:
                draft.write_bytes(content)

    def seal(self, status: str, cause: str | None, summary: dict[str, Any], tables: bool = True) -> None:
        """If this fails, the spooled rows stay, and `recover` can try again."""
        try:
            if tables:
                write_tables(self.path)
            write_json(self.path / SUMMARY, dict.fromkeys(HEADLINES) | {"status": status} | summary)
            wall_s = None if self._started is None else round(time.monotonic() - self._started, 3)
            write_json(
                self.path / MANIFEST, self.manifest | {"status": status, "cause": cause, "wall_s": wall_s}
            )
        finally:
            self._lock.release()
        shutil.rmtree(self.path / PARTIAL, ignore_errors=True)


def recover(run: Run) -> None:
    """Seals the folder of a run that was killed outright."""
    if "wall_s" in run.manifest:  # Only sealing writes it.
        return
    try:
        folder = RunFolder(run.folder)
    except Timeout:
        raise InputError(f"the run in {run.folder} is still going: wait for it to end") from None
    folder.manifest = run.manifest
    folder.seal("interrupted", "the run was killed, or its disk was full, before it could finish", {})


def _lock(path: Path) -> FileLock:
    (path / PARTIAL).mkdir(exist_ok=True)
    lock = FileLock(path / PARTIAL / "lock", timeout=0)
    lock.acquire()
    return lock


def _make_new(first: Path) -> Path:
    first.parent.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        path = first if number == 1 else first.with_name(f"{first.name}-{number}")
        try:
            path.mkdir()
        except FileExistsError:
            continue
        break
    return path


def _old_inputs(path: Path) -> list[str]:
    """The input files of the run in this folder. Every run has some, so none means that it is not ours."""
    try:
        return list(json.loads((path / MANIFEST).read_text(encoding="utf-8"))["input_sha256"])
    except (OSError, ValueError, TypeError, KeyError):
        return []
