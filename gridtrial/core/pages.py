"""Our HTML pages. One may be written anywhere, so each vouches for itself, with its hash on its last line."""

import hashlib
import re
from pathlib import Path

from gridtrial.core.files import drafting
from gridtrial.core.record import is_there, not_ours

REPORT = "report.html"
SEAL = b"\n<!-- gridtrial sha256 "
# Pages of format 1 may have no seal, and are known by their head.
_HEAD = re.compile(
    r"<!doctype html>\s+<html lang=\"en\">.{0,200}<title>([^<]*) · gridtrial</title>", re.DOTALL
)
_HEAD_BYTES = 2000


def write_page(path: Path, html: str) -> None:
    require_own_page(path)
    with drafting(path) as draft:
        draft.write_bytes(_sealed(html.encode()))


def require_own_page(path: Path) -> None:
    if is_there(path) and own_page_title(path) is None:
        raise not_ours([path])


def own_page_title(path: Path) -> str | None:
    """None unless the file is a page as gridtrial wrote it."""
    if path.is_symlink() or not path.is_file():
        return None
    content = path.read_bytes()
    html, seal, _ = content.rpartition(SEAL)
    unchanged = content == _sealed(html) if seal else content.endswith(b"</html>")
    head = _HEAD.match(content[:_HEAD_BYTES].decode(errors="replace"))
    return head[1] if head and unchanged else None


def _sealed(html: bytes) -> bytes:
    return html + SEAL + hashlib.sha256(html).hexdigest().encode() + b" -->\n"
