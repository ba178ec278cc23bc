"""Writes the page for one run, and the page that compares several."""

from pathlib import Path
from typing import Any

import numpy as np

from gridtrial.core.timeline import DISTURBANCES
from gridtrial.results.headlines import cautions, compared, headlines
from gridtrial.results.report import figure
from gridtrial.results.report.detector_panels import detector_panels, map_panels
from gridtrial.results.report.feeder_panels import curve_panels, feeder_panels
from gridtrial.results.report.panels import frequency_panel, grid_panels, network_panels
from gridtrial.results.report.render import render
from gridtrial.results.report.series import time_unit
from gridtrial.results.run import Run

MAX_STORY = 300
MAX_MARKS = 30
MARKED = (
    *DISTURBANCES,
    "rule_added",
    "link_cut",
    "rerouted",
    "load_shed",
    "blackout",
    "curve_changed",
    "alarm_raised",
)
MINOR = ("retransmitted", "packet_dropped", "command_repeated", "no_effect")


class _Timeline:
    def __init__(self, run: Run) -> None:
        self._table = run.table("events")
        self._kinds = self._table["kind"].to_numpy()
        self.length = len(self._table)

    def of(self, *kinds: str) -> list[tuple[str, float]]:
        """The source and time of each event of these kinds."""
        found = self._table.filter(np.isin(self._kinds, kinds))
        return list(zip(found["source"].to_pylist(), found["time_s"].to_pylist(), strict=True))

    def story(self) -> list[dict[str, Any]]:
        """In a long one, the turns of the plot come before single packets."""
        rows = np.sort(np.argsort(np.isin(self._kinds, MINOR), kind="stable")[:MAX_STORY])
        return list(self._table.take(rows).to_pylist())

    def first_disturbance_s(self) -> float | None:
        return next((time_s for _, time_s in self.of(*DISTURBANCES)), None)


def write_report(run: Run) -> Path:
    timeline, (unit, unit_s) = _Timeline(run), time_unit(run)
    shapes = [figure.mark(time_s / unit_s) for _, time_s in timeline.of(*MARKED)[:MAX_MARKS]]
    ends, last_s = dict(timeline.of("attack_ended")), run.manifest["duration_s"]
    if attacks := [
        (time_s / unit_s, ends.get(name, last_s) / unit_s) for name, time_s in timeline.of("attack_started")
    ]:
        shapes.append(figure.spans(attacks))
    with run.holding_open():
        panels, curves = (
            [*grid_panels(run), *feeder_panels(run), *detector_panels(run), *network_panels(run)],
            list(curve_panels(run)),
        )
    maps = list(map_panels(run))
    return render(
        run.report,
        "run.html",
        title=run.name,
        run=run,
        meaning=run.summary.get("reason", ""),
        headlines=headlines(run),
        cautions=cautions(run),
        figures={
            "plot": figure.stack(panels, unit, shapes) if panels else None,
            "states": figure.side_by_side(maps, "", "", {"showticklabels": False, "showgrid": False}, 560)
            if maps
            else None,
            "curves": figure.side_by_side(curves, "Voltage (pu)", "Discharge (kW)") if curves else None,
        },
        unit_s=unit_s,
        disturbed_s=timeline.first_disturbance_s(),
        story=timeline.story(),
        left_out=max(timeline.length - MAX_STORY, 0),
        minor=MINOR,
    )


def write_comparison(runs: list[Run], path: Path) -> Path:
    grids, (unit, unit_s) = [run for run in runs if run.columns("truth/transmission")], time_unit(runs[0])
    names = [run.folder.name for run in grids]
    return render(
        path,
        "comparison.html",
        title="Comparison",
        rows=list(zip(runs, compared(runs), strict=True)),
        figures={
            "plot": figure.stack([frequency_panel(grids, names, unit_s)], unit, [], panel_px=400)
            if grids
            else None
        },
        unit_s=unit_s,
        disturbed_s=_Timeline(runs[0]).first_disturbance_s(),
    )
