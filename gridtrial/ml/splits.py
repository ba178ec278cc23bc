"""Holding out whole groups, since neighbouring rows in time are near copies."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridtrial.core.seeds import stream

HELD_OUT = {"validation": 0.1, "test": 0.25}
TRIES = 100
LEAST_GROUPS = 3
BLOCKS = 20  # Stretches of time stand in for runs where those are too few.


def hold_out(has: NDArray[np.bool_], seed: int) -> dict[str, NDArray[Any]] | None:
    """The groups for validation, test and training, so that each part has every class.

    `has` says by group and class which are there. None if no such split is found.
    """
    ends = np.cumsum([max(round(share * len(has)), 1) for share in HELD_OUT.values()])
    random = stream(seed, "split")
    for _ in range(TRIES):
        parts = np.split(random.permutation(len(has)), ends)
        if all(has[part].any(0).all() for part in parts):
            return dict(zip([*HELD_OUT, "training"], map(np.sort, parts), strict=True))
    return None
