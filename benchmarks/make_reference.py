"""Writes ANDES's trajectories for the tests, in tests/data/mixed and tests/data/andes-cases."""

from pathlib import Path

import andes
import andes_peer
import yaml

DATA = Path(__file__).parents[1] / "tests" / "data"
STEP_S = 1 / 600

if __name__ == "__main__":
    folder = DATA / "mixed"
    scenario = yaml.safe_load((folder / "mixed.yaml").read_text())
    grid, events = scenario["transmission"], list(scenario["events"].values())
    for dyr in folder.glob("*.dyr"):
        table, _ = andes_peer.simulate(
            folder / grid["case"], dyr, events, scenario["duration"], STEP_S, grid["loads"], nominal_hz=50
        )
        table.to_csv(dyr.with_suffix(".csv"), index=False, float_format="%.7f")

    folder = DATA / "andes-cases"
    for name, case in yaml.safe_load((folder / "cases.yaml").read_text()).items():
        files = (Path(andes.__file__).parent / "cases" / each for each in case["files"])
        table, _ = andes_peer.simulate(*files, case["events"], 6, STEP_S, grid["loads"])
        (table.iloc[::2] * 1e6).round().astype("int32").to_csv(folder / f"{name}.csv.xz", index=False)
