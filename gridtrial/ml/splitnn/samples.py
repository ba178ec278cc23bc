"""Rows as a SplitNN takes them: by client, in sequences, and split by whole groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gridtrial.ml.splitnn.scaling import Array, Scaler

NO_ROW = -1


@dataclass(frozen=True)
class Samples:
    values: list[Array]
    """Each client's readings, or its features."""
    classes: Array
    """Negative for a row that has no single class. It is read, and never judged."""
    first: Array
    """Marks the rows that follow no other in time."""
    groups: Array
    """The number of each row's run, day or block."""

    def of_groups(self, groups: Array) -> "Samples":
        return self.of_rows(np.flatnonzero(np.isin(self.groups, groups)))

    def of_rows(self, rows: Array) -> "Samples":
        first = self.first[rows] | (np.diff(rows, prepend=-2) > 1)
        return Samples([own[rows] for own in self.values], self.classes[rows], first, self.groups[rows])

    def fit_scalers(self) -> list[Scaler]:
        return [Scaler.fit(own, self.first) for own in self.values]

    def scaled(self, scalers: Sequence[Scaler]) -> "Samples":
        pairs = zip(scalers, self.values, strict=True)
        return replace(self, values=[scaler.features(own, self.first) for scaler, own in pairs])

    def sequences(self, longest: int | None = None) -> Array:
        """The first row of each and its length. Longer ones than `longest` are cut up."""
        starts = np.flatnonzero(self.first)
        if longest:
            since_start = np.arange(len(self.first)) - starts[np.cumsum(self.first) - 1]
            starts = np.flatnonzero(since_start % longest == 0)
        return np.column_stack([starts, np.diff(starts, append=len(self.first))])


def walk(sequences: Array, steps: int) -> Iterator[Array]:
    """Goes through sequences side by side. Yields rows by step and lane, with NO_ROW past a lane's end.

    The longest come first, so a lane that has ended can be left off the end of the next block.
    """
    starts, lengths = sequences[np.argsort(-sequences[:, 1], kind="stable")].T
    for offset in range(0, lengths[0], steps):
        along, lanes = np.arange(offset, min(offset + steps, lengths[0]))[:, None], np.sum(lengths > offset)
        yield np.where(along < lengths[:lanes], starts[:lanes] + along, NO_ROW)
