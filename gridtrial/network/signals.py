"""Numbers that travel in packets, described so that a host on the path can rewrite them."""

from collections.abc import Callable
from typing import NamedTuple

from gridtrial.network.address import Address

MEASUREMENT, CONTROL = "measurement", "control"

Change = Callable[[float], float]
# Takes a packet's payload and returns it with the change made, or None if the signal is not in it.
Rewrite = Callable[[bytes, Change], bytes | None]


class Signal(NamedTuple):
    source: str
    destination: str
    port: int
    """The service's, at either end."""
    rewrite: Rewrite
    location: str
    base: float | None = None
    """Its usual size. Without one, a ramp goes by the first value that it sees."""
    role: str | None = None
    """MEASUREMENT or CONTROL, for the signals of volt-watt control."""
    recorded: bool = True
    """Whether a change of it shows in the data set."""

    def travels_in(self, address: Address) -> bool:
        ends_match = address.source == self.source and address.destination == self.destination
        return ends_match and self.port in (address.source_port, address.destination_port)
