"""The runs of a study, in a fixed order, each with its seed and its changes to the scenario."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from gridtrial.core.seeds import stream
from gridtrial.scenarios.tree import Node
from gridtrial.studies.ranges import Range
from gridtrial.studies.settings import StudySettings

Change = tuple[str, Node]  # A dotted key, and a value that knows where the study gave it.


class Level(NamedTuple):
    """One choice along one axis of the study."""

    parameters: dict[str, Any]
    changes: list[Change]


class Point(NamedTuple):
    number: int
    seed: int
    parameters: dict[str, Any]
    changes: list[Change]


class Plan:
    def __init__(self, settings: StudySettings, tree: Node) -> None:
        self._settings, self._tree = settings, tree
        self._fixed = self._changes("set")
        self._axes = [
            [Level({axis: name}, self._changes(*where, name)) for name in variants]
            for axis, variants in settings.axes.items()
            for where in [("factors", axis) if axis in settings.factors else ("variants",)]
        ]
        for key, values in settings.grid.items():
            node = tree.nearest(("grid", key))
            nodes = (
                node.value
                if isinstance(values, list)
                else [replace(node, value=each) for each in values.values()]
            )
            self._axes.append([_level([(key, each)]) for each in nodes])
        self._sampled = self._sample()

    def points(self) -> Iterator[Point]:
        """All that differ only in their axes come together, so a study that is cut short is still paired."""
        settings = self._settings
        combinations = product(enumerate(self._sampled), range(settings.seeds), product(*self._axes))
        for number, ((index, sampled), repeat, levels) in enumerate(combinations):
            yield self._point(number, settings.seed + index * settings.seeds + repeat, [*levels, sampled])

    def along_search(self, point: Point, slot: int, along: float) -> Point:
        """One of the runs that search from this point. Each slot has a number of its own."""
        search = self._settings.search
        assert search
        value = replace(self._tree.nearest(("search", "key")), value=search.at(along))
        number = point.number * (search.points + search.halvings) + slot
        return Point(
            number,
            point.seed,
            point.parameters | {search.key: value.value},
            [*point.changes, (search.key, value)],
        )

    def probes(self) -> Iterator[Point]:
        """A few points that have every listed value and every range's ends between them, to check first."""
        settings = self._settings
        axes = [
            [levels[0], levels[-1]] if not isinstance(values, list | dict) else levels
            for levels, values in zip(
                self._axes, [*settings.axes.values(), *settings.grid.values()], strict=True
            )
        ]
        for key, values in settings.sample.keys.items() if settings.sample else ():
            node = self._tree.nearest(("sample", "keys", key))
            ends = (
                node.value
                if isinstance(values, list)
                else [replace(node, value=values.at(end)) for end in (0, 1)]
            )
            axes.append([_level([(key, each)]) for each in ends])
        firsts = [levels[0] for levels in axes]
        choices = [firsts] + [
            [*firsts[:at], level, *firsts[at + 1 :]] for at, levels in enumerate(axes) for level in levels[1:]
        ]
        for number, chosen in enumerate(choices):
            point = self._point(number, settings.seed, chosen)
            alongs = [0, 1] if number == 0 else [0]
            yield from (self.along_search(point, 0, end) for end in alongs) if settings.search else [point]

    def _point(self, number: int, seed: int, levels: list[Level]) -> Point:
        parameters = {key: value for level in levels for key, value in level.parameters.items()}
        return Point(
            number, seed, parameters, [*self._fixed, *(each for level in levels for each in level.changes)]
        )

    def _changes(self, *keys: str) -> list[Change]:
        node = self._tree
        for key in keys:
            node = node.child(key) or replace(node, value=None)
        return list(node.value.items()) if isinstance(node.value, dict) else []

    def _sample(self) -> list[Level]:
        sample = self._settings.sample
        if sample is None:
            return [Level({}, [])]
        columns = []
        for key, values in sample.keys.items():
            # A stream for each key, so that adding one leaves the others' values as they were.
            random, node = (
                stream(self._settings.seed, f"sample/{key}"),
                self._tree.nearest(("sample", "keys", key)),
            )
            along = random.random(sample.count)
            if sample.method == "latin_hypercube":
                along = (random.permutation(sample.count) + along) / sample.count
            if isinstance(values, Range):
                columns.append([(key, replace(node, value=values.at(each))) for each in along.tolist()])
            else:
                columns.append([(key, node.value[at]) for at in (along * len(values)).astype(np.intp)])
        return [_level([column[row] for column in columns]) for row in range(sample.count)]


def _level(changes: list[Change]) -> Level:
    return Level({key: node.plain() for key, node in changes}, changes)
