"""The rules of all firewalls, as they come and go."""

from typing import TYPE_CHECKING

import numpy as np

from gridtrial.core.compiled import Table
from gridtrial.network.firewall import ACTIONS, rule_hosts, rule_row
from gridtrial.network.settings import Rule

if TYPE_CHECKING:
    from gridtrial.network.simulator import Simulator


class Rulebook:
    """The rules lie in one table, node after node."""

    def __init__(self, network: "Simulator") -> None:
        self._network = network
        self._names: list[str | None] = []
        for node, firewall in network.settings.firewalls.items():
            network.fabric.nodes["default"][network.index[node]] = ACTIONS[firewall.default]
            for position, rule in enumerate(firewall.rules):
                self.insert(node, rule, position)

    def insert(self, node: str, rule: Rule, position: int) -> None:
        fabric, (first, end) = self._network.fabric, self._span(node)
        at = min(first + position, end)
        self._names.insert(at, rule.name)
        hosts = np.insert(fabric.rule_hosts, at, rule_hosts(rule, list(self._network.index)), axis=0)
        self._replace(node, np.insert(fabric.rules, at, rule_row(rule)), hosts)

    def remove(self, node: str, name: str) -> bool:
        """False if the node has no such rule."""
        fabric, (first, end) = self._network.fabric, self._span(node)
        if name not in self._names[first:end]:
            return False
        at = self._names.index(name, first)
        del self._names[at]
        self._replace(node, np.delete(fabric.rules, at), np.delete(fabric.rule_hosts, at, axis=0))
        return True

    def _span(self, node: str) -> tuple[int, int]:
        row = self._network.fabric.nodes[self._network.index[node]]
        return int(row["first_rule"]), int(row["end_rule"])

    def _replace(self, node: str, rules: Table, hosts: Table) -> None:
        """Takes tables in which this node's rules have changed. Those of later nodes have moved."""
        fabric, index = self._network.fabric, self._network.index[node]
        ends = fabric.nodes["end_rule"]
        ends[index:] = ends[index:].astype(int) + len(rules) - len(fabric.rules)
        fabric.nodes["first_rule"][1:] = ends[:-1]
        self._network.fabric = fabric._replace(rules=rules, rule_hosts=np.ascontiguousarray(hosts))
