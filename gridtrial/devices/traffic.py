"""Ordinary traffic that shares the links."""

from typing import Literal

from gridtrial.devices.base import Device, Devices, DeviceSettings, World
from gridtrial.network.settings import Host, Stream


class Traffic(DeviceSettings, Stream):
    """Benign background load for the whole run. The summary gives its loss and mean delay."""

    type: Literal["traffic"] = "traffic"
    host: Host
    """Where it runs."""

    def build(self, name: str, world: World) -> Device:
        world.hosts[self.host].network.streams.start(f"devices.{name}", [self.host], self)
        return Device(name, world)

    def routes(self, devices: Devices) -> list[tuple[str, str]]:
        return [(self.host, target) for target in self.targets]
