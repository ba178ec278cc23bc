"""Groups a SplitNN's rows into the runs, days or blocks that are held out whole."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from gridtrial.core.clock import DAY_S
from gridtrial.core.errors import InputError
from gridtrial.ml import groups
from gridtrial.ml.groups import Array, Grouping
from gridtrial.ml.labels import attack_goes_on, under_attack, within_episode
from gridtrial.ml.splits import LEAST_GROUPS, stretches_of

GAP_PERIODS = 3  # After a longer gap, what went before is no guide.
COMPARED_ROWS = 16
NEAR_COPY = 0.25  # Of the distance from a row to the next one of its own run.


class Runs(NamedTuple):
    """The runs that the rows come from. A run's rows are together, and in order of time."""

    of_row: Array
    times_s: Array | None
    period_s: float | None
    seeds: Array
    """Each run's, as text, or empty."""
    given: Array
    """The part that an export has put each run in, or empty."""

    @property
    def starts(self) -> Array:
        return np.flatnonzero(np.diff(self.of_row, prepend=-1))

    @property
    def row_numbers(self) -> Array:
        """Within each row's own run."""
        return np.asarray(np.arange(len(self.of_row)) - self.starts[self.of_row])

    def plain_groups(self, unit: str) -> Array:
        """Each row's run, day or block, with no regard to seeds or attacks."""
        if unit == "runs":
            return self.of_row
        if unit == "blocks":
            rows = np.arange(len(self.of_row))
            return groups.blocks_of(rows, groups.even_cuts(rows))
        if self.times_s is None:
            raise InputError("a split by days needs a column of times: name it with --time")
        return stretches_of(self.of_row, self.times_s // DAY_S)


def group_rows(
    runs: Runs, values: list[Array], labels: Array, attack_ids: Array, unit: str | None
) -> tuple[Array, Grouping]:
    """Each row's group, and how the groups belong together. Without a `unit`, the largest that will do."""
    twins = _attacked_alike(_near_copies(runs, values), runs, labels)
    families = groups.run_families(runs.seeds, twins)
    unit = unit or _largest_unit(runs, families)
    if unit == "runs":
        families = groups.run_families(runs.seeds, twins + _sharing_an_attack(runs, labels))
        return runs.of_row, Grouping(unit, families, groups.usable_parts(runs.given, families))

    places = groups.timeline(families[runs.of_row], runs.row_numbers)
    if unit == "days":
        cuts = np.unique(places[np.diff(runs.plain_groups(unit), prepend=0) > 0])
    else:
        cuts = groups.even_cuts(places)
    goes_on = attack_goes_on(labels, runs.of_row) | within_episode(labels, runs.of_row, attack_ids)
    cuts = groups.between_attacks(cuts, places, goes_on)
    blocks = groups.blocks_of(places, cuts)
    of_row = stretches_of(runs.of_row, blocks)
    families = blocks[np.diff(of_row, prepend=-1) > 0]
    return of_row, Grouping(unit, families, np.full(len(families), "", object))


def _largest_unit(runs: Runs, families: Array) -> str:
    if families.max() + 1 >= LEAST_GROUPS:
        return "runs"
    if runs.times_s is not None and len(np.unique(runs.times_s // DAY_S)) >= LEAST_GROUPS:
        return "days"
    return "blocks"


def _near_copies(runs: Runs, values: list[Array]) -> list[tuple[int, int]]:
    """The pairs of runs that are so alike row by row that they must share a seed which nobody stated."""
    starts = runs.starts
    lengths = np.diff(starts, append=len(runs.of_row))
    long = np.flatnonzero(lengths > 2 * COMPARED_ROWS)
    if len(long) < 2 or (runs.seeds != "").all():
        return []
    votes: Counter[tuple[int, int]] = Counter()
    for number in np.linspace(0, lengths[long].min() - 2, COMPARED_ROWS, dtype=int):
        here, following = (
            np.nan_to_num(np.hstack([own[starts[long] + number + ahead] for own in values]))
            for ahead in (0, 1)
        )
        usual_change = np.abs(following - here).mean(0)
        scale = np.where(usual_change > 0, usual_change, np.inf)
        reach = NEAR_COPY * np.linalg.norm((following - here) / scale, axis=1)
        neighbours = KDTree(here / scale).query_ball_point(here / scale, reach)
        for at in np.flatnonzero(reach > 0):
            votes.update((long[at], long[other]) for other in neighbours[at] if other != at)
    return [pair for pair, count in votes.items() if count > 0.75 * COMPARED_ROWS]


def _attacked_alike(pairs: list[tuple[int, int]], runs: Runs, labels: Array) -> list[tuple[int, int]]:
    """Runs that follow one load shape, with attacks at other times, give away nothing of each other."""
    attacked = np.split(under_attack(labels), runs.starts[1:]) if pairs else []

    def alike(one: Array, other: Array) -> bool:
        one, other = one[: len(other)], other[: len(one)]
        return bool((one & other).sum() >= (one | other).sum() / 2)

    return [(one, other) for one, other in pairs if alike(attacked[one], attacked[other])]


def _sharing_an_attack(runs: Runs, labels: Array) -> list[tuple[int, int]]:
    """The pairs of runs, such as the days of one recording, where an attack goes on into the next."""
    if runs.times_s is None or runs.period_s is None:
        return []
    firsts = runs.starts
    lasts = np.append(firsts[1:], len(labels)) - 1
    by_time = np.argsort(runs.times_s[firsts], kind="stable")
    earlier, later = by_time[:-1], by_time[1:]
    pauses_s = runs.times_s[firsts[later]] - runs.times_s[lasts[earlier]]
    follows = (pauses_s > 0) & (pauses_s <= GAP_PERIODS * runs.period_s)
    goes_on = under_attack(labels)[lasts[earlier]] & (labels[lasts[earlier]] == labels[firsts[later]])
    return list(zip(earlier[follows & goes_on], later[follows & goes_on], strict=True))
