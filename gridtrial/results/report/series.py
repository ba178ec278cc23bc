"""Lines for plotly.js, thinned so that a long run stays small without losing a dip or a spike."""

import base64
from collections.abc import Callable
from html import escape
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridtrial.results.run import Run

MAX_POINTS = 10_000
LONG_RUN_S = 7200
# Okabe and Ito's colours, which colour-blind readers can tell apart, and two more.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#333333", "#8C6D31", "#999999")
CLASS_COLOURS = {
    "stable": "#E69F00", "unstable": "#0072B2", "normal": "#009E73",
    "under_attack": "#D55E00", "disturbed": "#CC79A7",
}  # fmt: skip

Array = NDArray[Any]
Trace = dict[str, Any]


class Line(NamedTuple):
    x: Array
    y: Array


class Panel(NamedTuple):
    title: str
    traces: list[Trace]
    axis: dict[str, Any]
    band: list[float] | None = None


def time_unit(run: Run) -> tuple[str, int]:
    """The name of the time axis's unit, and its length in seconds."""
    return ("h", 3600) if run.manifest["duration_s"] >= LONG_RUN_S else ("s", 1)


def thin(values: Array, points: int = MAX_POINTS) -> Array:
    """The indices to draw: the ends, and each stretch's lowest, highest and first missing value."""
    if len(values) <= points:
        return np.arange(len(values))
    width = -(-3 * len(values) // points)
    stretches = np.pad(values, (0, -len(values) % width), mode="edge").reshape(-1, width)
    missing = np.isnan(stretches)
    picks = [np.where(missing, np.inf, stretches).argmin(1), np.where(missing, -np.inf, stretches).argmax(1)]
    indices = np.array([*picks, missing.argmax(1)]) + width * np.arange(len(stretches))
    return np.unique(np.append(indices, [0, len(values) - 1]).clip(max=len(values) - 1))


def changes(values: Array) -> Array:
    """The indices that a line drawn in steps needs."""
    same = (values[1:] == values[:-1]) | (np.isnan(values[1:]) & np.isnan(values[:-1]))
    return np.flatnonzero(~np.concatenate([[False], same[1:] & same[:-1], [False]])[: len(values)])


def thinned(x: Array, y: Array, share: float = 1) -> Line:
    """`share` is this piece's part of a whole line."""
    needed = changes(y)
    kept = needed[thin(y[needed], max(round(share * MAX_POINTS), 3))]
    return Line(x[kept], y[kept])


def read_lines(
    run: Run,
    table: str,
    columns: list[str],
    unit_s: int | None = None,
    convert: Callable[[Array], Array] = np.asarray,
) -> dict[str, Line]:
    """Each column against time, thinned as it is read."""
    pieces: dict[str, list[Line]] = {column: [Line(np.zeros(0), np.zeros(0))] for column in columns}
    for batch, share in run.batches(table, ["time_s", *columns]):
        times = batch["time_s"] / (unit_s or time_unit(run)[1])
        for column in columns:
            pieces[column].append(thinned(times, convert(batch[column]), share))
    return {column: Line(*map(np.concatenate, zip(*lines, strict=True))) for column, lines in pieces.items()}


def trace(index: int, name: str, line: Line, **style: Any) -> Trace:
    """`index` picks the colour."""
    look = {"color": COLOURS[index % len(COLOURS)], "width": 1.5} | style
    points = {"x": _packed(line.x, "f8"), "y": _packed(line.y, "f4")}
    # plotly reads a name as HTML.
    return {"type": "scatter", "mode": "lines", "name": escape(name), "line": look, **points}


def _packed(values: Array, dtype: str) -> dict[str, str]:
    return {"dtype": dtype, "bdata": base64.b64encode(values.astype(f"<{dtype}").tobytes()).decode()}
