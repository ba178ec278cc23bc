"""How a client turns its own readings into features. It uses no label, and no later row."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

MAX_FITTED_ROWS = 20_000
CONCENTRATIONS = 20
SIGMAS_PER_MEDIAN = 1.4826  # For the absolute value of normal noise.
LINEAR_SIGMAS = 2  # Beyond this a feature grows as a logarithm, so that 3 sigmas show beside 3,000.
LEAST_SPREAD = 1e-6
CHANGE_AXES, LEAP_SIGMAS = 6, 3


class Scaler(NamedTuple):
    """The features are each column's level and residual, and the main ways in which the columns change.

    A residual is what the columns before it leave unexplained. The fit is robust, so it finds the
    relations that hold in most rows, such as that between a voltage and the set point that it calls for.
    Changes are taken along their principal axes, which averages the noise of readings that move together.
    """

    mean: Array
    deviation: Array
    change_axes: Array
    centre: Array
    whitening: Array

    @classmethod
    def fit(cls, values: Array, first: Array) -> "Scaler":
        """`first` marks the rows that follow no other."""
        known = np.ma.masked_invalid(values)
        mean, deviation = known.mean(0).filled(0), known.std(0).filled(0)
        deviation[deviation <= 1e-12 * np.abs(mean)] = 1
        rows = np.arange(len(values))[:: -(-len(values) // MAX_FITTED_ROWS)]
        levels = np.nan_to_num((values[rows] - mean) / deviation)
        changes = ((values[rows] - values[rows - 1]) / deviation)[~first[rows]]
        return cls(mean, deviation, _change_axes(np.nan_to_num(changes)), *_usual_half(levels))

    def features(self, values: Array, first: Array) -> Array:
        """The last feature is the share of readings that are missing."""
        levels = (values - self.mean) / self.deviation
        changes = (
            np.nan_to_num(np.diff(levels, axis=0, prepend=levels[:1])) @ self.change_axes / LINEAR_SIGMAS
        )
        changes[first] = 0
        residuals = (np.nan_to_num(levels) - self.centre) @ self.whitening / LINEAR_SIGMAS
        missing = np.isnan(levels).mean(1, keepdims=True)
        with np.errstate(over="ignore"):
            features = np.concatenate([levels, changes, residuals, missing], axis=1, dtype=np.float32)
        np.nan_to_num(features, copy=False)
        return np.arcsinh(features, out=features)

    def residuals(self, features: Array) -> Array:
        return features[:, -1 - len(self.mean) : -1]


def _spread(errors: Array) -> float:
    """A robust standard deviation. A reading that mostly stands still goes by the times that it moves."""
    moved = np.abs(errors[errors != 0])
    return max(SIGMAS_PER_MEDIAN * float(np.median(moved)), LEAST_SPREAD) if len(moved) else 1.0


def _change_axes(changes: Array) -> Array:
    """From the changes since the last row to their principal components, in sigmas of a column's noise."""
    spreads = np.array([_spread(column) for column in changes.T])
    sigmas = changes / spreads
    # A few great leaps would otherwise decide the axes.
    sigmas /= np.maximum(np.sqrt(np.square(sigmas).mean(1, keepdims=True)) / LEAP_SIGMAS, 1)
    return np.asarray(np.linalg.eigh(sigmas.T @ sigmas)[1][:, : -CHANGE_AXES - 1 : -1] / spreads[:, None])


def _usual_half(levels: Array) -> tuple[Array, Array]:
    """The centre of the half of the rows that lie closest together, and the matrix that whitens them.

    These are the concentration steps of the minimum covariance determinant. A regression with robust
    weights would not do: rows under attack have the most leverage.
    """
    ridge = LEAST_SPREAD * len(levels) ** 0.5 * np.eye(levels.shape[1])
    residuals = levels - np.median(levels, 0)
    for _ in range(CONCENTRATIONS):
        distances = np.square(residuals).sum(1)
        usual = levels[distances <= np.median(distances)]
        centre = usual.mean(0)
        whitening = np.linalg.inv(np.linalg.qr(np.vstack([usual - centre, ridge]), "r")) * len(usual) ** 0.5
        residuals = (levels - centre) @ whitening
    return centre, whitening
