"""What a reproduction comes to."""

from pathlib import Path
from typing import NamedTuple


class Finding(NamedTuple):
    """A claim that was tested, with its numbers."""

    holds: bool
    text: str

    @property
    def verdict(self) -> str:
        return "Holds" if self.holds else "Does not hold"


class Reproduction(NamedTuple):
    folder: Path
    findings: list[Finding]

    @property
    def report(self) -> Path:
        return self.folder / "report.html"
