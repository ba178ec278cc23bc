"""What each panel of the report shows."""

from collections.abc import Iterator
from html import escape
from typing import Any, NamedTuple

import numpy as np

from gridtrial.results.report.series import Array, Trace, line
from gridtrial.results.run import Run

MAX_LINES = 9
MAX_PLACES = 5
# Okabe and Ito's colours, which colour-blind readers can tell apart, and two more.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#333333", "#8C6D31", "#999999")
DROP_CAUSES = {"overflowed": "queue {}", "denied": "firewall at {}", "lost": "link {}"}


class Panel(NamedTuple):
    title: str
    traces: list[Trace]
    axis: dict[str, Any]


def read(run: Run, table: str, columns: list[str]) -> dict[str, Array]:
    found = run.table(table, columns)
    return {name: found[name].to_numpy() for name in columns}


def _line(index: int, name: str, times_s: Array, values: Array, shape: str = "linear") -> Trace:
    style = {"color": COLOURS[index % len(COLOURS)], "width": 1.5, "shape": shape}
    return line(escape(name), times_s, values, line=style)  # plotly reads names as HTML.


def frequency_panel(runs: list[Run], names: list[str]) -> Panel:
    tables = [read(run, "truth/transmission", ["time_s", "f_coi_hz"]) for run in runs]
    traces = [_line(i, names[i], table["time_s"], table["f_coi_hz"]) for i, table in enumerate(tables)]
    return Panel("Frequency (Hz)", traces, {"hoverformat": ".3f"})


def run_panels(run: Run) -> Iterator[Panel]:
    if run.columns("truth/transmission"):
        yield frequency_panel([run], ["centre of inertia"])
        yield _voltages(run)
    if targets := [
        name.removeprefix("timeout_") for name in run.columns("dataset") if name.startswith("timeout_")
    ]:
        yield _round_trips(run, targets[:MAX_LINES])
    if run.columns("truth/network") and run.columns("dataset"):
        yield from _queues_and_drops(run)


def _voltages(run: Run) -> Panel:
    names = [name for name in run.columns("truth/transmission") if name.startswith("v_bus")]
    table = read(run, "truth/transmission", ["time_s", *names])
    lowest = sorted(names, key=lambda name: table[name][table[name] > 0].min(initial=2))[:MAX_LINES]
    shown = [name for name in names if name in lowest]
    traces = [_line(i, f"bus {name[5:-3]}", table["time_s"], table[name]) for i, name in enumerate(shown)]
    title = "Voltage (pu)" if shown == names else f"Lowest {len(shown)} voltages (pu)"
    return Panel(title, traces, {"hoverformat": ".3f"})


def _round_trips(run: Run, targets: list[str]) -> Panel:
    columns = [name for target in targets for name in (f"cyber_{target}_rtt_ms", f"timeout_{target}")]
    table = read(run, "dataset", ["time_s", *columns])
    times_s, delays = table["time_s"], [table[name] for name in columns[::2]]
    top = max(np.fmax.reduce(values, initial=1) for values in delays)
    traces = [_line(i, target, times_s, delays[i], "hv") for i, target in enumerate(targets)]
    for index, target in enumerate(targets):
        if (timed_out := table[f"timeout_{target}"]).any():
            # A timeout has no value, so it is drawn as a bar above those that have.
            bar = _line(
                index, f"{target}: timed out", times_s, np.where(timed_out, top * (1.1 + index / 12), np.nan)
            )
            traces.append(bar | {"line": bar["line"] | {"width": 5}, "hoverinfo": "x+name", "opacity": 0.6})
    return Panel("Round trip (ms)", traces, {"rangemode": "tozero", "hoverformat": ".2f"})


def _queues_and_drops(run: Run) -> Iterator[Panel]:
    times_s = read(run, "dataset", ["time_s"])["time_s"]
    table = read(run, "truth/network", ["time_s", "queue_peak", *DROP_CAUSES])
    encoded = run.table("truth/network", ["place"])["place"].combine_chunks().dictionary_encode()
    places, place_of = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    row_of = np.searchsorted(times_s, table["time_s"])
    rows_per_s = 1 / (times_s[1] - times_s[0]) if len(times_s) > 1 else 1 / run.manifest["duration_s"]

    colours: dict[int, int] = {}  # A place keeps its colour from one panel to the next.

    def busiest(names: dict[str, str], scale: float) -> list[Trace]:
        totals = [
            (total, column, place)
            for column in names
            for place, total in enumerate(np.bincount(place_of, table[column]))
            if total
        ]
        traces = []
        for _, column, place in sorted(totals, reverse=True)[:MAX_PLACES]:
            index = colours.setdefault(place, len(colours))
            # The table leaves out the rows in which nothing happened.
            values = np.bincount(row_of, table[column] * (place_of == place), len(times_s))[: len(times_s)]
            traces.append(_line(index, names[column].format(places[place]), times_s, values * scale, "hv"))
        return traces or [_line(0, "none", times_s, np.zeros(len(times_s)))]

    axis = {"rangemode": "tozero", "hoverformat": ",.0f"}
    yield Panel("Queue (packets)", busiest({"queue_peak": "{}"}, 1), axis)
    yield Panel("Drops (packets/s)", busiest(DROP_CAUSES, rows_per_s), axis)
