"""Writes the page for one run, and the page that compares several."""

from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader

from gridtrial.core.files import replacing
from gridtrial.results.headlines import MEANINGS, cautions, headlines
from gridtrial.results.report import figure
from gridtrial.results.report.panels import frequency_panel, run_panels
from gridtrial.results.run import Run

MAX_STORY = 300
MAX_MARKS = 30
DISTURBANCES = ("generator_tripped", "line_tripped", "fault_applied")
MARKED = (*DISTURBANCES, "rule_added", "load_shed", "blackout")
MINOR = ("retransmitted", "packet_dropped", "command_repeated", "no_effect")
CLOSE_UP_S = (-1, 8)

Events = list[dict[str, Any]]


def write_report(run: Run) -> Path:
    events = run.table("events").to_pylist()
    shapes = _band(run) + _attack_spans(events, run.manifest["duration_s"])
    shapes += [figure.mark(event["time_s"]) for event in events if event["kind"] in MARKED][:MAX_MARKS]
    panels = list(run_panels(run))
    # In a long story, the turns of the plot come before single packets.
    story = sorted(
        sorted(events, key=lambda event: event["kind"] in MINOR)[:MAX_STORY], key=lambda e: e["time_s"]
    )
    return _render(
        run.report,
        "run.html",
        title=run.name,
        run=run,
        meaning=MEANINGS.get(run.outcome or "", ""),
        headlines=headlines(run),
        cautions=cautions(run),
        figure=figure.stack(panels, shapes) if panels else None,
        disturbed_s=_first_disturbance_s(events),
        story=story if len(events) > MAX_STORY else events,
        left_out=max(len(events) - MAX_STORY, 0),
        minor=MINOR,
    )


def write_comparison(runs: list[Run], path: Path) -> Path:
    grids = [run for run in runs if run.columns("truth/transmission")]
    panel = frequency_panel(grids, [run.folder.name for run in grids])
    return _render(
        path,
        "comparison.html",
        title="Comparison",
        rows=[(run, headlines(run)) for run in runs],
        figure=figure.stack([panel], _band(grids[0]), panel_px=400) if grids else None,
        disturbed_s=_first_disturbance_s(runs[0].table("events").to_pylist()),
    )


def _band(run: Run) -> list[dict[str, Any]]:
    return [figure.band(*run.summary["band_hz"])] if "band_hz" in run.summary else []


def _attack_spans(events: Events, end_s: float) -> list[dict[str, Any]]:
    ends = {event["source"]: event["time_s"] for event in events if event["kind"] == "attack_ended"}
    starts = [event for event in events if event["kind"] == "attack_started"][:MAX_MARKS]
    return [figure.span(event["time_s"], ends.get(event["source"], end_s)) for event in starts]


def _first_disturbance_s(events: Events) -> float | None:
    return next((event["time_s"] for event in events if event["kind"] in DISTURBANCES), None)


def _render(path: Path, template: str, **values: Any) -> Path:
    pages = Environment(
        loader=PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    plotly_js = (files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8")
    html = pages.get_template(template).render(plotly_js=plotly_js, close_up_s=CLOSE_UP_S, **values)
    with replacing(path) as draft:
        draft.write_text(html, encoding="utf-8")
    return path
