"""Forged DNP3 commands. The protocol has no authentication here, so a relay obeys whoever can reach it."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field

from gridtrial.core.errors import listed
from gridtrial.core.events import Event
from gridtrial.core.marks import Mark
from gridtrial.core.settings import ONE_OR_MORE, Name, refers_to
from gridtrial.devices.base import Device
from gridtrial.devices.master import Master, Retry
from gridtrial.network.settings import Host


class ForgeCommand(Event):
    """A host connects to relays as if it were their master.

    The attack lasts until each answers or is given up.
    """

    section = "devices"

    do: Literal["forge_command"] = "forge_command"
    source: Host
    """The attacking host. It needs the replies, so it cannot pose as another."""
    relays: Annotated[list[Annotated[Name, refers_to("relay")]], Field(min_length=1), ONE_OR_MORE]
    """The relay or relays to command."""
    command: Literal["shed", "block_stages"] = "shed"
    """Open the breaker, or switch off under-frequency load shedding."""
    retry: Retry = Field(default_factory=Retry)

    def start(self, devices: Mapping[str, Device], source: str) -> None:
        attacker = Device(source, devices[self.relays[0]].world)
        marks, waiting = attacker.world.marks, list(self.relays)
        mark = marks.begin(Mark(source, self.do, hostile=True, location="transmission", sends=True))
        attacker.tell(
            "attack_started", f"{self.source} forges the {self.command} command to {listed(self.relays)}"
        )

        def end_one() -> None:
            waiting.pop()
            if not waiting:
                marks.end(source)
                attacker.tell("attack_ended", f"{self.source} is done with its commands")

        for relay in self.relays:
            master = Master(attacker, self.source, relay, self.retry, standing=False, mark=mark)
            master.on_end = end_one
            master.send(self.command)
