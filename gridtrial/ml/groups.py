"""Which rows must stay on one side of a split, so that a test score is one on data that are really new.

Runs that share a seed share their noise and their attacks, and the rows of one attack are near copies.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from gridtrial.core.errors import InputError, listed
from gridtrial.ml.splits import BLOCKS, HELD_OUT, TRAINING, hold_out

Array = NDArray[Any]


class TooFewToSplit(InputError):
    """No split has every class in each of its parts."""


@dataclass(frozen=True)
class Grouping:
    """A group is a run, or a day or block of one. A family is the groups that go into one split together."""

    unit: str
    families: Array
    """The number of each group's family."""
    given: Array
    """The part that an export has put each group in, or an empty text."""

    def split(self, groups: Array, classes: Array, names: list[str], seed: int) -> dict[str, Array]:
        """The groups for validation, test and training. `groups` and `classes` are those of each row."""
        known = classes >= 0
        has = np.zeros((self.families.max() + 1, len(names)), bool)
        has[self.families[groups[known]], classes[known]] = True
        given = np.full(len(has), "", object)
        given[self.families[self.given != ""]] = self.given[self.given != ""]
        parts = {name: np.flatnonzero(given == name) for name in HELD_OUT if name in given}
        for name, families in parts.items():
            if has[families].any(0).sum() < 2:
                raise InputError(
                    f"the export's {name} split has only one class: export more runs, "
                    "or train on the study that it was made from"
                )
        free = np.flatnonzero(~np.isin(given, list(parts)))
        drawn = hold_out(has[free], seed, [name for name in HELD_OUT if name not in parts])
        if drawn is None:
            raise TooFewToSplit(self._too_few(has[free], names))
        parts |= {name: free[chosen] for name, chosen in drawn.items()}
        return {name: np.flatnonzero(np.isin(self.families, parts[name])) for name in (*HELD_OUT, TRAINING)}

    def _too_few(self, has: Array, names: list[str]) -> str:
        found = listed(f"'{name}' in {count}" for name, count in zip(names, has.sum(0), strict=True))
        return (
            f"training, validation and test each need their own {self.unit} with every class, and the "
            f"{len(has)} that can be parted here have {found}. Runs that share a seed stay together, and so "
            "do the rows of one attack: add runs with other seeds, or more attacks"
        )


def run_families(seeds: Array, pairs: list[tuple[int, int]]) -> Array:
    """Each run's family, numbered in order of appearance.

    Runs are related by having one seed, where that is not empty, or by being one of the `pairs`.
    """
    _, first_with_seed, seed_numbers = np.unique(seeds, return_index=True, return_inverse=True)
    seeded = np.flatnonzero(seeds != "")
    by_seed = np.column_stack([seeded, first_with_seed[seed_numbers[seeded]]])
    links = np.vstack([by_seed, np.array(pairs, int).reshape(-1, 2)])
    graph = coo_array((np.ones(len(links)), tuple(links.T)), shape=(len(seeds), len(seeds)))
    return np.asarray(pd.factorize(connected_components(graph, directed=False)[1])[0])


def usable_parts(given: Array, families: Array) -> Array:
    """An export's split of the runs is given up if it parts a family, or leaves nothing to train on."""
    exported = pd.Series(given[given != ""]).groupby(families[given != ""])
    if (exported.nunique() > 1).any() or np.isin(given, list(HELD_OUT)).all():
        return np.full(len(given), "", object)
    return given


def timeline(families: Array, row_numbers: Array) -> Array:
    """Each row's place on one line, where families follow each other and a family's runs lie side by side."""
    return np.asarray(np.unique(families * (row_numbers.max() + 1) + row_numbers, return_inverse=True)[1])


def even_cuts(places: Array) -> Array:
    """The places at which blocks of one length start, but for the first."""
    length = places.max() + 1
    blocks = min(BLOCKS, length)
    return np.asarray(-(-np.arange(1, blocks) * length // blocks))


def between_attacks(cuts: Array, places: Array, attack_goes_on: Array) -> Array:
    """Moves each cut that falls within an attack to the middle of the nearest stretch without one."""
    rows = np.flatnonzero(attack_goes_on)
    length = places.max() + 1
    opened = np.bincount(places[rows - 1] + 1, minlength=length + 1)
    closed = np.bincount(places[rows] + 1, minlength=length + 1)
    within = np.cumsum(opened - closed) > 0
    starts, ends = np.flatnonzero(np.diff(~within, prepend=False, append=False)).reshape(-1, 2).T
    after = np.searchsorted(starts, cuts).clip(1, len(starts) - 1)
    nearest = np.where(starts[after] - cuts <= cuts - ends[after - 1], after, after - 1)
    return np.unique(np.where(within[cuts], (starts + ends)[nearest] // 2, cuts))


def blocks_of(places: Array, cuts: Array) -> Array:
    """The number of each row's block. None is empty."""
    return np.asarray(np.unique(np.searchsorted(cuts, places, side="right"), return_inverse=True)[1])
