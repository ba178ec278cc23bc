"""The parts of a scenario, for building one in code. Their fields are the keys of a scenario file."""

from gridtrial.attacks.adversarial import DropActivations, InjectActivations, ReplayActivations
from gridtrial.attacks.campaign import Campaign
from gridtrial.attacks.flood import Flood
from gridtrial.attacks.integrity import Pulse, Ramp, Scale
from gridtrial.core.events import Condition
from gridtrial.devices.aggregator import Aggregator
from gridtrial.devices.curve import Curve
from gridtrial.devices.inverter import Inverter
from gridtrial.devices.local_control import LocalControl
from gridtrial.devices.pdc import Pdc
from gridtrial.devices.pmu import Pmus, Site
from gridtrial.devices.probe import Probe
from gridtrial.devices.relay import Relay
from gridtrial.devices.splitnn import SplitNn
from gridtrial.devices.sps import Sps
from gridtrial.devices.traffic import Traffic
from gridtrial.devices.volt_watt import SetCurve, VoltWatt
from gridtrial.grid.feeder.events import CloudCover, LoadStep, SetBess, TapChange
from gridtrial.grid.feeder.settings import Bess, Coupling, Feeder, Profile, Pv
from gridtrial.grid.transmission.events import Fault, ShedLoad, TripGenerator, TripLine
from gridtrial.grid.transmission.settings import Transmission
from gridtrial.network.events import AddRule, RemoveRule
from gridtrial.network.settings import Firewall, Link, Network, Rule

__all__ = [
    "AddRule",
    "Aggregator",
    "Bess",
    "Campaign",
    "CloudCover",
    "Condition",
    "Coupling",
    "Curve",
    "DropActivations",
    "Fault",
    "Feeder",
    "Firewall",
    "Flood",
    "InjectActivations",
    "Inverter",
    "Link",
    "LoadStep",
    "LocalControl",
    "Network",
    "Pdc",
    "Pmus",
    "Probe",
    "Profile",
    "Pulse",
    "Pv",
    "Ramp",
    "Relay",
    "RemoveRule",
    "ReplayActivations",
    "Rule",
    "Scale",
    "SetBess",
    "SetCurve",
    "ShedLoad",
    "Site",
    "SplitNn",
    "Sps",
    "TapChange",
    "Traffic",
    "Transmission",
    "TripGenerator",
    "TripLine",
    "VoltWatt",
]  # fmt: skip
