"""The codecs, against the standards' examples, tshark and real captures."""

import shutil
import struct
import subprocess
from contextlib import suppress

import pytest
from conftest import SHORT
from hypothesis import given
from hypothesis import strategies as st

from gridtrial.network.simulator import Simulator
from gridtrial.protocols import c37118, dnp3, dnp3_link, modbus
from gridtrial.protocols.framing import FrameError

needs_tshark = pytest.mark.skipif(not shutil.which("tshark"), reason="tshark is not installed")

names = st.text("ABCxyz_09", max_size=16)
stations = st.builds(
    c37118.Station,
    names,
    st.integers(0, 65535),
    st.lists(st.builds(c37118.Phasor, names, st.booleans(), st.integers(0, 2**24 - 1)), max_size=4).map(
        tuple
    ),
    st.sampled_from([50, 60]),
    st.integers(0, 15),
    st.integers(0, 2),
    st.integers(0, 2),
)
byte, milliseconds = st.integers(0, 255), st.integers(0, 2**32 - 1)
controls = st.builds(dnp3.Control, st.integers(0, 65535), byte, byte, milliseconds, milliseconds, byte)
frames = st.builds(
    c37118.Frame,
    st.integers(0, 5),
    st.integers(0, 65535),
    st.integers(0, 2**32 - 1),
    st.integers(0, 2**24 - 1),
    st.binary(),
)


def tshark(path, *fields, options=()):
    command = [
        "tshark",
        "-r",
        path,
        *options,
        "-T",
        "fields",
        *(word for field in fields for word in ("-e", field)),
    ]
    return [line.split("\t") for line in subprocess.check_output(command, text=True).splitlines()]


def test_the_c37118_standards_example_data_frame_decodes():
    frame = c37118.decode(
        bytes.fromhex(
            "AA0100341E3644853600000041B10000392B0000E36ACE7CE36A31830444000009C4000042C80000447A0000461C40003C12D43F"
        )
    )
    station = c37118.Station("A", 7734, (c37118.Phasor("", False),) * 4, 60, c37118.FLOAT_ANALOGS, 3, 1)
    values = c37118.DataLayout(c37118.Configuration((station,), 30)).unpack(frame.body)
    assert frame[:4] == (c37118.Kind.DATA, 7734, 1_149_580_800, 16_817)
    assert values == (0, 14635, 0, -7318, -12676, -7318, 12675, 1092, 0, 2500, 0, 100, 1000, 10000, 0x3C12)


@given(frames)
def test_c37118_frames_round_trip(frame):
    assert c37118.decode(c37118.encode(*frame)) == frame


@given(frames, st.data())
def test_a_c37118_frame_with_a_flipped_bit_or_cut_short_is_refused(frame, data):
    encoded = bytearray(c37118.encode(*frame))
    at = data.draw(st.integers(0, len(encoded) - 1))
    with pytest.raises(FrameError):
        c37118.decode(bytes(encoded[:at]))
    encoded[at] ^= 1 << data.draw(st.integers(0, 7))
    with pytest.raises(FrameError):
        c37118.decode(bytes(encoded))


@given(st.lists(stations, max_size=3), st.integers(1, 120), st.data())
def test_c37118_configurations_round_trip_and_are_refused_if_cut_short(stations, rate, data):
    configuration = c37118.Configuration(tuple(stations), rate)
    body = configuration.to_body()
    assert c37118.Configuration.from_body(body) == configuration
    with pytest.raises(FrameError):
        c37118.Configuration.from_body(body[: data.draw(st.integers(0, len(body) - 1))])


@given(st.lists(st.binary(min_size=1, max_size=700), max_size=4), st.integers(1, 400))
def test_dnp3_fragments_survive_any_splitting_of_the_stream(fragments, size):
    writer, reader = dnp3_link.Writer(1, from_master=True), dnp3_link.Reader()
    stream = b"".join(writer.write(10, fragment) for fragment in fragments)
    got = [fragment for at in range(0, len(stream), size) for fragment in reader.feed(stream[at : at + size])]
    assert got == [(1, 10, fragment) for fragment in fragments]
    assert reader.bad_frames == 0


@given(st.binary(max_size=30), st.integers(2, 30), st.integers(0, 7))
def test_the_dnp3_reader_counts_a_bad_frame_and_finds_the_next(junk, at, bit):
    writer, reader = dnp3_link.Writer(1, from_master=True), dnp3_link.Reader()
    bad = bytearray(writer.write(10, bytes(20)))
    bad[at] ^= 1 << bit
    assert reader.feed(junk + bad + writer.write(10, b"good")) == [(1, 10, b"good")]
    assert reader.bad_frames >= 1


@given(
    st.lists(controls, max_size=5),
    st.binary(max_size=20),
)
def test_dnp3_controls_round_trip_and_junk_is_refused(controls, junk):
    message = dnp3.Message(7, dnp3.Function.RESPONSE, dnp3.encode_controls(controls), 0x8000)
    assert dnp3.decode(dnp3.encode(message)) == message
    assert dnp3.decode_controls(message.objects) == controls
    with suppress(FrameError):
        dnp3.decode_controls(dnp3.decode(junk).objects)


@pytest.fixture
def capture(monkeypatch, tmp_path):
    """Writes a pcap of what the devices have sent."""
    sent, send = [], Simulator.send

    def spy(self, channel, payload, *rest):
        sent.append((channel.address, getattr(payload, "data", payload)))
        send(self, channel, payload, *rest)

    def capture(keep, option):
        payloads = [data for address, data in sent if isinstance(data, bytes) and data and keep(address)]
        dump = "".join(f"000000 {data.hex(' ')}\n" for data in payloads)
        subprocess.run(
            ["text2pcap", "-q", *option, "-", tmp_path / "out.pcap"], input=dump, text=True, check=True
        )
        return tmp_path / "out.pcap"

    monkeypatch.setattr(Simulator, "send", spy)
    return capture


@needs_tshark
def test_tshark_reads_what_the_pmus_the_sps_and_the_relays_send(run, capture):
    dataset = run("sps-baseline", SHORT).dataset

    pmu = capture(lambda address: address.source == "pmu_5", ["-u", "49152,4713"])
    rows = tshark(pmu, "synphasor.frtype", "synphasor.checksum.status", "_ws.malformed")
    assert [(int(kind, 0), status, bad) for kind, status, bad in rows] == [(3, "1", "")] + [
        (0, "1", "")
    ] * 360
    text = subprocess.check_output(["tshark", "-r", pmu, "-V", "-Y", "frame.number==2"], text=True)
    assert (
        f"{dataset.phys_bus5_vb_mag_v[0]:.3f}V" in text and f"{dataset.phys_bus5_ic_ang_deg[0]:.3f}°" in text
    )

    relay = capture(lambda address: "relay_a" in address, ["-T", "49152,20000"])
    fields = "dnp3.al.func", "dnp3.al.obj", "dnp3.ctl.trip", "dnp3.al.ctrlstatus", "_ws.expert"
    assert tshark(relay, *fields) == [["5", "0x0c01", "2", "0", ""], ["129", "0x0c01", "2", "0", ""]]


@needs_tshark
def test_a_real_pmus_stream_decodes(shared):
    payloads = tshark(
        shared / "captures" / "C37.118_1PMU_UDP.pcap", "udp.payload", options=["-Y", "synphasor"]
    )
    decoded = [c37118.decode(bytes.fromhex(payload)) for (payload,) in payloads]
    configuration = next(
        c37118.Configuration.from_body(f.body) for f in decoded if f.kind == c37118.Kind.CONFIGURATION_2
    )
    layout = c37118.DataLayout(configuration)
    assert configuration.stations[0].nominal_hz == 50
    assert len([layout.unpack(frame.body) for frame in decoded if frame.kind == c37118.Kind.DATA]) == 356


@needs_tshark
def test_a_real_select_and_operate_decode(shared):
    payloads = tshark(shared / "captures" / "dnp3_select_operate.pcap", "tcp.payload", options=["-Y", "dnp3"])
    fragments = dnp3_link.Reader().feed(bytes.fromhex("".join(payload for (payload,) in payloads)))
    messages = [dnp3.decode(fragment.data) for fragment in fragments]
    assert [message.function for message in messages] == [3, 0x81, 4, 0x81]
    assert all(len(dnp3.decode_controls(message.objects)) == 1 for message in messages)


@needs_tshark
def test_tshark_reads_what_the_controller_and_the_inverters_send(run, capture):
    row = run("voltwatt-baseline", {"duration": 20}).dataset.iloc[1]
    fields = (
        "modbus.func_code",
        "modbus.reference_num",
        "modbus.word_cnt",
        "_ws.expert",
        "modbus.regval_uint16",
    )
    requests = capture(lambda address: address.destination == "site_675", ["-T", "49152,502"])
    poll, write = tshark(requests, *fields)[:2]
    reply, echo = tshark(capture(lambda address: address.source == "site_675", ["-T", "502,49152"]), *fields)[
        :2
    ]
    assert [poll[:4], write[:4], echo[:4]] == [
        ["4", "0", "6", ""],
        ["16", "0", "2", ""],
        ["16", "0", "2", ""],
    ]
    words = [int(word) for message in (reply, write) for word in message[-1].split(",")[:2]]
    recorded = row.cyber_inverter_675_voltage_pu, row.cyber_inverter_675_set_point_kw
    assert struct.unpack(">ff", struct.pack(">4H", *words)) == pytest.approx(recorded)


@given(
    st.lists(
        st.builds(
            modbus.Message,
            st.integers(0, 65535),
            st.integers(0, 255),
            st.integers(0, 255),
            st.binary(max_size=252),
        )
    ),
    st.integers(1, 300),
)
def test_modbus_messages_survive_any_splitting_of_the_stream(messages, size):
    stream, reader = b"".join(modbus.encode(*message) for message in messages), modbus.Reader()
    assert [
        message for at in range(0, len(stream), size) for message in reader.feed(stream[at : at + size])
    ] == messages


def test_the_modbus_reader_counts_junk_and_finds_the_next_message():
    reader = modbus.Reader()
    assert reader.feed(b"\xff" * 9 + modbus.encode(0x1234, 1, 4, b"body")) == [(0x1234, 1, 4, b"body")]
    assert reader.bad_frames == 1
