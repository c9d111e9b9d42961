"""One source's path across the sky.

A track has a bank of filters for each of the two axes at its own direction, along azimuth and along elevation. The
axes travel with it, so neither 0°/360° nor the zenith is special. While all its bearings share one elevation, or have
none, only the first axis is used.
"""

import numpy as np

from doakit.core.bearings import AZIMUTH, ELEVATION, ERROR90
from doakit.pipeline.tracking import motion
from doakit.support.kernels import kernel

TRACK = np.dtype(
    (
        np.record,
        [
            *((name, "f8") for name in ("azimuth", "elevation", "lowest", "highest", "usual_error90")),
            *((name, "f8") for name in ("score", "heard_s", "status")),
            *((name, "i8") for name in ("hits", "slot", "entry")),
        ],
    )
)

_ERROR90_IF_UNKNOWN = 3.0
_ERROR90_OVER_SIGMA = (1.645, 2.146)  # on one axis, and on two


@kernel
def _level(entry: np.ndarray) -> float:
    return 0.0 if np.isnan(entry[ELEVATION]) else entry[ELEVATION]


@kernel
def _error90(entry: np.ndarray) -> float:
    return min(max(entry[ERROR90], 1e-3), 180.0) if entry[ERROR90] >= 0 else _ERROR90_IF_UNKNOWN


@kernel
def _offsets(track: np.record, entry: np.ndarray) -> tuple[float, float]:
    """Where a bearing lies on the track's axes, with distances from the track kept true."""
    turn, own, other = (
        np.radians(entry[AZIMUTH] - track.azimuth),
        np.radians(track.elevation),
        np.radians(_level(entry)),
    )
    along = np.cos(other) * np.sin(turn)
    up = np.sin(other) * np.cos(own) - np.cos(other) * np.sin(own) * np.cos(turn)
    ahead = np.sin(other) * np.sin(own) + np.cos(other) * np.cos(own) * np.cos(turn)
    aside = max(np.hypot(along, up), 1e-300)
    distance = np.degrees(np.arctan2(aside, ahead))
    return distance * along / aside, distance * up / aside


@kernel
def _recentre(track: np.record, banks: np.ndarray) -> None:
    """Move the track to where its filters put it, and turn their rates onto the axes there."""
    (along, along_rate), (up, up_rate) = motion.mean(banks[0]), motion.mean(banks[1])
    distance, own = max(np.hypot(along, up), 1e-300), np.radians(track.elevation)
    ahead, aside = np.cos(np.radians(distance)), np.sin(np.radians(distance)) / distance
    x, y = ahead * np.cos(own) - aside * up * np.sin(own), aside * along
    turn, twist = np.arctan2(y, x), 0.0
    if track.highest > track.lowest:
        new = np.arctan2(ahead * np.sin(own) + aside * up * np.cos(own), np.hypot(x, y))
        twist = 2 * np.arctan(np.tan(turn / 2) * np.sin((own + new) / 2) / np.cos((new - own) / 2))
        track.elevation = np.degrees(new)
    track.azimuth = (track.azimuth + np.degrees(turn)) % 360 % 360
    motion.shift(banks[0], -along, along_rate * (np.cos(twist) - 1) + up_rate * np.sin(twist))
    motion.shift(banks[1], -up, up_rate * (np.cos(twist) - 1) - along_rate * np.sin(twist))


@kernel
def begin(track: np.record, banks: np.ndarray, entry: np.ndarray) -> None:
    track.azimuth = entry[AZIMUTH]
    track.elevation = track.lowest = track.highest = _level(entry)
    track.usual_error90 = _error90(entry)
    for bank in banks:
        motion.start(bank, track.usual_error90 / _ERROR90_OVER_SIGMA[0])


@kernel
def advance(track: np.record, banks: np.ndarray, seconds: float) -> None:
    motion.advance(banks[0], seconds)
    if track.highest > track.lowest:
        motion.advance(banks[1], seconds)
    _recentre(track, banks)


@kernel
def fit(track: np.record, banks: np.ndarray, entry: np.ndarray) -> float:
    """How much likelier the bearing is to come from this track than from anywhere."""
    along, up = _offsets(track, entry)
    error = _error90(entry) / _ERROR90_OVER_SIGMA[0]
    ratio = 360 * motion.density(banks[0], along, error)
    return ratio * 60 * motion.density(banks[1], up, error) if track.highest > track.lowest else ratio


@kernel
def correct(track: np.record, banks: np.ndarray, entry: np.ndarray) -> None:
    along, up = _offsets(track, entry)
    track.lowest, track.highest = min(track.lowest, _level(entry)), max(track.highest, _level(entry))
    track.usual_error90 *= (_error90(entry) / track.usual_error90) ** 0.2
    error = _error90(entry) / _ERROR90_OVER_SIGMA[0]
    motion.correct(banks[0], along, error)
    if track.highest > track.lowest:
        motion.correct(banks[1], up, error)
    _recentre(track, banks)


@kernel
def report(track: np.record, banks: np.ndarray, entry: np.ndarray) -> None:
    """Write the track's angles and error bar.

    What the rows' own bars hold beyond their scatter is a steady error, such as a wall's reflection beside a source
    that stands still. No averaging removes it, so it stays in the bar.
    """
    axes = 2 if track.highest > track.lowest else 1
    variance = scatter = 0.0
    for axis in range(axes):
        variance += motion.spread(banks[axis])[0] / axes
        scatter += motion.scatter(banks[axis], track.usual_error90 / _ERROR90_OVER_SIGMA[0]) / axes
    scale = _ERROR90_OVER_SIGMA[axes - 1] ** 2
    steady = max(track.usual_error90**2 - scale * scatter / 0.8, 0.0)
    entry[AZIMUTH] = track.azimuth
    entry[ELEVATION] = min(max(track.elevation, track.lowest), track.highest)
    entry[ERROR90] = min(np.sqrt(1.5 * scale * variance + steady), 180.0)
