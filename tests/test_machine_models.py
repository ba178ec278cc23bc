"""Machines and their controls on users' cases, against ANDES and against theory."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from conftest import CASES, DATA, grid, times

from gridtrial.grid.transmission.loading import load_case

DISTURBANCES = yaml.safe_load((DATA / "andes-cases" / "cases.yaml").read_text())
IMPEDANCE = {"p": {"impedance": 1}, "q": {"impedance": 1}}
TRIP = {"trip": {"at": 0.5, "do": "trip_line", "buses": [5, 7]}}


@pytest.mark.parametrize("name", DISTURBANCES)
def test_the_cases_that_andes_ships_agree_with_it(run, name):
    folder = Path(find_spec("andes").origin).parent / "cases"
    case, dynamics = (folder / each for each in DISTURBANCES[name]["files"])
    events = {f"event{number}": event for number, event in enumerate(DISTURBANCES[name]["events"])}
    scenario = grid(events, 6, case=case, dynamics=dynamics, loads=IMPEDANCE, protection=False)
    ours, expected = (
        run(scenario).transmission.iloc[::2],
        pd.read_csv(DATA / "andes-cases" / f"{name}.csv.xz") / 1e6,
    )
    for pattern, tolerance in (("speed_", 0.005 / 60), ("v_bus", 0.002)):
        columns = expected.filter(like=pattern).columns
        errors = np.abs(ours[columns].to_numpy() - expected[columns].to_numpy())
        assert np.nanmax(errors) < tolerance and np.isnan(errors).any(axis=0).sum() <= 1  # One may trip.


def with_machines(path, record):
    path.write_text("".join(f"{bus} {record} /\n" for bus in (1, 2, 3)))
    return path


def test_gensal_is_genrou_with_one_circuit_on_its_q_axis(run, tmp_path):
    salient = with_machines(tmp_path / "salient.dyr", "'GENSAL' 1 6 0.04 0.08 4 1 1.1 0.7 0.3 0.22 0.12 0 0")
    round_rotor = with_machines(
        tmp_path / "round.dyr", "'GENROU' 1 6 0.04 1 0.08 4 1 1.1 0.7 0.3 0.7 0.22 0.12 0 0"
    )
    ours, expected = (run(grid(TRIP, 4, dynamics=each)).transmission for each in (salient, round_rotor))
    np.testing.assert_allclose(ours, expected, atol=1e-5)


@pytest.mark.parametrize(("voltage", "share"), [(1.0, 0.1), (1.2, 0.4)])
@pytest.mark.parametrize(
    "record", ["'GENSAL' 1 6 0.04 0.08 4 1 1.1 0.7 0.3", "'GENROU' 1 6 0.04 1 0.08 4 1 1.8 1.7 0.3 0.5"]
)
def test_on_open_circuit_the_field_follows_the_saturation_curve(tmp_path, record, voltage, share):
    (tmp_path / "one.raw").write_text(
        f"0,100,33,0,1,60\n\n\n1,'',20,3\n2,'',20,1\n0\n0\n0\n1,'1',0,0,0,0,{voltage}\n0\n1,2,'1',0,0.4\n0\nQ\n"
    )
    (tmp_path / "one.dyr").write_text(f"1 {record} 0.22 0.12 0.1 0.4 /")
    units = load_case(str(tmp_path / "one.raw"), str(tmp_path / "one.dyr")).tables["units"]
    assert units["field_voltage"] == pytest.approx(voltage * (1 + share))


def test_typical_machines_fill_only_the_gaps_and_the_report_says_so(run, tmp_path):
    lines = (CASES / "wscc9.dyr").read_text().splitlines(keepends=True)
    (tmp_path / "two.dyr").write_text("".join(line for line in lines if line.split()[0] != "3"))
    result = run(grid(TRIP, 2, dynamics=tmp_path / "two.dyr", typical_machines=True))
    assert result.summary["typical_machines"] == 1
    assert "typical" in (result.folder / "report.html").read_text().split("<script")[0].lower()


def test_on_the_39_bus_system_the_firewall_decides_whether_the_sps_holds_the_frequency(run):
    short = {"duration": 25}
    saved, lost = run("sps-ieee39", short), run("sps-ieee39", short | {"events.firewall": None})
    # The loads at buses 4, 8 and 20 are 500, 522 and 680 MW.
    assert saved.outcome == "stable" and saved.summary["shed_mw"] == pytest.approx(0.45 * 1702)
    assert lost.outcome != "stable" and not times(lost, "load_shed")
