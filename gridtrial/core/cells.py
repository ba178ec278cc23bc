"""The cells of CSV files, as people really save them."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

from gridtrial.core.errors import InputError

BLANKS = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-", "n/e"}

_NUMBER = re.compile(r"[-+]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_SPACING = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3})")


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(_SPACING.sub("", cell)))


def read_numbers(path: Path, lines: Sequence[int], cells: list[str], decimal: str | None) -> list[float]:
    """NaN where a cell is blank. Without `decimal`, the cells must show which mark it is."""
    cells = [_SPACING.sub("", cell).replace("\N{MINUS SIGN}", "-") for cell in cells]
    commas = [(line, cell) for line, cell in zip(lines, cells, strict=True) if "," in cell]
    if decimal is None and any(not _GROUPED.fullmatch(cell) for _, cell in commas):
        decimal = ","
    elif decimal is None and commas and not any("." in cell for cell in cells):
        line, cell = commas[0]
        raise InputError(
            f"{path}:{line}: in '{cell}' the comma could mark decimals or thousands: set 'decimal'"
        )
    dots = [(line, cell) for line, cell in zip(lines, cells, strict=True) if "." in cell]
    grouped = dots and all(_GROUPED.fullmatch(cell.replace(".", ",")) for _, cell in dots)
    # As with 987 beside 1.024.
    if decimal is None and grouped and any(re.fullmatch(r"\d{3}", cell) for cell in cells):
        line, cell = dots[0]
        raise InputError(
            f"{path}:{line}: in '{cell}' the point could mark decimals or thousands: set 'decimal'"
        )
    swap = str.maketrans(",.", ".,") if decimal == "," else {}
    values = []
    for line, cell in zip(lines, cells, strict=True):
        plain = cell.translate(swap)
        try:
            value = (
                math.nan
                if cell.lower() in BLANKS
                else float(plain.replace(",", "") if _GROUPED.fullmatch(plain) else plain)
            )
        except ValueError:
            value = math.inf
        if math.isinf(value):
            raise InputError(
                f"{path}:{line}: '{cell[:40]}' is not a number like the others: correct it, or leave it empty"
            )
        values.append(value)
    return values
