"""Problems that lie between the parts of a scenario, where no single field shows them."""

from collections import Counter
from typing import Any

from gridtrial.attacks.campaign import Campaign
from gridtrial.attacks.cut import CutLink
from gridtrial.attacks.forge import ForgeCommand
from gridtrial.attacks.on_path import OnPath
from gridtrial.core.errors import listed, suggest
from gridtrial.network.events import AddRule, NetworkEvent, RemoveRule
from gridtrial.network.settings import Network
from gridtrial.scenarios.feeder_checks import Problems, check_feeder, check_tampering
from gridtrial.scenarios.frequency_checks import check_frequencies
from gridtrial.scenarios.model import STEP_TOLERANCE, Scenario
from gridtrial.scenarios.tree import Keys

MAX_STEPS = 100_000_000


def waiting_loops(events: dict[str, Any]) -> Problems:
    """Takes the events as written, so that it can run beside other problems."""
    waits = {name: str(event.get("after")) for name, event in events.items() if isinstance(event, dict)}
    seen: set[str] = set()
    for name in waits:
        chain = []
        while name in waits and name not in seen:
            seen.add(name)
            chain.append(name)
            name = waits[name]
        if name in chain:
            loop = " waits for ".join([*chain[chain.index(name) :], name])
            yield ("events", name, "after"), f"{loop}: give one of them 'at' or 'when'"


def cross_check(scenario: Scenario, nominal_hz: float | None) -> Problems:
    yield from _sections(scenario)
    yield from _timing(scenario)
    yield from _devices(scenario)
    if scenario.transmission and nominal_hz:
        yield from check_frequencies(scenario, scenario.transmission, nominal_hz)
    if scenario.feeder:
        yield from check_feeder(scenario, scenario.feeder)
    if scenario.network:
        yield from check_tampering(scenario, scenario.network)
        yield from _links(scenario.network)
        yield from _routes(scenario, scenario.network)
        yield from _rule_names(scenario, scenario.network)
        yield from _on_path(scenario, scenario.network)


def check_live(scenario: Scenario) -> Problems:
    from gridtrial.network.topology import build_graph, path_between

    if not scenario.network or not (services := scenario.services()):
        yield (), "--live has nothing to serve: add a PMU, a relay or an inverter"
        return
    for name in scenario.live.ports if scenario.live else ():
        if name not in services:
            yield (
                ("live", "ports", name),
                f"no PMU, relay or inverter has this name: {suggest(name, services)}",
            )
    graph, entry = build_graph(scenario.network), scenario.live_entry()
    if cut_off := [
        name for name, each in services.items() if len(path_between(graph, each.host, entry)) == 1
    ]:
        yield (
            ("live", "enter_at"),
            f"clients at {entry} could not reach {listed(cut_off)}: choose another host",
        )


def _sections(scenario: Scenario) -> Problems:
    if not (scenario.transmission or scenario.feeder or scenario.network):
        yield (), "there is nothing to simulate: add a 'transmission', 'feeder' or 'network' section"
        return
    needs: list[tuple[Keys, str]] = [
        (("events", name), event.section) for name, event in scenario.events.items()
    ]
    needs += [
        (("events", name, "when"), "transmission")
        for name, event in scenario.events.items()
        if event.watches_grid
    ]
    needs += [
        (("devices", name), section) for name, each in scenario.devices.items() for section in each.sections
    ]
    needs += [(("events", name), "network") for name, e in scenario.events.items() if isinstance(e, Campaign)]
    needs += [(("record", "pcap"), "network")] if scenario.record.pcap else []
    needs += [(("outside", "buses"), "transmission")] if scenario.outside and scenario.outside.buses else []
    for keys, section in needs:
        if getattr(scenario, section) is None:
            yield keys, f"this needs the '{section}' section: add that, or remove this"


def _timing(scenario: Scenario) -> Problems:
    step, longest = scenario.step_s(), scenario.longest_step_s()
    if scenario.step and abs(step / scenario.step - 1) > STEP_TOLERANCE:
        yield (
            ("step",),
            f"samples and rows must fall on steps: use {longest} s or a whole part of it, such as {step}",
        )
    elif scenario.duration / step > MAX_STEPS:
        yield (
            ("duration",),
            f"this takes {scenario.duration / step:.3g} steps of {step} s, and the limit is {MAX_STEPS:.3g}",
        )
    for rate in set(scenario.sample_rates()):
        if (scenario.row_period_s() * rate).denominator != 1:
            yield (
                ("record", "rate"),
                f"each row must fall on a PMU frame: use {rate}, or {rate} over a whole number",
            )


def _devices(scenario: Scenario) -> Problems:
    owners: dict[str, str] = {}
    for name, device in scenario.devices.items():
        for key, message in device.problems(name, scenario.devices):
            yield ("devices", name, key), message
        for claim in device.claims():
            if claim in owners:
                yield ("devices", name), f"{owners[claim]} already has {claim}: change one of them"
            owners[claim] = name


def _links(network: Network) -> Problems:
    for name, count in Counter(network.nodes).items():
        if count > 1:
            yield (
                ("network", "routers" if name in network.routers else "hosts"),
                f"'{name}' is listed twice: rename one",
            )
    joined: dict[frozenset[str], str] = {}
    for name, link in network.links.items():
        ends = frozenset(link.between)
        if len(ends) == 1:
            yield ("network", "links", name, "between"), "both ends are the same: change one"
        elif joined.setdefault(ends, name) != name:
            yield (
                ("network", "links", name),
                f"{joined[ends]} already joins these two: put a router in one of them",
            )


def _routes(scenario: Scenario, network: Network) -> Problems:
    from gridtrial.network.topology import build_graph, next_hops

    devices: dict[str, Any] = scenario.devices
    wanted = [
        (("devices", name), device.routes(scenario.devices)) for name, device in scenario.devices.items()
    ]
    wanted += [
        (("events", name), e.routes()) for name, e in scenario.events.items() if isinstance(e, NetworkEvent)
    ] + [
        (("events", name), [(e.source, devices[relay].host) for relay in e.relays])
        for name, e in scenario.events.items()
        if isinstance(e, ForgeCommand)
    ]
    graph = build_graph(network)
    reaching = {end: next_hops(graph, end) for end in {end for _, routes in wanted for _, end in routes}}
    for keys, routes in wanted:
        for (start, end), count in Counter(routes).items():
            if start == end:
                yield keys, f"it would send from {start} to {start} itself: use two hosts"
            elif start not in reaching[end]:
                yield keys, f"no route leads from {start} to {end}: add a link (only routers pass packets on)"
            elif count > 1 and keys[0] == "events":
                yield keys, f"{end} is named twice: remove one"


def _on_path(scenario: Scenario, network: Network) -> Problems:
    from gridtrial.network.topology import build_graph, path_between

    attacks = {name: event for name, event in scenario.events.items() if isinstance(event, OnPath)}
    routes = [route for device in scenario.devices.values() for route in device.routes(scenario.devices)]
    graph = build_graph(network) if attacks else None
    # A backup path is on no route until a link is cut.
    for name, attack in (
        () if any(isinstance(e, CutLink) for e in scenario.events.values()) else attacks.items()
    ):
        pairs = {
            (a, b)
            for route in routes
            for a, b in (route, route[::-1])
            if a in (attack.source or [a]) and b in (attack.destination or [b])
        }
        passed = sorted({node for pair in pairs for node in path_between(graph, *pair)[1:]})
        if attack.via not in passed:
            advice = f"choose from {listed(passed)}" if passed else "no device sends any"
            yield ("events", name, "via"), f"no such traffic passes {attack.via}: {advice}"


def _rule_names(scenario: Scenario, network: Network) -> Problems:
    names = {
        node: [rule.name for rule in wall.rules if rule.name] for node, wall in network.firewalls.items()
    }
    for name, event in scenario.events.items():
        if isinstance(event, AddRule):
            names.setdefault(event.firewall, []).append(event.rule.name or name)
    for node, rules in names.items():
        for rule in (rule for rule, count in Counter(rules).items() if count > 1):
            yield ("network", "firewalls", node), f"two of its rules are named '{rule}': rename one"
    for name, event in scenario.events.items():
        if isinstance(event, RemoveRule) and event.rule not in (rules := names.get(event.firewall, [])):
            yield (
                ("events", name, "rule"),
                f"{event.firewall} has no rule '{event.rule}': {suggest(event.rule, rules)}",
            )
