"""The message from the cyber federate to a grid federate: what to do in this step, and exactly when."""

import json
import struct
from typing import Any, NamedTuple

from gridtrial.core.events import Event
from gridtrial.scenarios.model import EVENTS

_KINDS: dict[str, Any] = {kind.model_fields["do"].default: kind for kind in EVENTS}
_COUNT, _SET_POINT = struct.Struct("<I"), struct.Struct("<qId")

SetPoint = tuple[int, int, float]  # The time, the BESS's number and kW.


class Actuation(NamedTuple):
    time_ns: int
    source: str
    starts: bool
    event: Event


class Orders:
    """Set points come at every step, and are packed tightly. Events are rare."""

    def __init__(self) -> None:
        self.actuations: list[Actuation] = []
        self.set_points: list[SetPoint] = []

    def add(self, time_ns: int, source: str, starts: bool, event: Event) -> None:
        self.actuations.append(Actuation(time_ns, source, starts, event))

    def take(self) -> bytes:
        if not self.actuations and not self.set_points:
            return b""
        parts = [_COUNT.pack(len(self.set_points)), *(_SET_POINT.pack(*each) for each in self.set_points)]
        if self.actuations:
            parts.append(
                json.dumps([(*each[:-1], each.event.model_dump()) for each in self.actuations]).encode()
            )
        self.actuations, self.set_points = [], []
        return b"".join(parts)


def unpack(message: bytes) -> tuple[list[Actuation], list[SetPoint]]:
    if not message:
        return [], []
    end = _COUNT.size + _SET_POINT.size * _COUNT.unpack_from(message)[0]
    rows = json.loads(message[end:]) if len(message) > end else []
    actuations = [
        Actuation(time_ns, source, starts, _KINDS[data["do"]](**data))
        for time_ns, source, starts, data in rows
    ]
    return actuations, list(_SET_POINT.iter_unpack(message[_COUNT.size : end]))
