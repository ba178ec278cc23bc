"""How faithful a map is to its features, and how well it parts the classes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import euclidean_distances, silhouette_score
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

from gridtrial.core.seeds import stream, stream_key
from gridtrial.ml.tsne.rows import Array

NEIGHBOURS, FOLDS, TREES = 10, 5, 30
# Each of these would otherwise take time by the square of the rows.
JUDGED_ROWS, PAIRED_ROWS, FOREST_ROWS = 2000, 1000, 10_000
CELLS_AT_ONCE = 5_000_000


def some_rows(count: int, most: int, seed: int) -> Array:
    return np.sort(stream(seed, "judged rows").permutation(count)[:most])


def fidelity(features: Array, points: Array, seed: int) -> dict[str, float]:
    few = some_rows(len(points), PAIRED_ROWS, seed)
    distances = pdist(features[few]), pdist(points[few])
    spearman = spearmanr(*distances).statistic if all(map(np.ptp, distances)) else np.nan
    return {
        "spearman": float(spearman),
        "trustworthiness": trustworthiness(features, points, some_rows(len(points), JUDGED_ROWS, seed)),
    }


def trustworthiness(features: Array, points: Array, judged: Array) -> float:
    """Venna and Kaski's, for the judged rows' neighbours among all rows.

    Rows at one distance share a rank.
    """
    count, k = len(points), min(NEIGHBOURS, (len(points) - 1) // 2)
    nearest, excess = _nearest(points, k)[judged], 0
    exact = features.astype(float)
    for block in np.array_split(np.arange(len(judged)), -(-len(judged) * count // CELLS_AT_ONCE)):
        distances = euclidean_distances(exact[judged[block]], exact, squared=True)
        distances[np.arange(len(block)), judged[block]] = np.inf
        for neighbour in np.take_along_axis(distances, nearest[block], 1).T:
            excess += np.maximum(
                np.count_nonzero(distances < neighbour[:, None] - 1e-12, axis=1) + 1 - k, 0
            ).sum()
    return float(1 - 2 * excess / (len(judged) * k * (2 * count - 3 * k - 1)))


def separation(points: Array, classes: Array, groups: Array, seed: int) -> dict[str, float]:
    """The paper's accuracy leaves out one row at a time, and so lets its neighbours in time vote."""
    votes = classes[_nearest(points, NEIGHBOURS)]
    said = np.argmax([(votes == each).sum(1) for each in range(classes.max() + 1)], axis=0)
    few = some_rows(len(points), 2 * JUDGED_ROWS, seed)
    silhouette = (
        silhouette_score(points[few], classes[few]) if 1 < len(set(classes[few])) < len(few) else np.nan
    )
    apart = held_out(KNeighborsClassifier(NEIGHBOURS), points, classes, groups)
    return {"knn10_accuracy": float(np.mean(said == classes)), "silhouette": float(silhouette)} | apart


def forest(features: Array, classes: Array, groups: Array, seed: int) -> dict[str, float]:
    few = some_rows(len(classes), FOREST_ROWS, seed)
    jobs = -1 if len(few) > JUDGED_ROWS else 1  # On few rows, starting threads takes longer than the trees.
    model = RandomForestClassifier(TREES, n_jobs=jobs, random_state=stream_key(seed, "forest") % 2**32)
    return held_out(model, features[few], classes[few], groups[few])


def held_out(model: Any, inputs: Array, classes: Array, groups: Array) -> dict[str, float]:
    said = np.empty_like(classes)
    for test in _folds(groups):
        if hasattr(model, "n_neighbors"):
            model.n_neighbors = min(NEIGHBOURS, (~test).sum())
        said[test] = model.fit(inputs[~test], classes[~test]).predict(inputs[test])
    recalls = [np.mean(said[classes == each] == each) for each in np.unique(classes)]
    return {
        "held_out_accuracy": float(np.mean(said == classes)),
        "held_out_balanced": float(np.mean(recalls)),
    }


def _folds(groups: Array) -> Iterator[Array]:
    folds = np.unique(groups, return_inverse=True)[1] % FOLDS
    return (folds == fold for fold in range(folds.max() + 1))


def _nearest(points: Array, count: int) -> Array:
    found = (
        NearestNeighbors()
        .fit(points)
        .kneighbors(n_neighbors=min(count, len(points) - 1), return_distance=False)
    )
    return np.asarray(found)
