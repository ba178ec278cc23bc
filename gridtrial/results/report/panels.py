"""The report's panels about the transmission system and the network."""

from collections.abc import Iterator

import numpy as np

from gridtrial.results.report.series import Line, Panel, Trace, read_lines, thinned, time_unit, trace
from gridtrial.results.run import Run

MAX_LINES = 9
MAX_PLACES = 5
GRID, NETWORK = "truth/transmission", "truth/network"
DROP_CAUSES = {"overflowed": "queue {}", "denied": "firewall at {}", "lost": "link {}"}


def frequency_panel(runs: list[Run], names: list[str], unit_s: int) -> Panel:
    lines = [read_lines(run, GRID, ["f_coi_hz"], unit_s)["f_coi_hz"] for run in runs]
    traces = [trace(index, names[index], line) for index, line in enumerate(lines)]
    return Panel("Frequency (Hz)", traces, {"hoverformat": ".3f"}, runs[0].summary.get("band_hz"))


def grid_panels(run: Run) -> Iterator[Panel]:
    if not run.columns(GRID):
        return
    yield frequency_panel([run], ["centre of inertia"], time_unit(run)[1])
    names = [name for name in run.columns(GRID) if name.startswith("v_bus")]
    lowest = dict.fromkeys(names, 2.0)
    for batch, _ in run.batches(GRID, names):
        lowest = {name: values[values > 0].min(initial=lowest[name]) for name, values in batch.items()}
    shown = sorted(sorted(names, key=lowest.__getitem__)[:MAX_LINES], key=names.index)
    traces = [
        trace(i, f"bus {name[5:-3]}", line)
        for i, (name, line) in enumerate(read_lines(run, GRID, shown).items())
    ]
    yield Panel(
        "Voltage (pu)" if shown == names else f"Lowest {len(shown)} voltages (pu)",
        traces,
        {"hoverformat": ".3f"},
        run.summary.get("voltage_band_pu"),
    )


def network_panels(run: Run) -> Iterator[Panel]:
    if targets := [
        name.removeprefix("timeout_") for name in run.columns("dataset") if name.startswith("timeout_")
    ]:
        yield _round_trips(run, targets[:MAX_LINES])
    # Beside a feeder's own panels, a network that drops nothing has little to show.
    quiet = run.columns("truth/feeder") and not run.summary.get("packets", {}).get("dropped")
    if run.columns(NETWORK) and run.columns("dataset") and not quiet:
        yield from _queues_and_drops(run)


def _round_trips(run: Run, targets: list[str]) -> Panel:
    delays = list(read_lines(run, "dataset", [f"cyber_{target}_rtt_ms" for target in targets]).values())
    flags = [f"timeout_{target}" for target in targets]
    timeouts = read_lines(run, "dataset", flags, convert=lambda flag: np.where(flag, 1, np.nan)).values()
    top = max(np.fmax.reduce(line.y, initial=1) for line in delays)
    traces = [trace(index, target, delays[index], shape="hv") for index, target in enumerate(targets)]
    for index, (target, line) in enumerate(zip(targets, timeouts, strict=True)):
        if not np.isnan(line.y).all():
            # A timeout has no value, so it is drawn as a bar above those that have.
            bar = trace(
                index, f"{target}: timed out", Line(line.x, line.y * top * (1.1 + index / 12)), width=5
            )
            traces.append(bar | {"hoverinfo": "x+name", "opacity": 0.6})
    return Panel("Round trip (ms)", traces, {"rangemode": "tozero", "hoverformat": ".2f"})


def _queues_and_drops(run: Run) -> Iterator[Panel]:
    times_s = run.table("dataset", ["time_s"])["time_s"].to_numpy()
    table = run.table(NETWORK)
    encoded = table["place"].combine_chunks().dictionary_encode()
    places, place_of = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    row_of = np.searchsorted(times_s, table["time_s"].to_numpy())
    rows_per_s = 1 / (times_s[1] - times_s[0]) if len(times_s) > 1 else 1 / run.manifest["duration_s"]
    times = times_s / time_unit(run)[1]
    colours: dict[int, int] = {}  # A place keeps its colour from one panel to the next.

    def busiest(names: dict[str, str], scale: float) -> list[Trace]:
        peaks = []
        for column in names:
            np.maximum.at(highest := np.zeros(len(places)), place_of, table[column].to_numpy())
            peaks += [(peak, column, place) for place, peak in enumerate(highest) if peak]
        traces = []
        for _, column, place in sorted(peaks, reverse=True)[:MAX_PLACES]:
            # The table leaves out the rows in which nothing happened.
            values = np.bincount(row_of, table[column].to_numpy() * (place_of == place), len(times))[
                : len(times)
            ]
            name, index = names[column].format(places[place]), colours.setdefault(place, len(colours))
            traces.append(trace(index, name, thinned(times, values * scale), shape="hv"))
        return traces or [trace(0, "none", thinned(times, np.zeros(len(times))))]

    axis = {"rangemode": "tozero", "hoverformat": ",.0f"}
    yield Panel("Queue (packets)", busiest({"queue_peak": "{}"}, 1), axis)
    yield Panel("Drops (packets/s)", busiest(DROP_CAUSES, rows_per_s), axis)
