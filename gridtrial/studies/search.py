"""Searches: for each seed, where along one key a test changes, and what the seeds say together."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean as mean
from typing import Any

from gridtrial.core.units import in_base_unit
from gridtrial.studies.plan import Plan, Point
from gridtrial.studies.settings import Search
from gridtrial.studies.study import Entry

CONFIDENCE = 0.95


@dataclass
class _Line:
    """The runs of one combination and one seed."""

    point: Point
    tried: dict[float, bool] = field(default_factory=dict)
    """Whether the test passed, by the share of the way along the range."""
    broken: bool = False

    def changes(self) -> list[tuple[float, float]]:
        pairs = pairwise(sorted(self.tried))
        return [] if self.broken else [(a, b) for a, b in pairs if self.tried[a] != self.tried[b]]


def search_all(
    plan: Plan, search: Search, run_all: Callable[[Iterable[Point]], Mapping[int, Entry]]
) -> list[dict[str, Any]]:
    """Scans the range, then halves each seed's first change. `run_all` returns every entry so far."""
    lines = [_Line(point) for point in plan.points()]

    def attempt(wanted: list[tuple[_Line, int, float]]) -> None:
        points = [plan.along_search(line.point, slot, along) for line, slot, along in wanted]
        entries = run_all(points)
        for (line, _, along), point in zip(wanted, points, strict=True):
            line.broken |= entries[point.number].cause is not None
            line.tried[along] = search.passes(entries[point.number].figures)

    attempt([(line, slot, slot / (search.points - 1)) for line in lines for slot in range(search.points)])
    for slot in range(search.points, search.points + search.halvings):
        brackets = [(line, *line.changes()[0]) for line in lines if line.changes()]
        middles = [(line, low, (low + high) / 2, high) for line, low, high in brackets]
        # Whole numbers run out before the halvings do.
        attempt(
            [
                (line, slot, mid)
                for line, low, mid, high in middles
                if search.at(mid) not in map(search.at, (low, high))
            ]
        )

    groups: dict[str, list[_Line]] = {}
    for line in lines:
        groups.setdefault(repr(line.point.parameters), []).append(line)
    return [_together(group, search) for group in groups.values()]


def _together(lines: list[_Line], search: Search) -> dict[str, Any]:
    """The boundary is the median over seeds, which stands even where some seeds' lie outside the range."""

    def value(along: float) -> float:
        return in_base_unit(search.at(along))[0]

    sound = [line for line in lines if not line.broken]
    changing = [line for line in sound if line.changes()]
    passes_below = 2 * sum(line.tried[0] for line in changing) >= len(changing)
    by_seed = {}
    for line in sound:
        if line.tried[0] != passes_below:
            by_seed[line.point.seed] = -math.inf
        elif changes := line.changes():  # Of the two runs around the change, the one that passed.
            by_seed[line.point.seed] = value(changes[0][0 if passes_below else 1])
        else:
            by_seed[line.point.seed] = math.inf
    ordered = sorted(by_seed.values()) if changing else []
    rank, confidence = median_interval(len(ordered))
    counts = {
        "seeds": len(lines),
        "seeds_failed": len(lines) - len(sound),
        "seeds_always_passing": sum(all(line.tried.values()) for line in sound),
        "seeds_never_passing": sum(not any(line.tried.values()) for line in sound),
        "seeds_not_monotonic": sum(
            len(line.changes()) > 1 or line.tried[0] != passes_below for line in changing
        ),
    }
    scanned = [slot / (search.points - 1) for slot in range(search.points)]
    middle = ordered[(len(ordered) - 1) // 2 : len(ordered) // 2 + 1]
    return {
        "parameters": lines[0].point.parameters,
        "key": search.key,
        "unit": search.ends[2],
        "range": list(search.ends[:2]),
        "log": search.log,
        "test": search.test,
        "passes": ("below" if passes_below else "above") if changing else None,
        "boundary": _finite(sum(middle) / len(middle)) if middle else None,
        "interval": [_finite(ordered[rank]), _finite(ordered[-1 - rank])] if confidence else None,
        "confidence": confidence or None,
        "resolution": max(
            (value(line.changes()[0][1]) - value(line.changes()[0][0]) for line in changing), default=None
        ),
        "for_every_seed": _finite(ordered[0 if passes_below else -1]) if ordered else None,
        **counts,
        "scan": [[value(along), mean(line.tried[along] for line in sound)] for along in scanned if sound],
        "by_seed": {str(seed): _finite(each) for seed, each in by_seed.items()},
    }


def median_interval(count: int) -> tuple[int, float]:
    """How many values to leave off each end for a 95 % interval of the median, and its exact confidence.

    Fewer than six values cannot reach 95 %, and the interval is then all of them.
    """
    rank, outside = 0, 1  # The ways for at most `rank` values to lie below the median.
    while 2 * (outside + math.comb(count, rank + 1)) / 2**count <= 1 - CONFIDENCE:
        rank, outside = rank + 1, outside + math.comb(count, rank + 1)
    return rank, max(1 - 2 * outside / 2**count, 0)


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
