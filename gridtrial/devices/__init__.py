"""What runs on hosts. A new device is a file here and a name in `DEVICES`."""

from gridtrial.devices.aggregator import Aggregator
from gridtrial.devices.analytics import Analytics
from gridtrial.devices.custom import CustomController, CustomDetector
from gridtrial.devices.ids import Ids
from gridtrial.devices.inverter import Inverter
from gridtrial.devices.pdc import Pdc
from gridtrial.devices.pmu import Pmus
from gridtrial.devices.probe import Probe
from gridtrial.devices.relay import Relay
from gridtrial.devices.splitnn import SplitNn
from gridtrial.devices.sps import Sps
from gridtrial.devices.traffic import Traffic
from gridtrial.devices.volt_watt import VoltWatt

DEVICES = (
    Pmus,
    Pdc,
    Sps,
    Relay,
    Probe,
    Traffic,
    Ids,
    Inverter,
    VoltWatt,
    Aggregator,
    SplitNn,
    Analytics,
    CustomController,
    CustomDetector,
)
