"""The report's panels about the feeder, and its volt-watt curves."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gridtrial.results.report.series import Line, Panel, Trace, read_lines, trace
from gridtrial.results.run import Run

FEEDER = "truth/feeder"
MAX_BESS = 6
MAX_DOTS = 3000
GREY, BLACK = 8, 6  # Among the colours.
CIRCUIT_DER = {
    "circuit_pv_kw": "circuit's PV",
    "circuit_generator_kw": "circuit's generators",
    "circuit_storage_kw": "circuit's storage",
}


def feeder_panels(run: Run) -> Iterator[Panel]:
    columns = run.columns(FEEDER)
    if not columns:
        return
    names = [column[5:-4] for column in columns if column.startswith("bess_") and column.endswith("_soc")][
        :MAX_BESS
    ]

    def of_each_bess(part: str, **options: Any) -> list[Trace]:
        lines = read_lines(run, FEEDER, [f"bess_{name}_{part}" for name in names], **options).values()
        return [trace(index, f"BESS {names[index]}", line) for index, line in enumerate(lines)]

    low, high = read_lines(run, FEEDER, ["load_min_pu", "load_max_pu"]).values()
    ends = [trace(BLACK, "highest load", high, width=1), trace(GREY, "lowest load", low, width=1)]
    yield Panel(
        "Feeder voltage (pu)", ends + of_each_bess("pu"), {"hoverformat": ".4f"}, run.summary.get("band_pu")
    )
    names_of_powers = {"source_kw": "source", "demand_kw": "demand"}
    names_of_powers |= {column: name for column, name in CIRCUIT_DER.items() if column in columns}
    plants = [column for column in columns if column.startswith("pv_")][:3]
    names_of_powers |= {column: f"PV {column[3:-3]}" for column in plants}
    lines = read_lines(run, FEEDER, list(names_of_powers)).items()
    traces = [
        trace(BLACK + index, names_of_powers[column], line) for index, (column, line) in enumerate(lines)
    ]
    yield Panel("Feeder power (kW)", traces, {"hoverformat": ",.0f"})
    if names:
        yield Panel("BESS discharge (kW)", of_each_bess("kw"), {"hoverformat": ",.1f"})
        yield Panel(
            "BESS charge (%)", of_each_bess("soc", convert=lambda soc: 100 * soc), {"hoverformat": ".1f"}
        )


def curve_panels(run: Run) -> Iterator[Panel]:
    """For each BESS: its curve, where it really was, and where the controller thought it was."""
    controllers = [device for device in run.summary.get("devices", {}).values() if "curves" in device]
    loops = [(device, name, loop) for device in controllers for name, loop in device["inverters"].items()]
    for device, inverter, loop in loops[:MAX_BESS]:
        bess, rating_kw = loop["bess"], loop["rating_kw"]
        true = _dots(run, FEEDER, f"bess_{bess}_pu", f"bess_{bess}_kw")
        reported = _dots(run, "dataset", f"cyber_{inverter}_voltage_pu", f"cyber_{inverter}_set_point_kw")
        seen = np.concatenate([true.x, reported.x])
        traces = [
            _markers(trace(1, "reported", reported), "x-thin", 6),
            _markers(trace(0, "true", true), "circle", 4),
        ]
        for number, curve in enumerate(device["curves"][:MAX_BESS]):
            left, right = (
                np.fmin.reduce(seen, initial=curve["v1"]) - 0.01,
                np.fmax.reduce(seen, initial=curve["v2"]) + 0.01,
            )
            shares = np.array([curve["p_max"]] * 2 + [curve["p_min"]] * 2)
            line = Line(np.array([left, curve["v1"], curve["v2"], right]), shares * rating_kw)
            name = f"curve from {curve['from_s']:g} s" if number else "curve"
            traces.append(trace(BLACK, name, line, dash="dash" if number else "solid", width=1))
        yield Panel(f"BESS {bess}", traces, {})


def _dots(run: Run, table: str, x: str, y: str) -> Line:
    """Evenly spaced rows, and those with the extremes."""
    pieces = [Line(np.zeros(0), np.zeros(0))]
    coupled = "connected" in run.columns(table)
    for batch, share in run.batches(table, [x, y, "connected"] if coupled else [x, y]):
        # After a shed, the table has the mean power of all copies, and the curve is that of a connected one.
        connected = batch["connected"] if coupled else np.ones(len(batch[x]))
        known = ~np.isnan(batch[x]) & (connected > 0)
        xs = batch[x][known]
        ys = batch[y][known] / connected[known]
        if len(xs):
            rows = np.linspace(0, len(xs) - 1, min(len(xs), round(share * MAX_DOTS) + 1)).astype(int)
            rows = np.union1d(rows, [xs.argmin(), xs.argmax(), ys.argmin(), ys.argmax()])
            pieces.append(Line(xs[rows], ys[rows]))
    return Line(*map(np.concatenate, zip(*pieces, strict=True)))


def _markers(line: Trace, symbol: str, size: int) -> Trace:
    colour = line["line"]["color"]
    marker = {
        "symbol": symbol,
        "size": size,
        "color": colour,
        "opacity": 0.6,
        "line": {"color": colour, "width": 1},
    }
    return line | {"mode": "markers", "marker": marker}
