"""Denial of service by filling the queues on the way to a host."""

from typing import TYPE_CHECKING, Literal

from gridtrial.core.events import LastingEvent
from gridtrial.core.marks import Mark
from gridtrial.network.events import NetworkEvent
from gridtrial.network.settings import Host, Port, Stream
from gridtrial.protocols import dnp3

if TYPE_CHECKING:
    from gridtrial.network.simulator import Simulator


class Flood(NetworkEvent, LastingEvent, Stream):
    """A UDP flood. Its packets share the queues with all others, and are the cause of `label_attack`."""

    do: Literal["flood"] = "flood"
    source: Host
    """The attacking host."""
    port: Port = dnp3.PORT
    """The destination port."""

    def routes(self) -> list[tuple[str, str]]:
        return [(self.source, target) for target in self.targets]

    def start(self, network: "Simulator", source: str) -> None:
        network.streams.start(f"events.{source}", self.source, self, hostile=True)
        network.marks.add(Mark(source, self.do, hostile=True, location="network", touched=True))
        each = " each" if len(self.targets) > 1 else ""
        network.tell(
            source, "attack_started", f"{self.source} floods {', '.join(self.targets)} at {self.rate}{each}"
        )

    def stop(self, network: "Simulator", source: str) -> None:
        network.streams.stop(f"events.{source}")
        network.marks.end(source)
        network.tell(source, "attack_ended", f"{self.source} stops flooding")
