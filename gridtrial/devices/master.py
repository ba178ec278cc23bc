"""A DNP3 master's link to one relay: it sends a command until the relay confirms it."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from gridtrial.core.clock import Timer, ns
from gridtrial.core.marks import Mark
from gridtrial.core.settings import Settings
from gridtrial.core.units import MAX_SECONDS, Count, Number, Period
from gridtrial.devices.base import Device
from gridtrial.devices.relay import COMMANDS, Relay
from gridtrial.network.signals import Change
from gridtrial.protocols import dnp3, dnp3_link
from gridtrial.protocols.framing import FrameError

if TYPE_CHECKING:
    from gridtrial.network.tcp import Connection

MASTER_ADDRESS = 1


class Retry(Settings):
    """What the master does, on top of TCP's own retransmissions, when no reply comes."""

    timeout: Period = 1
    """The wait for a reply. The master then tries again."""
    backoff: Annotated[Number, Field(ge=1, le=10)] = 1
    """Each wait is this many times the one before."""
    reconnect: bool = True
    """Whether it resets the connection and opens another, which escapes TCP's own growing waits."""
    attempts: Annotated[Count, Field(ge=1, le=1000)] = 5
    """Before it gives up."""


def rewrite_on_time(data: bytes, change: Change) -> bytes | None:
    """Changes the one number in a command, the length of its pulse in ms, and mends the checksums."""
    fragments = dnp3_link.Reader().feed(data)
    if len(fragments) != 1:
        return None
    source, destination, fragment = fragments[0]
    request = dnp3.decode(fragment)
    controls = [
        control._replace(on_ms=round(min(max(change(control.on_ms), 0), 2**32 - 1)))
        for control in dnp3.decode_controls(request.objects)
    ]
    writer = dnp3_link.Writer(source, from_master=True, sequence=dnp3_link.first_sequence(data))
    return writer.write(destination, dnp3.encode(request._replace(objects=dnp3.encode_controls(controls))))


class Master:
    def __init__(
        self,
        owner: Device,
        host: str,
        relay_name: str,
        retry: Retry,
        standing: bool = True,
        mark: Mark | None = None,
    ) -> None:
        """A `standing` connection spares a command the handshake.

        With a `mark`, the master is an attacker's.
        """
        self.confirmed = False
        self.on_end: Callable[[], None] = lambda: None
        self._mark, self._wait_s = mark, retry.timeout
        self._owner, self._host, self._name, self._retry = owner, owner.world.hosts[host], relay_name, retry
        self._relay: Relay = owner.world.settings[relay_name]
        self._attempts = 0
        self._timer: Timer | None = None
        self._connection = self._connect() if standing else None

    def send(self, command: str = "shed") -> None:
        self._attempts += 1
        new = ""
        if self._connection is None or self._connection.closed:
            self._connection, new = self._connect(), ", on a new connection"
        again = f" (attempt {self._attempts}{new})" if self._attempts > 1 else ""
        self._owner.tell(
            "command_sent", f"{self._owner.name} sends the {command} command to {self._name}{again}"
        )
        objects = dnp3.encode_controls([COMMANDS[command]])
        request = dnp3.encode(dnp3.Message(self._sequence, dnp3.Function.DIRECT_OPERATE, objects))
        self._timer = self._owner.clock.after(ns(self._wait_s), partial(self._time_out, command))
        self._connection.send(
            self._writer.write(self._relay.address, request), f"the command to {self._name}"
        )

    @property
    def _sequence(self) -> int:
        return (self._attempts - 1) % 16

    def _connect(self) -> "Connection":
        self._reader, self._writer = dnp3_link.Reader(), dnp3_link.Writer(MASTER_ADDRESS, from_master=True)
        connection = self._host.connect(
            self._relay.host, self._relay.port, f"the handshake with {self._name}", self._mark
        )
        connection.on_data = self._receive
        return connection

    def _receive(self, data: bytes) -> None:
        for fragment in self._reader.feed(data):
            try:
                reply = dnp3.decode(fragment.data)
                statuses = [control.status for control in dnp3.decode_controls(reply.objects)]
            except FrameError:
                continue
            # On one connection, the reply to an earlier try is as good.
            ours = reply.sequence == self._sequence or not self._retry.reconnect
            answers = reply.function == dnp3.Function.RESPONSE and ours
            if self._timer and answers and statuses == [dnp3.Status.SUCCESS]:
                self._timer.cancel()
                self._timer, self.confirmed = None, True
                self._owner.tell("command_confirmed", f"{self._name} confirms the command")
                self.on_end()

    def _time_out(self, command: str) -> None:
        assert self._connection
        self._timer, self._wait_s = None, min(self._wait_s * self._retry.backoff, MAX_SECONDS)
        if self._retry.reconnect or self._attempts == self._retry.attempts:
            self._connection.abort()
        if self._attempts < self._retry.attempts:
            self.send(command)
        else:
            self._owner.tell("command_failed", f"no reply from {self._name} after {self._attempts} attempts")
            self.on_end()
