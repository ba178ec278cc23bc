"""A quick share of the random scenarios. `make soak` runs 200."""

import os

import pytest
from random_scenarios import verify


@pytest.mark.parametrize("seed", range(int(os.environ.get("SCENARIOS", 8))))
def test_a_random_scenario_ends_keeps_its_packets_and_repeats(tmp_path, record_property, seed):
    record_property("outcome", verify(seed, tmp_path))
