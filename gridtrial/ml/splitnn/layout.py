"""Which columns of the tables are what, and the samples that they give."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gridtrial.core.clock import DAY_S
from gridtrial.core.errors import InputError, listed, suggest
from gridtrial.ml.splitnn.card import MAX_CLASSES, MAX_CLIENTS, MAX_COLUMNS, NORMAL
from gridtrial.ml.splitnn.samples import Samples
from gridtrial.ml.splitnn.scaling import Array
from gridtrial.ml.splits import BLOCKS, LEAST_GROUPS
from gridtrial.ml.tables import USUAL_GROUPS, USUAL_TIMES, Table

LABELS = {"binary": "label_attack", "location": "label_location", "type": "label_type"}
NORMAL_WORDS = (NORMAL, "normal", "benign", "natural", "no attack", "no_attack", "false", "no", "0")
NO_CLASS = ("", "several")
SPLITS = ("runs", "days", "blocks")
GAP_PERIODS = 3  # After a longer gap, what went before is no guide.

ClientMap = Mapping[str, str | Sequence[str]]


@dataclass(frozen=True)
class Layout:
    """What is None is worked out from the tables."""

    task: str
    clients: ClientMap | None = None
    label: str | None = None
    time: str | None = None
    group: str | None = None
    split: str | None = None
    classes: Sequence[str] | None = None
    timed: bool = True
    """Whether the order of rows matters."""
    labelled: bool = True


class Loaded(NamedTuple):
    samples: Samples
    clients: dict[str, list[str]]
    label: str
    classes: list[str]
    split: str
    period_s: float | None
    order: Array
    """Each sample's row, counted through all the tables."""

    def fingerprints(self) -> list[str]:
        """Of each group's readings, by which a model knows the data that it was trained on."""
        rows = pd.Series(self.samples.groups).groupby(self.samples.groups).indices
        parts = (
            b"".join(np.nan_to_num(own[at]).astype(np.float32).tobytes() for own in self.samples.values)
            for at in rows.values()
        )
        return [hashlib.blake2b(part, digest_size=6).hexdigest() for part in parts]


class _Piece(NamedTuple):
    values: list[Array]
    labels: Array
    runs: Array
    times_s: Array | None
    order: Array


def load_samples(tables: Iterable[Table], layout: Layout) -> Loaded:
    pieces: list[_Piece] = []
    clients: dict[str, list[str]] = {}
    rows = runs = 0
    for table in tables:
        if not pieces:
            layout = _settled(table, layout)
            clients = _clients(table, layout)
        piece = _read(table, layout, clients)
        pieces.append(piece._replace(runs=piece.runs + runs, order=piece.order + rows))
        rows, runs = rows + len(table), runs + piece.runs[-1] + 1
    values = [np.concatenate(own) for own in zip(*(piece.values for piece in pieces), strict=True)]
    labels, run_of, order = (
        np.concatenate([getattr(p, key) for p in pieces]) for key in ("labels", "runs", "order")
    )
    times_s = np.concatenate([piece.times_s for piece in pieces]) if layout.time else None
    first, period_s = np.diff(run_of, prepend=-1) > 0, None
    if times_s is not None and not first.all():
        steps_s = np.diff(times_s, prepend=0)
        period_s = float(np.median(steps_s[~first]))
        first |= steps_s > GAP_PERIODS * period_s
    split, groups = _groups(run_of, times_s, layout)
    names, classes = _classes(labels, layout)
    samples = Samples(values, classes, first | (times_s is None or not layout.timed), groups)
    return Loaded(samples, clients, str(layout.label), names, split, period_s, order)


def _settled(table: Table, layout: Layout) -> Layout:
    label = layout.label or table.usual([LABELS[layout.task], layout.task, "label"])
    if label is None and layout.labelled:
        raise InputError(f"{table.path}: has no column '{LABELS[layout.task]}': name its labels with --label")
    return replace(
        layout,
        label=label,
        time=layout.time or table.usual(USUAL_TIMES),
        group=layout.group or table.usual(USUAL_GROUPS),
    )


def _clients(table: Table, layout: Layout) -> dict[str, list[str]]:
    given: Mapping[str, Any] = layout.clients or {
        column: owner for column, owner in table.owners.items() if column.startswith("phys_")
    }
    if not given:
        raise InputError(f"{table.path}: say which columns each client has, with --client or --clients")
    by_column = all(key in table and isinstance(value, str) for key, value in given.items())
    pairs = [
        (client, pattern)
        for key, value in given.items()
        for client, patterns in [(value, key) if by_column else (key, value)]
        for pattern in ([patterns] if isinstance(patterns, str) else patterns)
    ]
    clients: dict[str, list[str]] = {client: [] for client in (given.values() if by_column else given)}
    for client, pattern in pairs:
        clients[client] += [column for column in table.matching(pattern) if column not in clients[client]]
    barred = {str(name).casefold() for name in (layout.label, layout.time, layout.group) if name}
    for column, count in Counter(column for columns in clients.values() for column in columns).items():
        if count > 1:
            raise InputError(f"{table.path}: '{column}' is given to {count} clients: a column has one owner")
        if column.casefold() in barred or column.casefold().startswith("label_"):
            raise InputError(f"{table.path}: '{column}' would give the answer away: take it from its client")
    if len(clients) > MAX_CLIENTS or not all(0 < len(own) <= MAX_COLUMNS for own in clients.values()):
        raise InputError(
            f"{table.path}: give at most {MAX_CLIENTS} clients, with 1 to {MAX_COLUMNS} columns each"
        )
    return clients


def _read(table: Table, layout: Layout, clients: dict[str, list[str]]) -> _Piece:
    """The table's rows in the order of their runs and times."""
    runs = (
        pd.factorize(table.texts(layout.group), sort=True)[0] if layout.group else np.zeros(len(table), int)
    )
    times_s = table.seconds(layout.time) if layout.time else None
    order = np.argsort(runs, kind="stable") if times_s is None else np.lexsort((times_s, runs))
    if times_s is not None:
        times_s = times_s[order]
        if layout.timed and (twice := (np.diff(times_s) == 0) & (np.diff(runs[order]) == 0)).any():
            raise InputError(
                f"{table.place(order[twice.argmax() + 1])}: its '{layout.time}' has come before: "
                "remove the row, or name the column that tells runs apart with --group"
            )
    values = [np.column_stack([table.numbers(column) for column in own])[order] for own in clients.values()]
    labels = table.texts(layout.label)[order] if layout.label and layout.labelled else np.full(len(table), "")
    return _Piece(values, labels, runs[order], times_s, order)


def _groups(runs: Array, times_s: Array | None, layout: Layout) -> tuple[str, Array]:
    few = runs[-1] + 1 < LEAST_GROUPS
    days = 0 if times_s is None or not few else len(np.unique(times_s // DAY_S))
    split = layout.split or ("runs" if not few else "days" if days >= LEAST_GROUPS else "blocks")
    if split == "days":
        if times_s is None:
            raise InputError("a split by days needs a column of times: name it with --time")
        return split, np.cumsum(
            (np.diff(runs, prepend=0) > 0) | (np.diff(times_s // DAY_S, prepend=times_s[0] // DAY_S) > 0)
        )
    return split, runs if split == "runs" else np.arange(len(runs)) * min(BLOCKS, len(runs)) // len(runs)


def _classes(labels: Array, layout: Layout) -> tuple[list[str], Array]:
    """The classes' names, with the normal one first, and each row's number."""
    codes, found = pd.factorize(labels)
    normal = next((word for word in NORMAL_WORDS if word in found), None)
    if layout.task == "binary" and (normal or NORMAL in (layout.classes or ())):
        meant = ["" if not name else NORMAL if name == normal else "attack" for name in found]
    else:
        meant = [NORMAL if name == normal else "" if name in NO_CLASS else name for name in found]
    present = sorted({name for name in meant if name}, key=lambda name: (name != NORMAL, name))
    names = list(layout.classes or present)
    for name in present:
        if name not in names:
            raise InputError(
                f"'{layout.label}' has '{name}', which the model does not know: {suggest(name, names)}"
            )
    if not 2 <= len(names) <= (2 if layout.task == "binary" else MAX_CLASSES):
        wanted = (
            f"two classes, or one named '{NORMAL}'"
            if layout.task == "binary"
            else f"2 to {MAX_CLASSES} classes"
        )
        raise InputError(
            f"the {layout.task} task needs {wanted}, and '{layout.label}' has {listed(names) or 'none'}"
        )
    return names, np.array([names.index(name) if name else -1 for name in meant])[codes]
