"""Reading users' files and replacing our own."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from gridtrial.core.errors import InputError


def read_limited(path: Path, limit_bytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(limit_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    if len(content) > limit_bytes:
        raise InputError(f"{path}: is larger than the limit of {limit_bytes / 1e6:g} MB")
    return content


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which then becomes `path`. A reader never sees half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid4().hex[:8]}.{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
