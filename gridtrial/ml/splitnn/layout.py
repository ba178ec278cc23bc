"""Which columns of the tables are what, and the samples that they give."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gridtrial.core.errors import InputError, listed, suggest
from gridtrial.ml.clocks import tells_time
from gridtrial.ml.groups import Grouping
from gridtrial.ml.labels import NO_CLASS, means_no_attack
from gridtrial.ml.splitnn.card import MAX_CLASSES, MAX_CLIENTS, MAX_COLUMNS, NORMAL
from gridtrial.ml.splitnn.grouping import GAP_PERIODS, Runs, group_rows
from gridtrial.ml.splitnn.samples import Samples
from gridtrial.ml.splitnn.scaling import Array
from gridtrial.ml.tables import SEED, USUAL_GROUPS, USUAL_TIMES, Table

LABELS = {"binary": "label_attack", "location": "label_location", "type": "label_type"}
ATTACK_IDS = ("label_episode", "attack_id")
SPLITS = ("runs", "days", "blocks")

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
    """Those of a model that is already trained."""
    timed: bool = True
    """Whether the order of rows matters."""
    labelled: bool = True


class Loaded(NamedTuple):
    samples: Samples
    clients: dict[str, list[str]]
    label: str
    classes: list[str]
    meanings: dict[str, str]
    """The class of each label that was found."""
    runs: Runs
    grouping: Grouping
    order: Array
    """Each sample's row, counted through all the tables."""

    @property
    def split(self) -> str:
        return self.grouping.unit

    @property
    def period_s(self) -> float | None:
        return self.runs.period_s


def fingerprints(values: list[Array], groups: Array) -> list[str]:
    """Of each group's readings, by which a model knows an exact copy of what it was trained on."""
    rows = pd.Series(groups).groupby(groups).indices
    parts = (
        b"".join(np.nan_to_num(own[at]).astype(np.float32).tobytes() for own in values)
        for at in rows.values()
    )
    return [hashlib.blake2b(part, digest_size=6).hexdigest() for part in parts]


class _Piece(NamedTuple):
    values: list[Array]
    labels: Array
    attack_ids: Array
    runs: Array
    times_s: Array | None
    order: Array
    seeds: Array
    """Of each run, like `given`."""
    given: Array


def load_samples(tables: Iterable[Table], layout: Layout) -> Loaded:
    pieces: list[_Piece] = []
    clients: dict[str, list[str]] = {}
    rows_before = runs_before = 0
    for table in tables:
        if not pieces:
            layout = _settled(table, layout)
            clients = _clients(table, layout)
        piece = _read(table, layout, clients)
        pieces.append(piece._replace(runs=piece.runs + runs_before, order=piece.order + rows_before))
        rows_before += len(table)
        runs_before += len(piece.seeds)

    def joined(field: str) -> Array:
        return np.concatenate([getattr(piece, field) for piece in pieces])

    values = [np.concatenate(own) for own in zip(*(piece.values for piece in pieces), strict=True)]
    labels, run_of = joined("labels"), joined("runs")
    times_s = joined("times_s") if layout.time else None
    first = np.diff(run_of, prepend=-1) > 0
    period_s = None
    if times_s is not None and not first.all():
        steps_s = np.diff(times_s, prepend=0)
        period_s = float(np.median(steps_s[~first]))
        first |= steps_s > GAP_PERIODS * period_s
    runs = Runs(run_of, times_s, period_s, joined("seeds"), joined("given"))
    groups, grouping = group_rows(runs, values, labels, joined("attack_ids"), layout.split)
    names, meanings, classes = _classes(labels, layout)
    samples = Samples(values, classes, first | (times_s is None or not layout.timed), groups)
    return Loaded(samples, clients, str(layout.label), names, meanings, runs, grouping, joined("order"))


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
        clients[client] += [name for name in _features(table, pattern, layout) if name not in clients[client]]
    for column, count in Counter(column for columns in clients.values() for column in columns).items():
        if count > 1:
            raise InputError(f"{table.path}: '{column}' is given to {count} clients: a column has one owner")
    if len(clients) > MAX_CLIENTS or not all(0 < len(own) <= MAX_COLUMNS for own in clients.values()):
        raise InputError(
            f"{table.path}: give at most {MAX_CLIENTS} clients, with 1 to {MAX_COLUMNS} columns each"
        )
    return clients


def _features(table: Table, pattern: str, layout: Layout) -> list[str]:
    """A wildcard passes over the columns that would give the answer away. To name one is a mistake."""
    found = table.matching(pattern)
    if layout.classes:
        return found
    barred = {
        name.casefold() for name in (layout.label, layout.time, layout.group, SEED, *ATTACK_IDS) if name
    }
    features = []
    for column in found:
        if column.casefold() in barred or column.casefold().startswith("label_"):
            reason = "would give the answer away"
        elif column not in table.owners and tells_time(table, column):
            reason = "tells the time, and so would give the answer away"
        else:
            features.append(column)
            continue
        if len(found) == 1:
            raise InputError(f"{table.path}: '{column}' {reason}: take it from its client")
    return features


def _read(table: Table, layout: Layout, clients: dict[str, list[str]]) -> _Piece:
    """The table's rows in the order of their runs and times."""
    seeds = table.seeds()
    names = table.texts(layout.group) if layout.group else np.full(len(table), "", object)
    runs = pd.DataFrame({"name": names, "seed": seeds}).groupby(["name", "seed"]).ngroup().to_numpy()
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
    id_column = table.usual(ATTACK_IDS)
    attack_ids = table.texts(id_column)[order] if id_column else np.full(len(table), "")
    run_seeds = seeds[np.unique(runs, return_index=True)[1]]
    given = np.full(len(run_seeds), table.origin.part, object)
    return _Piece(values, labels, attack_ids, runs[order], times_s, order, run_seeds, given)


def _classes(labels: Array, layout: Layout) -> tuple[list[str], dict[str, str], Array]:
    """The classes' names, with the normal one first, the class of each label, and each row's number."""
    codes, found = pd.factorize(labels)
    known = layout.classes or ()
    attack_or_not = layout.task == "binary" and (NORMAL in known or any(map(means_no_attack, found)))

    def class_of(label: str) -> str:
        if label in known:
            return label
        if means_no_attack(label):
            return NORMAL
        if label and attack_or_not:
            return "attack"
        return "" if label in NO_CLASS else label

    meant = [class_of(label) for label in found]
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
    meanings = {str(label): name for label, name in sorted(zip(found, meant, strict=True)) if name}
    return names, meanings, np.array([names.index(name) if name else -1 for name in meant])[codes]
