"""CSV files that open in a spreadsheet with their text still text."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from gridtrial.core.files import replacing

if TYPE_CHECKING:
    import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@")


def as_text(value: Any) -> Any:
    """A spreadsheet takes what follows an apostrophe for text, and never for a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS) else value


def write_csv(frame: "pd.DataFrame", path: Path) -> None:
    with replacing(path) as draft:
        frame.map(as_text).rename(columns=as_text).to_csv(draft, index=False, float_format="%.6g")
