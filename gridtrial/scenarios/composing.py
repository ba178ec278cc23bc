"""Lays a scenario over those that it extends, and overrides over it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from gridtrial.core.errors import InputError
from gridtrial.grid.feeder.circuit import BUNDLED as BUNDLED_CIRCUITS
from gridtrial.grid.feeder.circuit import bundled_circuits
from gridtrial.scenarios import yaml_reader
from gridtrial.scenarios.bundled import find_file
from gridtrial.scenarios.model import Scenario
from gridtrial.scenarios.tree import Node, assign, from_python, merge

MAX_EXTENDS = 32

Source = str | Path | Scenario | Mapping[str, Any]
Overrides = Mapping[str, Any] | Iterable[str]


def compose(source: Source | Node, problems: list[str]) -> tuple[str, Node]:
    """The scenario's name, and its values laid over those that it extends."""
    if not isinstance(source, str | Path):
        return "scenario", _extend(
            source if isinstance(source, Node) else from_python(source, "scenario"), [], problems
        )
    path = find_file(source, Path())
    name = path.resolve().parent.name if path.stem == "scenario" else path.stem
    return name or "scenario", _extend(yaml_reader.read_file(path, problems), [path], problems)


def _extend(tree: Node, chain: list[Path], problems: list[str]) -> Node:
    if not isinstance(tree.value, dict):
        raise InputError(tree.problem((), "a scenario is a mapping of keys such as 'duration: 30'"))
    parent = tree.child("extends")
    own = replace(tree, value={key: child for key, child in tree.value.items() if key != "extends"})
    if parent is None or parent.value is None:
        return _furnish(own)
    try:
        if not isinstance(parent.value, str | Path):
            raise InputError("give one name or path")
        path = find_file(parent.value, parent.folder)
        if any(path.samefile(earlier) for earlier in chain):
            raise InputError(
                f"this is a loop ({' extends '.join(p.name for p in [*chain, path])}): remove one link"
            )
        if len(chain) > MAX_EXTENDS:
            raise InputError(f"the chain is longer than the limit of {MAX_EXTENDS} files")
    except InputError as error:
        raise InputError(tree.problem(("extends",), str(error))) from None
    base = _extend(yaml_reader.read_file(path, problems), [*chain, path], problems)
    # A description is of its own file.
    merged = merge(assign(base, ("description",), replace(base, value=None)), own)
    return merged if base.child("feeder") else _furnish(merged)


def read_overrides(overrides: Overrides, problems: list[str]) -> Iterator[tuple[str, Node]]:
    """Each dotted key, with its value."""
    for each in [overrides] if isinstance(overrides, str) else overrides:
        try:
            key, equals, text = each.partition("=")
            if isinstance(overrides, Mapping):
                yield key.strip(), from_python(overrides[each], f"--set {key}")
            elif equals and key.strip():
                yield key.strip(), yaml_reader.read_value(text, f"--set {each}", problems)
            else:
                raise InputError(f"--set {each}: write it as KEY=VALUE, such as events.trip.at=2")
        except InputError as error:
            problems += error.problems


def override(tree: Node, key: str, value: Node) -> Node:
    keys = tuple(key.split(".")[:32])
    new_feeder = keys == ("feeder",) or tree.child("feeder") is None
    tree = assign(tree, keys, value)
    return _furnish(tree) if new_feeder else tree


def _furnish(tree: Node) -> Node:
    """A bundled circuit brings its areas and batteries, unless the scenario gives its own."""
    feeder = tree.child("feeder")
    circuit = feeder.child("circuit") if feeder else None
    if feeder is None or circuit is None or circuit.value not in bundled_circuits():
        return tree
    extras = yaml_reader.read_file(BUNDLED_CIRCUITS / f"{circuit.value}.yaml", [])
    return assign(tree, ("feeder",), replace(feeder, value=extras.value | feeder.value))
