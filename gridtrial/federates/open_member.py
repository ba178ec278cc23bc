"""The cyber federate's member in a federation that outside federates join."""

import threading
from typing import TYPE_CHECKING

from gridtrial.federates.base import Mail, Role, Steps
from gridtrial.federates.bindings import Core, call, ffi, lib
from gridtrial.federates.lockstep import Member, take_message

if TYPE_CHECKING:
    from gridtrial.federates.cyber import CyberFederate

FREQUENCY, STATE, EVENTS = "gridtrial/frequency_hz", "gridtrial/state", "gridtrial/events"


class OpenMember(Member):
    def __init__(
        self, role: Role, federate: "CyberFederate", steps: Steps, core: Core, changed: threading.Event
    ) -> None:
        super().__init__(role, federate, steps, core, changed)
        self._cyber, register = federate, "helicsFederateRegisterGlobalPublication"
        self._frequency = call(register, self._handle, FREQUENCY, lib.HELICS_DATA_TYPE_DOUBLE, "Hz")
        self._state = call(register, self._handle, STATE, lib.HELICS_DATA_TYPE_STRING, "")
        self._events = call("helicsFederateRegisterGlobalEndpoint", self._handle, EVENTS, "")

    def _turn(self, step: int, inbox: Mail) -> Mail:
        if step < self._steps.count:
            self._cyber.read(inbox)
            frequency_hz, state = self._cyber.window.state()
            call("helicsPublicationPublishDouble", self._frequency, frequency_hz)
            call("helicsPublicationPublishString", self._state, state)
            while handle := lib.helicsEndpointGetMessage(self._events):
                sender = ffi.string(lib.helicsMessageGetOriginalSource(handle)).decode(errors="replace")
                self._cyber.window.obey(f"the outside federate {sender}", take_message(handle))
        return super()._turn(step, inbox)
