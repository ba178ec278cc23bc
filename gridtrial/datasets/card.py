"""The data card: as values for dataset.json, and as Markdown."""

import json
import re
from pathlib import Path
from typing import Any

import yaml
from jinja2 import Environment, PackageLoader

from gridtrial.core.files import replacing
from gridtrial.datasets.glossary import describe
from gridtrial.datasets.plan import Plan
from gridtrial.results.run import Run


def facts(plan: Plan, files: dict[str, dict[str, str]]) -> dict[str, Any]:
    topologies: dict[str, dict[str, Any]] = {}
    for number, run in zip(plan.numbers, plan.runs, strict=True):
        topology = _topology(run)
        topologies.setdefault(json.dumps(topology), topology | {"runs": []})["runs"].append(number)
    splits = {}
    for split, names in files.items():
        own = [at for at, name in enumerate(plan.splits) if name == split]
        sizes = {**names, "runs": len(own), "rows": sum(plan.rows[at] for at in own)}
        splits[split] = sizes | {
            "seeds": sorted({plan.runs[at].manifest["seed"] for at in own}),
            "classes": plan.balance(split),
        }
    return {
        "runs": {
            "planned": len(plan.runs) + len(plan.missing),
            "exported": len(plan.runs),
            "missing": len(plan.missing),
            "failed": sum(each.failed for each in plan.missing),
        },
        "missing_runs": [each._asdict() for each in plan.missing],
        "split_by": plan.split_by,
        "splits": splits,
        "columns": {
            name: dict(zip(("unit", "meaning"), describe(name), strict=True), owner=plan.owners.get(name, ""))
            for name in plan.schema.names
        },
        "topologies": list(topologies.values()),
        "versions": list(
            {json.dumps(run.manifest["versions"]): run.manifest["versions"] for run in plan.runs}.values()
        ),
    }


def _topology(run: Run) -> dict[str, Any]:
    scenario = yaml.load((run.folder / "scenario.yaml").read_bytes(), yaml.CBaseLoader)
    network, hashes = scenario.get("network", {}), run.manifest["input_sha256"]
    grids = {
        "transmission case": scenario.get("transmission", {}).get("case"),
        "feeder circuit": scenario.get("feeder", {}).get("circuit"),
    }
    return {
        "grids": {
            kind: f"{Path(file).suffix} file with SHA-256 {hashes.get(file)}"
            for kind, file in grids.items()
            if file
        },
        "areas": scenario.get("feeder", {}).get("areas", {}),
        "hosts": network.get("hosts", []),
        "routers": network.get("routers", []),
        "links": {
            name: [*link["between"], float(link["bandwidth"]) / 1e6, 1e3 * float(link["delay"])]
            for name, link in network.get("links", {}).items()
        },
        "devices": {name: _placed(device) for name, device in scenario.get("devices", {}).items()},
    }


def _placed(device: dict[str, Any]) -> str:
    places = [
        " ".join(
            f"{word} {each[key]}"
            for word, key in (("on", "host"), ("at bus", "bus"), ("of", "area"))
            if key in each
        )
        for each in device.get("sites", {"": device}).values()
    ]
    return f"{device['type']} {', '.join(places)}"


def missing_words(card: dict[str, Any]) -> str | None:
    runs = card["runs"]
    if not runs["missing"]:
        return None
    share = f"{runs['missing']:,} of {runs['planned']:,} runs"
    if runs["failed"] == runs["missing"]:
        return f"{share} failed, and are missing from these data."
    return f"{share} are missing from these data, and {runs['failed']:,} of those failed."


def write_markdown(card: dict[str, Any], path: Path) -> None:
    pages = Environment(
        loader=PackageLoader(__package__), finalize=_plain, trim_blocks=True, lstrip_blocks=True
    )
    with replacing(path) as draft:
        draft.write_text(
            pages.get_template("card.md").render(card, missing=missing_words(card)), encoding="utf-8"
        )


def _plain(value: Any) -> str:
    """Users' text stays text, and on its line."""
    return re.sub(r"([\\`*\[\]<>|#&~]|\b_|_\b)", r"\\\1", " ".join(str(value).split()))
