"""The frequencies for which a model or a calibration was made."""

from typing import NamedTuple, Self

import numpy as np

from doakit.core.units import format_hz
from doakit.support.errors import InputError

BAND_MARGIN = 0.02


class Band(NamedTuple):
    low_hz: float
    high_hz: float

    @classmethod
    def of(cls, frequency_hz: np.ndarray) -> Self:
        return cls(float(np.min(frequency_hz)), float(np.max(frequency_hz)))

    def holds(self, frequency_hz: float) -> bool:
        return self.low_hz * (1 - BAND_MARGIN) <= frequency_hz <= self.high_hz * (1 + BAND_MARGIN)

    def require(self, frequency_hz: np.ndarray, owner: str) -> None:
        """Refuse data with a frequency more than 2 % outside the band."""
        for extreme_hz in Band.of(frequency_hz) if len(frequency_hz) > 1 else frequency_hz.tolist():
            if not self.holds(extreme_hz):
                raise InputError(
                    f"the data's frequency, {format_hz(extreme_hz)}, is over {BAND_MARGIN:.0%} outside the band of "
                    f"{owner}, {self}; make one for this band"
                )

    def __str__(self) -> str:
        return " to ".join(dict.fromkeys(map(format_hz, self)))
