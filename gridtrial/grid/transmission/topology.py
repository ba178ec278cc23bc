"""The network as switched: its islands, and the factors of its admittance matrix."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from gridtrial.core.compiled import Table
from gridtrial.core.errors import SimulationError
from gridtrial.grid.transmission.system import ELIMINATION, PIVOT, Factors


def find_islands(size: int, branches: Table) -> Table:
    """The number of each node's island."""
    links = coo_array((np.ones(len(branches)), (branches["from_node"], branches["to_node"])), (size, size))
    islands: Table = connected_components(links, directed=False)[1]
    return islands


def factorise(shunts: Table, branches: Table, live: Table) -> Factors:
    """A dead node gets a unit shunt and no branches, so that it solves to zero volts."""
    branches = branches[live[branches["from_node"]]]
    start, end, nodes = branches["from_node"], branches["to_node"], np.arange(len(shunts))
    values = np.concatenate(
        [np.where(live, shunts, 1), *(branches[y] for y in ("y_ff", "y_ft", "y_tf", "y_tt"))]
    )
    places = np.concatenate([nodes, start, start, end, end]), np.concatenate([nodes, start, end, start, end])
    try:
        lu = splu(coo_array((values, places)).tocsc(), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.01)
    except RuntimeError:
        raise SimulationError("the network's admittance matrix is singular") from None

    inverse = 1 / lu.U.diagonal()
    pivots = np.zeros(len(nodes), PIVOT)
    pivots["current_at"], pivots["voltage_at"], pivots["inverse"] = lu.perm_r, lu.perm_c, inverse
    lower, upper = _eliminations(lu.L.tocoo()), _eliminations(lu.U.tocoo())
    upper["factor"] *= inverse[upper["target"]]
    return Factors(pivots, lower, upper[::-1].copy())


def _eliminations(triangle: coo_array) -> Table:
    """The entries off the diagonal, column by column."""
    entries: Table = np.zeros(triangle.nnz, ELIMINATION)
    entries["target"], entries["source"], entries["factor"] = triangle.row, triangle.col, triangle.data
    entries = entries[triangle.row != triangle.col]
    in_order: Table = entries[np.argsort(entries["source"], kind="stable")]
    return in_order
