"""Telling a carrier exactly on the centre frequency from a receiver's DC offset.

Both are a constant on each channel. But the carrier's constants are those of a plane wave, and the offset's are
arbitrary, or all alike.
"""

import functools

import numpy as np

from doakit.core.angles import to_direction
from doakit.core.array import Array
from doakit.dsp.bursts import WindowRows, holds_signal

WARNING = "a constant at the centre frequency was taken as a carrier"

_FEWEST_ELEMENTS = 4  # with fewer, arbitrary constants often fit some direction
_LEAST_FIT = 0.98
_LEAST_SHARE = 0.1  # of the noise power
_ROWS_AT_ONCE = 64


def restore_carriers(rows: WindowRows, array: Array, frequency_hz: float) -> np.ndarray:
    """Put the constant back into each row that holds nothing else, if it is a plane wave. Says which rows."""
    power = (abs(rows.offset) ** 2).sum(axis=1)
    restored = power > _LEAST_SHARE * np.einsum("rii->r", rows.cov).real
    if array.size < _FEWEST_ELEMENTS or not restored.any():
        return np.zeros_like(restored)
    restored &= abs(rows.offset.sum(axis=1)) ** 2 < _LEAST_FIT * array.size * power
    restored &= ~holds_signal(rows.cov, rows.snapshots / 2)
    candidates = np.flatnonzero(restored)
    for first in range(0, len(candidates), _ROWS_AT_ONCE):
        chosen = candidates[first : first + _ROWS_AT_ONCE]
        best = abs(rows.offset[chosen].astype(np.complex64) @ _plane_waves(array, frequency_hz)).max(axis=1)
        restored[chosen] = best**2 > _LEAST_FIT * array.size * power[chosen]
    rows.cov[restored] += rows.offset[restored, :, None] * rows.offset[restored, None].conj()
    return restored


@functools.lru_cache(maxsize=4)
def _plane_waves(array: Array, frequency_hz: float) -> np.ndarray:
    """Conjugate steering vectors (M, directions): every 0.25° in the x-y plane, and every 2° off it."""
    azimuth, elevation = np.meshgrid(np.arange(0, 360, 2), np.arange(-90 if array.shape == "volume" else 0, 90, 2))
    directions = np.r_[to_direction(np.arange(0, 360, 0.25)), to_direction(azimuth.ravel(), elevation.ravel())]
    return array.steering(directions, frequency_hz).conj().T.astype(np.complex64)
