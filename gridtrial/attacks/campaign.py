"""A long, seeded series of integrity attacks among benign events."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar

from numpy.random import Generator
from pydantic import Field, model_validator

from gridtrial.attacks.integrity import IntegrityAttack, Pulse, Ramp, Scale
from gridtrial.core.events import LastingEvent
from gridtrial.core.settings import ONE_OR_MORE
from gridtrial.core.units import Period, Seconds, Share
from gridtrial.grid.feeder.events import BenignEvent, CloudCover, LoadStep, TapChange
from gridtrial.grid.feeder.settings import Area, Feeder
from gridtrial.network.settings import Node
from gridtrial.network.signals import Signal

if TYPE_CHECKING:
    from gridtrial.grid.feeder.circuit import Circuit

Card = TypeVar("Card")

# Table I of Tucker, Hossain and Singh (NREL/CP-5T00-89951).
TABLE: dict[str, tuple[type[IntegrityAttack], dict[str, tuple[float, ...]]]] = {
    "pulse": (Pulse, {"magnitude": (0.9, 1.1, 1.4), "duty": (0.3, 0.5, 0.8)}),
    "ramp": (Ramp, {"ramp": (0.3, 0.5, 0.7), "direction": (-1, 1)}),
    "scale": (Scale, {"factor": (0.9, 1.1)}),
}
Kind = Literal["pulse", "ramp", "scale"]
Role = Literal["measurement", "control"]
Benign = Literal["load_step", "cloud_cover", "tap_change"]


class Campaign(LastingEvent):
    """Episodes one after another, with quiet gaps. Every attack is dealt once before any comes again."""

    section = "feeder"

    do: Literal["campaign"] = "campaign"
    via: Node
    """The compromised router."""
    episode: Period = 200
    """The length of each attack or benign event."""
    gap: tuple[Seconds, Seconds] = (100, 300)
    """The least and the most time before each episode."""
    attack_share: Share = 0.5
    """The chance that an episode is an attack."""
    types: Annotated[list[Kind], Field(min_length=1), ONE_OR_MORE] = ["pulse", "ramp", "scale"]
    """They come equally often, with the parameters of the paper's Table I."""
    signals: Annotated[list[Role], Field(min_length=1), ONE_OR_MORE] = ["measurement", "control"]
    """What to attack."""
    areas: Annotated[list[Area], Field(min_length=1), ONE_OR_MORE] | None = None
    """The default is each area that has a controlled BESS."""
    benign: Annotated[list[Benign], ONE_OR_MORE] = ["load_step", "cloud_cover", "tap_change"]
    """Cloud cover is left out without PV, and tap changes without regulators."""

    @model_validator(mode="after")
    def _gap_in_order(self) -> Self:
        if self.gap[0] > self.gap[1]:
            raise ValueError("give the least gap first")
        return self

    def attacks(self, feeder: Feeder, signals: Mapping[str, Signal]) -> dict[str, list[IntegrityAttack]]:
        """Every attack that it can deal, by type."""
        controlled = {signal.location for signal in signals.values() if signal.role}
        areas: list[Any] = self.areas or [area for area in feeder.areas if area in controlled]
        decks: dict[str, list[IntegrityAttack]] = {}
        for name in self.types:
            kind, table = TABLE[name]
            choices: dict[str, Any] = {"area": areas or [None], "signal": self.signals, **table}
            decks[name] = [
                kind.model_validate(dict(zip(choices, values, strict=True), via=self.via, **self._timing()))
                for values in product(*choices.values())
            ]
        return decks

    def episodes(
        self, feeder: Feeder, circuit: "Circuit", signals: Mapping[str, Signal], random: Generator
    ) -> Iterator[tuple[float, LastingEvent | None]]:
        """Each episode with the gap before it, for ever. None is an episode in which nothing happens."""
        decks = [_deal(deck, random) for deck in self.attacks(feeder, signals).values()]
        regulators = circuit.regulators
        has_pv = bool(feeder.pv) or circuit.time.has_pv
        possible = {"load_step": True, "cloud_cover": has_pv, "tap_change": bool(regulators)}
        types, benign = (
            _deal(decks, random),
            _deal([kind for kind in self.benign if possible[kind]] or [""], random),
        )
        while True:
            gap_s = float(random.uniform(*self.gap))
            if random.random() < self.attack_share:
                yield gap_s, next(next(types))
            else:
                yield gap_s, self._benign(next(benign), feeder, regulators, random)

    def _timing(self) -> dict[str, Any]:
        return {"at": 0, "lasts": self.episode}  # The campaign sets each one off itself.

    def _benign(
        self, kind: str, feeder: Feeder, regulators: list[str], random: Generator
    ) -> BenignEvent | None:
        sign = int(random.choice([-1, 1]))
        if kind == "load_step":
            area = next(_deal([None, *feeder.areas], random))
            return LoadStep(
                **self._timing(), factor=round(1 + sign * random.uniform(0.05, 0.25), 3), area=area
            )
        if kind == "cloud_cover":
            return CloudCover(**self._timing(), share=round(random.uniform(0.3, 0.9), 3))
        if kind == "tap_change":
            steps = sign * int(random.integers(1, 3))
            return TapChange(**self._timing(), regulator=next(_deal(regulators, random)), steps=steps)
        return None


def _deal(cards: Sequence[Card], random: Generator) -> Iterator[Card]:
    while True:
        yield from (cards[index] for index in random.permutation(len(cards)))
