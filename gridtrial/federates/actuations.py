"""The message from the cyber federate to the grid: what to switch in this step, and exactly when."""

import json
from typing import Any, NamedTuple

from gridtrial.grid.transmission.events import GridEvent
from gridtrial.scenarios.model import EVENTS

_KINDS: dict[str, Any] = {
    kind.model_fields["do"].default: kind for kind in EVENTS if issubclass(kind, GridEvent)
}


class Actuation(NamedTuple):
    time_ns: int
    source: str
    starts: bool
    event: GridEvent


def pack(actuations: list[Actuation]) -> bytes:
    return (
        json.dumps([(*each[:-1], each.event.model_dump()) for each in actuations]).encode()
        if actuations
        else b""
    )


def unpack(message: bytes) -> list[Actuation]:
    rows = json.loads(message) if message else []
    return [
        Actuation(time_ns, source, starts, _KINDS[data["do"]](**data))
        for time_ns, source, starts, data in rows
    ]
