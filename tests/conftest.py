import os
import sys
from itertools import count
from pathlib import Path

import pytest
from hypothesis import settings

import gridtrial

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"
CASES = ROOT / "gridtrial" / "configs" / "cases"
COMMAND = [sys.executable, "-m", "gridtrial"]
SPS = ("sps-baseline", "sps-dos", "sps-firewall")
# The bundled story with its quiet stretches cut out.
SHORT = {"duration": 12, "events.trip.at": 3}
SHORT_FLOOD = SHORT | {"events.flood.at": 1, "events.flood.lasts": 7}


def pytest_configure(config):
    os.environ["GRIDTRIAL_CACHE"] = str(config.cache.mkdir("gridtrial"))


@pytest.fixture
def run(tmp_path):
    """Runs a scenario in a folder of its own."""
    numbers = count()
    return lambda scenario, set=(), **options: gridtrial.run(
        scenario, set=set, out=tmp_path / f"run{next(numbers)}", **options
    )


@pytest.fixture(scope="session")
def bundled(tmp_path_factory):
    """The bundled SPS scenarios, run as they are."""
    folder = tmp_path_factory.mktemp("bundled")
    return {name: gridtrial.run(name, out=folder / name) for name in SPS}


@pytest.fixture
def shared():
    """Other people's files, which we may read but not keep."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the folder of third-party sample files is not here")
    return folder


def grid(events=None, duration=10, **transmission):
    """A scenario of a grid alone."""
    return {"duration": duration, "transmission": {"case": "wscc9"} | transmission, "events": events or {}}


def feeder(events=None, duration=600, **settings):
    """A scenario of a feeder alone."""
    return {"duration": duration, "feeder": {"circuit": "ieee13"} | settings, "events": events or {}}


def times(result, kind):
    return result.events.time_s[result.events.kind == kind].tolist()


def problems(scenario, set=()):
    with pytest.raises(gridtrial.InputError) as caught:
        gridtrial.check(scenario, set=set)
    return str(caught.value)
