"""How a model knows the rows that it was trained on, also after they were rounded, trimmed or corrected.

It keeps a few marker rows of each group, projected onto a few directions. A marker is found again in a row
that is much nearer to it than any other row of its group, or any row of the test, was.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from gridtrial.ml.splitnn.card import Card
from gridtrial.ml.splitnn.layout import Loaded, fingerprints
from gridtrial.ml.splitnn.scaling import Array, Scaler

MARKERS, DIRECTIONS = 24, 8
REACH = 0.5  # Of the distance to the nearest other row.
# A marker may be found by chance. Several at their own distances from each other are not.
LEAST_FOUND = 4
SLACK = 0.02  # Of a group's length: rows may have been added or removed between two markers.
SAME_ROW = 0.05  # Of the reach, and of the distance to the next nearest row.
GOLDEN_ANGLE = 2.399963229728653


class Markers(NamedTuple):
    """Each is indexed by group, and then by marker."""

    points: Array
    reaches: Array
    offsets: Array
    """Rows from the start of the group."""
    lengths: Array

    @classmethod
    def of(cls, loaded: Loaded, scalers: Sequence[Scaler], parts: dict[str, Array]) -> "Markers":
        groups = loaded.samples.groups
        starts, lengths = np.unique(groups, return_index=True, return_counts=True)[1:]
        seen = np.union1d(parts["training"], parts["validation"])
        seen = seen[lengths[seen] > MARKERS]
        points = np.zeros((len(seen), MARKERS, DIRECTIONS), np.float32)
        reaches = np.zeros((len(seen), MARKERS), np.float32)
        offsets = np.zeros((len(seen), MARKERS), np.int64)
        for markers, view in _views(loaded, scalers):
            for at, group in enumerate(seen):
                own = view[starts[group] : starts[group] + lengths[group]]
                chosen = _most_distinct(own)[markers]
                offsets[at, markers] = chosen
                points[at, markers] = own[chosen]
                reaches[at, markers] = np.partition(cdist(own[chosen], own), 1)[:, 1]
            to_test = KDTree(view[np.isin(groups, parts["test"])]).query(points[:, markers])[0]
            reaches[:, markers] = REACH * np.minimum(reaches[:, markers], to_test)
        return cls(points, reaches, offsets, lengths[seen])

    def check(self) -> None:
        shape = (len(self.lengths), MARKERS)
        if not self.reaches.shape == self.offsets.shape == shape or self.points.shape != (*shape, DIRECTIONS):
            raise ValueError("the markers' shapes differ")

    def find(self, loaded: Loaded, scalers: Sequence[Scaler]) -> Array:
        """Marks the rows that are those of a group which the markers come from."""
        distances = np.zeros(self.reaches.shape)
        next_distances = np.zeros(self.reaches.shape)
        rows = np.zeros(self.reaches.shape, int)
        for markers, view in _views(loaded, scalers):
            two_distances, two_rows = KDTree(view).query(self.points[:, markers], k=2)
            distances[:, markers] = two_distances[..., 0]
            next_distances[:, markers] = two_distances[..., 1]
            rows[:, markers] = two_rows[..., 0]
        same_row = distances < SAME_ROW * np.minimum(self.reaches, next_distances)
        runs = loaded.runs.of_row
        known = np.zeros(len(runs), bool)
        for at, length in enumerate(self.lengths):
            found = distances[at] < self.reaches[at]
            starts = (rows[at] - self.offsets[at])[found]
            agreeing = (np.abs(starts - starts[:, None]) <= max(SLACK * length, 2)).sum(1) >= LEAST_FOUND
            for start, row in zip(starts[agreeing], rows[at, found][agreeing], strict=True):
                span = slice(max(start, 0), start + length)
                known[span] |= runs[span] == runs[row]
            # Rows that were put in another order, or thinned out, are at other distances, but are the same.
            same_runs = runs[rows[at, same_row[at]]]
            if not agreeing.any() and len(same_runs) and np.bincount(same_runs).max() >= MARKERS / 3:
                known |= runs == np.bincount(same_runs).argmax()
        return known


def _views(loaded: Loaded, scalers: Sequence[Scaler]) -> list[tuple[Array, Array]]:
    """Some of the markers, with all the rows as those see them.

    The first see every client. The others each see one, so that an edit to a whole column hides only some.
    """
    levels = []
    columns = 0
    for scaler, own in zip(scalers, loaded.samples.values, strict=True):
        numbers = columns + np.arange(1, own.shape[1] + 1)
        # A formula, so that these directions are the same with every version of numpy.
        directions = np.cos(GOLDEN_ANGLE * np.outer(numbers**2, np.arange(1, DIRECTIONS + 1)))
        levels.append(np.nan_to_num((own - scaler.mean) / scaler.deviation) @ directions)
        columns += own.shape[1]
    views = [sum(levels[1:], levels[0]), *levels[:3]]
    return [(np.arange(at, MARKERS, len(views)), view) for at, view in enumerate(views)]


def _most_distinct(rows: Array) -> Array:
    """In each of so many stretches, the row that differs most from both its neighbours."""
    steps = np.linalg.norm(np.diff(rows, axis=0), axis=1)
    apart = np.minimum(np.append(0, steps), np.append(steps, 0))
    edges = np.arange(MARKERS + 1) * len(rows) // MARKERS
    return np.array([edges[at] + apart[edges[at] : edges[at + 1]].argmax() for at in range(MARKERS)])


def seeds_seen(loaded: Loaded, groups: Array) -> dict[str, list[tuple[int, int | None]]]:
    """For each stated seed, the stretches of its runs' rows that are in these groups. None is a run's end."""
    starts, lengths = np.unique(loaded.samples.groups, return_index=True, return_counts=True)[1:]
    row_numbers = loaded.runs.row_numbers
    spans: dict[str, list[tuple[int, int | None]]] = {}
    for group in groups:
        first = int(row_numbers[starts[group]])
        span = (first, None if loaded.split == "runs" else first + int(lengths[group]))
        seed = loaded.runs.seeds[loaded.runs.of_row[starts[group]]]
        if seed and span not in spans.setdefault(seed, []):
            spans[seed].append(span)
    return spans


def rows_trained_on(card: Card, markers: Markers | None, scalers: Sequence[Scaler], loaded: Loaded) -> Array:
    """Marks the rows that were in the model's training or validation, or that share a seed with such rows."""
    runs = loaded.runs
    known = markers.find(loaded, scalers) if markers else np.zeros(len(runs.of_row), bool)
    # Format 1 has only fingerprints, and its days and blocks were cut with no regard to attacks.
    groups = loaded.samples.groups if markers else runs.plain_groups(loaded.split)
    known |= np.isin(fingerprints(loaded.samples.values, groups), card.seen)[groups]
    ends = np.append(runs.starts[1:], len(known))
    for seed, start, end in zip(runs.seeds, runs.starts, ends, strict=True):
        for first, last in card.seen_seeds.get(seed, ()):
            known[start:end][first:last] = True
    if card.split == "runs":  # What is left of a run that was trained on is no fair test either.
        known |= (np.bincount(runs.of_row, known) > np.bincount(runs.of_row) / 2)[runs.of_row]
    return known
