"""Firewalls: rules as tables, and the compiled test of a packet against them."""

import numpy as np

from gridtrial.core.clock import SECOND_NS
from gridtrial.core.compiled import Row, Table, inline
from gridtrial.network.address import PROTOCOLS
from gridtrial.network.fabric import ALLOW, DENY, LIMIT, NONE, RULE, Fabric
from gridtrial.network.settings import Rule

ACTIONS = {"allow": ALLOW, "deny": DENY, "limit": LIMIT}
FULL_PACKET_BYTES = 1518


def rule_row(rule: Rule) -> Table:
    """A table of this one rule, with its bucket full."""
    row = np.zeros(1, RULE)
    row["action"] = ACTIONS[rule.action]
    row["protocol"] = PROTOCOLS[rule.protocol] if rule.protocol else NONE
    row["port"] = NONE if rule.port is None else rule.port
    if rule.rate is not None:
        row["per_packet"], row["per_byte"] = (1, 0) if rule.rate.in_packets else (0, 8)
        row["tokens_per_ns"] = rule.rate.per_second / SECOND_NS
        row["tokens"] = row["depth"] = rule.burst * (row["per_packet"] + row["per_byte"] * FULL_PACKET_BYTES)
    return row


def rule_hosts(rule: Rule, nodes: list[str]) -> Table:
    return np.array(
        [[hosts is None or node in hosts for node in nodes] for hosts in (rule.source, rule.destination)]
    )


@inline
def admits(fabric: Fabric, node: Row, packet: Row, now_ns: int) -> bool:
    for index in range(node.first_rule, node.end_rule):
        rule = fabric.rules[index]
        if (
            fabric.rule_hosts[index, 0, packet.source]
            and fabric.rule_hosts[index, 1, packet.destination]
            and (rule.protocol == NONE or rule.protocol == packet.protocol)
            and (rule.port == NONE or rule.port == packet.destination_port or rule.port == packet.source_port)
        ):
            if rule.action != LIMIT:
                return bool(rule.action == ALLOW)
            rule.tokens = min(rule.tokens + (now_ns - rule.filled_ns) * rule.tokens_per_ns, rule.depth)
            rule.filled_ns = now_ns
            cost = rule.per_packet + rule.per_byte * packet.size
            if rule.tokens < cost:
                return False
            rule.tokens -= cost
            return True
    return bool(node.default == ALLOW)
