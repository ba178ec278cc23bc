"""Turns the SPS's command into one for a point that does not exist. custom_attack.yaml uses it."""

from gridtrial.layers import DNP3, dnp3
from gridtrial.plugins import Attack


class WrongPoint(Attack):
    point: int = 7

    def on_packet(self, packet, time_s):
        if DNP3 in packet and packet[DNP3].function == dnp3.Function.DIRECT_OPERATE:
            controls = dnp3.decode_controls(packet[DNP3].objects)
            packet[DNP3].objects = dnp3.encode_controls(
                [each._replace(point=self.point) for each in controls]
            )
        return packet
