"""The rows to embed, each with the one before it in time. Long data are sampled as they are read."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridtrial.core.errors import InputError
from gridtrial.core.seeds import stream
from gridtrial.ml.splits import BLOCKS, LEAST_GROUPS
from gridtrial.ml.tables import USUAL_GROUPS, USUAL_TIMES, Table

Array = NDArray[Any]
CYBER, PHYSICAL, FUSED = "cyber", "physical", "fused"
OWN_COLUMNS = {CYBER: ("cyber_", "timeout_"), PHYSICAL: ("phys_",)}
USUAL_LABELS = ("label_stable", "label", "class", "marker")
MAX_ROWS, MAX_CELLS, MAX_COLUMNS = 100_000, 30_000_000, 5000
LEAST_ROWS = 20


@dataclass(frozen=True)
class Choice:
    """Which columns are what. What is None is worked out from the first table."""

    cyber: Sequence[str] | None = None
    physical: Sequence[str] | None = None
    label: str | None = None
    time: str | None = None
    group: str | None = None


@dataclass
class Rows:
    views: dict[str, list[str]]
    """The columns of each kind. A table that does not tell kinds apart has only FUSED."""
    values: Array
    before: Array
    """Each row's predecessor. It is NaN where there is none, and so is `gaps_s`."""
    gaps_s: Array
    about: pd.DataFrame
    """`run`, `time_s` and the labels, as text."""
    label: str | None
    timed: bool
    notes: list[str] = field(default_factory=list)

    @property
    def columns(self) -> list[str]:
        return [column for columns in self.views.values() for column in columns]

    def groups(self) -> tuple[Array, str]:
        """What is held out whole, and its name."""
        runs = pd.factorize(self.about.run)[0]
        if runs.max() + 1 >= LEAST_GROUPS:
            return runs, "runs"
        blocks = np.arange(len(runs)) * BLOCKS // len(runs)
        return blocks, "blocks of time" if self.timed else "blocks of rows"


def read_rows(tables: Iterable[Table], choice: Choice, most: int, seed: int) -> Rows:
    random, total = stream(seed, "rows"), 0
    pieces: list[tuple[Any, ...]] = []
    for table in tables:
        if not total:
            time, group = choice.time or table.usual(USUAL_TIMES), choice.group or table.usual(USUAL_GROUPS)
            label = choice.label or table.usual(USUAL_LABELS)
            views, texts = _views(table, choice, [time, group, label])
            columns = [column for own in views.values() for column in own]
            labels = list(dict.fromkeys([*filter(None, [label]), *table.classes_like("label_"), *texts]))
            most = min(most, MAX_CELLS // len(columns))
        times_s = table.seconds(time) if time else np.arange(len(table), dtype=float)
        runs = table.texts(group) if group else np.full(len(table), str(table.path), object)
        order = np.lexsort((times_s, pd.factorize(runs)[0]))
        about = {"run": runs, "time_s": times_s} | {
            name: table.texts(name) for name in labels if name in table or name == label
        }
        values = np.column_stack([table.numbers(column) for column in columns])[order]
        gaps_s = np.diff(times_s[order], prepend=np.nan)
        gaps_s[(runs[order] != np.roll(runs[order], 1)) | (gaps_s == 0) | (time is None)] = np.nan
        before = np.where(np.isnan(gaps_s)[:, None], np.nan, np.roll(values, 1, axis=0))
        pieces.append((random.random(len(table)), values, before, gaps_s, pd.DataFrame(about).iloc[order]))
        total += len(table)
        if sum(len(piece[0]) for piece in pieces) > 1.5 * most:
            pieces = [_luckiest(pieces, most)]
    if total < LEAST_ROWS:
        raise InputError(f"there are {total} rows, and a map needs at least {LEAST_ROWS}")
    _, values, before, gaps_s, frame = _luckiest(pieces, most)
    notes = [f"These hold text, and are no features: {', '.join(texts)}."] if texts else []
    notes += [f"These are {most:,} of the {total:,} rows, drawn at random."] if total > most else []
    return Rows(
        views, values, before, gaps_s, frame.fillna("").reset_index(drop=True), label, time is not None, notes
    )


def _luckiest(pieces: list[tuple[Any, ...]], most: int) -> tuple[Any, ...]:
    *arrays, frames = zip(*pieces, strict=True)
    kept = np.sort(np.argsort(np.concatenate(arrays[0]))[:most])
    return *(np.concatenate(each)[kept] for each in arrays), pd.concat(frames).iloc[kept]


def _views(table: Table, choice: Choice, others: list[str | None]) -> tuple[dict[str, list[str]], list[str]]:
    """The columns of each view, and those that hold text."""
    barred = {name.casefold() for name in others if name}
    free = [
        name
        for name in table.columns
        if name.casefold() not in barred and not name.casefold().startswith(("label_", "ml_", "status_"))
    ]
    views = {
        view: [name for name in free if name.casefold().startswith(starts)]
        for view, starts in OWN_COLUMNS.items()
    }
    for view, patterns in ((CYBER, choice.cyber), (PHYSICAL, choice.physical)):
        if patterns:
            views[view] = list(
                dict.fromkeys(name for each in patterns for name in table.matching(each) if name in free)
            )
    if choice.cyber and not views[PHYSICAL]:
        views[PHYSICAL] = [name for name in free if name not in views[CYBER]]
    elif choice.physical and not views[CYBER]:
        views[CYBER] = [name for name in free if name not in views[PHYSICAL]]
    if both := set(views[CYBER]) & set(views[PHYSICAL]):
        raise InputError(f"{table.path}: '{min(both)}' is given as both cyber and physical: keep one")
    views = views if any(views.values()) else {FUSED: free}
    texts = [name for own in views.values() for name in own if table.holds_text(name)]
    views = {
        view: numeric
        for view, own in views.items()
        if (numeric := [name for name in own if name not in texts])
    }
    if not 0 < sum(map(len, views.values())) <= MAX_COLUMNS:
        raise InputError(
            f"{table.path}: needs 1 to {MAX_COLUMNS:,} columns of numbers, besides its times and labels"
        )
    return views, texts
