"""Stacks panels on one time axis, as a plotly.js figure."""

from typing import Any

from gridtrial.results.report.panels import Panel

PANEL_PX = 195
GAP = 0.12  # Of a panel's height.


def stack(panels: list[Panel], shapes: list[dict[str, Any]], panel_px: int = PANEL_PX) -> dict[str, Any]:
    grid = {"gridcolor": "#e8e8e8", "zeroline": False, "showline": True, "linecolor": "#999"}
    layout: dict[str, Any] = {
        "height": panel_px * len(panels) + 70,
        "margin": {"l": 70, "r": 20, "t": 20, "b": 50},
        "font": {"family": "system-ui, sans-serif", "size": 12},
        "hovermode": "x",
        "showlegend": True,
        "shapes": shapes,
        "xaxis": grid
        | {"title": {"text": "Time (s)"}, "anchor": _id("y", len(panels)), "hoverformat": ".3f"},
    }
    data = []
    for number, panel in enumerate(panels, start=1):
        top, bottom = (1 - edge / (len(panels) - GAP) for edge in (number - 1, number - GAP))
        layout[_id("yaxis", number)] = (
            grid | panel.axis | {"title": {"text": panel.title}, "domain": [max(bottom, 0), top]}
        )
        layout[_id("legend", number)] = {"x": 1.01, "y": top, "yanchor": "top", "font": {"size": 11}}
        if len(panel.traces) > 6:
            layout[_id("legend", number)] |= {
                "maxheight": panel_px * (1 - GAP),
                "font": {"size": 9},
                "itemwidth": 30,
            }
        data += [
            trace | {"yaxis": _id("y", number), "legend": _id("legend", number)} for trace in panel.traces
        ]
    return {"data": data, "layout": layout}


def band(low_hz: float, high_hz: float) -> dict[str, Any]:
    """The stable band, on the first panel."""
    place = {"xref": "paper", "x0": 0, "x1": 1, "yref": "y", "y0": low_hz, "y1": high_hz}
    return place | {
        "type": "rect",
        "fillcolor": "#009E73",
        "opacity": 0.1,
        "line": {"width": 0},
        "layer": "below",
    }


def span(start_s: float, end_s: float) -> dict[str, Any]:
    place = {"xref": "x", "x0": start_s, "x1": end_s, "yref": "paper", "y0": 0, "y1": 1}
    return place | {
        "type": "rect",
        "fillcolor": "#D55E00",
        "opacity": 0.06,
        "line": {"width": 0},
        "layer": "below",
    }


def mark(time_s: float) -> dict[str, Any]:
    place = {"xref": "x", "x0": time_s, "x1": time_s, "yref": "paper", "y0": 0, "y1": 1}
    return place | {"type": "line", "line": {"color": "#666", "width": 1, "dash": "dot"}, "layer": "below"}


def _id(kind: str, number: int) -> str:
    return kind if number == 1 else f"{kind}{number}"
