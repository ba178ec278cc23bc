"""The figures of a study's report."""

from html import escape
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from gridtrial.results.report.figure import Figure, mark, side_by_side
from gridtrial.results.report.series import COLOURS, Panel

MAX_LEVELS, BINS = 16, 8
OUTCOME_COLOURS = {
    "stable": "#009E73",
    "recovered": "#0072B2",
    "degraded": "#CC79A7",
    "unstable": "#E69F00",
    "blackout": "#D55E00",
}
MEASURES = {
    "frequency_nadir_hz": "Nadir (Hz)",
    "bus_voltage_final_min_pu": "Lowest final voltage (pu)",
    "load_lost_mw": "Load lost (MW)",
    "violation_minutes": "Violations (min)",
}
CATEGORIES = {"type": "category"}


def levels(values: pd.Series) -> pd.Series:
    """A parameter as a few named levels: its own values in order, or else ranges of them."""
    if not pd.api.types.is_numeric_dtype(values):
        names = values.astype(str).map(escape)
        return names.astype(pd.CategoricalDtype(names.unique()[: 4 * MAX_LEVELS]))
    if values.nunique() <= MAX_LEVELS:
        numbers = np.sort(values.unique())
        return pd.Series(pd.Categorical(values, numbers), values.index).cat.rename_categories(_apart(numbers))
    edges = np.unique(values.quantile(np.linspace(0, 1, BINS + 1)))
    ends = _apart(edges)
    return pd.cut(
        values,
        edges,
        labels=[f"{a} to {b}" for a, b in pairwise(ends)],
        include_lowest=True,
    )


def _apart(numbers: Any) -> list[str]:
    """With as few digits as tell them apart."""
    written = ([f"{number:.{digits}g}" for number in numbers] for digits in range(3, 18))
    return next(texts for texts in written if len(set(texts)) == len(texts))


def outcome_maps(runs: pd.DataFrame, x: str, y: str, titles: dict[str, str]) -> Figure:
    """The chance of each outcome over two parameters."""
    panels: list[Panel] = []
    for outcome in (each for each in OUTCOME_COLOURS if (runs.outcome == each).any()):
        chances = (
            (runs.outcome == outcome)
            .groupby([levels(runs[y]), levels(runs[x])], observed=False)
            .mean()
            .unstack()
        )
        cells = {
            "x": list(chances.columns),
            "y": list(chances.index),
            "z": chances.astype(object).where(chances.notna(), None).to_numpy().tolist(),
        }
        look = {
            "zmin": 0,
            "zmax": 1,
            "showscale": False,
            "colorscale": [[0, "#f7f7f7"], [1, OUTCOME_COLOURS[outcome]]],
        }
        text = {
            "texttemplate": "%{z:.0%}",
            "textfont": {"size": 9},
            "hovertemplate": "%{x}, %{y}: %{z:.0%}<extra></extra>",
        }
        heatmap = (
            {"type": "heatmap", "name": outcome, "showlegend": False, "xgap": 1, "ygap": 1}
            | cells
            | look
            | text
        )
        panels.append(
            Panel(outcome, [heatmap], CATEGORIES | {"showticklabels": not panels, "showgrid": False})
        )
    figure = side_by_side(panels, titles[x], titles[y], CATEGORIES | {"showgrid": False})
    figure["layout"]["height"] = 440
    return figure


def outcome_bars(runs: pd.DataFrame, x: str, title: str) -> Figure:
    """The chance of each outcome along one parameter."""
    shares = pd.crosstab(levels(runs[x]), runs.outcome, normalize="index")
    bars = [
        {
            "type": "bar",
            "name": name,
            "x": list(shares.index),
            "y": shares[name].tolist(),
            "marker": {"color": colour},
        }
        for name, colour in OUTCOME_COLOURS.items()
        if name in shares
    ]
    figure = side_by_side([Panel("", bars, {"tickformat": ".0%"})], title, "Share of runs", CATEGORIES)
    figure["layout"] |= {"barmode": "stack", "showlegend": True}
    return figure


def measures_by(runs: pd.DataFrame, x: str, title: str) -> Figure | None:
    """Each box has the quartiles, and its whiskers the extremes."""
    panels = []
    for number, (column, name) in enumerate(MEASURES.items()):
        if column in runs and runs[column].notna().any():
            parts = (
                runs[column]
                .groupby(levels(runs[x]), observed=True)
                .quantile([0, 0.25, 0.5, 0.75, 1])
                .unstack()
                .dropna()
            )
            keys = ("lowerfence", "q1", "median", "q3", "upperfence")
            box = {key: parts[part].tolist() for key, part in zip(keys, parts, strict=True)}
            look = {"marker": {"color": COLOURS[number]}, "showlegend": False}
            panels.append(
                Panel(name, [{"type": "box", "name": name, "x": list(parts.index)} | box | look], {})
            )
    return side_by_side(panels, title, "", CATEGORIES) if panels else None


def boundary_curves(boundaries: list[dict[str, Any]], names: list[str], title: str) -> Figure:
    """The share of seeds that pass the test, with each boundary and its interval."""
    traces = []
    shapes: list[dict[str, Any]] = []
    for number, (found, name) in enumerate(zip(boundaries[: len(COLOURS)], names, strict=False)):
        colour, (x, y) = COLOURS[number], zip(*found["scan"], strict=True) if found["scan"] else ((), ())
        traces.append(
            {
                "type": "scatter",
                "name": escape(name),
                "x": x,
                "y": y,
                "line": {"color": colour},
                "showlegend": len(names) > 1,
            }
        )
        if found["boundary"] is not None:
            shapes.append(mark(found["boundary"]) | {"line": {"color": colour, "width": 2, "dash": "dot"}})
        if found["interval"]:
            low, high = (
                limit if end is None else end
                for end, limit in zip(found["interval"], found["range"], strict=True)
            )
            shapes.append(
                mark(low)
                | {"type": "rect", "x1": high, "fillcolor": colour, "opacity": 0.2, "line": {"width": 0}}
            )
    axis = {"type": "log" if boundaries[0]["log"] else "linear"}
    figure = side_by_side(
        [Panel("", traces, {"tickformat": ".0%", "range": [-0.05, 1.05]})], title, "Seeds that pass", axis
    )
    figure["layout"]["shapes"] = shapes
    return figure
