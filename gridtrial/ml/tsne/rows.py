"""The rows to embed, each with the one before it in time. Long data are sampled as they are read."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridtrial.core.errors import InputError
from gridtrial.core.seeds import stream
from gridtrial.ml import groups
from gridtrial.ml.clocks import named_as_time, tells_time
from gridtrial.ml.labels import attack_goes_on
from gridtrial.ml.splits import LEAST_GROUPS
from gridtrial.ml.tables import SEED, USUAL_GROUPS, USUAL_TIMES, Table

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
    origins: pd.DataFrame
    """Each row's `number` within its run, that run's `seed`, and the `part` that an export put it in."""
    label: str | None
    timed: bool
    notes: list[str] = field(default_factory=list)

    @property
    def columns(self) -> list[str]:
        return [column for columns in self.views.values() for column in columns]

    def groups(self) -> tuple[Array, groups.Grouping]:
        """Each row's run or block, and how those are held out."""
        runs = self.about.groupby([self.about.run, self.origins.seed], sort=False).ngroup().to_numpy()
        origins = self.origins.groupby(runs).first()
        families = groups.run_families(origins.seed.to_numpy(), [])
        if families.max() + 1 >= LEAST_GROUPS:
            return runs, groups.Grouping(
                "runs", families, groups.usable_parts(origins.part.to_numpy(), families)
            )
        places = groups.timeline(families[runs], self.origins.number.to_numpy())
        cuts = groups.even_cuts(places)
        unit = "blocks of time" if self.timed else "blocks of rows"
        if self.label:
            labels = self.about[self.label].to_numpy()
            moved = groups.between_attacks(cuts, places, attack_goes_on(labels, runs))
            blocks_with = pd.Series(groups.blocks_of(places, moved)).groupby(labels).nunique()
            # A class that comes only once or twice, as in a run with one trip, cannot be held out whole.
            if blocks_with.drop("", errors="ignore").min() >= LEAST_GROUPS:
                cuts = moved
        blocks = groups.blocks_of(places, cuts)
        count = blocks.max() + 1
        return blocks, groups.Grouping(unit, np.arange(count), np.full(count, "", object))


def read_rows(tables: Iterable[Table], choice: Choice, most: int, seed: int) -> Rows:
    random, total = stream(seed, "rows"), 0
    pieces: list[tuple[Any, ...]] = []
    for table in tables:
        if not total:
            time, group = choice.time or table.usual(USUAL_TIMES), choice.group or table.usual(USUAL_GROUPS)
            label = choice.label or table.usual(USUAL_LABELS)
            views, texts, clocks = _views(table, choice, [time, group, label, SEED])
            columns = [column for own in views.values() for column in own]
            labels = list(dict.fromkeys([*filter(None, [label]), *table.classes_like("label_"), *texts]))
            most = min(most, MAX_CELLS // len(columns))
        times_s = table.seconds(time) if time else np.arange(len(table), dtype=float)
        runs = table.texts(group) if group else np.full(len(table), str(table.path), object)
        origins = pd.DataFrame({"seed": table.seeds(), "part": table.origin.part})
        run_numbers = origins.groupby([runs, origins.seed], sort=False).ngroup().to_numpy()
        order = np.lexsort((times_s, run_numbers))
        origins = origins.iloc[order].assign(
            number=origins.iloc[order].groupby(run_numbers[order]).cumcount()
        )
        about = {"run": runs, "time_s": times_s} | {
            name: table.texts(name) for name in labels if name in table or name == label
        }
        values = np.column_stack([table.numbers(column) for column in columns])[order]
        gaps_s = np.diff(times_s[order], prepend=np.nan)
        gaps_s[(origins.number.to_numpy() == 0) | (gaps_s == 0) | (time is None)] = np.nan
        before = np.where(np.isnan(gaps_s)[:, None], np.nan, np.roll(values, 1, axis=0))
        frame = pd.DataFrame(about).iloc[order]
        pieces.append((random.random(len(table)), values, before, gaps_s, frame, origins))
        total += len(table)
        if sum(len(piece[0]) for piece in pieces) > 1.5 * most:
            pieces = [_luckiest(pieces, most)]
    if total < LEAST_ROWS:
        raise InputError(f"there are {total} rows, and a map needs at least {LEAST_ROWS}")
    _, values, before, gaps_s, frame, origins = _luckiest(pieces, most)
    notes = [f"These hold text, and are no features: {', '.join(texts)}."] if texts else []
    notes += [f"These tell the time, and are no features: {', '.join(clocks)}."] if clocks else []
    notes += [f"These are {most:,} of the {total:,} rows, drawn at random."] if total > most else []
    return Rows(views, values, before, gaps_s, frame.fillna(""), origins, label, time is not None, notes)


def _luckiest(pieces: list[tuple[Any, ...]], most: int) -> tuple[Any, ...]:
    *arrays, abouts, origins = zip(*pieces, strict=True)
    kept = np.sort(np.argsort(np.concatenate(arrays[0]))[:most])
    frames = [pd.concat(each).iloc[kept].reset_index(drop=True) for each in (abouts, origins)]
    return *(np.concatenate(each)[kept] for each in arrays), *frames


def _views(
    table: Table, choice: Choice, others: list[str | None]
) -> tuple[dict[str, list[str]], list[str], list[str]]:
    """The columns of each view, those that hold text, and those that tell the time."""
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
    chosen = [name for own in views.values() for name in own]
    clocks = [name for name in chosen if name not in table.owners and tells_time(table, name)]
    texts = [name for name in chosen if name not in clocks and table.holds_text(name)]
    if len(clocks) == 1 and len(chosen) == len(texts) + 1 and not named_as_time(clocks[0]):
        clocks = []  # The only column of numbers is what is to be drawn, however evenly it rises.
    views = {
        view: numeric
        for view, own in views.items()
        if (numeric := [name for name in own if name not in texts + clocks])
    }
    if not 0 < sum(map(len, views.values())) <= MAX_COLUMNS:
        raise InputError(
            f"{table.path}: needs 1 to {MAX_COLUMNS:,} columns of numbers, besides its times and labels"
        )
    return views, texts, clocks
