"""Writes ANDES's trajectory for the tests' mixed case: tests/data/mixed/mixed.csv."""

from pathlib import Path

import andes_peer
import yaml

if __name__ == "__main__":
    folder = Path(__file__).parents[1] / "tests" / "data" / "mixed"
    scenario = yaml.safe_load((folder / "mixed.yaml").read_text())
    grid, events = scenario["transmission"], list(scenario["events"].values())
    files = folder / grid["case"], folder / grid["dynamics"]
    table, _ = andes_peer.simulate(
        *files, events, scenario["duration"], 1 / 600, grid["loads"], nominal_hz=50
    )
    table.to_csv(folder / "mixed.csv", index=False, float_format="%.7f")
