"""From a name, a file or Python values to a checked scenario."""

import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pydantic import ValidationError

from gridtrial.core.errors import InputError
from gridtrial.core.settings import Known
from gridtrial.devices import DEVICES
from gridtrial.grid.feeder.inputs import FeederInputs, read_inputs
from gridtrial.grid.transmission.case import Case
from gridtrial.scenarios.checks import check_live, cross_check, waiting_loops
from gridtrial.scenarios.code_checks import check_code
from gridtrial.scenarios.composing import Overrides, Source, compose, override, read_overrides
from gridtrial.scenarios.detector_checks import check_detectors
from gridtrial.scenarios.explain import explain
from gridtrial.scenarios.files import make_paths_absolute, read_case, read_circuit
from gridtrial.scenarios.layout import Layout
from gridtrial.scenarios.model import Scenario, file_schema
from gridtrial.scenarios.tree import Node, assign, from_python, mapping, merge, value_at


class Consent(NamedTuple):
    """What a scenario file cannot ask for by itself."""

    code: bool = False
    live: bool = False


NO_CONSENT = Consent()


@dataclass(frozen=True)
class Checked:
    """A scenario that is ready to run."""

    name: str
    scenario: Scenario
    case: Case | None
    feeder: FeederInputs | None
    known: Known
    consent: Consent


def load(
    source: Source,
    overrides: Overrides = (),
    seed: int | None = None,
    consent: Consent = NO_CONSENT,
    pcap: bool = False,
) -> Checked:
    """Raises one InputError with every problem that it can find."""
    problems: list[str] = []
    try:
        name, tree = compose(source, problems)
    except InputError as error:
        raise InputError(*problems, *error.problems) from None
    for key, value in read_overrides(overrides, problems):
        try:
            tree = override(tree, key, value)
        except InputError as error:
            problems += error.problems
    if seed is not None:
        tree = assign(tree, ("seed",), from_python(seed, "--seed"))
    if pcap and value_at(tree.plain(), ("record", "pcap")) is None:
        tree = assign(tree, ("record", "pcap"), from_python({}, "--pcap"))
    return check_tree(name, tree, problems, consent)


def plain_data(tree: Node) -> dict[str, Any]:
    """A composed scenario's values, with absolute paths."""
    data: dict[str, Any] = tree.plain()
    for key in ("areas", "bess"):  # What is absent now stays absent, if this scenario is loaded again.
        section = mapping(data.get("feeder"))
        section[key] = {} if section.get(key) is None else section[key]
    make_paths_absolute(tree, data)
    return data


def check_tree(name: str, tree: Node, problems: list[str], consent: Consent = NO_CONSENT) -> Checked:
    """Takes a composed scenario, and the problems that were met on the way to it."""
    data = plain_data(tree)
    case, circuit = read_case(tree, data, problems), read_circuit(tree, data, problems)
    if data.get("layout") is not None:
        tree = _laid_out(tree, data, case, problems)
        data = plain_data(tree)
    context = Known(_names(data) | (case.names() if case else {}) | (circuit.names() if circuit else {}))

    found = list(waiting_loops(mapping(data.get("events"))))
    scenario = None
    try:
        scenario = Scenario.model_validate(data, context=context)
    except ValidationError as failure:
        found += explain(failure, data, file_schema())
        # If only events are wrong, the rest can still be checked against each other.
        wrong = {error["loc"][:2] for error in failure.errors()}
        if all(len(keys) == 2 and keys[0] == "events" for keys in wrong):
            events = {key: event for key, event in data["events"].items() if ("events", key) not in wrong}
            scenario = Scenario.model_validate(data | {"events": events})
    if scenario:
        found += cross_check(scenario, case.nominal_hz if case else None)
    feeder = None
    if scenario and scenario.feeder and circuit:
        unreadable: list[tuple[tuple[str, ...], str]] = []
        feeder = read_inputs(scenario.feeder, circuit, scenario.duration, unreadable)
        found += [(("feeder", *keys), message) for keys, message in unreadable]
    if scenario:
        found += [*check_detectors(scenario, circuit), *check_code(scenario, consent.code)]
        found += check_live(scenario) if consent.live else []
    problems += [tree.problem(keys, message) for keys, message in found]
    if problems or scenario is None:
        raise InputError(*sorted(dict.fromkeys(problems), key=_by_line))
    return Checked(name, scenario, case, feeder, context, consent)


def _laid_out(tree: Node, data: dict[str, Any], case: Case | None, problems: list[str]) -> Node:
    """With the sections that its `layout` stands for. Without those, all else would seem wrong."""
    if case is None:
        raise InputError(
            *problems or [tree.problem(("layout",), "this needs a sound 'transmission' section")]
        )
    try:
        sections = Layout.model_validate(data["layout"], context=Known(case.names())).sections(case)
    except ValidationError as failure:
        found = explain(failure, data["layout"], Layout.model_json_schema())
        raise InputError(
            *problems, *(tree.problem(("layout", *keys), message) for keys, message in found)
        ) from None
    place = tree.nearest(("layout",))
    return merge(from_python(sections, place.place), assign(tree, ("layout",), replace(place, value=None)))


def _names(data: dict[str, Any]) -> dict[str, Any]:
    """What the scenario defines, read before validation so that references can be checked during it."""
    devices, network = mapping(data.get("devices")), mapping(data.get("network"))
    names: dict[str, Any] = {"event": mapping(data.get("events"))}
    for kind in ("pdc", "relay", "inverter", "volt_watt", "splitnn"):
        names[kind] = [name for name, device in devices.items() if mapping(device).get("type") == kind]
    detectors = [kind.model_fields["type"].default for kind in DEVICES if kind.detects]
    names["detector"] = [name for name, device in devices.items() if mapping(device).get("type") in detectors]
    if feeder := mapping(data.get("feeder")):
        names |= {"area": mapping(feeder.get("areas")), "BESS": mapping(feeder.get("bess"))}
    names["link"] = mapping(network.get("links"))
    hosts, routers = network.get("hosts"), network.get("routers") or []
    if isinstance(hosts, list) and isinstance(routers, list):
        names["host"] = dict.fromkeys(map(str, hosts))
        names["host or router"] = dict.fromkeys(map(str, hosts + routers))
    return names


def _by_line(problem: str) -> tuple[str, int]:
    place = re.match(r"(.*?):(\d+): ", problem)
    return (place[1], int(place[2])) if place else ("", 0)
