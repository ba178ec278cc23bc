"""Lines for plotly.js, thinned so that a long run stays small without losing a dip or a spike."""

import base64
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_POINTS = 12_000

Array = NDArray[Any]
Trace = dict[str, Any]


def thin(values: Array) -> Array:
    """The indices to draw: the ends, and each stretch's lowest, highest and first missing value."""
    if len(values) <= MAX_POINTS:
        return np.arange(len(values))
    width = -(-3 * len(values) // MAX_POINTS)
    stretches = np.pad(values, (0, -len(values) % width), mode="edge").reshape(-1, width)
    missing = np.isnan(stretches)
    picks = [np.where(missing, np.inf, stretches).argmin(1), np.where(missing, -np.inf, stretches).argmax(1)]
    indices = np.array([*picks, missing.argmax(1)]) + width * np.arange(len(stretches))
    return np.unique(np.append(indices, len(values) - 1).clip(max=len(values) - 1))


def changes(values: Array) -> Array:
    """The indices that a line drawn in steps needs."""
    same = (values[1:] == values[:-1]) | (np.isnan(values[1:]) & np.isnan(values[:-1]))
    return np.flatnonzero(~np.concatenate([[False], same[1:] & same[:-1], [False]])[: len(values)])


def line(name: str, times_s: Array, values: Array, **style: Any) -> Trace:
    needed = changes(values)
    kept = needed[thin(values[needed])]
    points = {"x": _packed(times_s[kept], "f8"), "y": _packed(values[kept], "f4")}
    return {"type": "scatter", "mode": "lines", "name": name, **points, **style}


def _packed(values: Array, dtype: str) -> dict[str, str]:
    return {"dtype": dtype, "bdata": base64.b64encode(values.astype(f"<{dtype}").tobytes()).decode()}
