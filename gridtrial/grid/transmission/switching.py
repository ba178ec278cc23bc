"""What is open, shed or faulted, and the network that this leaves."""

import numpy as np

from gridtrial.core.compiled import Table
from gridtrial.grid.transmission.case import Case
from gridtrial.grid.transmission.system import ISLAND, System
from gridtrial.grid.transmission.topology import factorise, find_islands


class Switches:
    def __init__(self, case: Case) -> None:
        self.closed = np.ones(len(case.branches), bool)
        self.connected = np.ones(len(case.loads))
        """The share of each load that is not shed."""
        self.load_powers = case.loads["power"].copy()
        """Less what feeders stand for."""
        self.faults: dict[str, tuple[int, complex]] = {}
        """The bus and the impedance of each, by its event."""


def connect(case: Case, switches: Switches, system: System) -> tuple[System, Table]:
    """The system on the network as it is switched, and which nodes a generator reaches."""
    nodes = case.tables["nodes"]
    branches = case.branches[switches.closed]
    status = system.status.view(np.recarray)[0]
    units = system.units
    online = units[units["online"]]
    island_of = find_islands(len(nodes), branches)
    powered = np.unique(island_of[online["node"]])
    live = np.isin(island_of, powered)
    fault_nodes = [case.bus_rows[bus]["node"] for bus, _ in switches.faults.values()]

    loads = system.loads
    own = loads[: len(case.loads)]
    own["admittance"] = np.conj(switches.load_powers) * switches.connected / own["initial_voltage"] ** 2
    loads["in_matrix"] = loads["admittance"]
    loads["voltage"] *= live[loads["node"]]
    shunts = nodes["shunt"].copy()
    np.add.at(shunts, loads["node"], loads["admittance"])
    np.add.at(shunts, online["node"], online["admittance"] * online["base_ratio"])
    for node, (_, impedance_pu) in zip(fault_nodes, switches.faults.values(), strict=True):
        shunts[node] += 1 / impedance_pu

    units["island"] = np.searchsorted(powered, island_of[units["node"]])
    islands = np.zeros(len(powered), ISLAND)
    load_nodes = loads["node"][loads["sheddable"]]
    islands["judged"] = np.isin(powered, island_of[load_nodes]) if len(load_nodes) else True
    judged = np.isin(island_of, powered[islands["judged"]])
    system.buses["judged"] = judged[system.buses["node"]]

    status.switched = True
    status.running = len(online) > 0
    status.blackout = not islands["judged"].any()
    status.faulted = judged[fault_nodes].any()
    status.load_lost = dark_loads(case, switches, live).any()
    status.intact = (
        units["online"].all()
        and switches.closed.all()
        and switches.connected.min(initial=1) == 1
        and not switches.faults
    )
    return system._replace(islands=islands, factors=factorise(shunts, branches, live)), live


def dark_loads(case: Case, switches: Switches, live: Table) -> Table:
    """Which loads have lost their supply without being shed."""
    loads = case.loads
    wanting = (loads["bus"] >= 0) & (loads["power"].real > 0) & (switches.connected > 0)
    dark: Table = wanting & ~live[loads["node"]]
    return dark
