"""While a plugin's code runs, its own modules can be imported, and no other plugin's.

They are in `sys.modules` under their real names, which pickled models need, but only during its calls.
"""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from functools import cache
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from gridtrial.core.cache import PACKAGE
from gridtrial.core.errors import SimulationError
from gridtrial.core.user_files.survey import Survey, find_module

LIBRARIES = (Path(sys.prefix).resolve(), Path(sys.base_prefix).resolve(), PACKAGE.resolve())

_running: dict[int, "Scope"] = {}  # By thread.
_one_at_a_time = threading.Lock()  # The modules and the working directory are the whole process's.


class Scope:
    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self.loading = True
        """Until the plugin has been made, whatever it reads is added to its files."""
        self._written: set[Path] = set()
        self._modules: dict[str, ModuleType] = {}
        self._undo: list[Callable[[], object]] = []
        _install_hooks()

    def wrap(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            thread = threading.get_ident()
            if thread in _running:
                return function(*arguments, **keywords)
            _running[thread] = self
            try:
                if self.loading or self.survey.modules or self.survey.works_in_its_folder:
                    self._enter()
                return function(*arguments, **keywords)
            finally:
                leave(thread)

        return call

    def find_spec(self, name: str, inside: Sequence[str] | None) -> ModuleSpec | None:
        survey = self.survey
        if inside is None:
            spec = survey.find_own(name, in_its_code=name in survey.modules)
        else:
            spec = find_module(name, inside) if name.partition(".")[0] in survey.modules else None
        if spec:
            if spec.origin:
                self._require(Path(spec.origin))
            survey.modules.add(name)
        return spec

    def note_opening(self, given: Path, writes: bool) -> None:
        survey = self.survey
        path = Path(os.path.normpath(given.absolute()))
        if writes:
            self._written.add(path)
        if path in self._written or not path.is_relative_to(survey.folder):
            return
        if path.suffix in (".py", ".pyc") or not path.is_file():
            return
        in_library = any(
            path.is_relative_to(each) and not survey.folder.is_relative_to(each) for each in LIBRARIES
        )
        in_hidden_folder = any(part.startswith(".") for part in path.parent.relative_to(survey.folder).parts)
        is_fixed = given.is_absolute() and any(path.is_relative_to(each) for each in survey.fixed_paths)
        if in_library or in_hidden_folder or is_fixed:
            return
        if not given.is_absolute() and not survey.works_in_its_folder:
            raise self._unlisted(path)
        self._require(path)

    def _require(self, path: Path) -> None:
        if self.loading:
            self.survey.files.add(path)
        elif path not in self.survey.files:
            raise self._unlisted(path)

    def _unlisted(self, path: Path) -> SimulationError:
        name = Path(os.path.relpath(path, self.survey.folder)).as_posix()
        return SimulationError(
            f"{self.survey.code.name} reads {name}, whose name it works out as it runs, so the run folder "
            f"would lack it: add 'files: [{name}]' beside its 'code'"
        )

    def _enter(self) -> None:
        _one_at_a_time.acquire()
        self._undo.append(_one_at_a_time.release)
        hidden = self._take_out_modules()
        self._undo.append(lambda: sys.modules.update(hidden))
        sys.modules.update(self._modules)
        self._undo.append(lambda: self._modules.update(self._take_out_modules()))
        if self.survey.works_in_its_folder:
            before = Path.cwd()
            self._undo.append(lambda: os.chdir(before))
            os.chdir(self.survey.folder)

    def _take_out_modules(self) -> dict[str, ModuleType]:
        return {name: sys.modules.pop(name) for name in self.survey.modules if name in sys.modules}

    def restore(self) -> None:
        while self._undo:
            self._undo.pop()()


def leave(thread: int) -> None:
    """Puts the process back as it was. The runtime calls this for a thread that is stuck in a plugin."""
    if scope := _running.pop(thread, None):
        scope.restore()


def in_callers_scope(callback: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that a plugin hands over, to be called later."""
    scope = _running.get(threading.get_ident())
    return scope.wrap(callback) if scope else callback


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        scope = _running.get(threading.get_ident())
        return scope.find_spec(name, path) if scope else None


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and (scope := _running.get(threading.get_ident())):
        file, _, flags = arguments
        if not isinstance(file, int):
            scope.note_opening(Path(os.fsdecode(file)), writes=bool(flags & (os.O_WRONLY | os.O_CREAT)))


@cache
def _install_hooks() -> None:
    sys.meta_path.insert(0, _Finder)
    sys.addaudithook(_audit)
