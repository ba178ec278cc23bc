"""Haque, Davis, Blakely, Hossain-McKenzie, Fragkos and Goes: t-SNE of the WSCC 9-bus system under DoS."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path

import pandas as pd
from sklearn.cluster import HDBSCAN

from gridtrial.core.progress import OnProgress
from gridtrial.core.spreadsheets import write_csv
from gridtrial.ml.tables import read_tables
from gridtrial.ml.tsne.embedding import PERPLEXITY, embed_points
from gridtrial.ml.tsne.features import Space, views_of
from gridtrial.ml.tsne.page import drawn
from gridtrial.ml.tsne.rows import CYBER, FUSED, MAX_ROWS, OWN_COLUMNS, PHYSICAL, Choice, read_rows
from gridtrial.ml.tsne.views import TSNE, Embedding, embed_views
from gridtrial.orchestrator import execute
from gridtrial.reproductions.findings import Finding, Reproduction
from gridtrial.reproductions.folder import REPORT, claim
from gridtrial.results.report.figure import side_by_side
from gridtrial.results.report.render import render
from gridtrial.results.report.series import COLOURS, Panel
from gridtrial.results.run import Run
from gridtrial.scenarios.loading import load

CASES = {"dos": "sps-dos", "mitigated": "sps-firewall", "reserve": "sps-reserve"}
PERPLEXITIES, QUICK_PERPLEXITIES = range(5, 51, 5), (5, 15, 30, 50)
QUICK_ROWS, SEED = 1500, 1
LEAST_CLUSTER = 0.05  # Of the rows.


def reproduce(out: Path, quick: bool, overwrite: bool, on_progress: OnProgress) -> Reproduction:
    claim(out, overwrite)
    perplexities = QUICK_PERPLEXITIES if quick else PERPLEXITIES
    numbers, total = count(), 3 * len(CASES) + len(perplexities)

    def begin(*_: int) -> None:
        on_progress(next(numbers), total, "embeddings")

    embeddings = {}
    for case, scenario in CASES.items():
        run = execute(load(scenario), out / "runs" / case, overwrite=True)
        rows = read_rows(read_tables(run), _papers_features(run), QUICK_ROWS if quick else MAX_ROWS, SEED)
        embeddings[case] = embed_views(rows, PERPLEXITY, SEED, begin)
    fused, divergences = views_of(embeddings["dos"].rows, Space.of(embeddings["dos"].rows))[FUSED][0], []
    for perplexity in perplexities:
        begin()
        divergences.append(embed_points(fused, perplexity, SEED)[1])

    table = pd.concat({case: each.scores for case, each in embeddings.items()}, names=["case"]).reset_index(0)
    scores = table[table.method == TSNE].drop(columns="method")
    scores["clusters"] = [
        _clusters(embeddings[case], view) for case, view in zip(scores.case, scores.view, strict=True)
    ]
    write_csv(scores, out / "scores.csv")
    write_csv(table[table.method != TSNE].drop(columns="kl"), out / "baselines.csv")
    write_csv(pd.DataFrame({"perplexity": perplexities, "kl": divergences}), out / "perplexity.csv")
    findings = list(_findings(scores.set_index(["case", "view"])))
    line = {
        "type": "scatter",
        "name": "KL",
        "x": list(perplexities),
        "y": divergences,
        "line": {"color": COLOURS[0]},
    }
    figure = side_by_side([Panel("", [line | {"showlegend": False}], {})], "Perplexity", "KL divergence")
    maps = {case: drawn(each) for case, each in embeddings.items()}
    render(
        out / REPORT,
        "tsne.html",
        {"figure-2": figure},
        title="t-SNE of cyber and physical data",
        findings=findings,
        maps=maps,
        quick=quick,
    )
    return Reproduction(out, findings)


def _papers_features(run: Run) -> Choice:
    """The paper has each PMU's phasors, and not its frequency."""
    columns = run.columns("dataset")
    return Choice(
        cyber=[name for name in columns if name.startswith(OWN_COLUMNS[CYBER])],
        physical=[name for name in columns if name.endswith(("_mag_v", "_mag_a", "_ang_deg"))],
    )


def _clusters(embedding: Embedding, view: str) -> int:
    points = embedding.points[[f"{view}_x", f"{view}_y"]].to_numpy()
    finder = HDBSCAN(int(LEAST_CLUSTER * len(points)), min_samples=10, allow_single_cluster=True, copy=True)
    return int(finder.fit_predict(points).max() + 1)


def _findings(scores: pd.DataFrame) -> Iterator[Finding]:
    def compared(case: str, key: str) -> str:
        return ", ".join(f"{view} {scores.loc[(case, view), key]:.4f}" for view in (CYBER, PHYSICAL, FUSED))

    def fused_wins(case: str) -> bool:
        own = scores.loc[case, ["knn10_accuracy", "held_out_balanced"]]
        return bool((own.loc[FUSED] > own.loc[[CYBER, PHYSICAL]].max()).all())

    for case, words in (("dos", "in the unmitigated run"), ("reserve", "when the grid stays energised")):
        yield Finding(
            fused_wins(case),
            f"Fused features part stable from unstable better than either kind alone, {words}. "
            f"10-NN accuracy, the paper's way: {compared(case, 'knn10_accuracy')}. "
            f"Balanced, with blocks of time held out: {compared(case, 'held_out_balanced')}.",
        )
    physical, fused = (int(scores.clusters["mitigated", view]) for view in (PHYSICAL, FUSED))
    yield Finding(
        max(physical, fused) <= 1,
        "The mitigated run shows no distinct clusters. "
        f"HDBSCAN finds {physical} in its physical map and {fused} in its "
        f"fused map, each with at least {100 * LEAST_CLUSTER:g} % of the rows.",
    )
