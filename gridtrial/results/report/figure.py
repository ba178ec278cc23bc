"""Lays panels out as plotly.js figures."""

from collections.abc import Mapping
from html import escape
from typing import Any

from gridtrial.results.report.series import Panel

PANEL_PX = 195
GAP = 0.12  # Of a panel's size.
AXIS = {"gridcolor": "#e8e8e8", "zeroline": False, "showline": True, "linecolor": "#999"}
LAYOUT = {
    "margin": {"l": 70, "r": 20, "t": 45, "b": 50},
    "font": {"family": "system-ui, sans-serif", "size": 12},
}

Figure = dict[str, Any]
Shape = dict[str, Any]


def stack(panels: list[Panel], unit: str, shapes: list[Shape], panel_px: int = PANEL_PX) -> Figure:
    """One above another, on one time axis."""
    time_axis = {"title": {"text": f"Time ({unit})"}, "anchor": _id("y", len(panels)), "hoverformat": ".3f"}
    layout: dict[str, Any] = LAYOUT | {
        "height": panel_px * len(panels) + 70,
        "hovermode": "x",
        "showlegend": True,
    }
    layout |= {"shapes": list(shapes), "xaxis": AXIS | time_axis}
    data = []
    for number, panel in enumerate(panels, start=1):
        start, end = _extent(number, len(panels))
        axis, legend = _id("y", number), _id("legend", number)
        layout[_id("yaxis", number)] = (
            AXIS | panel.axis | {"title": {"text": panel.title}, "domain": [1 - end, 1 - start]}
        )
        layout[legend] = {
            "x": 1.01,
            "y": 1 - start,
            "yanchor": "top",
            "font": {"size": 11 if len(panel.traces) < 7 else 9},
        }
        layout[legend]["maxheight"] = panel_px - 10
        data += [trace | {"yaxis": axis, "legend": legend} for trace in panel.traces]
        if panel.band:
            place = {
                "xref": "paper",
                "x0": 0,
                "x1": 1,
                "yref": axis,
                "y0": panel.band[0],
                "y1": panel.band[1],
            }
            layout["shapes"].append(_shade("rect", "#009E73", 0.1) | place)
    return {"data": data, "layout": layout}


def side_by_side(
    panels: list[Panel],
    x_title: str,
    y_title: str,
    x_axis: Mapping[str, Any] | None = None,
    height: int = 380,
) -> Figure:
    """Each with its own axes and title, and all with the first one's legend."""
    layout: dict[str, Any] = LAYOUT | {"height": height, "annotations": []}
    data = []
    for number, panel in enumerate(panels, start=1):
        x, y, extent = _id("x", number), _id("y", number), _extent(number, len(panels))
        layout[_id("xaxis", number)] = AXIS | {
            "title": {"text": escape(x_title)},
            "domain": extent,
            "anchor": y,
            "automargin": True,
            **(x_axis or {}),
        }
        layout[_id("yaxis", number)] = (
            AXIS
            | {"title": {"text": escape(y_title) if number == 1 else ""}, "anchor": x, "automargin": True}
            | panel.axis
        )
        place = {
            "xref": "paper",
            "x": sum(extent) / 2,
            "xanchor": "center",
            "yref": "paper",
            "y": 1,
            "yanchor": "bottom",
        }
        layout["annotations"].append(place | {"text": escape(panel.title), "showarrow": False})
        data += [
            {"xaxis": x, "yaxis": y, "legendgroup": t["name"], "showlegend": number == 1} | t
            for t in panel.traces
        ]
    return {"data": data, "layout": layout}


def spans(intervals: list[tuple[float, float]]) -> Shape:
    """One shape for them all, since a campaign has thousands."""
    path = "".join(f"M{start:.9g},0H{end:.9g}V1H{start:.9g}Z" for start, end in intervals)
    return _shade("path", "#D55E00", 0.08) | {"xref": "x", "yref": "paper", "path": path}


def mark(time: float) -> Shape:
    place = {"xref": "x", "x0": time, "x1": time, "yref": "paper", "y0": 0, "y1": 1}
    return place | {"type": "line", "line": {"color": "#666", "width": 1, "dash": "dot"}, "layer": "below"}


def _shade(kind: str, colour: str, opacity: float) -> Shape:
    return {"type": kind, "fillcolor": colour, "opacity": opacity, "line": {"width": 0}, "layer": "below"}


def _extent(number: int, count: int) -> tuple[float, float]:
    return (number - 1) / (count - GAP), min((number - GAP) / (count - GAP), 1)


def _id(kind: str, number: int) -> str:
    return kind if number == 1 else f"{kind}{number}"
