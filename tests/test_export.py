"""Exported data sets: their files, their splits, their card and their audit."""

import csv
import gzip
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from conftest import DATA

import gridtrial
from gridtrial.ml.tables import read_tables

CUT = {"at": 1, "lasts": 1, "do": "cut_link", "link": "wan_b"}
SPLITS = ("train", "validation", "test")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    settings = {"description": "<b>x</b> | [y](z)", "scenario": "sps-baseline", "seeds": 4, "keep": "dataset"}
    settings |= {
        "set": {"duration": 3, "events.trip.at": 2.5},
        "variants": {"007": {}, "1-2": {"events.cut": CUT}},
    }
    return gridtrial.study(
        settings | {"grid": {"description": ["=HYPERLINK(1)"]}},
        out=tmp_path_factory.mktemp("study"),
        workers=1,
    )


def test_parquet_has_every_row_once_and_runs_that_share_a_seed_stay_together(study, tmp_path):
    card = gridtrial.export(study, out=tmp_path)
    frames, runs = (
        {name: pd.read_parquet(tmp_path / f"{name}.parquet") for name in SPLITS},
        pd.read_csv(tmp_path / "runs.csv"),
    )
    assert (runs.groupby("seed").split.nunique() == 1).all() and card["audit"]["duplicate_rows"] == {
        "validation": 0,
        "test": 0,
    }
    assert sum(map(len, frames.values())) == 8 * 90
    for number, split in zip(runs.run, runs.split, strict=True):
        own, frame = study.run(number).dataset, frames[split]
        assert frame[frame.run == number][own.columns].reset_index(drop=True).astype(own.dtypes).equals(own)
    assert card["splits"]["test"]["classes"]["label_attack"] == {"false": 150, "true": 30}
    assert card["columns"]["phys_bus5_ia_mag_a"] | {"meaning": ""} == {
        "unit": "A",
        "owner": "control_centre",
        "meaning": "",
    }
    assert all(column["meaning"] for column in card["columns"].values())
    text = (tmp_path / "README.md").read_text()
    assert "| wan_b | core | substation_b | 1.544 | 5 |" in text and "helics 3." in text and "<b>" not in text


def test_a_csv_keeps_every_digit_and_users_names_stay_text(study, tmp_path):
    gridtrial.export(study, out=tmp_path / "csv", format="csv")
    gridtrial.export(study, out=tmp_path / "parquet")
    table = pd.read_csv(tmp_path / "csv" / "test.csv", float_precision="round_trip").filter(like="phys_")
    np.testing.assert_array_equal(
        table, pd.read_parquet(tmp_path / "parquet" / "test.parquet").filter(like="phys_")
    )
    rows = list(csv.DictReader((tmp_path / "csv" / "runs.csv").read_text().splitlines()))
    assert {row["variant"] for row in rows} == {"'007", "'1-2"} and rows[0]["description"] == "'=HYPERLINK(1)"


def test_ipal_marks_just_the_rows_that_attacks_json_covers(study, tmp_path):
    gridtrial.export(study, out=tmp_path, format="ipal")
    attacks = json.loads((tmp_path / "attacks.json").read_text())
    assert len(attacks) == 4 and all(
        each["end"] - each["start"] == pytest.approx(29 / 30, abs=1e-5) for each in attacks
    )
    for split in SPLITS:
        lines = [
            json.loads(line, parse_constant=pytest.fail)
            for line in gzip.decompress((tmp_path / f"{split}.state.gz").read_bytes()).splitlines()
        ]
        assert (np.diff([line["timestamp"] for line in lines]) > 0).all()
        for line in lines:
            during = [each["id"] for each in attacks if each["start"] <= line["timestamp"] <= each["end"]]
            assert [line["malicious"]] == (during or [False]) and len(line["state"]) == 105


def test_the_audit_flags_shared_rows_and_columns_that_give_the_label_away(run, tmp_path):
    for number in range(4):
        run("sps-baseline", {"duration": 3, "events.cut": CUT, "devices.sps.delay": number})
    audit = gridtrial.export(tmp_path, out=tmp_path / "out")["audit"]
    assert audit["duplicate_rows"] == {"validation": 90, "test": 90}
    telling = audit["labels"]["label_attack"]["giving_away"]
    assert {"time_s", "phys_bus6_va_mag_v"} <= set(telling)
    assert audit["labels"]["label_attack"]["baselines"]["the commonest class"]["balanced_accuracy"] == 0.5


def test_one_run_is_not_split_and_its_audit_holds_out_stretches_of_time(bundled, tmp_path):
    card = gridtrial.export(bundled["sps-baseline"], out=tmp_path, labels="label_attack")
    assert list(card["splits"]) == ["data"] and "is not audited" in card["audit"]["flags"][0]
    with pytest.raises(gridtrial.InputError, match="already holds a data set"):
        gridtrial.export(bundled["sps-dos"], out=tmp_path)
    found = gridtrial.export(bundled["sps-dos"], out=tmp_path, format="csv", overwrite=True)["audit"][
        "labels"
    ]
    assert "time_s" in found["label_attack"]["giving_away"] and not (tmp_path / "data.parquet").exists()


def test_a_data_set_of_format_1_opens(tmp_path):
    (table,) = read_tables(shutil.copytree(DATA / "dataset-format-1", tmp_path / "stored"))
    assert len(table) == 6 and table.numbers("run").tolist() == [0, 0, 0, 1, 1, 1]
