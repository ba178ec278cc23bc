"""The DNP3 side of a relay: it answers polls and controls, on any number of connections."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from gridtrial.core.clock import Clock, ns
from gridtrial.protocols import dnp3, dnp3_link
from gridtrial.protocols.dnp3 import Function
from gridtrial.protocols.framing import FrameError

if TYPE_CHECKING:
    from gridtrial.network.tcp import Connection

SELECT_TIMEOUT_NS = ns(10)
# A master sends these as it starts. There is nothing here that they would change.
ACKNOWLEDGED = (Function.WRITE, Function.DISABLE_UNSOLICITED)
CONTROLS = (Function.SELECT, Function.OPERATE, Function.DIRECT_OPERATE, Function.DIRECT_OPERATE_UNANSWERED)

# Takes a control, and whether to act on it or only to say whether it could.
Operate = Callable[[dnp3.Control, bool], dnp3.Status]


class Session:
    def __init__(
        self,
        connection: "Connection",
        address: int,
        name: str,
        clock: Clock,
        points: Callable[[], list[bool]],
        operate: Operate,
    ) -> None:
        self._connection, self._address, self._name, self._clock = connection, address, name, clock
        self._points, self._operate = points, operate
        self._reader, self._writer = (
            dnp3_link.Reader(self._answer_link),
            dnp3_link.Writer(address, from_master=False),
        )
        self._selected: tuple[int, bytes, int] | None = None
        connection.on_data = self._receive

    def _answer_link(self, source: int, destination: int, function: int) -> None:
        if destination == self._address:
            self._connection.send(dnp3_link.link_reply(self._address, source, function))

    def _receive(self, data: bytes) -> None:
        for fragment in self._reader.feed(data):
            if fragment.destination == self._address and (reply := self._answer(fragment.data)):
                self._connection.send(
                    self._writer.write(fragment.source, dnp3.encode(reply)), f"the reply from {self._name}"
                )

    def _answer(self, fragment: bytes) -> dnp3.Message | None:
        try:
            request = dnp3.decode(fragment)
        except FrameError:
            return None
        reply = dnp3.Message(request.sequence, Function.RESPONSE, b"")
        if request.function == Function.CONFIRM or request.function >= Function.RESPONSE:
            return None
        try:
            if request.function == Function.READ:
                return reply._replace(objects=dnp3.answer_read(request.objects, self._points()))
            if request.function in CONTROLS:
                objects = self._control(request)
                return (
                    None
                    if request.function == Function.DIRECT_OPERATE_UNANSWERED
                    else reply._replace(objects=objects)
                )
        except FrameError:
            return reply._replace(indications=dnp3.OBJECT_UNKNOWN)
        return (
            reply
            if request.function in ACKNOWLEDGED
            else reply._replace(indications=dnp3.FUNCTION_NOT_SUPPORTED)
        )

    def _control(self, request: dnp3.Message) -> bytes:
        controls, selected, now_ns = dnp3.decode_controls(request.objects), self._selected, self._clock.now_ns
        selects = request.function == Function.SELECT
        self._selected = ((request.sequence + 1) % 16, request.objects, now_ns) if selects else None
        if request.function == Function.OPERATE and (
            selected is None or selected[:2] != (request.sequence, request.objects)
        ):
            statuses = [dnp3.Status.NO_SELECT] * len(controls)
        elif request.function == Function.OPERATE and selected and now_ns - selected[2] > SELECT_TIMEOUT_NS:
            statuses = [dnp3.Status.TIMEOUT] * len(controls)
        else:
            statuses = [self._operate(control, not selects and control.repeats > 0) for control in controls]
        echoes = [control._replace(status=status) for control, status in zip(controls, statuses, strict=True)]
        return dnp3.encode_controls(echoes, qualifier=request.objects[2])
