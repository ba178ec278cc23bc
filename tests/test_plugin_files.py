"""A plugin's own modules and files go wherever its runs go, and nothing else does."""

import shutil
import sys
from pathlib import Path
from textwrap import dedent, indent

import pytest

import gridtrial
from gridtrial.devices.custom import CustomDetector

HEADER = """
import importlib, os, pickle, sys
from pathlib import Path
from gridtrial.plugins import Detector
HERE = Path(__file__).parent

def text_of(name):
    return (HERE / name).read_text()

class Own(Detector):
    site: str = "south"

    def judge(self, sample):
"""
BESIDE = {
    "helper.py": "from pkg.inner import word\nclass Model:\n    word = word",
    "pkg/__init__.py": "",
    "pkg/inner.py": "from . import words\nword = words.WORD",
    "pkg/words.py": "from pathlib import Path\nWORD = Path(__file__).with_suffix('.txt').read_text()",
    "pkg/words.txt": "found",
    "pkg/unused.py": "",
    "lib/extra.py": "word = 'found'",
    "north.txt": "found",
    "south.txt": "private",
    "models/00.txt": "fo",
    "models/01.txt": "und",
    "model.pickle": "chelper\nModel\n.",
    "log.txt": "private",
    ".env": "private",
}
PACKAGE = ["pkg/__init__.py", "pkg/inner.py", "pkg/words.py", "pkg/words.txt"]
MODELS = ["models/00.txt", "models/01.txt"]


def write_plugin(folder, body, changed=()):
    code = {"own.py": HEADER + indent(dedent(body), " " * 8)}
    for name, text in (BESIDE | code | dict(changed)).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return {
        "type": "custom_detector",
        "host": "control_centre",
        "code": str(folder / "own.py"),
        "name": "Own",
        "settings": {"site": "north"},
    }


def said(result, name):
    return set(result.dataset[f"ml_{name}_class"]) - {"none"}


def names_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("body", "needed"),
    [
        ("import helper; return helper.word", ["helper.py", *PACKAGE]),
        ("return importlib.import_module('pkg.inner').word", PACKAGE),
        ("sys.path.insert(0, str(HERE / 'lib')); import extra; return extra.word", ["lib/extra.py"]),
        (
            "import helper; return pickle.loads((HERE / 'model.pickle').read_bytes()).word",
            ["helper.py", "model.pickle", *PACKAGE],
        ),
        ("return Path('north.txt').read_text()", ["north.txt"]),
        ("return text_of(f'{self.site}.txt')", ["north.txt"]),
        (
            "with open(os.path.join(os.path.dirname(__file__), 'north.txt')) as f: return f.read()",
            ["north.txt"],
        ),
        (
            "with open(os.path.dirname(__file__) + '/' + self.site + '.txt') as f: return f.read()",
            ["north.txt"],
        ),
        ("return ''.join((HERE / 'models' / f'{n:02}.txt').read_text() for n in range(2))", MODELS),
        ("return ''.join(path.read_text() for path in sorted(HERE.glob('models/*.txt')))", MODELS),
        ("with open(HERE / 'log.txt', 'a') as log: print('south.txt', file=log); return 'found'", []),
        ("unused = HERE / '.env'; return 'found'", []),
    ],
)
def test_a_plugin_works_from_a_copy_of_just_what_it_uses(tmp_path, monkeypatch, body, needed):
    monkeypatch.setattr(sys, "path", list(sys.path))
    device = write_plugin(tmp_path / "first", body)
    assert CustomDetector(**device).make().judge({}) == "found"
    files = CustomDetector(**device).own_files()
    assert sorted(files) == sorted(["own.py", *needed])
    shutil.rmtree(tmp_path / "first")
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    before = Path.cwd()
    assert CustomDetector(**device | {"code": tmp_path / "own.py"}).make().judge({}) == "found"
    assert Path.cwd() == before
    assert not {"helper", "pkg", "pkg.inner", "extra"} & set(sys.modules)


def test_a_name_that_is_worked_out_is_noticed_while_loading_and_must_be_listed_after_that(tmp_path):
    read = "text_of('txt.htron'[::-1].lower())"
    early = write_plugin(tmp_path, "return self.word\n")
    with (tmp_path / "own.py").open("a") as code:
        code.write(f"Own.word = {read}")
    assert list(CustomDetector(**early).own_files()) == ["own.py", "north.txt"]

    late = write_plugin(tmp_path, f"return {read}")
    with pytest.raises(gridtrial.GridtrialError, match=r"own.py reads north.txt.*'files: \[north.txt\]'"):
        CustomDetector(**late).make().judge({})
    listed = CustomDetector(**late, files="n*.txt")
    assert listed.make().judge({}) == "found"
    assert list(listed.own_files()) == ["own.py", "north.txt"]
    with pytest.raises(gridtrial.InputError, match="files: nothing matches 'west"):
        CustomDetector(**late, files="west.txt").make()


def test_a_mistake_in_a_helper_is_given_its_own_line(tmp_path):
    device = write_plugin(tmp_path, "pass\n", {"helper.py": "\n1 / 0"})
    with (tmp_path / "own.py").open("a") as code:
        code.write("import helper")
    with pytest.raises(gridtrial.InputError, match=r"helper.py:2: ZeroDivisionError"):
        CustomDetector(**device).make()


def test_two_plugins_keep_their_helpers_apart_also_in_processes_and_from_the_folder(run, tmp_path):
    body = "import helper; return helper.word"
    changes = {"duration": 0.5}
    for name in ("one", "two"):
        changes[f"devices.{name}"] = write_plugin(tmp_path / "code" / name, body, {"pkg/words.txt": name})
    first = run("sps-baseline", changes, allow_code=True, report=False)
    shutil.rmtree(tmp_path / "code")
    again = run(first.folder, allow_code=True, processes=True, report=False)
    assert (said(first, "one"), said(first, "two")) == ({"one"}, {"two"})
    assert again.dataset.equals(first.dataset)
    for result in (first, again):
        assert names_in(result.folder / "inputs" / "one-code") == ["helper.py", "own.py", *PACKAGE]


def test_a_callback_can_import_a_helper_too(run, tmp_path):
    code = """
        from gridtrial.plugins import Controller
        class Own(Controller):
            def start(self, host):
                def later():
                    import helper
                    host.note(helper.word)
                host.after(0.05, later)
    """
    device = write_plugin(tmp_path / "code", "", {"own.py": dedent(code)})
    device |= {"type": "custom_controller", "settings": {}}
    events = run("sps-baseline", {"duration": 0.1, "devices.own": device}, allow_code=True).events
    assert events.detail[events.kind == "note"].tolist() == ["found"]


def test_a_study_that_varies_a_file_gives_each_run_its_own_and_replays_without_the_originals(tmp_path):
    device = write_plugin(tmp_path / "code", "return text_of(f'{self.site}.txt')", {"south.txt": "other"})
    settings = {
        "scenario": "sps-baseline",
        "set": {"duration": 0.5, "devices.own": device},
        "grid": {"devices.own.settings.site": ["north", "south"]},
        "keep": "dataset",
    }
    study = gridtrial.study(settings, out=tmp_path / "study", workers=1, allow_code=True)
    shutil.rmtree(tmp_path / "code")
    assert [said(study.run(number), "own") for number in (0, 1)] == [{"found"}, {"other"}]
    again = gridtrial.replay(study, 1, out=tmp_path / "again", allow_code=True)
    assert said(again, "own") == {"other"}
    assert names_in(again.folder / "inputs" / "own-code") == ["own.py", "south.txt"]
