"""Attacks, as scenario events. A new one is a file here and a name in `ATTACKS`."""

from gridtrial.attacks.adversarial import DropActivations, InjectActivations, ReplayActivations
from gridtrial.attacks.campaign import Campaign
from gridtrial.attacks.flood import Flood
from gridtrial.attacks.integrity import Pulse, Ramp, Scale

ATTACKS = (Flood, Pulse, Ramp, Scale, Campaign, DropActivations, InjectActivations, ReplayActivations)
