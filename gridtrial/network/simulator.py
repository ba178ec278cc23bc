"""The network as Python sees it: devices' packets in and out of the compiled path."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from gridtrial.core.clock import SECOND_NS, Clock, ns
from gridtrial.core.compiled import bind
from gridtrial.core.errors import SimulationError
from gridtrial.core.marks import Marks
from gridtrial.core.seeds import stream_key
from gridtrial.core.timeline import Entry, Timeline
from gridtrial.network import forwarding
from gridtrial.network.address import Address
from gridtrial.network.fabric import (
    ALARM,
    DELIVERED,
    DENIED,
    FLOW,
    LANE,
    NODE,
    NONE,
    OVERFLOWED,
    PACKET,
    PASSED,
    RULE,
    STATUS,
    UNDER_WAY,
    Fabric,
)
from gridtrial.network.firewall import ACTIONS, rule_hosts, rule_row
from gridtrial.network.interception import Interceptor, rewritten
from gridtrial.network.settings import MIN_PACKET_BYTES, Network, Rule, Stream
from gridtrial.network.signals import Signal
from gridtrial.network.topology import build_graph, next_hops

FIRST_POOL = 1024
MAX_PACKETS_UNDER_WAY = 2**22


class Channel:
    """The packets from one port to another. Each channel has its own random stream."""

    def __init__(self, network: "Simulator", address: Address, luck: int) -> None:
        self.address = address
        self.numbers = (network.index[address.source], network.index[address.destination], *address[2:])
        self.luck = luck >> 1  # Leaves room to count up.


class Simulator:
    def __init__(
        self, settings: Network, clock: Clock, timeline: Timeline, seed: int, marks: Marks | None = None
    ) -> None:
        self.settings, self.clock, self.timeline, self._seed = settings, clock, timeline, seed
        self.index = {name: index for index, name in enumerate(settings.nodes)}
        self.lane_ends = [
            ends for link in settings.links.values() for ends in (link.between, link.between[::-1])
        ]
        self.receivers: dict[str, Callable[[Address, Any], None]] = {}
        self.marks = marks or Marks()
        self.signals: dict[str, Signal] = {}
        self.fabric = self._build_fabric()
        self._interceptors: dict[int, list[tuple[str, Interceptor]]] = {}
        self._graph = build_graph(settings)
        self._routed: set[str] = set()
        self._channels: dict[Address, Channel] = {}
        self._under_way: dict[int, tuple[Address, Any, str | None]] = {}
        self._fates = [0] * (DENIED + 1)
        self._rule_names: list[str | None] = []
        self._flow_owners: list[tuple[str, str]] = []
        self._grow_pool()
        for node, firewall in settings.firewalls.items():
            self.fabric.nodes["default"][self.index[node]] = ACTIONS[firewall.default]
            for position, rule in enumerate(firewall.rules):
                self._insert_rule(node, rule, position)
        self._run = bind(forwarding.run, self.fabric, 0)
        self._send = bind(forwarding.send, self.fabric, (0, 0, 0, 0, 0), 0, 0, 0)
        self._start_flow = bind(forwarding.start_flow, self.fabric, 0, 0)

    def channel(self, address: Address) -> Channel:
        if address not in self._channels:
            self._route(address.source, address.destination)
            self._channels[address] = Channel(self, address, stream_key(self._seed, repr(tuple(address))))
        return self._channels[address]

    def send(self, channel: Channel, payload: Any, size_bytes: int, note: str | None = None) -> None:
        """A packet with a note is one to tell about: the timeline says if and where it is dropped."""
        channel.luck += 1
        size_bytes = max(size_bytes, MIN_PACKET_BYTES)
        slot, fate, place = self._send(
            self.fabric, channel.numbers, size_bytes, channel.luck, self.clock.now_ns
        )
        if slot == forwarding.OUT_OF_PACKETS:
            self._grow_pool()
            channel.luck -= 1
            self.send(channel, payload, size_bytes, note)
        elif fate == UNDER_WAY:
            self._under_way[slot] = channel.address, payload, note
        else:
            self._dropped(fate, place, note)

    def deliver_one(self, limit_ns: int) -> bool:
        """Settles the next packet from a device that is due before the limit. False if there is none."""
        slot, fate, place, time_ns = self._run(self.fabric, limit_ns)
        if slot == NONE:
            return False
        self.clock.now_ns = time_ns
        if slot < 0:
            if slot == forwarding.OUT_OF_PACKETS:
                self._grow_pool()
            return True
        address, payload, note = self._under_way.pop(slot)
        if place in self._interceptors and fate in (PASSED, DELIVERED):
            payload = rewritten(self._interceptors[place], address, payload)
        if fate == PASSED:
            self._under_way[slot] = address, payload, note
        elif fate == DELIVERED:
            self._fates[DELIVERED] += 1
            self.receivers[address.destination](address, payload)
        else:
            self._dropped(fate, place, note)
        return True

    def start_stream(self, owner: str, source: str, stream: Stream, hostile: bool) -> None:
        per_second = stream.rate.packets_per_second(stream.size)
        for target in stream.targets if per_second else []:
            self._route(source, target)
            flow = np.zeros(1, FLOW)
            flow["source"], flow["destination"], flow["port"] = (
                self.index[source],
                self.index[target],
                stream.port,
            )
            flow["size"], flow["gap_ns"] = stream.size, SECOND_NS / per_second
            flow["poisson"], flow["hostile"] = stream.arrivals == "poisson", hostile
            flow["luck"] = stream_key(self._seed, f"{owner}/{target}")
            self.fabric = self.fabric._replace(
                flows=_appended(self.fabric.flows, flow),
                alarms=_appended(self.fabric.alarms, np.zeros(1, ALARM)),
            )
            self._start_flow(self.fabric, len(self._flow_owners), self.clock.now_ns)
            self._flow_owners.append((owner, target))

    def stop_stream(self, owner: str) -> None:
        for flow, (name, _) in zip(self.fabric.flows, self._flow_owners, strict=True):
            flow["active"] &= name != owner

    def intercept(self, node: str, owner: str, interceptor: Interceptor) -> None:
        self._interceptors.setdefault(self.index[node], []).append((owner, interceptor))
        self.fabric.nodes["tapped"][self.index[node]] = True

    def stop_intercepting(self, node: str, owner: str) -> None:
        index = self.index[node]
        if others := [each for each in self._interceptors.pop(index) if each[0] != owner]:
            self._interceptors[index] = others
        self.fabric.nodes["tapped"][index] = bool(others)

    def add_rule(self, node: str, rule: Rule, position: int, source: str) -> None:
        self._insert_rule(node, rule, position)
        self.tell(source, "rule_added", f"the firewall at {node} gets the rule: {rule}")

    def remove_rule(self, node: str, name: str, source: str) -> None:
        row = self.fabric.nodes[self.index[node]]
        names = self._rule_names[row["first_rule"] : row["end_rule"]]
        if name not in names:
            return self.tell(source, "no_effect", f"the firewall at {node} has no rule '{name}' now")
        at = row["first_rule"] + names.index(name)
        del self._rule_names[at]
        self._set_rules(node, np.delete(self.fabric.rules, at), np.delete(self.fabric.rule_hosts, at, axis=0))
        self.tell(source, "rule_removed", f"the firewall at {node} loses the rule '{name}'")

    def tell(self, source: str, kind: str, detail: str) -> None:
        self.timeline.append(Entry(self.clock.now_ns, source, kind, detail))

    def lane_name(self, lane: int) -> str:
        return " to ".join(self.lane_ends[lane])

    def summary(self) -> dict[str, Any]:
        delivered, under_way = self._fates[DELIVERED], len(self._under_way)
        counts = Counter(
            sent=sum(self._fates) + under_way, delivered=delivered, dropped=sum(self._fates) - delivered
        )
        streams: dict[str, dict[str, Any]] = {}
        for flow, (owner, target) in zip(self.fabric.flows, self._flow_owners, strict=True):
            mine = {key: int(flow[key]) for key in counts}
            counts.update(mine)
            delay_s = flow["total_delay_ns"] / SECOND_NS / mine["delivered"] if mine["delivered"] else None
            streams.setdefault(owner, {})[target] = mine | {"mean_delay_s": delay_s}
        return {"packets": dict(counts), "streams": streams}

    def _dropped(self, fate: int, place: int, note: str | None) -> None:
        self._fates[fate] += 1
        if note is None:
            return
        if fate == DENIED:
            why = f"denied by the firewall at {self.settings.nodes[place]}"
        elif fate == OVERFLOWED:
            why = f"dropped at the full queue from {self.lane_name(place)}"
        else:
            why = f"lost on the link from {self.lane_name(place)}"
        self.tell("network", "packet_dropped", f"{note} is {why}")

    def _build_fabric(self) -> Fabric:
        lanes = np.zeros(len(self.lane_ends), LANE)
        links = [link for link in self.settings.links.values() for _direction in range(2)]
        for lane, link, (_, end) in zip(lanes, links, self.lane_ends, strict=True):
            lane["ns_per_byte"], lane["capacity"] = 8 * SECOND_NS / link.bandwidth, link.queue
            lane["delay_ns"], lane["jitter_ns"], lane["loss"] = ns(link.delay), ns(link.jitter), link.loss
            lane["to_node"], lane["head"] = self.index[end], NONE
        size = len(self.index)
        return Fabric(
            status=np.array([(0, NONE)], STATUS),
            alarms=np.zeros(len(lanes), ALARM),
            packets=np.zeros(0, PACKET),
            lanes=lanes,
            nodes=np.zeros(size, NODE),
            routes=np.full((size, size), NONE, np.uint32),
            rules=np.zeros(0, RULE),
            rule_hosts=np.zeros((0, 2, size), bool),
            flows=np.zeros(0, FLOW),
        )

    def _route(self, source: str, destination: str) -> None:
        """Routes are worked out on first use, and the kernel relies on this check."""
        routes = self.fabric.routes[:, self.index[destination]]
        if destination not in self._routed:
            self._routed.add(destination)
            hops = next_hops(self._graph, destination)
            for lane, (start, end) in enumerate(self.lane_ends):
                if hops.get(start) == end:
                    routes[self.index[start]] = lane
        if routes[self.index[source]] == NONE:
            raise SimulationError(f"no route leads from {source} to {destination}")

    def _grow_pool(self) -> None:
        size = len(self.fabric.packets)
        if size >= MAX_PACKETS_UNDER_WAY:
            raise SimulationError(
                f"{size} packets are under way, which is the limit: shorten queues or delays"
            )
        more = np.zeros(size or FIRST_POOL, PACKET)
        more["next"] = [*range(size + 1, size + len(more)), NONE]
        self.fabric.status["free"] = size
        self.fabric = self.fabric._replace(packets=_appended(self.fabric.packets, more))

    def _insert_rule(self, node: str, rule: Rule, position: int) -> None:
        row = self.fabric.nodes[self.index[node]]
        at = min(row["first_rule"] + position, row["end_rule"])
        self._rule_names.insert(at, rule.name)
        hosts = np.insert(self.fabric.rule_hosts, at, rule_hosts(rule, self.settings.nodes), axis=0)
        self._set_rules(node, np.insert(self.fabric.rules, at, rule_row(rule)), hosts)

    def _set_rules(self, node: str, rules: Any, hosts: Any) -> None:
        """Takes tables in which this node's rules have changed. Those of later nodes have moved."""
        nodes, index, change = self.fabric.nodes, self.index[node], len(rules) - len(self.fabric.rules)
        nodes["end_rule"][index:] = nodes["end_rule"][index:].astype(int) + change
        nodes["first_rule"][1:] = nodes["end_rule"][:-1]
        self.fabric = self.fabric._replace(rules=rules, rule_hosts=np.ascontiguousarray(hosts))


def _appended(table: Any, more: Any) -> Any:
    return np.concatenate([table, more], dtype=table.dtype)  # Without dtype, numpy repacks the fields.
