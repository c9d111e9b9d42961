"""Telling a carrier exactly on the centre frequency from a receiver's DC offset.

Both are a constant on each channel. But the carrier's constants are those of a plane wave, and the offset's are
arbitrary, or all alike.
"""

import functools

import numpy as np

from doakit.core.angles import to_direction
from doakit.core.array import Array
from doakit.dsp.bursts import WindowRows, holds_signal

_RESTORED = "a constant at the centre frequency was taken as a carrier"
_REMOVED = "a stronger constant at the centre frequency may be a carrier: --keep-dc keeps it"
_FEWEST_ELEMENTS = 4  # with fewer, arbitrary constants often fit some direction
_ENOUGH_ELEMENTS = 6  # with these, so seldom that a constant that fits may outweigh another signal
_LEAST_FIT = 0.98
_LEAST_SHARE = 0.1  # of the noise power
_ROWS_AT_ONCE = 64


def restore_carriers(rows: WindowRows, array: Array, frequency_hz: float) -> np.ndarray | None:
    """Put each row's constant back if it is a plane wave. Gives a column of warnings, if there is any."""
    power, rest = (abs(rows.offset) ** 2).sum(axis=1), np.einsum("rii->r", rows.cov).real
    fits = power > _LEAST_SHARE * rest
    if array.size < _FEWEST_ELEMENTS or not fits.any():
        return None
    alone = ~holds_signal(rows.cov, rows.snapshots / 2)
    fits &= (abs(rows.offset.sum(axis=1)) ** 2 < _LEAST_FIT * array.size * power) & (alone | (power > rest))
    candidates = np.flatnonzero(fits)
    for first in range(0, len(candidates), _ROWS_AT_ONCE):
        chosen = candidates[first : first + _ROWS_AT_ONCE]
        best = abs(rows.offset[chosen].astype(np.complex64) @ _plane_waves(array, frequency_hz)).max(axis=1)
        fits[chosen] = best**2 > _LEAST_FIT * array.size * power[chosen]
    restored = fits & (alone | (array.size >= _ENOUGH_ELEMENTS))
    rows.cov[restored] += rows.offset[restored, :, None] * rows.offset[restored, None].conj()
    return np.where(restored, _RESTORED, np.where(fits, _REMOVED, "")) if fits.any() else None


@functools.lru_cache(maxsize=4)
def _plane_waves(array: Array, frequency_hz: float) -> np.ndarray:
    """Conjugate steering vectors (M, directions): every 0.25° in the x-y plane, and every 2° off it."""
    azimuth, elevation = np.meshgrid(np.arange(0, 360, 2), np.arange(-90 if array.shape == "volume" else 0, 90, 2))
    directions = np.r_[to_direction(np.arange(0, 360, 0.25)), to_direction(azimuth.ravel(), elevation.ravel())]
    return array.steering(directions, frequency_hz).conj().T.astype(np.complex64)
