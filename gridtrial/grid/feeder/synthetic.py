"""Made-up profiles with the usual shapes. They stand for no real site."""

import math
from datetime import date, datetime

import numpy as np
from numpy.typing import NDArray

from gridtrial.core.seeds import stream

QUARTERS = 96
COMMERCIAL_SHARE = 0.3
LATITUDE_RAD = math.radians(36)


class SyntheticLoad:
    """A multiplier for each load and quarter of an hour. Their sum peaks near 1 on summer weekdays."""

    def __init__(self, seed: int, count: int) -> None:
        random = stream(seed, "feeder/loads")
        self._seed = seed
        self._commercial = random.random(count) < COMMERCIAL_SHARE
        self._shift_h = random.normal(0, 0.7, count)
        self._day: tuple[date, NDArray[np.float64]] | None = None

    def at(self, when: datetime) -> NDArray[np.float64]:
        if self._day is None or self._day[0] != when.date():
            self._day = when.date(), self._make_day(when.date())
        row: NDArray[np.float64] = self._day[1][4 * when.hour + when.minute // 15]
        return row

    def _make_day(self, day: date) -> NDArray[np.float64]:
        """Each day has its own stream, so it is the same whenever the run starts."""
        random, weekend = stream(self._seed, f"feeder/loads/{day}"), day.weekday() >= 5
        hours = np.arange(QUARTERS)[:, None] / 4 + self._shift_h

        def hump(centre_h: float, width_h: float) -> NDArray[np.float64]:
            return np.asarray(np.exp(-0.5 * (((hours - centre_h + 12) % 24 - 12) / width_h) ** 2))

        homes = (
            0.42
            + 0.2 * hump(9.5 if weekend else 7.5, 1.8)
            + (0.25 if weekend else 0.15) * hump(14, 3)
            + 0.6 * hump(19, 2.6)
        )
        shops = 0.4 + (0.15 if weekend else 0.55) * (hump(11, 2.6) + 0.9 * hump(16.5, 2.6))
        # The peak is in July, and a lesser one in January.
        angle = math.tau * (day.timetuple().tm_yday - 200) / 365.25
        season = 0.83 + 0.09 * math.cos(angle) + 0.06 * math.cos(2 * angle)
        weather = random.normal(1, 0.03)
        return (
            np.where(self._commercial, shops, homes) * season * weather * random.normal(1, 0.04, hours.shape)
        )


def clear_sky(when: datetime) -> float:
    """A flat panel's output at 36° north, as the sine of the sun's height. Clock time is solar time."""
    declination = math.radians(23.44) * math.sin(math.tau * (when.timetuple().tm_yday - 81) / 365.25)
    hour_angle = math.tau * (when.hour + when.minute / 60 - 12) / 24
    height = math.sin(LATITUDE_RAD) * math.sin(declination)
    return max(height + math.cos(LATITUDE_RAD) * math.cos(declination) * math.cos(hour_angle), 0)
