"""Where compiled code and solved cases are kept between runs. All of it may be deleted."""

import hashlib
import os
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

PACKAGE = Path(__file__).parents[1]


def cache_dir() -> Path:
    return Path(os.environ.get("GRIDTRIAL_CACHE") or user_cache_path("gridtrial"))


@cache
def source_digest(subpackage: str) -> str:
    """A hash of a subpackage's code, or of all with "", and of the core that it builds on."""
    digest = hashlib.sha256()
    for path in sorted([*(PACKAGE / subpackage).rglob("*.py"), *(PACKAGE / "core").glob("*.py")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
