"""ANDES as a peer: the same case and events, for timing and for reference trajectories."""

import time
from pathlib import Path

import andes
import numpy as np
import pandas as pd

DEFAULT_LOADS = {"p": {"current": 1}, "q": {"impedance": 1}}


def simulate(
    raw: Path, dyr: Path, events: list[dict], duration_s: float, step_s: float, loads: dict, nominal_hz=60
):
    """Returns a table like truth/transmission.parquet, and the wall time of the integration alone.

    Events and loads are written as in a scenario.
    """
    andes.config_logger(stream_level=50)
    system = andes.load(str(raw), addfile=str(dyr), setup=False, no_output=True, default_config=True)
    system.Toggle.u.v = [0] * system.Toggle.n  # Some of its own dyr files hold events.
    machines = [(model, index) for model in (system.GENROU, system.GENCLS) for index in range(model.n)]
    for event in events:
        _add_event(system, machines, event)
    for model in (system.GENROU, system.GENCLS):
        model.fn.v = [nominal_hz] * model.n  # It would otherwise take 60 Hz, whatever the raw file says.
    system.setup()
    _rebase(system)
    for side in "pq":
        for share, letter in (("power", side), ("current", "i"), ("impedance", "z")):
            setattr(system.PQ.config, f"{side}2{letter}", loads[side].get(share, 0))
    system.PFlow.config.tol = 1e-10
    system.PFlow.run()
    config = system.TDS.config
    config.tf, config.tstep, config.no_tqdm, config.criteria = duration_s, step_s, 1, 0
    if step_s < 1 / 120:
        config.tol = 1e-8
    system.TDS.init()
    started = time.perf_counter()
    if not system.TDS.run():
        raise RuntimeError("ANDES did not finish")
    wall_s = time.perf_counter() - started

    series, times_s = system.dae.ts, np.arange(round(duration_s * 30) + 1) / 30
    columns = {
        f"v_bus{bus}_pu": series.y[:, at] for bus, at in zip(system.Bus.idx.v, system.Bus.v.a, strict=True)
    }
    buses = [model.bus.v[index] for model, index in machines]
    for (model, index), bus in zip(machines, buses, strict=True):
        name = system.StaticGen.get("subidx", model.gen.v[index])
        label = f"{bus}_{int(name)}" if buses.count(bus) > 1 else bus
        columns[f"speed_g{label}_pu"] = series.x[:, model.omega.a[index]]
    table = {name: np.interp(times_s, series.t, values) for name, values in columns.items()}
    return pd.DataFrame({"time": times_s} | table), wall_s


def _rebase(system):
    """ANDES takes these on the system base. The standard has them on the machine's."""
    if (steam := system.IEEEG1).n:
        steam.UO.v *= steam.K.pu_coeff
        steam.UC.v *= steam.K.pu_coeff
    if (hydro := system.HYGOV).n:
        hydro.Tw.v /= hydro.qNL.pu_coeff


def _add_event(system, machines, event):
    at = event["at"]
    match event["do"]:
        case "trip_generator":
            model, index = next((m, i) for m, i in machines if m.bus.v[i] == event["bus"])
            system.add("Toggle", {"model": "SynGen", "dev": model.idx.v[index], "t": at})
        case "trip_line":
            ends = [{a, b} for a, b in zip(system.Line.bus1.v, system.Line.bus2.v, strict=True)]
            parallel = [number for number, each in enumerate(ends) if each == set(event["buses"])]
            line = system.Line.idx.v[parallel[event.get("circuit", 1) - 1]]
            system.add("Toggle", {"model": "Line", "dev": line, "t": at})
        case "fault":
            system.add(
                "Fault", {"bus": event["bus"], "tf": at, "tc": event["until"], "xf": event["x_pu"], "rf": 0}
            )
        case "shed_load":
            load = system.PQ.idx.v[system.PQ.bus.v.index(event["bus"])]
            for name in ("Ppf", "Qpf", "Ipeq", "Iqeq", "Req", "Xeq"):
                change = {"src": name, "attr": "v", "method": "*", "amount": 1 - event["fraction"]}
                system.add("Alter", {"model": "PQ", "dev": load, "t": at} | change)
