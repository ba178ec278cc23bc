"""How well predicted classes match the true ones."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Classes = NDArray[np.int64]
LEAST_GAIN = 0.05


def scores(truth: Classes, predicted: Classes, count: int) -> dict[str, Any]:
    """With two classes, precision and F1 are those of the second. With more, they are the classes' mean."""
    confusion = np.bincount(truth * count + predicted, minlength=count * count).reshape(count, count)
    hits, true, said = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
    counted = [1] if count == 2 else np.flatnonzero(true + said)
    return {
        "accuracy": float(hits.sum() / len(truth)),
        "precision": float((hits / np.maximum(said, 1))[counted].mean()),
        "f1": float((2 * hits / np.maximum(true + said, 1))[counted].mean()),
        "confusion": confusion.tolist(),
    }


def at_chance(truth: Classes, predicted: Classes, stretches: Classes) -> bool:
    """Whether the balanced accuracy is within two standard errors of guessing, or within LEAST_GAIN of it.

    Neighbouring rows are right or wrong together, so the error is that between the `stretches` of rows.
    """
    _, classes, sizes = np.unique(truth, return_inverse=True, return_counts=True)
    right = predicted == truth
    recalls = np.bincount(classes, right) / sizes
    deviations = np.bincount(stretches, (right - recalls[classes]) / sizes[classes]) / len(sizes)
    return bool(recalls.mean() - 1 / len(sizes) < max(2 * float(np.linalg.norm(deviations)), LEAST_GAIN))


def balanced_rows(classes: Classes, random: np.random.Generator, most: int | None = None) -> Classes:
    """As many rows of each class as the rarest has, in order. A negative class is no class."""
    pools = [np.flatnonzero(classes == each) for each in np.unique(classes[classes >= 0])]
    size = min(*map(len, pools), (most or len(classes)) // len(pools))
    return np.sort(np.concatenate([random.choice(pool, size, replace=False) for pool in pools]))
