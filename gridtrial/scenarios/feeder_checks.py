"""Problems between the feeder, its devices, and the attacks on their signals."""

from collections import Counter
from collections.abc import Iterator

from gridtrial.attacks.campaign import Campaign
from gridtrial.attacks.integrity import IntegrityAttack
from gridtrial.core.clock import exact
from gridtrial.grid.feeder.settings import Feeder
from gridtrial.network.settings import Network
from gridtrial.scenarios.model import Scenario
from gridtrial.scenarios.tree import Keys

Problems = Iterator[tuple[Keys, str]]


def check_feeder(scenario: Scenario, feeder: Feeder) -> Problems:
    for bus, count in Counter(bus for buses in feeder.areas.values() for bus in buses).items():
        if count > 1:
            yield ("feeder", "areas"), f"bus {bus} is listed {count} times: a bus belongs to one area"
    periods: list[tuple[Keys, float | None]] = [
        (("devices", name, "period"), float(period))
        for name, device in scenario.devices.items()
        for period in device.feeder_periods()
    ]
    if coupling := feeder.coupling:
        periods += [
            (("feeder", "coupling", key), getattr(coupling, key)) for key in ("down_period", "up_period")
        ]
        if not scenario.transmission:
            yield ("feeder", "coupling"), "this needs the 'transmission' section: add that, or remove this"
    for keys, period in periods:
        if period and (exact(period) / scenario.feeder_period_s()).denominator != 1:
            yield keys, f"it must be a whole number of the feeder's periods of {scenario.feeder_period_s()} s"


def check_tampering(scenario: Scenario, network: Network) -> Problems:
    for name, event in scenario.events.items():
        if not isinstance(event, IntegrityAttack | Campaign):
            continue
        signals = scenario.signals()
        attacks = [event] if isinstance(event, IntegrityAttack) else []
        if isinstance(event, Campaign) and scenario.feeder:
            attacks = next(iter(event.attacks(scenario.feeder, signals).values()))
        routes: dict[tuple[str, str], str] = {}
        for attack in attacks:
            try:
                routes |= {(s.source, s.destination): key for key, s in attack.choose(signals).items()}
            except ValueError as error:
                yield ("events", name, "signal"), str(error)
        yield from check_on_path(name, event.via, routes, network)


def check_on_path(event: str, via: str, routes: dict[tuple[str, str], str], network: Network) -> Problems:
    """`routes` says what travels between each pair of hosts."""
    from gridtrial.network.topology import build_graph, path_between

    graph = build_graph(network)
    for ends, traffic in routes.items():
        if (path := path_between(graph, *ends)[1:]) and via not in path:
            yield ("events", event, "via"), f"{traffic} does not pass {via}: choose from {', '.join(path)}"
