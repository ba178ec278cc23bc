"""The data set's labels. They come from the truth and from causes, and never from the features."""

from typing import Any, NamedTuple

import numpy as np

from gridtrial.core.clock import ns

SETTLED_HZ = 0.02
SETTLED_NS = ns(5)


class Facts(NamedTuple):
    """What was really so at a row, and in the interval up to the next."""

    time_ns: int
    frequency_hz: float
    stable: bool
    attack: bool
    attack_delivered: bool


class Labeller:
    def __init__(self) -> None:
        self._recovering = False
        self._anchor_hz, self._anchor_ns = 0.0, 0

    def label(self, rows: list[Facts]) -> dict[str, Any]:
        flags = ("stable", "attack", "attack_delivered")
        columns: dict[str, Any] = {
            f"label_{f}": np.array([getattr(row, f) for row in rows], bool) for f in flags
        }
        return columns | {"label_phase": [self._phase(row) for row in rows]}

    def _phase(self, row: Facts) -> str:
        """Recovery follows an impact, until the frequency has settled and the attack has stopped."""
        if not row.stable or abs(row.frequency_hz - self._anchor_hz) > SETTLED_HZ:
            self._anchor_hz, self._anchor_ns = row.frequency_hz, row.time_ns
        if not row.stable:
            self._recovering = True
            return "impact"
        self._recovering &= row.attack or row.time_ns - self._anchor_ns < SETTLED_NS
        return "recovery" if self._recovering else "attack" if row.attack else "normal"
