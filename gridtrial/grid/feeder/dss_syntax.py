"""The syntax of OpenDSS scripts: lines, parameters, abbreviations and file names."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePath, PureWindowsPath
from typing import NamedTuple

_QUOTED = r""""[^"]*"?|'[^']*'?|\([^)]*\)?|\[[^\]]*\]?|\{[^}]*\}?"""
_TOKEN = re.compile(rf"{_QUOTED}|!.*|//.*|[=,]|(?:[^ \t=,!/]|/(?!/))+")
_CLOSERS = {'"': '"', "'": "'", "(": ")", "[": "]", "{": "}"}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")


class Parameter(NamedTuple):
    name: str
    """In lower case. Empty where it is given by position."""
    value: str
    quote: str = ""

    def written(self) -> str:
        quote = self.quote or ("" if self.value else '"')
        return f"{quote}{self.value}{_CLOSERS.get(quote, '')}"


def lines(text: str) -> Iterator[tuple[int, list[Parameter]]]:
    """The parameters of each line that has any."""
    in_comment = False
    for number, line in enumerate(re.split(r"\r\n|\r|\n", text), start=1):
        in_comment = in_comment or line.lstrip().startswith("/*")
        if in_comment:
            in_comment = "*/" not in line
        elif parameters := split(_CONTROL.sub(" ", line)):
            yield number, parameters


def split(line: str) -> list[Parameter]:
    parameters: list[Parameter] = []
    name, previous = "", ""
    for token in _TOKEN.findall(line):
        if token.startswith(("!", "//")):
            break
        if token == "=":
            name = parameters.pop().value.lower() if previous not in ("", "=", ",") else name
        elif token != ",":
            quote = token[0] if token[0] in _CLOSERS else ""
            parameters.append(
                Parameter(name, token[1:].removesuffix(_CLOSERS[quote]) if quote else token, quote)
            )
            name = ""
        elif previous in (",", "="):
            parameters.append(Parameter(name, ""))  # It only takes up a position.
            name = ""
        previous = token
    return parameters


def expand(word: str, names: list[str]) -> str | None:
    """The name that OpenDSS takes this word for: itself, or else the first that it begins."""
    return word if word in names else next((name for name in names if word and name.startswith(word)), None)


def find_file(folder: Path, written: str) -> Path | None:
    """Finds a file as Windows would, whatever its letter case."""
    for start, parts in places_to_try(folder, written):
        if found := _follow(Path(start), parts):
            return found
    return None


def places_to_try(folder: PurePath, written: str) -> Iterator[tuple[PurePath, tuple[str, ...]]]:
    """Each as a folder, and the names that lead on from it.

    An absolute path, such as C:\\Models\\Loads.dss, is tried as it stands if this system has such paths.
    It may be another machine's, so it is then tried from `folder` by ever shorter tails.
    """
    path = PureWindowsPath(written.strip())  # It takes both kinds of slash.
    if not path.anchor:
        yield folder, path.parts
        return
    parts = path.parts[1:]
    on_windows = isinstance(folder, PureWindowsPath)
    # Opening a network path logs in to its server, which a circuit may not choose.
    other_server = path.drive.startswith("\\") and path.drive.lower() != folder.drive.lower()
    if not path.drive or (on_windows and not other_server):
        yield folder / path.anchor.replace("\\", "/"), parts
    for skip in range(len(parts)):
        yield folder, parts[skip:]


def _follow(path: Path, parts: tuple[str, ...]) -> Path | None:
    for part in parts:
        if not (path / part).exists():
            alike = (
                sorted(p for p in path.iterdir() if p.name.lower() == part.lower()) if path.is_dir() else []
            )
            if not alike:
                return None
            part = alike[0].name
        path /= part
    return path
