"""Reads CSV files as people really save them: as bare cells, or as a table with a header."""

import gzip
import io
import re
import zlib
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import Any

import pandas as pd

from gridtrial.core.cells import is_number
from gridtrial.core.errors import InputError

HEAD_LINES = 100
MAX_COLUMNS, MAX_TEXT_CELLS = 100_000, 100_000_000
_QUOTED = re.compile(rb'"[^"\n]*"')


class CsvFile:
    """A file whose name ends in .gz is unpacked, and the limit is on what comes out."""

    def __init__(self, path: Path, limit_bytes: int) -> None:
        self.path = path
        try:
            with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
                content = file.read(limit_bytes + 1)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{path}: is damaged, or is no gzip file ({error})") from None
        except OSError as error:
            raise InputError(f"{path}: cannot be read: {error.strerror}") from None
        if len(content) > limit_bytes:
            raise InputError(f"{path}: is larger than the limit of {limit_bytes / 1e6:,.0f} MB")
        if b"\0" in content:
            raise InputError(f"{path}: is not plain text: save it as CSV in UTF-8")
        self._content = content.rstrip(b"\x1a")
        self._head = b"".join(islice(io.BytesIO(self._content), HEAD_LINES))
        self._separator = _separator_of(_QUOTED.sub(b"", self._head).splitlines())

    def cells(self) -> pd.DataFrame:
        """Every cell as text, indexed by line. Short rows end in empty cells."""
        cells = self._text(self._content, rows=None)
        if len(cells) < self._content.count(b"\n"):  # A cell in quotes may take several lines.
            breaks = cells.apply(lambda column: column.str.count("\n")).sum(axis=1)
            cells.index += breaks.cumsum().shift(fill_value=0).to_numpy()
        return cells[cells.ne("").any(axis=1) & ~cells[0].str.startswith("#")]

    def table(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The rows under the header, indexed by line, and the first of them as text.

        What is not plain numbers stays text.
        """
        head = self._text(self._head, rows=HEAD_LINES)
        line = self._header_line(head)
        names = head.loc[line].tolist()
        rows = self._read(len(names), skiprows=line, keep_default_na=False, na_values=[""])
        rows.index += line + 1
        first_rows = head.loc[line + 1 :]
        return self._named(rows, names), self._named(first_rows.mask(first_rows == ""), names)

    def _text(self, measured: bytes, rows: int | None) -> pd.DataFrame:
        """As wide as the widest of the `measured` lines."""
        lines = _QUOTED.sub(b"", measured).splitlines()
        width = 1 + max((line.count(self._separator) for line in lines), default=0)
        if width > MAX_COLUMNS or width * (rows or len(lines)) > MAX_TEXT_CELLS:
            raise InputError(
                f"{self.path}: has more than {MAX_COLUMNS:,} columns or {MAX_TEXT_CELLS:,} cells"
            )
        cells = self._read(width, nrows=rows, dtype=object, na_filter=False)
        stripped = [cell.strip() for cell in cells.to_numpy().ravel()]
        grid = pd.Series(stripped, dtype=object).to_numpy().reshape(cells.shape)
        return pd.DataFrame(grid, index=cells.index + 1, dtype=object)

    def _read(self, width: int, **options: Any) -> pd.DataFrame:
        try:
            cells = pd.read_csv(
                io.BytesIO(self._content),
                sep=self._separator.decode(),
                header=None,
                names=range(width),
                skipinitialspace=True,
                skip_blank_lines=False,
                encoding_errors="replace",
                low_memory=False,
                **options,
            )
        except pd.errors.ParserError as error:
            cause = str(error).rpartition("error: ")[2].strip()
            raise InputError(f"{self.path}: is not valid CSV ({cause})") from None
        if not isinstance(cells.index, pd.RangeIndex):  # pandas makes an index of cells that have no column.
            raise InputError(f"{self.path}: is not valid CSV: check its quotes")
        return cells

    def _header_line(self, head: pd.DataFrame) -> int:
        """That of the first row which is about as full as most, so that a title is passed over."""
        filled = head.ne("").sum(axis=1).mask(head[0].str.startswith("#"), 0)
        if (filled > 1).sum() < 2:
            raise InputError(
                f"{self.path}: has no header with rows under it: separate cells with commas or semicolons"
            )
        line = int((filled >= max(mode(filled[filled > 1]) - 1, 2)).idxmax())
        if 2 * sum(map(is_number, head.loc[line])) > filled[line]:
            raise InputError(
                f"{self.path}:{line}: has numbers where the columns' names should be: add a header"
            )
        return line

    def _named(self, rows: pd.DataFrame, names: list[str]) -> pd.DataFrame:
        named = [at for at, name in enumerate(names) if name]
        refuse_extra_cells(self.path, rows.iloc[:, named[-1] + 1 :].notna())
        # Joined files repeat their header.
        aside = rows[named[0]].eq(names[named[0]]) & rows[named[1]].eq(names[named[1]])
        if not pd.api.types.is_numeric_dtype(rows[0]):
            aside |= rows[0].astype(str).str.startswith("#") & rows.iloc[:, 1:].isna().all(axis=1)
        kept = rows.loc[~aside & rows.notna().any(axis=1), named]
        return kept.set_axis([names[at] for at in named], axis=1)


def refuse_extra_cells(path: Path, filled_beyond_header: pd.DataFrame) -> None:
    if (beyond := filled_beyond_header.any(axis=1)).any():
        raise InputError(
            f"{path}:{beyond.idxmax()}: has more cells than the header: "
            "are there decimal commas without quotes?"
        )


def _separator_of(lines: list[bytes]) -> bytes:
    """Commas may be decimal, so another separator wins if it is in more lines than have only commas."""
    text = b"".join(lines)
    marks = [b"\t", b";"]
    if text.count(b"|") >= text.count(b","):  # Otherwise it is part of a name, as in ENTSO-E's BZN|FR.
        marks.append(b"|")
    for mark in marks:
        if sum(mark in line for line in lines) > sum(b"," in line and mark not in line for line in lines):
            return mark
    return b","
