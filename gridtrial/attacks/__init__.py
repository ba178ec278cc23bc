"""Attacks, as scenario events. A new one is a file here and a name in `ATTACKS`."""

from gridtrial.attacks.adversarial import DropActivations, InjectActivations, ReplayActivations
from gridtrial.attacks.campaign import Campaign
from gridtrial.attacks.custom import CustomAttack
from gridtrial.attacks.cut import CutLink
from gridtrial.attacks.flood import Flood
from gridtrial.attacks.forge import ForgeCommand
from gridtrial.attacks.integrity import Pulse, Ramp, Scale
from gridtrial.attacks.on_path import DelayPackets, DropPackets, ReplayPackets
from gridtrial.attacks.syn_flood import SynFlood

ATTACKS = (
    Flood, SynFlood, CutLink, DelayPackets, DropPackets, ReplayPackets, ForgeCommand, CustomAttack,
    Pulse, Ramp, Scale, Campaign, DropActivations, InjectActivations, ReplayActivations,
)  # fmt: skip
