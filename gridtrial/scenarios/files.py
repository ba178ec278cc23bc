"""The files that a scenario names: finding them, and reading those that its checks depend on."""

import re
from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from gridtrial.core.errors import InputError
from gridtrial.grid.feeder.circuit import Circuit, bundled_circuits, load_circuit
from gridtrial.grid.feeder.profile_settings import SYNTHETIC
from gridtrial.grid.transmission.case import Case
from gridtrial.grid.transmission.loading import bundled_cases, bundled_dynamics, load_case
from gridtrial.grid.transmission.settings import Transmission
from gridtrial.ml.stored import bundled_models
from gridtrial.scenarios.tree import Node, mapping, value_at

Keys = tuple[str, ...]


def _path_keys(data: dict[str, Any]) -> Iterator[tuple[Keys, list[str]]]:
    """Each key that may hold a path, with the names that it takes instead."""
    yield ("transmission", "case"), bundled_cases()
    yield ("transmission", "dynamics"), bundled_dynamics()
    yield ("feeder", "circuit"), bundled_circuits()
    for name in mapping(data.get("devices")):
        yield ("devices", name, "model"), bundled_models()
    for section in ("devices", "events"):
        for name, part in mapping(data.get(section)).items():
            if "code" in mapping(part):
                yield (section, name, "code"), []
    plants = mapping(value_at(data, ("feeder", "pv")))
    for keys in [("feeder", "load_profile"), *(("feeder", "pv", name, "profile") for name in plants)]:
        yield (*keys, "file") if isinstance(value_at(data, keys), dict) else keys, [SYNTHETIC]


def named_files(data: dict[str, Any]) -> dict[Keys, str]:
    """All that decides which files it needs: paths, bundled names, and what plugins can make names of."""
    named = {keys: str(value) for keys, _ in _path_keys(data) if (value := value_at(data, keys)) is not None}
    for part in [keys[:-1] for keys in named if keys[-1] == "code"]:
        given = [value_at(data, (*part, key)) for key in ("name", "files", "settings")]
        # Without its fractions, or a study that samples a threshold would pack the files for every run.
        named[(*part, "settings")] = re.sub(r"(?<![\w.])\d+\.\d+(e-?\d+)?(?![\w.])", "", repr(given))
    return named


def make_paths_absolute(tree: Node, data: dict[str, Any]) -> None:
    """Each is relative to the file that gave it. A word that is no file stays, for its error to quote."""
    for keys, names in _path_keys(data):
        value = value_at(data, keys)
        if value is not None and not isinstance(value, dict | list) and value not in names:
            path = tree.nearest(keys).folder / str(value).replace("\\", "/")
            if path.suffix or path.exists():
                value_at(data, keys[:-1])[keys[-1]] = str(path.absolute())


def read_case(tree: Node, data: dict[str, Any], problems: list[str]) -> Case | None:
    section = mapping(data.get("transmission"))
    dynamics = section.get("dynamics")
    keys = (
        "case",
        "dynamics",
        "load_scale",
        "typical_machines",
        "nominal_frequency",
        "reactive_limits",
        "set_points",
    )
    try:
        grid = Transmission.model_validate({key: section.get(key) for key in keys})
        return load_case(
            grid.case,
            grid.dynamics,
            grid.load_scale,
            grid.typical_machines,
            grid.nominal_frequency,
            grid.reactive_limits,
            grid.set_points == "as_written",
        )
    except ValidationError:  # The scenario's own check says why.
        return None
    except InputError as error:
        for problem in error.problems:
            key = "dynamics" if problem.startswith(str(dynamics)) else "case"
            problems.append(tree.problem(("transmission", key), problem))
        return None


def read_circuit(tree: Node, data: dict[str, Any], problems: list[str]) -> Circuit | None:
    circuit = value_at(data, ("feeder", "circuit"))
    try:
        return None if circuit is None else load_circuit(str(circuit))
    except InputError as error:
        problems.append(tree.problem(("feeder", "circuit"), str(error)))
        return None
