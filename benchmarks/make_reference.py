"""Writes ANDES's trajectories for the tests, in tests/data/mixed and tests/data/andes-cases."""

from pathlib import Path
from tempfile import TemporaryDirectory

import andes
import andes_peer
import yaml

from gridtrial.grid.transmission.readers.dyr import read_dyr

DATA = Path(__file__).parents[1] / "tests" / "data"
STEP_S = 1 / 600
ESDC2A_VRMAX = 8  # Its place in a dyr record. VRMIN and KE follow it.


def on_stored_voltages(raw, folder):
    """ANDES ignores reactive limits. With these set points, it starts on the file's solution all the same."""
    lines = [line.split(",") for line in raw.read_text().splitlines()]
    ends = [
        number for number, fields in enumerate(lines) if fields[0].split("/")[0].strip() == "0" and number > 2
    ]
    stored = {int(fields[0]): fields[7] for fields in lines[3 : ends[0]]}
    for fields in lines[ends[2] + 1 : ends[3]]:
        fields[6] = stored[int(fields[0])]
    (folder / raw.name).write_text("".join(",".join(fields) + "\n" for fields in lines))
    return folder / raw.name


def with_zeros_worked_out(raw, dyr, folder):
    """ANDES takes a KE of 0 as it is. This applies PSS/E's rules to ANDES's own starting point."""
    system = andes.load(str(raw), addfile=str(dyr), no_output=True, default_config=True)
    system.PFlow.run()
    system.TDS.init()
    exciters = system.ESDC2A
    records = read_dyr(dyr, dyr.read_text())
    for index, record in enumerate(each for each in records if each.text("model") == "ESDC2A"):
        if exciters.KE.v[index] == exciters.VRMAX.v[index] == 0:
            limit = exciters.SE2.v[index] * exciters.E2.v[index]
            gain = (limit / 10 - exciters.Se0.v[index]) / exciters.vf0.v[index]
            record.fields[ESDC2A_VRMAX : ESDC2A_VRMAX + 3] = map(str, (limit, -limit, gain))
    text = "".join(
        f"{bus} '{model}' {' '.join(rest)} /\n" for bus, model, *rest in (r.fields for r in records)
    )
    (folder / dyr.name).write_text(text)
    return folder / dyr.name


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
        raw, dyr = (Path(andes.__file__).parent / "cases" / each for each in case["files"])
        with TemporaryDirectory() as scratch:
            if name.startswith("ieee14"):
                raw = on_stored_voltages(raw, Path(scratch))
            if name.startswith("wecc"):
                dyr = with_zeros_worked_out(raw, dyr, Path(scratch))
            table, _ = andes_peer.simulate(raw, dyr, case["events"], 6, STEP_S, grid["loads"])
        (table.iloc[::2] * 1e6).round().astype("int32").to_csv(folder / f"{name}.csv.xz", index=False)
