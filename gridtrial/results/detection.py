"""Scores a detector's alarms against the attacks that really took place."""

from dataclasses import dataclass
from statistics import mean
from typing import Any

from gridtrial.core.clock import NEVER_NS, SECOND_NS

HOUR_NS = 3600 * SECOND_NS


@dataclass
class _Attack:
    start_ns: int
    end_ns: int = NEVER_NS
    noticed_ns: int | None = None


class Scorecard:
    def __init__(self, kinds: tuple[str, ...], grace_ns: int) -> None:
        """It counts attacks of these kinds. An alarm within `grace_ns` of one's end still belongs to it."""
        self._kinds, self._grace_ns = kinds, grace_ns
        self._attacks: list[_Attack] = []
        self._recent: dict[str, _Attack] = {}
        self._alarms = self._false_alarms = 0

    def attack(self, now_ns: int, source: str, kind: str, starts: bool) -> None:
        if kind in self._kinds and starts:
            self._attacks.append(attack := _Attack(now_ns))
            self._recent[source] = attack
        elif kind in self._kinds:
            self._recent[source].end_ns = now_ns

    def alarm(self, now_ns: int, new: bool) -> None:
        """Called for each verdict that raises the alarm, or keeps it up."""
        self._recent = {
            name: each for name, each in self._recent.items() if now_ns - self._grace_ns <= each.end_ns
        }
        for attack in self._recent.values():
            attack.noticed_ns = attack.noticed_ns or now_ns
        self._alarms += new
        self._false_alarms += new and not self._recent

    def summary(self, end_ns: int) -> dict[str, Any]:
        delays_s = [
            (a.noticed_ns - a.start_ns) / SECOND_NS for a in self._attacks if a.noticed_ns is not None
        ]
        quiet_ns = since_ns = 0
        for attack in [*self._attacks, _Attack(end_ns)]:
            quiet_ns += max(attack.start_ns - since_ns, 0)
            since_ns = max(since_ns, attack.end_ns + self._grace_ns)
        return {
            "attacks": len(self._attacks),
            "attacks_detected": len(delays_s),
            "detection_delay_s": mean(delays_s) if delays_s else None,
            "detection_delay_max_s": max(delays_s, default=None),
            "alarms": self._alarms,
            "false_alarms": self._false_alarms,
            "false_alarms_per_hour": self._false_alarms * HOUR_NS / quiet_ns if quiet_ns else None,
        }
