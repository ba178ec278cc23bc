"""What all scenario events have in common: when they happen."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import model_validator

from gridtrial.core.settings import ONE_OR_MORE, Name, Settings, refers_to
from gridtrial.core.units import Count, Hertz, PerUnit, Seconds

TRIGGERS = ("at", "after", "when")
ENDINGS = ("until", "lasts")
TESTS = ("frequency_below", "frequency_above", "voltage_below", "voltage_above", "alarm")


class Condition(Settings):
    """A test of the true state of the grid, or a detector's alarm. The event fires when it first holds."""

    frequency_below: Hertz | None = None
    """System frequency, in Hz."""
    frequency_above: Hertz | None = None
    """System frequency, in Hz."""
    voltage_below: PerUnit | None = None
    """Voltage at `bus`, in pu."""
    voltage_above: PerUnit | None = None
    """Voltage at `bus`, in pu."""
    bus: Annotated[Count, refers_to("bus")] | None = None
    """The bus of a voltage test."""
    alarm: Annotated[Name, refers_to("detector")] | None = None
    """The detector whose alarm it waits for."""
    says: Annotated[list[Name], ONE_OR_MORE] | None = None
    """What the alarm must say, such as an area. The default is anything."""
    repeat: bool | None = None
    """Whether an alarm sets the event off again, once it has ended. The event needs `lasts`."""

    @property
    def test(self) -> str:
        return next(test for test in TESTS if getattr(self, test) is not None)

    @model_validator(mode="after")
    def _one_test(self) -> Self:
        if sum(getattr(self, test) is not None for test in TESTS) != 1:
            raise ValueError(f"give exactly one of {', '.join(TESTS)}")
        if self.test.startswith("voltage") != (self.bus is not None):
            raise ValueError("give 'bus' with a voltage test, and only then")
        if self.alarm is None and (self.says or self.repeat):
            raise ValueError("'says' and 'repeat' go with 'alarm'")
        return self


class Event(Settings):
    """Something that happens once."""

    section: ClassVar[str]  # The section of the scenario that it acts on.

    at: Seconds | None = None
    """The time at which it happens."""
    after: Annotated[Name, refers_to("event")] | None = None
    """The event that sets it off."""
    when: Condition | None = None
    """The condition that sets it off."""
    delay: Seconds = 0
    """The wait between being set off and happening."""

    @model_validator(mode="after")
    def _one_trigger(self) -> Self:
        if sum(getattr(self, key) is not None for key in TRIGGERS) != 1:
            raise ValueError("say when it happens, with exactly one of 'at', 'after' and 'when'")
        if self.when and self.when.repeat and not getattr(self, "lasts", None):
            raise ValueError("only an event with 'lasts' can repeat")
        return self

    @property
    def watches_grid(self) -> bool:
        return self.when is not None and self.when.alarm is None

    def start(self, target: Any, source: str, /) -> None:
        """Acts on what simulates its section. `source` is its name, for the timeline."""
        raise NotImplementedError

    def stop(self, target: Any, source: str, /) -> None:
        """Only an event that lasts is stopped."""
        raise NotImplementedError


class LastingEvent(Event):
    """Something that starts, and goes on to the end of the run unless told otherwise."""

    until: Seconds | None = None
    """The time at which it ends."""
    lasts: Seconds | None = None
    """How long it goes on."""

    @model_validator(mode="after")
    def _one_ending(self) -> Self:
        if self.until is not None and self.lasts is not None:
            raise ValueError("give 'until' or 'lasts', not both")
        if self.until is not None and self.at is not None and self.until <= self.at + self.delay:
            raise ValueError(f"it ends at {self.until:g} s, before it has started: make 'until' later")
        return self
