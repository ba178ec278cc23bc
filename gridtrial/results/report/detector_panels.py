"""The report's panels about detectors: what each said, whom it heard, and where on its map the run went."""

import json
from collections.abc import Iterator
from html import escape
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from gridtrial.results.report.series import (
    CLASS_COLOURS,
    Array,
    Line,
    Panel,
    read_lines,
    trace,
)
from gridtrial.results.run import Run

MAX_WAYPOINTS = 200


def detector_panels(run: Run) -> Iterator[Panel]:
    columns = run.columns("dataset")
    for name in run.summary.get("detection", {}):
        if (said := f"ml_{name}_class") not in columns:
            continue
        yield _verdicts(
            run, {name: said} | ({"true state": "label_state"} if f"ml_{name}_x" in columns else {})
        )
        if run.summary["devices"].get(name, {}).get("activations_missing"):
            (pooled,) = read_lines(
                run, "dataset", [f"ml_{name}_clients"], convert=lambda n: n.astype(float)
            ).values()
            yield Panel(
                "Clients pooled", [trace(3, name, pooled, shape="hv")], {"rangemode": "tozero", "dtick": 1}
            )


def _verdicts(run: Run, columns: dict[str, str]) -> Panel:
    numbers: dict[str, int] = {}

    def numbered(said: Array) -> Array:
        names, codes = np.unique(said.astype(str), return_inverse=True)
        return np.array(
            [numbers.setdefault(name, len(numbers)) if name else np.nan for name in names], float
        )[codes]

    lines = read_lines(run, "dataset", list(columns.values()), convert=numbered)
    looks: list[dict[str, Any]] = [{"width": 1.5}, {"width": 5, "color": "#d0d0d0"}]
    traces = [
        trace(3, name, lines[column], shape="hv", **look)
        for (name, column), look in zip(columns.items(), looks, strict=False)
    ]
    axis = {
        "tickvals": list(numbers.values()),
        "ticktext": list(map(escape, numbers)),
        "range": [-0.3, len(numbers) - 0.7],
    }
    return Panel("Verdict", traces[::-1], axis | {"automargin": True})


def map_panels(run: Run) -> Iterator[Panel]:
    """For each analytics device, its map of earlier runs, and this run's path through it."""
    for name in run.summary.get("detection", {}):
        path = run.folder / "inputs" / f"{name}-model.json"
        if f"ml_{name}_x" not in run.columns("dataset") or not path.exists():
            continue
        tensors, traces = load_file(path.with_suffix(".safetensors")), []
        for number, state in enumerate(json.loads(path.read_bytes())["states"]):
            look = {
                "mode": "markers",
                "hoverinfo": "name",
                "marker": {"size": 4, "color": CLASS_COLOURS.get(state)},
            }
            traces.append(
                trace(number, state, Line(*tensors["places"][tensors["states"] == number].T))
                | look
                | {"opacity": 0.4}
            )
        table = run.table("dataset", ["time_s", *(f"ml_{name}_{key}" for key in ("class", "x", "y"))])
        times_s, said, x, y = (column.to_numpy() for column in table.columns)
        # Each change of estimate, and some of the samples between.
        turns = np.flatnonzero(said[1:] != said[:-1])[:MAX_WAYPOINTS] + 1
        rows = (
            np.union1d(turns, np.linspace(0, len(x) - 1, MAX_WAYPOINTS // 4, dtype=int)) if len(x) else turns
        )
        words = [f"{times_s[row]:.2f} s: {escape(said[row])}" for row in rows]
        look = {"mode": "lines+markers", "hovertext": words, "hoverinfo": "text", "marker": {"size": 5}}
        traces.append(trace(6, "this run", Line(x[rows], y[rows]), width=0.7) | look)
        yield Panel(name, traces, {"showticklabels": False, "showgrid": False})
