"""Scenario files that we write: the resolved one in a run folder, and starters for `init`."""

import re
from pathlib import Path
from typing import Any

import yaml

from gridtrial.core.errors import InputError, suggest
from gridtrial.core.user_code import UsersCode
from gridtrial.grid.transmission.loading import case_files
from gridtrial.scenarios.bundled import SCENARIOS, STUDIES
from gridtrial.scenarios.composing import compose
from gridtrial.scenarios.loading import Checked
from gridtrial.scenarios.tree import value_at
from gridtrial.scenarios.yaml_reader import NULLS

DEFAULT_STARTER = "sps-firewall"


class _Dumper(yaml.CSafeDumper):
    """Quotes only what our reader would take for null, since it reads all else as text."""

    yaml_implicit_resolvers: dict[Any, Any] = {}

    def represent_data(self, data: Any) -> Any:
        if isinstance(data, dict | list):
            return super().represent_data(data)
        text = str(data).lower() if isinstance(data, bool) else str(data)
        return self.represent_scalar("tag:yaml.org,2002:str", text, "'" if text in NULLS else None)


def to_yaml(data: Any) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=110)


def input_files(checked: Checked) -> tuple[dict[tuple[str, ...], str], dict[str, bytes]]:
    """The name of a copy for each key that names a file, and the contents of all that a run needs."""
    scenario, names, files = checked.scenario, {}, {}

    def keep(keys: tuple[str, ...], name: str, content: bytes) -> None:
        names[keys], files[name] = name, content

    # Bundled files are copied too, so that the folder outlives a change to them.
    if grid := scenario.transmission:
        for key, path in zip(
            ("case", "dynamics"), case_files(grid.case, grid.dynamics, grid.typical_machines), strict=False
        ):
            keep(("transmission", key), f"{key}{path.suffix.lower()}", path.read_bytes())
    if scenario.feeder and checked.feeder:
        circuit = checked.feeder.circuit
        keep(("feeder", "circuit"), "circuit.dss", "".join(f"{line}\n" for line in circuit.commands).encode())
        files |= circuit.data
        for keys, profile in scenario.feeder.profiles().items():
            if keys in checked.feeder.series:
                keep(("feeder", *keys, "file"), f"{'-'.join(keys)}.csv", Path(profile.file).read_bytes())

    def keep_code(keys: tuple[str, ...], stem: str, plugin: UsersCode) -> None:
        (code, source), *others = plugin.own_files().items()
        keep(keys, f"{stem}/{code}" if others or plugin.files else f"{stem}.py", source)
        files.update({f"{stem}/{name}": content for name, content in others})

    for name, device in scenario.devices.items():
        if isinstance(device, UsersCode) and device.code:
            keep_code(("devices", name, "code"), f"{name}-code", device)
        for key, contents in device.stored_files().items():
            for suffix, content in reversed(contents.items()):
                keep(("devices", name, key), f"{name}-{key}{suffix}", content)
    for name, event in scenario.events.items():
        if isinstance(event, UsersCode) and event.code:
            keep_code(("events", name, "code"), f"{name}-event", event)
    return names, files


def resolved(checked: Checked) -> tuple[str, dict[str, bytes]]:
    """The scenario with every default spelled out, and the input files that must lie beside it."""
    data, (names, files) = checked.scenario.to_data(), input_files(checked)
    for keys, name in names.items():
        value_at(data, keys[:-1])[keys[-1]] = f"inputs/{name}"
    return to_yaml(data), {f"inputs/{name}": content for name, content in files.items()}


def write_starter(name: str | Path, base: str | None) -> Path:
    """Writes out a bundled scenario in full, or a bundled study, for editing."""
    path, bundled = (
        Path(name if re.search(r"\.ya?ml$", str(name)) else f"{name}.yaml"),
        SCENARIOS.names() + STUDIES.names(),
    )
    base = base or (path.stem if path.stem in bundled else DEFAULT_STARTER)
    if base not in bundled:
        raise InputError(f"there is no bundled scenario or study '{base}': {suggest(base, bundled)}")
    if base in STUDIES.names():
        header, text = (
            f"# A copy of {base}, to edit.\n",
            (STUDIES.folder / f"{base}.yaml").read_text(encoding="utf-8"),
        )
    else:
        header = f"# A copy of {base}, to edit. `gridtrial schema` lists every key.\n"
        data = {key: value for key, value in compose(base, [])[1].plain().items() if value is not None}
        text = to_yaml({"description": data.pop("description")} | data)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(header + text)
    except FileExistsError:
        raise InputError(f"{path} already exists: choose another name") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None
    return path
