"""Attacks, as scenario events. A new one is a file here and a name in `ATTACKS`."""

from gridtrial.attacks.flood import Flood

ATTACKS = (Flood,)
