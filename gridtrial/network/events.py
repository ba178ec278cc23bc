"""Events that act on the network."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from gridtrial.core.events import Event, LastingEvent
from gridtrial.core.settings import Name
from gridtrial.core.units import Count
from gridtrial.network.settings import Node, Rule

if TYPE_CHECKING:
    from gridtrial.network.simulator import Simulator


class NetworkEvent(Event):
    section = "network"

    def routes(self) -> list[tuple[str, str]]:
        """The pairs of hosts that must be able to reach each other."""
        return []

    def start(self, network: "Simulator", source: str) -> None:
        raise NotImplementedError

    def stop(self, network: "Simulator", source: str) -> None:
        raise NotImplementedError


class AddRule(NetworkEvent, LastingEvent):
    """Installs a firewall rule. Unless the rule has a name, it takes the event's."""

    do: Literal["add_rule"] = "add_rule"
    firewall: Node
    """The router or host that gets the rule."""
    rule: Rule
    position: Annotated[Count, Field(ge=1, le=10_000)] = 1
    """Its place among the rules. The default is first."""

    def start(self, network: "Simulator", source: str) -> None:
        rule = self.rule.model_copy(update={"name": self.rule.name or source})
        network.add_rule(self.firewall, rule, self.position - 1, source)

    def stop(self, network: "Simulator", source: str) -> None:
        network.remove_rule(self.firewall, self.rule.name or source, source)


class RemoveRule(NetworkEvent):
    """Takes a named rule out of a firewall."""

    do: Literal["remove_rule"] = "remove_rule"
    firewall: Node
    """The router or host that has the rule."""
    rule: Name
    """The rule's name."""

    def start(self, network: "Simulator", source: str) -> None:
        network.remove_rule(self.firewall, self.rule, source)
