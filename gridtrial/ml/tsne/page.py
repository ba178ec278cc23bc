"""An embedding's files, and what a page needs to draw its maps."""

from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gridtrial.core.files import replacing
from gridtrial.core.spreadsheets import write_csv
from gridtrial.ml.folders import FEATURES, POINTS, SCORES
from gridtrial.ml.tsne.quality import some_rows
from gridtrial.ml.tsne.views import Embedding
from gridtrial.results.report.render import render
from gridtrial.results.report.series import CLASS_COLOURS, COLOURS

MAX_DRAWN, MAX_LEVELS, MAX_PATHS = 9000, 30, 50
SHOWN_VALUES, DOMINANT = 3, 5
STABILITY = {"true": "stable", "false": "unstable"}


def write_embedding(embedding: Embedding, out: Path, title: str) -> None:
    write_csv(embedding.scores, out / SCORES)
    write_csv(embedding.features, out / FEATURES)
    with replacing(out / POINTS) as draft:
        embedding.points.to_parquet(draft)
    render(out / "report.html", "embedding.html", {}, title=title, maps={"map": drawn(embedding)})


def drawn(embedding: Embedding) -> dict[str, Any]:
    """All text in it that plotly will show is escaped, since plotly reads HTML."""
    rows = embedding.rows
    at = some_rows(len(embedding.points), MAX_DRAWN, seed=0)
    points = embedding.points.iloc[at]
    labels = {
        name: _levels(points[name].replace(STABILITY if name == "label_stable" else {}))
        for name in [*rows.about.columns[2:], "run"]
    }
    strongest = (
        embedding.features[embedding.features.feature.isin(rows.columns)].groupby("view").head(SHOWN_VALUES)
    )
    shown = {name: rows.values[at, rows.columns.index(name)] for name in strongest.feature.unique()}
    return {
        "views": {
            view: [points[f"{view}_{axis}"].round(2).tolist() for axis in "xy"] for view in embedding.views
        },
        "timed": rows.timed,
        "times": (points.time_s - (points.time_s.min() if points.time_s.min() > 1e8 else 0))
        .round(3)
        .tolist(),
        "runs": pd.factorize(points.run)[0].tolist(),
        "run_names": [Path(name).name for name in points.run.unique()[:MAX_PATHS]],
        "labels": [
            {"name": name} | levels
            for name, levels in labels.items()
            if len(levels["levels"]) <= MAX_LEVELS and (len(levels["levels"]) > 1 or name == rows.label)
        ],
        "values": [
            [escape(name), [None if np.isnan(each) else float(f"{each:.5g}") for each in own]]
            for name, own in shown.items()
        ],
        "scores": embedding.scores.astype(object).where(embedding.scores.notna(), None).to_dict("records"),
        "dominant": {
            view: own[["feature", "share"]].head(DOMINANT).to_numpy().tolist()
            for view, own in embedding.features.groupby("view", sort=False)
        },
        "notes": embedding.notes
        + ([f"{MAX_DRAWN:,} of the points are drawn."] if len(embedding.points) > MAX_DRAWN else []),
    }


def _levels(values: pd.Series) -> dict[str, Any]:
    codes, names = pd.factorize(values, sort=True)
    colours = [CLASS_COLOURS.get(name, COLOURS[number % len(COLOURS)]) for number, name in enumerate(names)]
    if len(set(colours)) < min(len(names), len(COLOURS)):
        colours = [COLOURS[number % len(COLOURS)] for number in range(len(names))]
    levels = [escape(Path(name).name if values.name == "run" else name or "(none)") for name in names]
    return {"levels": levels, "colours": colours, "codes": codes.tolist()}
