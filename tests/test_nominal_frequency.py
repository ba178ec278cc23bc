"""Grids of 50 and 60 Hz, and the settings that must suit them."""

import pytest
from conftest import CASES, DATA, grid, problems
from test_case_files import MATPOWER, RAW

import gridtrial

FIFTY_HZ = {"case": DATA / "mixed" / "mixed.raw", "dynamics": DATA / "mixed" / "mixed.dyr"}


@pytest.fixture
def matpower(tmp_path):
    (tmp_path / "nine.m").write_text(MATPOWER)
    return {"case": tmp_path / "nine.m", "dynamics": CASES / "wscc9.dyr"}


def test_a_matpower_case_at_50_hz_swings_as_a_raw_file_that_states_it(run, matpower, tmp_path):
    (tmp_path / "fifty.raw").write_text(RAW.replace("60.00", "50.00"))
    trip = {"trip": {"at": 0.2, "do": "trip_line", "buses": [5, 7]}}
    keyed = run(grid(trip, 1, **matpower, nominal_frequency="50 Hz")).transmission
    stated = run(grid(trip, 1, case=tmp_path / "fifty.raw", dynamics="wscc9")).transmission
    assert keyed.f_coi_hz[0] == 50
    assert (keyed - stated).abs().max().max() < 1e-6


def test_the_key_may_agree_with_a_file_but_not_contradict_it():
    gridtrial.check(grid(nominal_frequency=60))
    assert "transmission.nominal_frequency: the case file states 60 Hz" in problems(
        grid(nominal_frequency=50)
    )
    assert "use 50 or 60" in problems(grid(nominal_frequency=55))


def test_a_threshold_for_50_hz_on_a_matpower_case_names_the_key(matpower):
    assert "set 'transmission.nominal_frequency'" in problems(grid(**matpower, band=[49.5, 50.5]))


@pytest.mark.parametrize(
    ("key", "wrong", "right"),
    [
        ("transmission.band", [49.5, 60.5], [49.5, 50.5]),
        ("transmission.protection.under", 57, 47.5),
        ("transmission.protection.over", 61.8, 51.5),
        ("events.below.when.frequency_below", 59.5, 49.5),
        ("events.above.when.frequency_above", 60.5, 50.5),
        ("events.above.when.frequency_above", 49.9, 50.1),
        ("devices.relay_20.stages", [{"below": 59.3, "fraction": 0.1}], [{"below": 49, "fraction": 0.1}]),
        ("devices.pmus.noise.frequency", 50, 0.01),
    ],
)
def test_a_setting_that_makes_no_sense_at_50_hz_is_refused(key, wrong, right):
    shed = {"do": "shed_load", "bus": 20, "fraction": 0.1}
    events = {
        "below": shed | {"when": {"frequency_below": 49}},
        "above": shed | {"when": {"frequency_above": 51}},
    }
    scenario = grid(events, **FIFTY_HZ) | {"layout": {"relays": [20]}}
    gridtrial.check(scenario, set={key: right})
    refusal = problems(scenario, {key: wrong})
    assert key in refusal
    assert "50 Hz" in refusal


@pytest.mark.parametrize("hertz", [49.8, 0.5, 60])
def test_a_condition_that_could_never_or_would_always_hold_at_60_hz_is_refused(hertz):
    trip = {"trip": {"when": {"frequency_below": hertz}, "do": "trip_generator", "bus": 1}}
    assert "give a frequency between 50 and 60 Hz" in problems(grid(trip))


def test_a_band_or_protection_may_be_put_far_out_of_reach():
    gridtrial.check(grid(band=[50, 70], protection={"under": 0, "over": 100}))
    assert "protection.under" in problems(grid(protection={"under": 47.5}))
    assert "protection.under" in problems(grid(protection={"under": 0.95}))


def test_a_deadband_is_a_deviation_and_not_a_frequency():
    bess = next(iter(gridtrial.check("coupled").feeder.bess))
    assert "is a deviation" in problems("coupled", {f"feeder.bess.{bess}.frequency_support.deadband": 59.964})


@pytest.mark.parametrize("band", [[1.1, 0.9], [90, 110], [0.9, 110], [0.9, 0.95]])
def test_a_voltage_band_must_lie_around_one_per_unit(band):
    assert "is no voltage band" in problems(grid(voltage_band=band))
