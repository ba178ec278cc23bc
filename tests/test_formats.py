"""What a later release has stored gets a clear error.

The samples of format 1 are opened beside their features' tests.
"""

import json
import shutil

import pytest
from conftest import DATA

import gridtrial
from gridtrial.ml.tsne.state_map import StateMap


@pytest.mark.parametrize(
    ("kind", "manifest", "read"),
    [
        ("study", "study.json", gridtrial.open_study),
        ("dataset", "dataset.json", gridtrial.embed),
        ("import", "import.json", gridtrial.embed),
        ("model", "model.json", gridtrial.open_model),
        ("map", "model.json", StateMap.open),
    ],
)
def test_a_newer_format_is_refused(tmp_path, kind, manifest, read):
    path = shutil.copytree(DATA / f"{kind}-format-1", tmp_path / kind) / manifest
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(gridtrial.InputError, match="has format 99"):
        read(path.parent)
