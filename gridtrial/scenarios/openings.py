"""The ways in which a run can be opened to other programs."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from gridtrial.core.settings import ONE_OR_MORE, Name, Settings
from gridtrial.core.units import Count, Period
from gridtrial.grid.transmission.settings import Bus
from gridtrial.network.settings import Host, Port

LOOPBACK = "127.0.0.1"


def _an_address(text: str) -> str:
    from ipaddress import ip_address

    return str(ip_address(text))


IpAddress = Annotated[str, AfterValidator(_an_address)]


class Live(Settings):
    """How `--live` serves the PMUs, relays and inverters. Without that option, nothing listens."""

    enter_at: Host | None = None
    """The host that outside clients' traffic sets out from. The default is the first."""
    address: IpAddress = LOOPBACK
    """The real address to listen on. Anyone who can reach it can command the simulated grid."""
    ports: dict[Name, Port] = {}
    """By PMU site or device. Otherwise PMUs count from 4712, relays from 20000 and inverters from 5020."""
    any_ports: bool = False
    """Whether the others take whichever ports are free instead."""


class Outside(Settings):
    """HELICS federates of your own, which join over ZeroMQ. The run then has a process for each federate."""

    federates: Annotated[Count, Field(ge=1, le=100)] = 1
    """How many to wait for."""
    address: IpAddress = LOOPBACK
    """Where the broker listens."""
    port: Annotated[Port, Field(ge=1)] = 23404
    """The broker's one port."""
    key: Name | None = None
    """The broker's key, which each federate must give. It is needed on any address but loopback."""
    buses: Annotated[list[Bus], ONE_OR_MORE] = []
    """The transmission buses whose readings are published."""
    wait: Period = 60
    """The wall time for them to join."""

    @model_validator(mode="after")
    def _guarded(self) -> Self:
        if self.key is None and not self.address.startswith("127."):
            raise ValueError(f"on {self.address}, give a 'key' too")
        return self
