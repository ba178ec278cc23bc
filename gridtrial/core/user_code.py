"""Loads a class that a scenario names. Nothing calls this without the user's consent."""

import dataclasses
import hashlib
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, TypeAdapter, ValidationError

from gridtrial.core.errors import InputError, suggest
from gridtrial.core.files import read_limited
from gridtrial.core.settings import Settings

ENTRY_POINTS = "gridtrial.plugins"
MAX_CODE_BYTES = 2_000_000


class Plugin:
    """The annotated attributes of a subclass are its settings."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, kw_only=True, eq=False)


class UsersCode(Settings):
    base: ClassVar[type[Plugin]]

    code: Annotated[str, BeforeValidator(str)] | None = None
    """A Python file. Without it, `name` is an entry point in the group `gridtrial.plugins`."""
    name: str
    """The class."""
    settings: dict[str, Any] = {}
    """Values for the class's annotated attributes."""

    def code_file(self) -> dict[str, dict[str, bytes]]:
        return {"code": {".py": read_limited(Path(self.code), MAX_CODE_BYTES)}} if self.code else {}

    def make(self) -> Any:
        """Raises InputError, whose problems are each a key, a colon and the cause."""
        kind = self._from_file(Path(self.code)) if self.code else self._from_entry_point()
        if not isinstance(kind, type) or not issubclass(kind, self.base):
            raise InputError(
                f"name: {self.name} must be a subclass of gridtrial.plugins.{self.base.__name__}"
            )
        fields = [field.name for field in dataclasses.fields(kind)]  # type: ignore[arg-type]
        if unknown := [
            f"settings.{key}: unknown key: {suggest(key, fields)}"
            for key in self.settings
            if key not in fields
        ]:
            raise InputError(*unknown)
        try:
            return TypeAdapter(kind).validate_python(self.settings)
        except ValidationError as failure:
            problems = [
                f"{'.'.join(map(str, ['settings', *error['loc']]))}: {error['msg']}"
                for error in failure.errors()
            ]
            raise InputError(*problems) from None

    def _from_file(self, path: Path) -> Any:
        try:
            source = read_limited(path, MAX_CODE_BYTES)
        except InputError as error:
            raise InputError(f"code: {error}") from None
        name = f"gridtrial_users_{hashlib.sha256(source).hexdigest()[:16]}"
        sys.modules[name] = module = ModuleType(name)  # Annotations are looked up there.
        module.__file__ = str(path)
        try:
            exec(compile(source, str(path), "exec"), module.__dict__)
        except Exception as error:
            lines = [
                frame.lineno
                for frame in traceback.extract_tb(error.__traceback__)
                if frame.filename == str(path)
            ]
            line = lines[-1] if lines else getattr(error, "lineno", 1)
            raise InputError(f"code: {path}:{line}: {type(error).__name__}: {error}") from None
        if not hasattr(module, self.name):
            classes = [
                key
                for key, value in vars(module).items()
                if isinstance(value, type) and value.__module__ == name
            ]
            raise InputError(f"name: {path.name} has no class '{self.name}': {suggest(self.name, classes)}")
        return getattr(module, self.name)

    def _from_entry_point(self) -> Any:
        from importlib.metadata import entry_points

        points = entry_points(group=ENTRY_POINTS)
        if self.name not in points.names:
            raise InputError(
                f"name: no package registers '{self.name}', and there is no 'code' file: "
                f"{suggest(self.name, points.names)}"
            )
        try:
            return points[self.name].load()
        except Exception as error:
            raise InputError(
                f"name: '{self.name}' cannot be loaded: {type(error).__name__}: {error}"
            ) from None
