"""The bases of users' own controllers, detectors and attacks, and the units that their settings may have."""

from gridtrial.attacks.custom import Attack
from gridtrial.core.units import Hertz, Kilowatts, Megawatts, PerUnit, Seconds, Share
from gridtrial.devices.custom import Controller, Detector, Host, Sample

__all__ = [
    "Attack", "Controller", "Detector", "Hertz", "Host", "Kilowatts", "Megawatts", "PerUnit", "Sample",
    "Seconds", "Share",
]  # fmt: skip
