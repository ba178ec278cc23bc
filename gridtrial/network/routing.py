"""The routes in use, and how they follow links that are cut and mended."""

from collections import Counter
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

import networkx as nx

from gridtrial.core.clock import ns
from gridtrial.core.errors import SimulationError
from gridtrial.network.building import lane_ends
from gridtrial.network.fabric import NONE
from gridtrial.network.topology import build_graph, next_hops

if TYPE_CHECKING:
    from gridtrial.network.simulator import Simulator


class Routing:
    def __init__(self, network: "Simulator") -> None:
        self._network, self._graph = network, build_graph(network.settings)
        self._lanes = {ends: lane for lane, ends in enumerate(lane_ends(network.settings))}
        self._destinations: list[str] = []
        self._cuts = Counter[str]()
        self._known_cut: list[tuple[str, str]] = []
        self._usual_paths: dict[tuple[str, str], set[frozenset[str]]] = {}

    def require(self, source: str, destination: str) -> None:
        """Routes are worked out on first use, and the kernel relies on this check."""
        network = self._network
        if destination not in self._destinations:
            self._destinations.append(destination)
            self._lay(destination)
        if (
            source == destination
            or network.fabric.routes[network.index[source], network.index[destination]] == NONE
        ):
            raise SimulationError(f"no route leads from {source} to {destination}")

    def set_cut(self, name: str, cut: bool) -> None:
        """A cut link loses every packet. It is whole again once each cut is mended."""
        network, link = self._network, self._network.settings.links[name]
        self._cuts[name] += 1 if cut else -1
        lanes = [self._lanes[link.between], self._lanes[link.between[::-1]]]
        lanes += [lane + len(self._lanes) for lane in lanes if network.settings.priority]
        network.fabric.lanes["loss"][lanes] = 1 if self._cuts[name] else link.loss
        now_cut = [network.settings.links[each].between for each in +self._cuts]
        network.clock.after(ns(network.settings.reroute_after), partial(self._converge, now_cut))

    @property
    def detouring(self) -> bool:
        return bool(self._known_cut)

    def usually_crosses(self, links: list[str], source: str, destination: str) -> bool:
        """Whether the route between these hosts takes one of the links while nothing is cut."""
        if (source, destination) not in self._usual_paths:
            hops = next_hops(self._graph, destination)
            nodes = [source]
            while nodes[-1] != destination:
                nodes.append(hops[nodes[-1]])
            self._usual_paths[source, destination] = set(map(frozenset, pairwise(nodes)))
        path = self._usual_paths[source, destination]
        return any(frozenset(self._network.settings.links[name].between) in path for name in links)

    def _converge(self, cut: list[tuple[str, str]]) -> None:
        self._known_cut, before = cut, self._network.fabric.routes.copy()
        for destination in self._destinations:
            self._lay(destination)
        if (before != self._network.fabric.routes).any():
            around = " and ".join(f"the link from {one} to {other}" for one, other in cut)
            self._network.tell(
                "network", "rerouted", f"routes now go around {around}" if cut else "routes are as before"
            )

    def _lay(self, destination: str) -> None:
        """A node with no way around a cut keeps sending into it."""
        hops, index = next_hops(self._graph, destination), self._network.index
        if self._known_cut:
            hops |= next_hops(nx.restricted_view(self._graph, [], self._known_cut), destination)
        for node, hop in hops.items():
            self._network.fabric.routes[index[node], index[destination]] = self._lanes[node, hop]
