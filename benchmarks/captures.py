"""Writing and importing captures, beside plain scapy loops."""

import struct
from binascii import crc_hqx
from pathlib import Path

from measure import median, run_command, timed
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether
from scapy.utils import PcapNgWriter, PcapReader

import gridtrial
from gridtrial.devices.pmu import PHASORS
from gridtrial.network import address
from gridtrial.network.settings import Capture
from gridtrial.protocols import c37118, pcapng
from gridtrial.protocols.internet import Framer
from gridtrial.results.capture import CaptureWriter

PMUS, RATE, PACKETS, PEER_PACKETS = 8, 30, 200_000, 10_000
START_S = 1_700_000_000
CONFIGURATION = c37118.Configuration((c37118.Station("bus", 1, PHASORS, 60),), RATE)
BODY = c37118.DataLayout(CONFIGURATION).pack([0, *range(12), 60, 0])


def frames(count):
    """Each with its time in ns and its PMU's number."""
    for pmu in range(PMUS):
        yield 0, pmu, c37118.encode(c37118.Kind.CONFIGURATION_2, pmu, START_S, 0, CONFIGURATION.to_body())
    for number in range(count - PMUS):
        tick, pmu = divmod(number, PMUS)
        second, fraction = divmod(tick * 10**6 // RATE, 10**6)
        yield tick * 10**9 // RATE, pmu, c37118.encode(0, pmu, START_S + second, fraction, BODY)


def write_ours(sent):
    hosts = [f"pmu_{number}" for number in range(PMUS)]
    writer = CaptureWriter(Path(), Capture(), [*hosts, "pdc"])
    addresses = [address.Address(host, "pdc", address.UDP, 50000, c37118.UDP_PORT) for host in hosts]
    for number, (time_ns, pmu, frame) in enumerate(sent):
        writer.end(writer.see(time_ns, "pdc", addresses[pmu], hosts[pmu], frame, None, 1), "delivered", "pdc")
        if number % 20_000 == 0:
            writer.flush(time_ns)
    writer.close()


def write_theirs(sent):
    with PcapNgWriter("theirs.pcapng") as writer:
        for time_ns, pmu, frame in sent:
            ends = IP(src=f"10.0.0.{pmu + 1}", dst="10.0.0.9") / UDP(sport=50000, dport=c37118.UDP_PORT)
            packet = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02") / ends / frame
            packet.time = START_S + time_ns / 1e9
            writer.write(packet)


def read_theirs():
    """It knows the layout beforehand, and writes no table."""
    unpack = struct.Struct(">4xHIIH14f2x").unpack
    with PcapReader("theirs.pcapng") as reader:
        payloads = (bytes(packet[UDP].payload) for packet in reader if UDP in packet)
        rows = [unpack(data) for data in payloads if data[1] < 16 and not crc_hqx(data, 0xFFFF)]
    assert len(rows) == PEER_PACKETS - PMUS


def read_ours():
    assert (
        gridtrial.import_capture("traffic.pcapng", out="in", overwrite=True)["data_frames"] == PACKETS - PMUS
    )


def rows():
    sent = list(frames(PACKETS))
    for name, ours, theirs in (
        ("Writing a capture", lambda: write_ours(sent), lambda: write_theirs(sent[:PEER_PACKETS])),
        ("Importing it", read_ours, read_theirs),
    ):
        our_rate = PACKETS / median(lambda work=ours: timed(work), 3)
        peer_rate = PEER_PACKETS / median(lambda work=theirs: timed(work), 3)
        yield (
            name,
            f"{our_rate:,.0f} packets/s",
            f"scapy {peer_rate:,.0f} packets/s",
            our_rate / peer_rate,
            20,
        )

    framers = [Framer(f"10.0.0.{pmu + 1}", "10.0.0.9", address.UDP, (50000, 4713)) for pmu in range(PMUS)]
    with Path("large.pcapng").open("wb") as file:
        file.write(pcapng.file_head(["tap"], {}))
        for time_ns, pmu, frame in frames(10**9 // 148):  # Each takes 148 bytes of the file.
            file.write(pcapng.packet_block(0, START_S * 10**9 + time_ns, framers[pmu].datagram(frame)))
    wall_s, peak_mb = run_command("import", "large.pcapng", "--out", "in", "--overwrite")
    Path("large.pcapng").unlink()
    yield "Memory, import of 1 GB", f"{peak_mb:.0f} MB, {wall_s:.0f} s", "limit 500 MB", 500 / peak_mb, 1
