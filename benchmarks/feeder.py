"""The feeder co-simulation beside a plain OpenDSSDirect loop, and its memory over a long campaign."""

import os
import time
from pathlib import Path

from measure import median, run_command

import gridtrial
from gridtrial.grid.feeder import engine as opendss
from gridtrial.grid.feeder.circuit import load_circuit

PERIOD_S = 10
TIMED_CONTROLS = 2
# The IEEE 8500-node feeder is EPRI's, and not ours to ship.
LARGE = Path(
    os.environ.get("IEEE_8500_MASTER", Path(__file__).parents[2] / "shared/data/feeders/8500-Node/Master.dss")
)
LARGE_BUSES = {"675": "m1026706", "646": "m1047515", "611": "l2823611"}


def plain_loop(circuit_name, buses, steps):
    """Steps a second. It re-dispatches three Storage elements and solves, and does nothing else."""
    circuit, engine = load_circuit(circuit_name), opendss.acquire()
    opendss.compile_script(engine, [("peer", command) for command in circuit.commands], circuit.data)
    for index, bus in enumerate(buses):
        phases = circuit.phases[bus]
        kv = circuit.base_kv[bus] * (3**0.5 if len(phases) > 1 else 1)
        nodes = ".".join(map(str, phases))
        engine(
            f"new storage.b{index} bus1={bus}.{nodes} phases={len(phases)} kv={kv} "
            "kwrated=150 kva=150 kwhrated=600 %stored=50"
        )
    engine.Solution.Solve()
    engine.Solution.ControlMode(TIMED_CONTROLS)
    started = time.perf_counter()
    for step in range(steps):
        for index in range(len(buses)):
            engine.Text.Command(f"storage.b{index}.kw={30 + 0.1 * (step % 7)}")
        engine.Solution.DblHour(step * PERIOD_S / 3600)
        engine.Solution.Solve()
    rate = steps / (time.perf_counter() - started)
    assert engine.Solution.Converged()
    opendss.release(engine)
    return rate


def co_simulation(changes, steps, period_s=PERIOD_S):
    """Steps a second of the whole call: checks, set-up, network, devices, tables and report."""
    changes = changes | {"duration": steps * period_s, "devices.controller.period": period_s}
    changes |= {
        f"feeder.bess.{name}.energy": "1000 MWh" for name in LARGE_BUSES
    }  # So that no solve is skipped.
    started = time.perf_counter()
    gridtrial.run("voltwatt-baseline", set=changes, out="feeder", overwrite=True)
    return steps / (time.perf_counter() - started)


def rows():
    peer = median(lambda: plain_loop("ieee13", list(LARGE_BUSES), 20_000))
    ours = median(lambda: co_simulation({}, 20_000), repeats=3)
    yield "Volt-watt, 13-bus", f"{ours:,.0f} steps/s", f"OpenDSS {peer:,.0f} steps/s", ours / peer, 1 / 8

    if LARGE.exists():
        changes = {
            "feeder.circuit": LARGE,
            "feeder.areas": {f"area{n}": [bus] for n, bus in enumerate(LARGE_BUSES.values(), 1)},
        }
        changes |= {f"feeder.bess.{name}.bus": bus for name, bus in LARGE_BUSES.items()}
        peer = median(lambda: plain_loop(str(LARGE), list(LARGE_BUSES.values()), 200), repeats=3)
        ours = median(lambda: co_simulation(changes, 2000), repeats=3)
        yield "Volt-watt, 8500-node", f"{ours:,.0f} steps/s", f"OpenDSS {peer:,.0f} steps/s", ours / peer, 2
    else:
        print("| Volt-watt, 8500-node | set IEEE_8500_MASTER to its Master.dss | | | |")

    (_, short_mb), (_, long_mb) = (
        run_command("run", "voltwatt-campaign", "--set", f"duration={d} d") for d in (3, 30)
    )
    yield (
        "Memory, 30-day campaign",
        f"{long_mb:.0f} MB",
        f"3 days: {short_mb:.0f} MB",
        short_mb / long_mb,
        1 / 1.2,
    )
