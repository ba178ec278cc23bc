"""Every benchmark beside its peer, in one run, as one table of ratios. `make bench` runs it.

Name some of the GROUPS, as in `make bench ONLY="solver flood"`, to run only those.
"""

import os
import platform
import sys
import tempfile
import time
from contextlib import chdir

import captures
import commands
import dpsim_peer
import feeder
import large
import splitnn
import studies
import tsne
from andes_peer import DEFAULT_LOADS
from measure import median, quiet

from gridtrial.core.clock import Clock, ns
from gridtrial.grid.transmission.loading import load_case
from gridtrial.grid.transmission.settings import Transmission
from gridtrial.grid.transmission.solver import Solver
from gridtrial.network.settings import Network, Stream
from gridtrial.network.simulator import Simulator

DURATION_S, STEP_S = 300, 1 / 120
IMPEDANCE = {"p": {"impedance": 1}, "q": {"impedance": 1}}
NS3_PACKETS_PER_S = 153_000  # ns-3.37 on this topology at its fastest, measured apart from this run.


def solver_rows():
    case = load_case("wscc9")

    def ours(loads):
        solver = Solver(case, Transmission(case="wscc9", loads=loads), [])
        started = time.perf_counter()
        solver.advance(ns(1))
        solver.shed_load(5, 20 / 125, "step")
        solver.advance(ns(DURATION_S))
        return time.perf_counter() - started

    def theirs():
        wall_s, speed_pu = dpsim_peer.simulate(case, DURATION_S, STEP_S, step_at_s=1, step_mw=20)
        assert 0.997 < speed_pu < 0.999, "the peer should settle on its droop"
        return wall_s

    with quiet():
        peer_s = median(theirs)
    for name, loads in (("impedance loads", IMPEDANCE), ("default loads", DEFAULT_LOADS)):
        our_s = median(lambda loads=loads: ours(loads))
        yield (
            f"Solver, 9-bus, {name}",
            f"{1e3 * our_s:.1f} ms",
            f"DPsim {1e3 * peer_s:.1f} ms",
            peer_s / our_s,
            2,
        )


def flood_rows():
    fast = {"bandwidth": "1 Gbit/s", "delay": "1 ms"}
    links = {name: {"between": [name, "router"], **fast} for name in ("attacker", "prober")}
    links["slow"] = {"between": ["router", "receiver"], "bandwidth": "10 Mbit/s", "delay": "5 ms"}
    settings = Network(hosts=["attacker", "prober", "receiver"], routers=["router"], links=links)

    def ours(load):
        network = Simulator(settings, Clock(), [], seed=1)
        for host, rate in (("attacker", f"{10 * load} Mbit/s"), ("prober", "100 packets/s")):
            network.streams.start(host, [host], Stream(rate=rate, targets="receiver"))
        started = time.perf_counter()
        network.clock.run(ns(2000 / load), network.deliver_one)
        return network.summary()["packets"]["sent"] / (time.perf_counter() - started)

    for load in (0.8, 2, 10):
        rate = median(lambda load=load: ours(load))
        peer = f"ns-3 {NS3_PACKETS_PER_S / 1e6:.3f} M/s (stored)"
        yield (
            f"Flood at {load:g}x capacity",
            f"{rate / 1e6:.1f} M packets/s",
            peer,
            rate / NS3_PACKETS_PER_S,
            100,
        )


GROUPS = {
    "solver": solver_rows,
    "flood": flood_rows,
    "command": commands.rows,
    "scaling": commands.scaling_rows,
    "feeder": feeder.rows,
    "large": large.rows,
    "captures": captures.rows,
    "studies": studies.rows,
    "tsne": tsne.rows,
    "splitnn": splitnn.rows,
    "splitnn-reproduction": splitnn.reproduction_rows,
}


def main():
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
    print("| Benchmark | gridtrial | Peer | Ratio | Target |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for group in sys.argv[1:] or GROUPS:
            for name, ours, peer, ratio, target in GROUPS[group]():
                missed = "" if ratio >= target else " (missed)"
                print(f"| {name} | {ours} | {peer} | {ratio:.3g}x | {target:.3g}x{missed} |", flush=True)


if __name__ == "__main__":
    main()
