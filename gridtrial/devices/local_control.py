"""The answer to an attack on wide-area control: inverters stop listening to it."""

from collections.abc import Mapping
from typing import Literal

from gridtrial.core.events import LastingEvent
from gridtrial.devices.base import Device
from gridtrial.devices.inverter import Server
from gridtrial.grid.feeder.settings import Area


class LocalControl(LastingEvent):
    """Inverters ignore the set points that they are sent, and follow their own curves. It acts at once."""

    section = "devices"

    do: Literal["local_control"] = "local_control"
    area: Area | None = None
    """Only this area's inverters. The default is all."""

    def start(self, devices: Mapping[str, Device], source: str) -> None:
        for inverter in self._inverters(devices):
            inverter.isolate(source)

    def stop(self, devices: Mapping[str, Device], source: str) -> None:
        for inverter in self._inverters(devices):
            inverter.release(source)

    def _inverters(self, devices: Mapping[str, Device]) -> list[Server]:
        return [
            each for each in devices.values() if isinstance(each, Server) and self.area in (None, each.area)
        ]
