"""Detectors' scores, worked out by hand."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridtrial.results.detection import Scorecard
from gridtrial.results.headlines import headlines

PLUGIN = """
from gridtrial.plugins import Detector
class Clockwork(Detector):
    spells: list
    def judge(self, sample):
        up = any(start <= sample["time_s"] < end for start, end in self.spells)
        return f"attack_{round(sample['time_s']) % 2}" if up else None
"""
DROP = {"lasts": 1, "do": "drop_packets", "via": "substation_a", "share": 0.5}
GRACE_S = 0.1 + 1 / 30 + 1


@pytest.fixture
def watched(run, tmp_path):
    """Runs 12 s with a detector whose alarm is up in these spells, 0.1 s after each sample."""
    (tmp_path / "clockwork.py").write_text(PLUGIN)
    device = {"type": "custom_detector", "host": "control_centre", "code": tmp_path / "clockwork.py"}

    def watch(spells, **events):
        changes = {"duration": 12, "events.trip": None}
        changes["devices.d"] = device | {"name": "Clockwork", "settings": {"spells": spells}}
        changes |= {f"events.{name}": event for name, event in events.items()}
        return run("sps-baseline", changes, allow_code=True)

    return watch


def test_an_alarm_that_stays_up_detects_one_attack_and_fills_the_benign_time(watched):
    result = watched([[2.5, 99]], a=DROP | {"at": 2}, b=DROP | {"at": 6}, c=DROP | {"at": 9})
    score = result.summary["detection"]["d"]
    benign_s = 12 - 3 * (1 + GRACE_S)
    assert (score["attacks"], score["attacks_detected"], score["alarms"]) == (3, 1, 1)
    assert score["benign_time_in_alarm"] == pytest.approx((benign_s - 2) / benign_s, abs=0.01)
    assert headlines(result)["Benign time in alarm"].startswith("64.")


def test_a_forged_command_is_an_attack(watched):
    forge = {"at": 2.4, "do": "forge_command", "source": "attacker", "relays": "relay_a"}
    score = watched([[2.5, 3]], x=forge).summary["detection"]["d"]
    assert (score["attacks"], score["attacks_detected"], score["false_alarms"]) == (1, 1, 0)
    assert score["detection_delay_s"] == pytest.approx(0.2)
    assert score["benign_time_in_alarm"] == 0


@pytest.mark.parametrize(
    "event",
    [
        {"do": "cut_link", "link": "wan_c", "hostile": False},
        {"do": "flood", "source": "attacker", "targets": "relay_a", "rate": 0},
        {"do": "drop_packets", "via": "core", "protocol": "tcp"},  # No such packet passes.
    ],
)
def test_what_the_labels_call_no_attack_is_not_scored_as_one(watched, event):
    result = watched([[2.5, 3.1]], x=event | {"at": 2, "lasts": 2})
    score = result.summary["detection"]["d"]
    assert not result.dataset.label_attack.any()
    assert (score["attacks"], score["false_alarms"]) == (0, 1)
    assert score["benign_time_in_alarm"] == pytest.approx(0.6 / 12)


def test_an_ids_detects_a_second_flood_from_a_source_that_it_has_blocked(run):
    flood = {
        "lasts": 0.5,
        "do": "flood",
        "source": "attacker",
        "targets": "relay_a",
        "rate": "5000 packets/s",
    }
    changes = {"duration": 3, "events.trip": None, "devices.ids": {"type": "ids", "host": "core"}}
    changes |= {"events.a": flood | {"at": 0.5}, "events.b": flood | {"at": 2}}
    score = run("sps-baseline", changes).summary["detection"]["ids"]
    assert (score["attacks"], score["attacks_detected"], score["benign_time_in_alarm"]) == (2, 2, 0)


@given(
    st.lists(st.booleans(), min_size=40, max_size=40),
    st.lists(st.tuples(st.integers(0, 39), st.integers(0, 9)), max_size=4),
    st.integers(0, 3),
)
def test_scores_equal_a_count_of_the_instants(up, spells, grace):
    card = Scorecard(grace)
    for instant, each in enumerate(up):
        card.hear(instant, each)
    attacks = sorted((start, start + length) for start, length in spells)
    score = card.summary(attacks, 40)
    rises = [at for at in range(40) if up[at] and (at == 0 or not up[at - 1])]
    benign = [at for at in range(40) if not any(start <= at < end + grace for start, end in attacks)]
    noticed = [[at for at in rises if start <= at <= end + grace] for start, end in attacks]
    assert score["attacks_detected"] == sum(map(bool, noticed))
    assert score["false_alarms"] == len(set(rises).difference(*noticed))
    assert score["benign_time_in_alarm"] == (sum(up[at] for at in benign) / len(benign) if benign else None)
