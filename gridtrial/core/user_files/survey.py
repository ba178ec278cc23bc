"""Finds the modules that a plugin imports from its folder, and the files that its code reads.

It goes by the code and the settings, since the files must be packed before a run, for wherever it is run.
"""

import ast
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.machinery import (
    EXTENSION_SUFFIXES,
    ExtensionFileLoader,
    FileFinder,
    ModuleSpec,
    PathFinder,
    SourceFileLoader,
)
from pathlib import Path
from types import CodeType
from typing import Any

from gridtrial.core.errors import InputError
from gridtrial.core.user_files.paths import BUILDERS, Paths, leaves, name_of

READS = re.compile(r"^open|(^|_)load|read$|^read_|from_?(file|txt|pretrained)|^connect$|File$|Session$")
DOES_NOT_READ = re.compile(r"write|save|dump|^to_?|unlink|touch|print|note")


class _SourceOnly(SourceFileLoader):
    """Neither reads nor writes `__pycache__`, which would litter a run folder and can be stale."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


def find_module(name: str, folders: Iterable[str | Path]) -> ModuleSpec | None:
    for folder in folders:
        finder = FileFinder(str(folder), (ExtensionFileLoader, EXTENSION_SUFFIXES), (_SourceOnly, [".py"]))
        if spec := finder.find_spec(name):
            return spec
    return None


class Survey:
    def __init__(self, code: Path, settings: dict[str, Any], patterns: Sequence[str]) -> None:
        self.code = code
        self.folder = code.parent
        self.files = {code}
        self.modules: set[str] = set()
        self.import_path = [self.folder]
        self.works_in_its_folder = bool(patterns)
        """Whether it needs its folder as the working directory."""
        self.fixed_paths = {text for text in leaves(settings) if Path(text).is_absolute()}
        """Those that it gives from the root. Such files stay where they are."""
        self._paths = Paths(settings)
        self._trees: dict[Path, tuple[str, list[ast.AST]]] = {}  # Each one's package, and its nodes.
        for pattern in patterns:
            self._add_listed(pattern)
        self._parse(code, package="")
        # A module may add to the import path, or give a name to `import_module`, and so lead to more.
        size = None
        while size != (len(self._trees), len(self.import_path)):
            size = (len(self._trees), len(self.import_path))
            for package, nodes in list(self._trees.values()):
                for node in nodes:
                    self._follow_imports(node, package)
        for _, nodes in self._trees.values():
            for node in nodes:
                self._follow_files(node)

    def find_own(self, name: str, in_its_code: bool) -> ModuleSpec | None:
        """A top-level module of its own. As with a script, one that it imports hides an installed one."""
        if name in sys.stdlib_module_names or name == "gridtrial":
            return None
        spec = find_module(name, self.import_path)
        if spec and (not in_its_code or spec.origin in (None, str(self.code))):
            installed = PathFinder.find_spec(name)
            if installed and installed.origin not in (None, spec.origin):
                return None
        return spec

    def _add_listed(self, pattern: str) -> None:
        found = [] if Path(pattern).anchor else list(self.folder.glob(pattern.replace("\\", "/")))
        if not found:
            raise InputError(
                f"files: nothing matches '{pattern}': give a path that starts from {self.folder}"
            )
        for path in found:
            self._add(Path(os.path.normpath(path)))

    def _add(self, path: Path) -> None:
        inside = path.rglob("*") if path.is_dir() else [path]
        self.files.update(each for each in inside if each.is_file() and each.suffix != ".pyc")

    def _parse(self, path: Path, package: str) -> None:
        self.files.add(path)
        if path not in self._trees:
            with suppress(SyntaxError, ValueError, OSError):  # Loading it will give the place and the cause.
                nodes = list(ast.walk(ast.parse(path.read_bytes())))
                self._trees[path] = (package, nodes)
                self._paths.learn(path, nodes)

    def _follow_imports(self, node: ast.AST, package: str) -> None:
        match node:
            case ast.Import(names=names):
                for each in names:
                    self._import(each.name)
            case ast.ImportFrom(module=module, names=names, level=level):
                above = package.rsplit(".", level - 1)[0] if level else None
                source = ".".join(filter(None, [above, module]))
                for each in names:
                    self._import(f"{source}.{each.name}")
            case ast.Call(func=function, args=[first, *_]) if name_of(function) == "import_module":
                for name in self._paths.values(first):
                    self._import(name)
            case ast.Call(func=ast.Attribute(attr="insert" | "append", value=ast.Attribute(attr="path"))):
                for text in self._paths.values(node.args[-1]):
                    folder = Path(os.path.normpath(text))
                    if folder.is_absolute() and folder not in self.import_path:
                        self.import_path.append(folder)

    def _follow_files(self, node: ast.AST) -> None:
        match node:
            case ast.Constant(value=str() as text) if Path(text).is_absolute() and Path(text).name:
                self.fixed_paths.add(text)
            case ast.Call():
                self._follow_call(node)

    def _import(self, dotted: str) -> None:
        top, *parts = dotted.split(".")
        spec = self.find_own(top, in_its_code=True) if top.isidentifier() else None
        while spec:
            self.modules.add(spec.name)
            if spec.origin:
                self._parse(Path(spec.origin), spec.parent or "")
            inside = spec.submodule_search_locations
            spec = find_module(f"{spec.name}.{parts.pop(0)}", inside) if parts and inside else None

    def _follow_call(self, call: ast.Call) -> None:
        function = name_of(call.func)
        reads = bool(READS.search(function)) and not self._calls_its_own(call)
        if function in BUILDERS or DOES_NOT_READ.search(function) or _opens_to_write(call):
            return
        for text in self._texts_in(call):
            is_relative = not os.path.isabs(text)  # noqa: PTH117 - there are thousands, and Path is slow
            if is_relative and not reads:
                continue
            path = Path(os.path.normpath(self.folder / text))
            # A bare word such as "data" may well be a folder's name by chance.
            takes_folder = reads and (not is_relative or "pretrained" in function or "/" in text)
            with suppress(OSError, ValueError):  # Not every text can be a path.
                if path.is_file() or (
                    takes_folder and path.is_dir() and not self.folder.is_relative_to(path)
                ):
                    self._add(path)
                    self.works_in_its_folder |= is_relative

    def _calls_its_own(self, call: ast.Call) -> bool:
        """Then what counts is what that function does with its arguments."""
        match call.func:
            case ast.Name(id=name) | ast.Attribute(value=ast.Name(id="self"), attr=name):
                return self._paths.is_own(name)
        return False

    def _texts_in(self, call: ast.Call) -> Iterator[str]:
        """A mode or an option is never taken for a file: only the first argument can be a relative path."""
        arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
        owner = self._paths.values(call.func.value) if isinstance(call.func, ast.Attribute) else set()
        yield from owner
        for place, argument in enumerate(arguments):
            for text in self._paths.values(argument):
                if (place == 0 and not owner) or os.path.isabs(text):  # noqa: PTH117
                    yield text


def _opens_to_write(call: ast.Call) -> bool:
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    texts = [str(each.value) for each in arguments if isinstance(each, ast.Constant)]
    return any(re.fullmatch(r"[wax][bt+]*", text) for text in texts)
