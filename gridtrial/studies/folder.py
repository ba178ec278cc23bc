"""A study's folder while it is being filled. What it has finished survives any interruption."""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from gridtrial.core.errors import InputError
from gridtrial.core.files import replacing, write_json
from gridtrial.results.folder import versions
from gridtrial.results.sources import STUDY_FORMAT, STUDY_MANIFEST, STUDY_RUNS
from gridtrial.studies.loading import CheckedStudy, Inputs
from gridtrial.studies.study import (
    BOUNDARIES,
    JOURNAL,
    REPORT,
    TABLE,
    Entry,
    read_journal,
    run_name,
)

LOCK = ".lock"
DEFAULT_PARENT = Path("studies")


class StudyFolder:
    """Use it in a `with` block, which holds its lock."""

    def __init__(self, out: Path | None, study: CheckedStudy, fingerprint: str, overwrite: bool) -> None:
        self.path = out or DEFAULT_PARENT / study.name
        self.entries: dict[int, Entry] = {}
        self.manifest: dict[str, Any] = {
            "format_version": STUDY_FORMAT,
            "name": study.name,
            "status": "interrupted",
            "fingerprint": fingerprint,
            "started": datetime.now(UTC).isoformat(timespec="seconds"),
            "versions": versions(),
            "study": study.written,
            "scenario": study.base,
        }
        self._overwrite, self._lock = overwrite, FileLock(self.path / LOCK, timeout=0)
        self._inputs: set[str] = set()

    def __enter__(self) -> "StudyFolder":
        path = self.path
        try:
            path.mkdir(parents=True, exist_ok=True)
            if not (path / STUDY_MANIFEST).exists() and any(
                not each.name.startswith(".") for each in path.iterdir()
            ):
                raise InputError(f"{path} has other files in it: choose an empty or a new folder")
            self._lock.acquire()
        except Timeout:
            raise InputError(
                f"another study is writing to {path}: wait for it, or choose another folder"
            ) from None
        except OSError as error:
            raise InputError(f"{path}: cannot be used as a study's folder: {error.strerror}") from None
        try:
            self._resume()
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, *failure: object) -> None:
        self._journal.close()
        self._lock.release()

    def is_done(self, number: int) -> bool:
        """A run that failed is tried again, since the cause may have been the machine."""
        return number in self.entries and self.entries[number].cause is None

    def keep_inputs(self, inputs: Inputs) -> None:
        if inputs.name not in self._inputs:
            for name, content in inputs.files.items():
                with replacing(self.path / "inputs" / inputs.name / name) as draft:
                    draft.write_bytes(content)
            self._inputs.add(inputs.name)

    def record(self, entry: Entry, files: dict[str, bytes]) -> None:
        """The run counts as finished once its line is whole."""
        home = self.path / STUDY_RUNS / run_name(entry.run)
        # The manifest comes last, so that a folder that has one is whole.
        for name in sorted(files, key=lambda name: name == "manifest.json"):
            if not (home / name).resolve().is_relative_to(home.resolve()):
                raise InputError(f"a worker sent a file named {name}, which lies outside its run")
            with replacing(home / name) as draft:
                draft.write_bytes(files[name])
        line = memoryview(json.dumps(entry._asdict(), default=str).encode() + b"\n")
        while line:
            line = line[self._journal.write(line) :]
        self.entries[entry.run] = entry

    def seal(self) -> None:
        write_json(self.path / STUDY_MANIFEST, self.manifest | {"status": "complete"})

    def _resume(self) -> None:
        manifest = self.path / STUDY_MANIFEST
        if manifest.exists():
            try:
                old = json.loads(manifest.read_bytes())
                same, started = old["fingerprint"] == self.manifest["fingerprint"], old["started"]
            except (ValueError, KeyError, TypeError):
                raise InputError(f"{manifest}: is not a study's manifest: choose another folder") from None
            if self._overwrite:
                # The journal goes first, so that no old run can pass for a new one.
                for name in (JOURNAL, TABLE, BOUNDARIES, REPORT):
                    (self.path / name).unlink(missing_ok=True)
                for folder in [
                    *self.path.glob(f"{STUDY_RUNS}/{'[0-9]' * 6}"),
                    *self.path.glob(f"inputs/{'[0-9a-f]' * 12}"),
                ]:
                    shutil.rmtree(folder)
            elif same:
                self.manifest["started"] = started
            else:
                raise InputError(
                    f"{self.path} holds the results of another study, or of other input files or another "
                    "version of gridtrial: choose another folder, or pass --overwrite"
                )
        write_json(manifest, self.manifest)
        self.entries, whole_bytes = read_journal(self.path)
        self._journal = (self.path / JOURNAL).open("ab", buffering=0)
        self._journal.truncate(whole_bytes)
