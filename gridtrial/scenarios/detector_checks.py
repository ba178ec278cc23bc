"""Problems between detectors, their models, the events that wait for them and the attacks on them."""

from gridtrial.attacks.adversarial import ActivationAttack
from gridtrial.core.errors import suggest
from gridtrial.devices.splitnn import SplitNn
from gridtrial.grid.feeder.circuit import Circuit
from gridtrial.grid.feeder.readings import FeederReadings
from gridtrial.scenarios.feeder_checks import Problems, check_on_path
from gridtrial.scenarios.model import Scenario


def check_detectors(scenario: Scenario, circuit: Circuit | None) -> Problems:
    for name, device in scenario.devices.items():
        if not device.detects:
            continue
        readings = FeederReadings(scenario.feeder, circuit) if scenario.feeder and circuit else None
        if problems := list(device.input_problems(scenario.devices, readings)):
            yield from ((("devices", name, key), message) for key, message in problems)
            continue
        alarms = device.alarms()
        for event_name, event in scenario.events.items():
            for verdict in event.when.says or [] if event.when and event.when.alarm == name else []:
                if alarms is not None and verdict not in alarms:
                    yield (
                        ("events", event_name, "when", "says"),
                        f"{name} never says '{verdict}': {suggest(verdict, alarms)}",
                    )
            if isinstance(event, ActivationAttack) and isinstance(device, SplitNn) and event.detector == name:
                yield from _check_attack(event_name, event, device, scenario)


def _check_attack(name: str, attack: ActivationAttack, detector: SplitNn, scenario: Scenario) -> Problems:
    for client in attack.clients:
        if client not in detector.clients:
            yield (
                ("events", name, "clients"),
                f"{attack.detector} has no client '{client}': {suggest(client, detector.clients)}",
            )
        elif scenario.network:
            ends = detector.clients[client], detector.host
            yield from check_on_path(name, attack.via, {ends: f"the traffic of {client}"}, scenario.network)
