"""C37.118 and DNP3 as scapy layers. Their bytes are read and written by our own codecs.

Importing this binds them to their usual ports. Each layer is one frame, and any more follow as its payload.
"""

from typing import Any

from scapy.fields import ByteEnumField, ByteField, IntField, ShortField, StrField
from scapy.layers.inet import TCP, UDP
from scapy.packet import Packet, bind_bottom_up, bind_layers

from gridtrial.protocols import c37118, dnp3, dnp3_link
from gridtrial.protocols.framing import FrameError


class C37118(Packet):
    """`c37118.DataLayout` packs and unpacks a data frame's `body`."""

    name = "C37.118"
    fields_desc = [
        ByteEnumField("kind", 0, {kind.value: kind.name for kind in c37118.Kind}),
        ShortField("idcode", 1),
        IntField("second", 0),
        IntField("fraction", 0),
        StrField("body", b""),
    ]

    def do_dissect(self, s: bytes) -> bytes:
        size = int.from_bytes(s[2:4])
        self.fields.update(c37118.decode(s[:size])._asdict())
        self.raw_packet_cache, self.raw_packet_cache_fields = s[:size], dict[str, Any]()
        return s[size:]

    def self_build(self) -> bytes:
        return self.raw_packet_cache or c37118.encode(
            self.kind, self.idcode, self.second, self.fraction, self.body
        )

    def guess_payload_class(self, payload: bytes) -> Any:
        return C37118


class DNP3(Packet):
    """One application fragment, in its link frames. `dnp3.decode_controls` reads a command's `objects`."""

    name = "DNP3"
    fields_desc = [
        ShortField("source", 1),
        ShortField("destination", 10),
        ByteField("transport_sequence", 0),
        ByteField("sequence", 0),
        ByteEnumField("function", 1, {function.value: function.name for function in dnp3.Function}),
        ShortField("indications", 0),
        StrField("objects", b""),
    ]

    def do_dissect(self, s: bytes) -> bytes:
        reader, end, fragments = dnp3_link.Reader(), 0, list[dnp3_link.Fragment]()
        while end < len(s) and not fragments:
            start, end = end, end + dnp3_link.frame_size(s[end : end + 3])
            fragments = reader.feed(s[start:end])
        if not fragments or reader.bad_frames:
            raise FrameError("it is not a whole DNP3 fragment")
        source, destination, data = fragments[0]
        self.fields.update(
            dnp3.decode(data)._asdict(),
            source=source,
            destination=destination,
            transport_sequence=dnp3_link.first_sequence(s),
        )
        self.raw_packet_cache, self.raw_packet_cache_fields = s[:end], dict[str, Any]()
        return s[end:]

    def self_build(self) -> bytes:
        writer = dnp3_link.Writer(
            self.source, self.function < dnp3.Function.RESPONSE, self.transport_sequence
        )
        message = dnp3.Message(self.sequence, self.function, self.objects, self.indications)
        return self.raw_packet_cache or writer.write(self.destination, dnp3.encode(message))

    def guess_payload_class(self, payload: bytes) -> Any:
        return DNP3


for _transport, _layer, _port in (
    (TCP, C37118, c37118.TCP_PORT),
    (UDP, C37118, c37118.UDP_PORT),
    (TCP, DNP3, dnp3.PORT),
    (UDP, DNP3, dnp3.PORT),
):
    bind_bottom_up(_transport, _layer, sport=_port)
    bind_layers(_transport, _layer, dport=_port)
