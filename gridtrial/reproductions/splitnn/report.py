"""The reproduction's tables and its page."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gridtrial.core.spreadsheets import write_csv
from gridtrial.ml.splitnn import charts
from gridtrial.ml.splitnn.adversary import PAPER_ATTACKS, UNSEEN_ATTACKS
from gridtrial.ml.splitnn.design import TASKS
from gridtrial.ml.splitnn.evaluation import METRICS
from gridtrial.reproductions.findings import Finding
from gridtrial.reproductions.folder import REPORT
from gridtrial.reproductions.splitnn import claims
from gridtrial.reproductions.splitnn.ablation import ABLATION
from gridtrial.reproductions.splitnn.experiment import POOLINGS, Experiment
from gridtrial.reproductions.splitnn.paper import CELL, table_iii
from gridtrial.results.report.figure import Figure
from gridtrial.results.report.render import render
from gridtrial.results.report.series import Trace

FIRST_FIGURE = 6
ROW = ["task", "pooling", "attack", "targets"]


def write_results(experiment: Experiment, about: dict[str, Any], out: Path) -> list[Finding]:
    # The models finish in any order.
    cases = pd.concat(experiment.cases).sort_values(["task", "pooling", "seed"], kind="stable")
    others = pd.DataFrame(experiment.others).sort_values(["model", "task", "seed"])
    compared = cases[cases.pooling != ABLATION]
    plain = compared[~compared.freshness]
    paper = table_iii()
    ours, unseen = (
        _means(plain[~plain.attack.isin(UNSEEN_ATTACKS)]),
        _means(plain[plain.attack.isin(UNSEEN_ATTACKS)]),
    )
    fresh = _means(compared[compared.freshness])
    ablation = _ablation(cases)
    first = ["task", "pooling", "seed"]
    tables = {
        "table3": ours,
        "freshness": fresh,
        "unseen": unseen,
        "ablation": ablation,
        "baselines": others,
        "cases": cases[[*first, *cases.columns.drop(first)]],
    }
    for name, table in tables.items():
        write_csv(table, out / f"{name}.csv")

    cells = claims.side_by_side(ours, fresh, paper)
    findings = list(claims.findings(cells, others, experiment.classes, min(experiment.attacks_tested)))
    findings.append(claims.source_of_gain(ablation))
    findings.append(claims.tolerance_of_noise(cells, others, about["high_noise"]))
    pairs = [(attack, metric) for attack in PAPER_ATTACKS for metric in charts.METRIC_NAMES]
    figures = {
        f"figure-{n}": _figure(cases, paper, *pair) for n, pair in enumerate(pairs, start=FIRST_FIGURE)
    }
    shown = plain[(plain.pooling == "resilient") & (plain.case <= 1) & ~plain.attack.isin(UNSEEN_ATTACKS)]
    render(
        out / REPORT,
        "splitnn.html",
        figures,
        title="SplitNN under attack: the paper and ours",
        about=about,
        findings=findings,
        names=charts.ATTACK_NAMES,
        cells=cells.to_dict("records"),
        full=ours.merge(paper, "left", ROW, suffixes=("", "_paper")).replace(np.nan, None).to_dict("records"),
        captions=[
            f"{charts.METRIC_NAMES[metric]}: {charts.ATTACK_NAMES[attack]}" for attack, metric in pairs
        ],
        first_figure=FIRST_FIGURE,
        unseen=_unseen(unseen, fresh),
        ablation=ablation[~ablation.attack.isin(UNSEEN_ATTACKS)].to_dict("records"),
        others=others.groupby(["model", "task"]).accuracy.mean().to_dict(),
        classes=experiment.classes,
        confusions={
            key: np.sum(each.tolist(), 0).tolist()
            for key, each in shown.groupby(["task", "attack"], sort=False).confusion
        },
    )
    return findings


def _means(cases: pd.DataFrame) -> pd.DataFrame:
    """Over the seeds, and over the cases with as many targets."""
    return cases.groupby(ROW, sort=False)[METRICS].mean().reset_index()


def _ablation(cases: pd.DataFrame) -> pd.DataFrame:
    """Accuracy under every attack, without the freshness defence."""
    accuracy = _means(cases[~cases.freshness]).pivot_table("accuracy", CELL, "pooling", sort=False)
    return accuracy[["avg", ABLATION, "resilient"]].reset_index()


def _unseen(unseen: pd.DataFrame, fresh: pd.DataFrame) -> list[dict[str, Any]]:
    defended = fresh[fresh.pooling == "resilient"].set_index(CELL).accuracy.rename("fresh_resilient")
    return list(
        unseen.pivot_table("accuracy", CELL, "pooling", sort=False)
        .join(defended)
        .reset_index()
        .to_dict("records")
    )


def _figure(cases: pd.DataFrame, paper: pd.DataFrame, attack: str, metric: str) -> Figure:
    panels = {}
    for task in TASKS:
        own = {pooling: cases[(cases.task == task) & (cases.pooling == pooling)] for pooling in POOLINGS}
        traces = [charts.bars(pooling, scores, attack, metric) for pooling, scores in own.items()]
        if attack != "dos":
            traces.append(charts.bars("with freshness", own["resilient"], attack, metric, freshness=True))
        theirs = paper[(paper.task == task) & paper.attack.isin(["none", attack])]
        panels[task] = traces + [
            _levels(pooling, each[metric].tolist()) for pooling, each in theirs.groupby("pooling")
        ]
    return charts.by_case(panels, metric)


def _levels(pooling: str, values: list[float]) -> Trace:
    """The paper's means, drawn across the cases that each is of."""
    return {
        "type": "scatter",
        "mode": "lines",
        "name": f"paper, {pooling}",
        "x": [-0.45, 0.45, None, 0.55, 3.45, None, 3.55, 6.45, None],
        "y": [each for value in values for each in (value, value, None)],
        "line": {"color": "#111", "width": 1.5, "dash": "solid" if pooling == "avg" else "dot"},
    }
