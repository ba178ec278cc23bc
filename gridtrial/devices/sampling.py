"""Applications that read, as the run goes, what has reached their host's PDCs and probes."""

from collections.abc import Callable, Iterator
from typing import Annotated

from pydantic import Field

from gridtrial.core.clock import Ticks, exact, ns
from gridtrial.core.units import Count, Period
from gridtrial.devices.base import Devices, DeviceSettings, World
from gridtrial.network.settings import Host


class Sampling(DeviceSettings):
    host: Host
    """Where it runs."""
    rate: Annotated[Count, Field(ge=1, le=1000)] = 30
    """Samples a second."""
    deadline: Annotated[Period, Field(le=60)] = 0.1
    """From a sample's instant to taking what has arrived of it. Match the PDC's `wait`."""

    def sample_rates(self) -> list[int]:
        return [self.rate]

    def problems(self, name: str, devices: Devices) -> Iterator[tuple[str, str]]:
        for other, device in devices.items():
            if any(rate % self.rate for rate in device.sample_rates()):
                yield (
                    "rate",
                    f"each sample must fall on a frame of {other}: use its rate, or that over a whole number",
                )

    def sources(self, devices: Devices) -> dict[str, list[str]]:
        """The columns that it can read, by device."""
        columns = {name: each.live_columns(name, devices) for name, each in devices.items()}
        return {name: own for name, own in columns.items() if own and devices[name].host == self.host}

    def columns(self, devices: Devices) -> list[str]:
        return [column for own in self.sources(devices).values() for column in own]

    def sample(self, world: World, take: Callable[[int, list[float]], None]) -> None:
        """Calls `take` with each sample's instant and its values, in the order of `columns`."""
        sources, clock = [world.devices[name] for name in self.sources(world.settings)], world.clock

        def begin() -> None:
            at_ns = clock.now_ns
            clock.after(
                ns(self.deadline),
                lambda: take(at_ns, [value for each in sources for value in each.peek(at_ns)]),
            )

        clock.every(Ticks(1 / exact(self.rate)), begin)
