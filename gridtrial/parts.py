"""The parts of a scenario, for building one in code. Their fields are the keys of a scenario file."""

from gridtrial.attacks.adversarial import DropActivations, InjectActivations, ReplayActivations
from gridtrial.attacks.campaign import Campaign
from gridtrial.attacks.custom import CustomAttack
from gridtrial.attacks.cut import CutLink
from gridtrial.attacks.flood import Flood
from gridtrial.attacks.forge import ForgeCommand
from gridtrial.attacks.integrity import Pulse, Ramp, Scale
from gridtrial.attacks.on_path import DelayPackets, DropPackets, ReplayPackets
from gridtrial.attacks.syn_flood import SynFlood
from gridtrial.core.events import Condition
from gridtrial.devices.aggregator import Aggregator
from gridtrial.devices.analytics import Analytics
from gridtrial.devices.curve import Curve
from gridtrial.devices.custom import CustomController, CustomDetector
from gridtrial.devices.ids import Ids
from gridtrial.devices.inverter import Inverter
from gridtrial.devices.local_control import LocalControl
from gridtrial.devices.master import Retry
from gridtrial.devices.pdc import Pdc
from gridtrial.devices.pmu import Pmus, Site
from gridtrial.devices.probe import Probe
from gridtrial.devices.relay import Relay
from gridtrial.devices.splitnn import SplitNn
from gridtrial.devices.sps import Sps
from gridtrial.devices.stages import Stage
from gridtrial.devices.traffic import Traffic
from gridtrial.devices.volt_watt import SetCurve, VoltWatt
from gridtrial.grid.feeder.events import CloudCover, LoadStep, SetBess, TapChange
from gridtrial.grid.feeder.profile_settings import Profile
from gridtrial.grid.feeder.settings import Bess, Coupling, Feeder, Pv
from gridtrial.grid.transmission.events import Fault, ShedLoad, TripGenerator, TripLine
from gridtrial.grid.transmission.settings import Transmission
from gridtrial.network.events import AddRule, Congestion, RemoveRule
from gridtrial.network.settings import Capture, Firewall, Link, Match, Network, Processor, Pulses, Rule
from gridtrial.scenarios.layout import Layout
from gridtrial.scenarios.openings import Live, Outside

__all__ = [
    "AddRule", "Aggregator", "Analytics", "Bess", "Campaign", "Capture", "CloudCover", "Condition",
    "Congestion", "Coupling", "Curve", "CustomAttack", "CustomController", "CustomDetector", "CutLink",
    "DelayPackets", "DropActivations", "DropPackets", "Fault", "Feeder", "Firewall", "Flood", "ForgeCommand",
    "Ids", "InjectActivations", "Inverter", "Layout", "Link", "Live", "LoadStep", "LocalControl", "Match",
    "Network", "Outside", "Pdc", "Pmus", "Probe", "Processor", "Profile", "Pulse", "Pulses", "Pv", "Ramp",
    "Relay", "RemoveRule", "ReplayActivations", "ReplayPackets", "Retry", "Rule", "Scale", "SetBess",
    "SetCurve", "ShedLoad", "Site", "SplitNn", "Sps", "Stage", "SynFlood", "TapChange", "Traffic",
    "Transmission", "TripGenerator", "TripLine", "VoltWatt",
]  # fmt: skip
