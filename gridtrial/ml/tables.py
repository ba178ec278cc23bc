"""The tables that models read: the data sets of runs and studies, and users' own Parquet and CSV files."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from gridtrial.core.cells import is_number, read_numbers
from gridtrial.core.csv_file import CsvFile
from gridtrial.core.dates import read_times
from gridtrial.core.errors import InputError, suggest
from gridtrial.ml.origins import Origin, origin_of
from gridtrial.results.run import Run, frame_of
from gridtrial.results.sources import runs_in, table_files

MAX_FILE_BYTES, MAX_CELLS = 2_000_000_000, 500_000_000
USUAL_TIMES = ("time_s", "time", "timestamp", "datetime")
USUAL_GROUPS = ("run", "run_id", "group", "day")
SEED = "seed"
DAY_NUMBERS = 32_874, 54_789  # What spreadsheets call the years 1990 to 2050.
_DATE_OR_CLOCK = r"\d:\d\d|^\d+([-/.])\d+\1\d+$"
_FRACTION = r"(?<=:\d\d)\.\d+"

Source: TypeAlias = str | Path | Run | pd.DataFrame
Data: TypeAlias = Source | Sequence[Source]


class Table:
    """Columns are found in any letter case. Each is checked as it is asked for."""

    def __init__(self, path: Path, frame: pd.DataFrame, head: pd.DataFrame | None = None) -> None:
        """A CSV file's frame is indexed by line, and comes with its `head` as text."""
        self.path, self.owners = path, dict(frame.attrs.get("owners", {}))
        self.decimal: str | None = None
        self.day_first: bool | None = None
        self.origin = Origin()
        self._frame, self._head = frame, head
        self._lines = frame.index.to_numpy() if head is not None else np.arange(1, len(frame) + 1)
        self._columns = {str(name).strip().casefold(): name for name in frame.columns}
        if len(self._columns) < frame.shape[1]:
            name = Counter(str(name).strip().casefold() for name in frame.columns).most_common(1)[0][0]
            raise InputError(f"{path}: several columns are named '{name}': rename one")
        if frame.empty:
            raise InputError(f"{path}: has no rows")

    def __len__(self) -> int:
        return len(self._frame)

    def __contains__(self, column: str) -> bool:
        return column.strip().casefold() in self._columns

    @property
    def columns(self) -> list[str]:
        return [str(name).strip() for name in self._frame.columns]

    def place(self, row: int) -> str:
        return f"{self.path}:{self._lines[row]}"

    def usual(self, names: Sequence[str]) -> str | None:
        """The first of these that it has."""
        return next((name for name in names if name in self), None)

    def holds_text(self, column: str) -> bool:
        """One that is mostly numbers does not: its other cells are mistakes."""
        if pd.api.types.is_numeric_dtype(self._column(column)):
            return False
        cells = [cell for cell in self.texts(column)[:: -(-len(self) // 1000)] if cell]
        return 2 * sum(is_number(cell) or cell in ("true", "false") for cell in cells) < len(cells)

    def holds_dates(self, column: str) -> bool:
        values = self._column(column)
        if values.dtype.kind in "Mm":
            return True
        return self.holds_text(column) and bool(re.search(_DATE_OR_CLOCK, str(values.iloc[0])))

    def seeds(self) -> NDArray[Any]:
        """The seed of each row's run, as text. It is empty where it is not known."""
        if self.origin.seeds and "run" in self:
            return np.asarray(pd.Series(self.texts("run")).map(self.origin.seeds).fillna(""), object)
        return self.texts(SEED) if SEED in self else np.full(len(self), self.origin.seed, object)

    def classes_like(self, start: str) -> list[str]:
        """The columns that start so, and do not hold measures."""
        return [
            name
            for name in self.columns
            if name.casefold().startswith(start) and not pd.api.types.is_float_dtype(self._column(name))
        ]

    def matching(self, pattern: str) -> list[str]:
        """The column of this name, or else those that fit it with * and ? as wildcards."""
        found = [name for name in self.columns if fnmatchcase(name.casefold(), pattern.casefold())]
        return found if found and pattern not in self else [str(self._column(pattern).name).strip()]

    def numbers(self, column: str) -> NDArray[np.float64]:
        """NaN where a value is missing."""
        values = self._column(column)
        if self._head is not None and pd.api.types.is_float_dtype(values):
            # Read as text, the first rows show whether a point could mark thousands.
            head = self._head[values.name].fillna("").str.strip()
            careful = read_numbers(self.path, head.index, head.tolist(), self.decimal)
            if not np.allclose(careful, values[head.index], equal_nan=True):
                raise InputError(f"{self.path}: '{column}' has points between its thousands: save it without")
        if not pd.api.types.is_numeric_dtype(values):
            cells = pd.Series(self.texts(column)).replace({"true": "1", "false": "0"}).tolist()
            try:
                return np.array(read_numbers(self.path, self._lines.tolist(), cells, self.decimal))
            except InputError as error:
                raise InputError(f"{error} (in the column '{column}')") from None
        numbers: NDArray[np.float64] = values.to_numpy(float, na_value=np.nan)
        if (endless := np.abs(numbers) > 1e30).any():
            raise InputError(f"{self.place(int(endless.argmax()))}: '{column}' is infinite: leave it empty")
        return numbers

    def texts(self, column: str) -> NDArray[Any]:
        """In lower case, and empty where a value is missing."""
        codes, found = pd.factorize(self._column(column))
        whole = [int(each) if isinstance(each, float) and each.is_integer() else each for each in found]
        plain = [unicodedata.normalize("NFKC", str(each)).strip().casefold() for each in whole]
        return np.asarray(np.array([*plain, ""], object)[codes])

    def seconds(self, column: str) -> NDArray[np.float64]:
        """Of a column of seconds, or of dates and times."""
        values = self._column(column)
        if values.isna().any():
            raise InputError(f"{self.place(int(values.isna().argmax()))}: has no '{column}': remove the row")
        if pd.api.types.is_datetime64_any_dtype(values):
            return np.asarray(values.dt.as_unit("us").astype("int64") / 1e6)
        if (
            pd.api.types.is_numeric_dtype(values)
            or not pd.Series(self.texts(column)).str.contains(r"\d[-/:]|\d\.\d+\.").any()
        ):
            numbers = self.numbers(column)
            if not column.casefold().endswith("_s") and all(
                DAY_NUMBERS[0] < end < DAY_NUMBERS[1] for end in (numbers.min(), numbers.max())
            ):
                raise InputError(
                    f"{self.place(0)}: '{column}' could be seconds or a spreadsheet's day numbers: "
                    "save it as dates, or name it time_s if it holds seconds"
                )
            return numbers
        stamps = values.astype(str).str.strip()
        whole = stamps.str.replace(_FRACTION, "", regex=True).tolist()
        fractions = stamps.str.extract(f"({_FRACTION})")[0].astype(float).fillna(0).to_numpy()
        return np.asarray(read_times(self.path, self._lines.tolist(), whole, self.day_first) + fractions)

    def _column(self, name: str) -> pd.Series:
        if name not in self:
            raise InputError(f"{self.path}: has no column '{name}': {suggest(name, self.columns)}")
        return self._frame[self._columns[name.strip().casefold()]]


def read_tables(data: Data, decimal: str | None = None, day_first: bool | None = None) -> Iterator[Table]:
    """One for each run, file or DataFrame."""
    sources = data if isinstance(data, list | tuple) else [data]
    if not sources:
        raise InputError("there are no data: give a run, a study or a table")
    for source in sources:
        for table in _tables(source):
            table.decimal, table.day_first = decimal, day_first
            if not isinstance(source, pd.DataFrame):
                table.origin = origin_of(table.path)
            yield table


def _tables(source: Any) -> Iterator[Table]:
    if isinstance(source, pd.DataFrame):
        yield Table(Path("the table"), source)
        return
    path = source.folder if isinstance(source, Run) else Path(source)
    try:
        if files := table_files(path):
            yield from (table for file in files for table in _tables(file))
        elif path.is_dir():
            yield from (Table(run.folder, frame_of(run.table("dataset"))) for run in runs_in(path))
        elif path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: is larger than the limit of {MAX_FILE_BYTES / 1e9:g} GB")
        elif path.suffix.lower() in (".parquet", ".pq"):
            file = pq.ParquetFile(path)
            if file.metadata.num_rows * file.metadata.num_columns > MAX_CELLS:
                raise InputError(f"{path}: has more cells than the limit of {MAX_CELLS:,}")
            yield Table(path, frame_of(file.read()))
        else:
            yield Table(path, *CsvFile(path, MAX_FILE_BYTES).table())
    except pa.ArrowException as error:
        raise InputError(f"{path}: is damaged: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from None
