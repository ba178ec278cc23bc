"""The scenarios that ship with the package."""

from pathlib import Path

from gridtrial.core.cache import PACKAGE
from gridtrial.core.errors import InputError, suggest

FOLDER = PACKAGE / "configs" / "scenarios"


def bundled_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.yaml"))


def find_scenario(name_or_path: str | Path, folder: Path) -> Path:
    """A bundled name always means the bundled scenario. Anything else is a path from `folder`."""
    if isinstance(name_or_path, str) and name_or_path in bundled_names():
        return FOLDER / f"{name_or_path}.yaml"
    path = folder / name_or_path
    try:
        for candidate in (path, Path(f"{path}.yaml"), Path(f"{path}.yml"), path / "scenario.yaml"):
            if candidate.exists() and not candidate.is_dir():
                return candidate
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    nearby = [
        str(Path(name_or_path).with_name(file.name)) for file in path.parent.glob("*.y*ml") if path.name
    ]
    advice = suggest(name_or_path, bundled_names() + nearby)
    raise InputError(f"'{name_or_path}' is neither a file nor a bundled scenario: {advice}")
