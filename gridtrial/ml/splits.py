"""Holding out whole groups, since neighbouring rows in time are near copies."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridtrial.core.seeds import stream

TRAINING = "training"
HELD_OUT = {"validation": 0.1, "test": 0.25}
TRIES = 100
LEAST_GROUPS = 3
BLOCKS = 20  # Stretches of time stand in for runs where those are too few.


def hold_out(
    has: NDArray[np.bool_], seed: int, drawn: Sequence[str] = tuple(HELD_OUT)
) -> dict[str, NDArray[Any]] | None:
    """The groups for each part that is `drawn`, and the rest for training, so that each has every class.

    `has` says by group and class which are there. None if no such split is found.
    """
    ends = np.cumsum([max(round(HELD_OUT[name] * len(has)), 1) for name in drawn], dtype=int)
    random = stream(seed, "split")
    for _ in range(TRIES):
        parts = np.split(random.permutation(len(has)), ends)
        if all(has[part].any(0).all() for part in parts):
            return dict(zip([*drawn, TRAINING], map(np.sort, parts), strict=True))
    return None


def stretches_of(*keys: NDArray[Any]) -> NDArray[np.int64]:
    """Numbers the stretches of rows in which none of the keys changes."""
    return np.append(0, np.cumsum(np.any([np.diff(key) != 0 for key in keys], axis=0)))
