"""Follows a federation until it ends, fails or sticks."""

import threading
from collections.abc import Callable
from typing import Any, Protocol

from gridtrial.core.clock import SECOND_NS
from gridtrial.core.errors import SimulationError
from gridtrial.federates.base import Steps
from gridtrial.federates.lockstep import Progress

POLL_S = 0.1
START_TIMEOUT_S = 300  # The first start compiles, perhaps on a busy machine.
GRACE_S = 1  # For a federate's cause to arrive after its peers have stopped.


class Federation(Protocol):
    changed: threading.Event

    def start(self) -> None: ...

    def poll(self) -> list[Progress]: ...

    def close(self) -> None:
        """Ends whatever was started, and has the federates write out what they hold."""


def raise_failure(members: list[Progress], steps: Steps) -> None:
    for member in members:
        if member.failure:
            raise SimulationError(
                f"the {member.name} federate failed {_when(member, steps)}: {member.failure}"
            )


def watch(
    federation: Federation,
    steps: Steps,
    stall_s: float,
    on_progress: Callable[[float], None],
    join_s: float | None = None,
) -> dict[str, Any]:
    """Returns the federates' summaries as one. Outside federates have `join_s` to join."""
    # Waits are counted in polls, so that time in which we too were suspended does not count.
    still_s, last = 0.0, None
    while True:
        federation.changed.clear()
        members = federation.poll()
        raise_failure(members, steps)
        if all(member.summary is not None for member in members):
            on_progress(steps.end_ns / SECOND_NS)
            return {key: value for member in members for key, value in (member.summary or {}).items()}

        running = all(member.ready for member in members)
        frozen = [member for member in members if member.frozen]
        state = (
            [(member.ready, member.step, member.heartbeat, member.ended) for member in members]
            if running or not frozen
            else frozen
        )
        still_s, last = still_s + POLL_S if state == last else 0.0, state
        if running:
            on_progress(steps.start_ns(min(member.step for member in members)) / SECOND_NS)
        if all(member.ended for member in members) and still_s > GRACE_S:
            raise SimulationError(f"a message between the federates was lost {_when(members[0], steps)}")
        if join_s and running and not any(member.step or member.busy for member in members):
            if still_s > join_s:
                raise SimulationError(f"the outside federates did not all join and start within {join_s:g} s")
        elif still_s > (stall_s if running or frozen else START_TIMEOUT_S):
            raise SimulationError(
                _stall(frozen or [m for m in members if m.busy or not m.ready], members, steps, still_s)
            )
        federation.changed.wait(POLL_S)


def _stall(culprits: list[Progress], members: list[Progress], steps: Steps, still_s: float) -> str:
    who = f"the {culprits[0].name} federate" if culprits else "the federation"
    advice = "" if any(member.frozen for member in members) else ". If it is only slow, raise stall_timeout"
    return f"{who} is stuck {_when((culprits or members)[0], steps)}: no progress in {still_s:.1f} s{advice}"


def _when(member: Progress, steps: Steps) -> str:
    return f"at {steps.start_ns(member.step) / SECOND_NS:.3f} s" if member.ready else "while starting"
