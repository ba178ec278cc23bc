"""The pipe by which a child process learns that its parent has dismissed it, or has died."""

import os
import sys
from pathlib import Path
from typing import BinaryIO


def take_lifeline() -> BinaryIO:
    """Returns the pipe that came as standard input, and leaves an empty input in its place.

    On Windows, a library that inspects standard input as it loads, as SciPy's do, waits for ever
    while another thread is reading from it (numpy issue 24290). So no thread may wait there.
    """
    lifeline = os.dup(sys.stdin.fileno())
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), sys.stdin.fileno())
    return os.fdopen(lifeline, "rb")
