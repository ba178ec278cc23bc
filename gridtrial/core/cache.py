"""Where compiled code and solved cases are kept between runs. All of it may be deleted."""

import hashlib
import logging
import os
from collections.abc import Container
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

PACKAGE = Path(__file__).parents[1]
KERNELS_OF = {"transmission": "grid", "network": "network"}


def cache_dir() -> Path:
    return Path(os.environ.get("GRIDTRIAL_CACHE") or user_cache_path("gridtrial"))


@cache
def source_digest(subpackage: str) -> str:
    """A hash of a subpackage's code, or of all with "", and of the core that it builds on."""
    digest = hashlib.sha256()
    for path in sorted([*(PACKAGE / subpackage).rglob("*.py"), *(PACKAGE / "core").glob("*.py")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def kernel_dir(subpackage: str) -> Path:
    return cache_dir() / "kernels" / source_digest(subpackage)


def announce_compiling(sections: Container[str]) -> None:
    """Says why a scenario that has these sections will be slow to start, if it will."""
    needed = [kernel_dir(subpackage) for section, subpackage in KERNELS_OF.items() if section in sections]
    if not all(any(folder.glob("*/*.nbi")) for folder in needed):
        logging.getLogger("gridtrial").warning(
            f"Compiling, which takes some seconds. Later runs use the cache in {cache_dir()}."
        )
