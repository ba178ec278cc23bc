"""Embeds each view of some rows, and scores it beside PCA and a random forest."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

from gridtrial.core.errors import InputError
from gridtrial.ml.tsne import quality
from gridtrial.ml.tsne.embedding import embed_points
from gridtrial.ml.tsne.features import Space, views_of
from gridtrial.ml.tsne.rows import Array, Rows

TSNE, FOREST = "t-SNE", "random forest"
SCORES = [
    "kl",
    "knn10_accuracy",
    "spearman",
    "trustworthiness",
    "silhouette",
    "held_out_accuracy",
    "held_out_balanced",
]
MAX_CLASSES = 100


@dataclass(repr=False)
class Embedding:
    points: pd.DataFrame
    """Each row's run, time and labels, and its `VIEW_x` and `VIEW_y`."""
    scores: pd.DataFrame
    """For each view: of t-SNE, PCA and a random forest."""
    features: pd.DataFrame
    """Each feature's share of its view's variance, and so of the distances, greatest first."""
    notes: list[str]
    rows: Rows

    def __repr__(self) -> str:
        return f"<Embedding of {len(self.points):,} rows: {', '.join(self.views)}>"

    @property
    def views(self) -> list[str]:
        return list(self.scores.view.unique())


def embed_views(rows: Rows, perplexity: float, seed: int, on_view: Callable[[int, int], None]) -> Embedding:
    views, notes = views_of(rows, Space.of(rows)), list(rows.notes)
    if not views:
        raise InputError("every column is constant, so there is nothing to embed")
    notes += [
        f"Every {view} column is constant, so that view is left out."
        for view in rows.views
        if view not in views
    ]
    if 3 * perplexity > len(rows.values) - 1:
        perplexity = (len(rows.values) - 1) // 3
        notes.append(f"With so few rows, the perplexity is {perplexity}.")
    classes = _classes(rows, notes)
    of_row, grouping = rows.groups()
    groups = grouping.families[of_row]
    known = classes >= 0
    judged = len(np.unique(classes[known])) > 1 and len(np.unique(groups[known])) > 1
    if judged:
        notes.append(f"Held-out scores leave out whole {grouping.unit}.")
        if len(set(grouping.families)) < len(grouping.families):
            notes.append("Runs that share a seed are left out together.")

    points, scores, shares = rows.about.copy(), [], []
    for number, (view, (features, names)) in enumerate(views.items()):
        on_view(number, len(views))
        places, kl = embed_points(features, perplexity, seed)
        points[[f"{view}_x", f"{view}_y"]] = places
        flat = PCA(min(2, features.shape[1]), random_state=0).fit_transform(features)
        for method, each in ((TSNE, places), ("PCA", flat)):
            found: dict[str, Any] = {"view": view, "method": method, "kl": kl if method == TSNE else np.nan}
            found |= quality.fidelity(features, each, seed)
            scores.append(
                found
                | (quality.separation(each[known], classes[known], groups[known], seed) if judged else {})
            )
        if judged:
            scores.append(
                {"view": view, "method": FOREST}
                | quality.forest(features[known], classes[known], groups[known], seed)
            )
        variances = features.var(0, dtype=float)
        shares.append(
            pd.DataFrame({"view": view, "feature": names, "share": variances / variances.sum()}).sort_values(
                "share", ascending=False, kind="stable"
            )
        )
    table = pd.DataFrame(scores).reindex(columns=["view", "method", *SCORES])
    return Embedding(points, table, pd.concat(shares, ignore_index=True), notes, rows)


def _classes(rows: Rows, notes: list[str]) -> Array:
    """Negative where a row has none."""
    if rows.label is None:
        notes.append("There are no labels to score: name their column with --label.")
        return np.full(len(rows.values), -1)
    classes, names = pd.factorize(rows.about[rows.label].replace("", None), sort=True)
    if len(names) > MAX_CLASSES:
        raise InputError(
            f"'{rows.label}' has {len(names):,} different values, and a label may have {MAX_CLASSES}"
        )
    if len(names) < 2:
        notes.append(f"{rows.label} has only one class here, so there is no accuracy to score.")
    return np.asarray(classes)
