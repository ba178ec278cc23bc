"""The verb that imports a capture."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gridtrial.core.errors import InputError
from gridtrial.core.progress import OnProgress, silent


def import_capture(
    capture: str | Path,
    *,
    out: str | Path,
    attacks: Sequence[tuple[float, float]] = (),
    overwrite: bool = False,
    progress: OnProgress = silent,
) -> dict[str, Any]:
    """Turns a pcap or pcapng file into a data set of phasors and a table of messages. Returns its counts.

    `attacks` gives the start and end of each known attack, in seconds from the first row, for `label_attack`.
    """
    for start, end in attacks:
        if not start < end:
            raise InputError(f"--attack {start:g} {end:g}: give the start first")
    from gridtrial.captures import importing

    return importing.import_capture(Path(capture), Path(out), attacks, overwrite, progress)
