"""The values that a study gives a key: a list, or a range of quantities or of dates."""

from datetime import datetime, timedelta
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from gridtrial.core.settings import Settings
from gridtrial.core.units import Count, in_base_unit

MAX_VALUES = 100_000
_Text = Annotated[str, BeforeValidator(lambda value: value if isinstance(value, dict | list) else str(value))]


class Range(Settings):
    """From one quantity or date to another."""

    start: _Text = Field(alias="from")
    """Such as 100 ms, 5 Mbit/s or 2024-01-01."""
    to: _Text
    """In a unit of the same kind."""
    log: bool = False
    """Whether values are spaced by ratios, not differences."""
    whole: bool = False
    """Whether they are rounded to whole numbers."""

    @model_validator(mode="after")
    def _ends_agree(self) -> Self:
        if self.dates:
            if self.log or self.whole or self.dates[0] >= self.dates[1]:
                raise ValueError("give the earlier date first, and neither 'log' nor 'whole'")
            return self
        low, high, _ = self.ends
        if low >= high:
            raise ValueError("'from' must be less than 'to'")
        if self.log and low <= 0:
            raise ValueError("a range with 'log' must start above zero")
        return self

    @property
    def dates(self) -> tuple[datetime, datetime] | None:
        try:
            first, last = (datetime.fromisoformat(end).replace(tzinfo=None) for end in (self.start, self.to))
        except ValueError:
            return None
        return (first, last) if "-" in self.start else None

    @property
    def ends(self) -> tuple[float, float, str]:
        """Both, and their unit."""
        (low, low_unit), (high, high_unit) = in_base_unit(self.start), in_base_unit(self.to)
        if low_unit != high_unit and not {low_unit, high_unit} <= {"", "s"} and (low_unit or low):
            raise ValueError(f"{self.start} and {self.to} are in different units: write both in one")
        return low, high, low_unit or high_unit

    def at(self, along: float) -> str:
        """The value this share of the way along, as a scenario would have it."""
        if dates := self.dates:
            return str(
                dates[0] + timedelta(minutes=round(along * (dates[1] - dates[0]).total_seconds() / 60))
            )
        low, high, unit = self.ends
        number = low * (high / low) ** along if self.log else low + along * (high - low)
        return f"{round(number) if self.whole else float(f'{number:.9g}')} {unit}".strip()


class Steps(Range):
    """Evenly spaced values, with both ends."""

    count: Annotated[Count, Field(ge=2, le=MAX_VALUES)]
    """How many."""

    def values(self) -> list[str]:
        return list(dict.fromkeys(self.at(number / (self.count - 1)) for number in range(self.count)))


def as_column(values: list[Any]) -> tuple[list[Any], str]:
    """A parameter's values as numbers with their unit if they are quantities of one kind, else as text."""
    try:
        numbers, units = zip(*(in_base_unit(value) for value in values), strict=True)
        if len(kinds := set(units) - {""}) <= 1:
            return list(numbers), next(iter(kinds), "")
    except ValueError:
        pass
    return [_written(value) for value in values], ""


def _written(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_written(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_written, value)) + "]"
    return "null" if value is None else str(value)
