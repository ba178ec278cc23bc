"""Phase angles, which wrap, and which all drift together while the frequency is off nominal."""

import re
from collections.abc import Sequence

import numpy as np

from gridtrial.ml.tsne.rows import Array

_ANGLE = re.compile(r"(?<![a-z])(ang|angle|theta|deg|rad)(?![a-z])", re.IGNORECASE)
_CURRENT = re.compile(r"(?<![a-z])(i[abc012]?|current)(?![a-z])", re.IGNORECASE)


def find_angles(columns: Sequence[str], values: Array) -> dict[str, Array]:
    """By name.

    Each has its place, its unit, its magnitude's place or -1, and its weight in the common angle.
    """
    at = [number for number, name in enumerate(columns) if _ANGLE.search(name)]
    names = [columns[number].casefold() for number in at]
    largest = np.fmax.reduce(np.abs(values[:, at]), axis=None, initial=0)
    in_radians = [bool(re.search(r"rad\b", name)) or ("deg" not in name and largest < 6.3) for name in names]
    magnitudes = {
        name.casefold().partition("_mag")[0]: number for number, name in enumerate(columns) if "_mag" in name
    }
    # A current's angle turns with its load, so the voltages are the reference.
    steady = np.array([not _CURRENT.search(name) for name in names], bool)
    return {
        "angle_at": np.array(at, np.int64),
        "to_radians": np.where(np.array(in_radians, bool), 1, np.pi / 180),
        "magnitude_at": np.array([magnitudes.get(name.partition("_ang")[0], -1) for name in names], np.int64),
        "steady": (steady | ~steady.any()).astype(float),
    }


def unit_phasors(values: Array, fit: dict[str, Array]) -> Array:
    """Zero where the angle is missing, or its phasor is dead."""
    radians = values[:, fit["angle_at"]] * fit["to_radians"]
    dead = (fit["magnitude_at"] >= 0) & (values[:, fit["magnitude_at"]] == 0)
    return np.where(dead | np.isnan(radians), 0, np.exp(1j * np.nan_to_num(radians)))


def usual_offsets(phasors: Array, steady: Array) -> Array:
    """Each angle's mean lead on the reference that is there the most."""
    reference = phasors[:, [np.argmax(steady * np.abs(phasors).sum(0))]] if len(steady) else phasors
    return np.asarray(np.angle((phasors * reference.conj()).sum(0)))


def relative(phasors: Array, fit: dict[str, Array]) -> Array:
    """Against the common angle and the usual offset, so that neither drift nor the wrap shows."""
    turned = phasors * np.exp(-1j * fit["offsets"])
    return np.where(phasors == 0, np.nan, np.angle(turned * (turned @ fit["steady"]).conj()[:, None]))


def drift_hz(phasors: Array, before: Array, gaps_s: Array, steady: Array) -> Array:
    """The frequency's error, from how far the angles have turned since the row before."""
    turn = (phasors * before.conj()) @ steady
    return np.where(turn == 0, np.nan, np.angle(turn) / (2 * np.pi * gaps_s))
