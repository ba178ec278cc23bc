"""The parts of a scenario, for building one in code. Their fields are the keys of a scenario file."""

from gridtrial.attacks.flood import Flood
from gridtrial.core.events import Condition
from gridtrial.devices.pdc import Pdc
from gridtrial.devices.pmu import Pmus, Site
from gridtrial.devices.probe import Probe
from gridtrial.devices.relay import Relay
from gridtrial.devices.sps import Sps
from gridtrial.devices.traffic import Traffic
from gridtrial.grid.transmission.events import Fault, ShedLoad, TripGenerator, TripLine
from gridtrial.grid.transmission.settings import Transmission
from gridtrial.network.events import AddRule, RemoveRule
from gridtrial.network.settings import Firewall, Link, Network, Rule

__all__ = [
    "AddRule", "Condition", "Fault", "Firewall", "Flood", "Link", "Network", "Pdc", "Pmus", "Probe", "Relay",
    "RemoveRule", "Rule", "ShedLoad", "Site", "Sps", "Traffic", "Transmission", "TripGenerator", "TripLine",
]  # fmt: skip
