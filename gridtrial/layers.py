"""The scapy layers and the codecs behind them, for users' scripts."""

from gridtrial.protocols import c37118, dnp3
from gridtrial.protocols.scapy_layers import C37118, DNP3

__all__ = ["C37118", "DNP3", "c37118", "dnp3"]
