"""From readings to the space in which distances mean something."""

import warnings
from dataclasses import dataclass

import numpy as np

from gridtrial.ml.tsne import angles
from gridtrial.ml.tsne.rows import Array, Rows

DRIFT = "frequency, from the angles' drift"
DRIFT_UNIT_HZ = 0.25
LINEAR_SIGMAS = 3  # Beyond this a feature grows as a logarithm, or a blackout would flatten all else.
FEW_CHANGES = 30  # A column that changes less often, or has two values, is steps and not noise.
LEAST_WEIGHT = {True: 0.05, False: 0.2}  # By whether rows have an order, which makes noise surer to tell.
MAX_FITTED_ROWS = 20_000


@dataclass
class Space:
    """Its features are the columns, then the frequency, then a flag for each set of columns that go
    missing together.
    """

    fit: dict[str, Array]

    @classmethod
    def of(cls, rows: Rows) -> "Space":
        step = -(-len(rows.values) // MAX_FITTED_ROWS) | 1
        values, before, gaps_s = rows.values[::step], rows.before[::step], rows.gaps_s[::step]
        space = cls(fit := angles.find_angles(rows.columns, values))
        fit["offsets"] = angles.usual_offsets(angles.unit_phasors(values, fit), fit["steady"])
        levels, earlier = (
            space._levels(values, before, gaps_s),
            space._levels(before, before, gaps_s * np.nan),
        )
        missing = np.isnan(rows.values)
        patterns = {
            np.packbits(column).tobytes(): at
            for at, column in reversed(list(enumerate(missing.T)))
            if column.any()
        }
        fit["flagged"] = np.array(sorted(patterns.values()), np.int64)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # A column may have no value at all.
            fit["centre"] = np.nan_to_num(np.nanmedian(levels, 0))
            changes = np.where(levels == earlier, np.nan, np.abs(levels - earlier))
            noisy = (np.isfinite(changes).sum(0) >= FEW_CHANGES) & [
                len(np.unique(each)) > 3 for each in levels.T
            ]
            spread = np.nan_to_num(np.nanstd(levels, 0))
            constant = spread <= 1e-9 * np.abs(fit["centre"]) + 1e-12 * np.isin(
                np.arange(len(spread)), fit["angle_at"]
            )
            fit["unit"] = np.where(
                constant, 1, LINEAR_SIGMAS * np.where(noisy, np.nanmedian(changes, 0), spread)
            )
            fit["unit"][-1] = DRIFT_UNIT_HZ
            now, then = (np.arcsinh((each - fit["centre"]) / fit["unit"]) for each in (levels, earlier))
            noise = np.nanmean(np.where(now == then, np.nan, np.square(now - then)), 0) / 2
            variance = np.nan_to_num(now).var(0)
            signal = (
                np.where(noisy, 1 - noise / np.nanvar(now, 0), 1)
                if rows.timed
                else _explained(np.nan_to_num(now))
            )
        weights = np.sqrt(np.nan_to_num(signal).clip(LEAST_WEIGHT[rows.timed] ** 2, 1))
        fit["gain"] = np.where(constant, 0, weights / np.sqrt(np.where(constant, 1, variance)))
        # The drift was taken out of every angle, so it weighs as a quarter of them. Its noise stays small.
        fit["gain"][-1] = np.sqrt(len(fit["angle_at"])) / 2 / max(np.sqrt(variance[-1]), 0.25)
        return space

    def features(self, values: Array, before: Array, gaps_s: Array) -> Array:
        fit = self.fit
        scaled = np.nan_to_num(
            np.arcsinh((self._levels(values, before, gaps_s) - fit["centre"]) / fit["unit"])
        )
        return np.concatenate(
            [scaled * fit["gain"], 2 * np.isnan(values[:, fit["flagged"]])], axis=1, dtype=np.float32
        )

    def sources(self) -> Array:
        """The column that each feature comes from. That of the frequency is an angle."""
        columns = np.arange(len(self.fit["gain"]) - 1)
        return np.concatenate(
            [columns, self.fit["angle_at"][:1] if len(self.fit["angle_at"]) else [0], self.fit["flagged"]]
        )

    def names(self, columns: list[str]) -> list[str]:
        return [*columns, DRIFT, *(f"{columns[at]} is missing" for at in self.fit["flagged"])]

    def _levels(self, values: Array, before: Array, gaps_s: Array) -> Array:
        fit = self.fit
        phasors = angles.unit_phasors(values, fit)
        levels = np.column_stack(
            [values, angles.drift_hz(phasors, angles.unit_phasors(before, fit), gaps_s, fit["steady"])]
        )
        if len(fit["angle_at"]):
            levels[:, fit["angle_at"]] = angles.relative(phasors, fit)
        return levels


def _explained(values: Array) -> Array:
    """Without an order in time, a column is signal as far as another column shares it, or it falls
    into groups.
    """
    scores = np.nan_to_num((values - values.mean(0)) / values.std(0))
    shared = np.square(scores.T @ scores / len(scores) - np.eye(scores.shape[1]) * scores.any(0)).max(0)
    # Kurtosis less squared skew is 3 for normal noise, 1.8 for uniform noise, and 1 for two sharp groups.
    grouped = (1.8 - (scores**4).mean(0) + np.square((scores**3).mean(0))) / 0.8
    return np.asarray(np.maximum(shared, grouped))


def views_of(rows: Rows, space: Space) -> dict[str, tuple[Array, list[str]]]:
    """Each view's features and their names.

    In the fused view each kind weighs the same, if it has as much signal.
    """
    features, names = (
        space.features(rows.values, rows.before, rows.gaps_s),
        np.array(space.names(rows.columns)),
    )
    kinds = np.repeat(list(rows.views), [len(own) for own in rows.views.values()])[space.sources()]
    views = {}
    for kind in rows.views:
        own = (kinds == kind) & (np.ptp(features, axis=0) > 0)
        # What each would have if it were all signal, so that a kind that is only noise stays small.
        features[:, own] /= np.sqrt(np.maximum(features[:, own].var(0), 1).sum())
        if own.any():
            views[kind] = features[:, own], names[own].tolist()
    if len(views) > 1:
        views["fused"] = (
            np.hstack([own for own, _ in views.values()]),
            [name for _, own in views.values() for name in own],
        )
    return views
