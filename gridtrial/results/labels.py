"""The data set's labels. They come from the truth and from causes, and never from the features."""

import math
from typing import Any, NamedTuple

import numpy as np

from gridtrial.core.clock import ns
from gridtrial.core.marks import Cause, Mark

SETTLED_HZ = 0.02
SETTLED_NS = ns(5)
FLOOD = "flood"
NORMAL, UNDER_ATTACK, DISTURBED, UNSTABLE = "normal", "under_attack", "disturbed", "unstable"
PARAMETERS = ("magnitude", "duty", "ramp", "direction", "factor")
# A flood's last packets outlive its mark.
_LINGERING = Cause(Mark("none", FLOOD, hostile=True, location="network"), False)


class Facts(NamedTuple):
    """What was really so at a row."""

    time_ns: int
    frequency_hz: float
    stable: bool
    intact: bool
    flood: bool
    flood_delivered: bool
    causes: list[Cause]


class Labeller:
    def __init__(self, in_detail: bool, adversarial: bool, with_state: bool) -> None:
        """The details say where and how an attack acted. Attacks on detectors are labelled apart."""
        self._adversarial, self._with_state = adversarial, with_state
        self._in_detail, self._recovering = in_detail, False
        self._anchor_hz, self._anchor_ns = 0.0, 0

    def label(self, rows: list[Facts]) -> dict[str, Any]:
        attacks = [_attacks(row) if row.causes or row.flood else [] for row in rows]
        pairs = list(zip(rows, attacks, strict=True))
        delivered = [
            row.flood_delivered or any(c.mark.type != FLOOD and c.arrived for c in causes)
            for row, causes in pairs
        ]
        columns: dict[str, Any] = {
            "label_stable": np.array([row.stable for row in rows], bool),
            "label_attack": np.array([bool(causes) for causes in attacks], bool),
            "label_attack_delivered": np.array(delivered, bool),
            "label_phase": [self._phase(row, bool(causes)) for row, causes in pairs],
        }
        if self._with_state:
            columns["label_state"] = [
                UNSTABLE if not row.stable else UNDER_ATTACK if felt else NORMAL if row.intact else DISTURBED
                for row, felt in zip(rows, delivered, strict=True)
            ]
        if self._adversarial:
            columns["label_adversarial"] = _agreed(
                [[c for c in row.causes if c.mark.on_model] for row in rows], "type"
            )
        return columns | _details(rows, attacks) if self._in_detail else columns

    def _phase(self, row: Facts, attack: bool) -> str:
        """Recovery follows an impact, until the frequency has settled and the attack has stopped."""
        if not row.stable or abs(row.frequency_hz - self._anchor_hz) > SETTLED_HZ:
            self._anchor_hz, self._anchor_ns = row.frequency_hz, row.time_ns
        if not row.stable:
            self._recovering = True
            return "impact"
        self._recovering &= attack or row.time_ns - self._anchor_ns < SETTLED_NS
        return "recovery" if self._recovering else "attack" if attack else "normal"


def _attacks(row: Facts) -> list[Cause]:
    """A flood counts in the rows in which it had packets in the network."""
    causes = [
        c
        for c in row.causes
        if c.mark.hostile and not c.mark.on_model and (row.flood or c.mark.type != FLOOD)
    ]
    return [*causes, _LINGERING] if row.flood and all(c.mark.type != FLOOD for c in causes) else causes


def _details(rows: list[Facts], attacks: list[list[Cause]]) -> dict[str, Any]:
    benign = [[cause for cause in row.causes if not cause.mark.hostile] if row.causes else [] for row in rows]
    columns: dict[str, Any] = {
        f"label_{key}": _agreed(attacks, key) for key in ("location", "type", "signal")
    }
    columns["label_changed"] = np.array([any(cause.changed for cause in causes) for causes in attacks], bool)
    columns["label_benign"] = _agreed(benign, "type")
    columns["label_episode"] = _agreed(
        [bad or good for bad, good in zip(attacks, benign, strict=True)], "episode"
    )
    # Parameters belong to one attack, so a row with several has none.
    single = [
        causes[0].mark.parameters if causes and episode != "several" else {}
        for causes, episode in zip(attacks, columns["label_episode"], strict=True)
    ]
    return columns | {
        f"label_{key}": np.array([each.get(key, math.nan) for each in single], float) for key in PARAMETERS
    }


def _agreed(rows: list[list[Cause]], key: str) -> list[str]:
    values = [{getattr(cause.mark, key) for cause in causes} if causes else () for causes in rows]
    return ["none" if not found else "several" if len(found) > 1 else next(iter(found)) for found in values]
