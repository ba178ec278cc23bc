"""What a SplitNN is to be compared with. Both baselines see the same features and the same split."""

from typing import Any

import numpy as np
from scipy.signal import lfilter
from sklearn.ensemble import HistGradientBoostingClassifier

from gridtrial.core.seeds import stream
from gridtrial.ml.scores import balanced_rows, scores
from gridtrial.ml.splitnn.evaluation import rows_to_score
from gridtrial.ml.splitnn.fitting import Fitting
from gridtrial.ml.splitnn.samples import Samples
from gridtrial.ml.splitnn.scaling import Array

TRAINING_ROWS = 40_000
# A filter that remembers about six rows.
FADING = np.array([0.15], np.float32), np.array([1, -0.85], np.float32)
THRESHOLDS = 50


def centralized(fitting: Fitting) -> dict[str, Any]:
    """Gradient-boosted trees with all the clients' features, and a fading mean of each, in one place."""

    def inputs(samples: Samples, rows: Array) -> Array:
        faded = [lfilter(*FADING, own, axis=0)[rows] for own in samples.values]
        return np.hstack([*(own[rows] for own in samples.values), *faded])

    training, test = fitting.features["training"], fitting.features["test"]
    rows = balanced_rows(training.classes, stream(fitting.seed, "baseline"), TRAINING_ROWS)
    trees = HistGradientBoostingClassifier(
        max_iter=60, learning_rate=0.2, max_bins=63, early_stopping=False, random_state=fitting.seed
    )
    trees.fit(inputs(training, rows), training.classes[rows])
    rows = rows_to_score(test, fitting.seed)
    return scores(test.classes[rows], trees.predict(inputs(test, rows)), len(fitting.classes))


def residual_rule(fitting: Fitting) -> dict[str, Any]:
    """Each client watches its most telling residual, and the largest over a threshold raises the alarm.

    Each client's alarm stands for the class that it most often went with in training.
    """
    training, test = fitting.features["training"], fitting.features["test"]
    rows = balanced_rows(training.classes, stream(fitting.seed, "baseline"), TRAINING_ROWS)
    truth, count = training.classes[rows], len(fitting.classes)

    def residuals(samples: Samples, at: Array) -> list[Array]:
        return [
            np.abs(scaler.residuals(own[at]))
            for scaler, own in zip(fitting.scalers, samples.values, strict=True)
        ]

    watched = [
        (own[truth > 0].mean(0) - own[truth == 0].mean(0)).argmax() for own in residuals(training, rows)
    ]

    def loudest(samples: Samples, at: Array) -> tuple[Array, Array]:
        sizes = np.array(
            [own[:, column] for own, column in zip(residuals(samples, at), watched, strict=True)]
        )
        return sizes.argmax(0), sizes.max(0)

    client, size = loudest(training, rows)
    meaning = np.array(
        [np.bincount(truth[client == each], minlength=count)[1:].argmax() + 1 for each in range(len(watched))]
    )
    thresholds = np.quantile(size, np.linspace(0, 1, THRESHOLDS))
    threshold = max(thresholds, key=lambda level: np.mean(meaning[client] * (size > level) == truth))
    rows = rows_to_score(test, fitting.seed)
    client, size = loudest(test, rows)
    return scores(test.classes[rows], meaning[client] * (size > threshold), count)
