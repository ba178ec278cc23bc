"""TCP's handshake, ordering and timers, against RFC 6298."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridtrial.core.clock import Clock, ns
from gridtrial.network.host import Host
from gridtrial.network.settings import Network, Rule
from gridtrial.network.simulator import Simulator


class Pair:
    def __init__(self, seed=1, tcp=None, **link):
        links = {"ab": {"between": ["a", "b"], "bandwidth": "100 Gbit/s", "delay": "10 ms"} | link}
        self.clock, self.timeline, self.received = Clock(), [], []
        self.network = Simulator(
            Network(hosts=["a", "b"], links=links, tcp=tcp), self.clock, self.timeline, seed
        )
        self.client = Host("a", self.network)
        Host("b", self.network).listen(80, self.accept)

    def accept(self, connection):
        connection.on_data = lambda data: self.received.append((self.clock.now_ns / 1e9, data))

    def run(self, until_s):
        self.clock.run(ns(until_s), self.network.deliver_one)

    def block(self):
        self.network.rules.insert("b", Rule(action="deny", name="block"), 0)

    def retransmissions_s(self):
        return [entry.time_ns / 1e9 for entry in self.timeline if entry.kind == "retransmitted"]


def test_data_waits_for_the_handshake():
    pair = Pair()
    pair.client.connect("b", 80).send(b"hello")
    pair.run(1)
    assert pair.received == [(pytest.approx(0.030, abs=1e-6), b"hello")]


def test_an_unanswered_syn_backs_off_from_one_second_and_gives_up():
    pair = Pair(tcp={"retries": 4})
    pair.block()
    connection = pair.client.connect("b", 80, "a SYN")
    pair.run(100)
    assert pair.retransmissions_s() == [1, 3, 7, 15]
    assert connection.closed and not connection.established


@pytest.mark.parametrize(("delay", "first_s"), [("10 ms", 0.2), ("100 ms", 0.6)])
def test_the_timeout_is_three_first_round_trips_or_the_minimum_and_doubles_to_its_cap(delay, first_s):
    pair = Pair(tcp={"max_rto": 5 * first_s}, delay=delay)
    connection = pair.client.connect("b", 80)
    pair.run(1)
    pair.block()
    connection.send(b"x", "data")
    pair.run(1 + 18 * first_s)
    assert pair.retransmissions_s() == pytest.approx([1 + first_s * n for n in (1, 3, 7, 12, 17)], abs=1e-5)


def test_a_retransmission_gets_through_once_the_way_is_clear():
    pair = Pair()
    connection = pair.client.connect("b", 80)
    pair.run(1)
    pair.block()
    connection.send(b"x")
    pair.run(1.5)
    pair.network.rules.remove("b", "block")
    pair.run(9)
    assert pair.received == [(pytest.approx(1.61, abs=1e-6), b"x")]


def test_a_closed_port_resets_the_connection():
    pair = Pair()
    connection = pair.client.connect("b", 81)
    pair.run(0.021)
    assert connection.closed


@given(st.integers(0, 1000), st.lists(st.tuples(st.integers(0, 255), st.integers(1, 5000)), max_size=12))
def test_a_lossy_link_delivers_every_byte_once_and_in_order(seed, writes):
    pair = Pair(seed, {"retries": 100}, loss=0.25, jitter="30 ms", queue=3)
    connection = pair.client.connect("b", 80)
    for value, size in writes:
        connection.send(bytes([value]) * size)
    pair.run(50_000)
    assert b"".join(data for _, data in pair.received) == b"".join(
        bytes([value]) * size for value, size in writes
    )
