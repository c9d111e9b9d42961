"""Snapshots of a switched array from the constant tone that ends a Bluetooth packet.

A packet has 8 reference samples, 1 µs apart, and then one sample per antenna every 2 or 4 µs. The tone turns between
them, so its frequency must be known to some 100 Hz: the reference gives it roughly, and the second visits to the
antennas finely. The k-th visits to all elements then form the k-th snapshot.
"""

import numpy as np

from doakit.core.switching import Switching
from doakit.support.errors import InputError

REFERENCE_SAMPLES = 8
MAX_SAMPLES = 82

_TONE_WITHIN_HZ = 150e3
_PACKETS_TO_CHECK, _FEWEST_REPEATS = 32, 20


def sample_times_us(count: int) -> np.ndarray:
    """A tone of L µs, a multiple of 8, has 8 + (L − 12) / 2s samples: an even count with 1 µs slots, odd with 2."""
    switched = np.arange(1, count - REFERENCE_SAMPLES + 1)
    return np.r_[np.arange(REFERENCE_SAMPLES), REFERENCE_SAMPLES - 1 + (4 if count % 2 else 2) * switched]


def is_conjugated(packets: np.ndarray, switching: Switching) -> bool:
    """The tone lies above the channel's centre, so one below it shows that Q is negated, or swapped with I."""
    if switching.conjugate is not None:
        return switching.conjugate
    if abs(switching.tone_hz - 500e3) < _TONE_WITHIN_HZ:
        raise InputError("a 500 kHz tone does not show the sign of Q; set switching.conjugate to true or false")
    return bool(np.median(_turn(packets[:, :REFERENCE_SAMPLES], 1).imag) < 0)


def to_snapshots(packets: np.ndarray, valid: np.ndarray, switching: Switching) -> tuple[np.ndarray, np.ndarray]:
    """Snapshots (rows, M, T) of `packets` (rows, N), the sound ones first, and how many of them each row has.

    A snapshot with a sample that is not `valid` is left out, unless the packet has no other.
    """
    count, elements = packets.shape[1], max(switching.pattern) + 1
    order = np.resize(switching.cycle, max(count - REFERENCE_SAMPLES, 0))
    visits = [REFERENCE_SAMPLES + np.flatnonzero(order == element) for element in range(elements)]
    sweeps = min(map(len, visits))
    if not sweeps:
        raise InputError(f"a packet of {count} samples does not reach every element; check switching.pattern")
    _require_period(packets[:_PACKETS_TO_CHECK, REFERENCE_SAMPLES:], len(switching.cycle))
    chosen, times_us = np.array([visit[:sweeps] for visit in visits]), sample_times_us(count)
    tone_mhz = _tone_mhz(packets * valid, times_us, len(switching.cycle))
    snapshots = packets[:, chosen] * np.exp(-2j * np.pi * tone_mhz[:, None, None] * times_us[chosen])
    sound = valid[:, chosen].min(axis=1)
    sound[~sound.any(axis=1)] = True
    first = np.argsort(~sound, axis=1, kind="stable")[:, None]
    return np.take_along_axis(snapshots * sound[:, None], first, axis=2).astype(np.complex64), sound.sum(axis=1)


def _require_period(switched: np.ndarray, period: int) -> None:
    """Refuse a pattern whose length is not that after which the samples repeat."""

    def unlikeness(lag: int) -> float:
        scale = np.linalg.norm(switched[:, lag:], axis=1) * np.linalg.norm(switched[:, :-lag], axis=1)
        return float(np.median(1 - abs(_turn(switched, lag)) / np.maximum(scale, 1e-30)))

    lags = range(2, switched.shape[1] - _FEWEST_REPEATS)
    if period in lags and unlikeness(period) > 4 * unlikeness(best := min(lags, key=unlikeness)) + 0.1:
        raise InputError(
            f"the samples repeat every {best} slots, but switching.pattern every {period}; "
            "list the element of every slot, with the reference antenna first"
        )


def _tone_mhz(packets: np.ndarray, times_us: np.ndarray, period: int) -> np.ndarray:
    reference, switched = packets[:, :REFERENCE_SAMPLES], packets[:, REFERENCE_SAMPLES:]
    rough = _nearest(np.angle(_turn(reference, 1)) / (2 * np.pi), _turn(reference, 4), 4.0)
    # Packets whose rough value may differ from the median by noise alone take the median, which is far surer.
    level = reference * np.exp(-2j * np.pi * rough[:, None] * times_us[:REFERENCE_SAMPLES])
    noise_to_signal = level.var(axis=1) / np.maximum(abs(level.mean(axis=1)) ** 2, 1e-12)
    doubt = np.sqrt(np.maximum(noise_to_signal, np.median(noise_to_signal))) / (2 * np.pi * 8)
    offset = (rough - rough[0] + 0.5) % 1 - 0.5
    typical = rough[0] + np.median(offset)
    if switched.shape[1] <= period:
        return rough
    anchor = np.where(abs((rough - typical + 0.5) % 1 - 0.5) < 5 * doubt, typical, rough)
    return _nearest(anchor, _turn(switched, period), period * (times_us[-1] - times_us[-2]))


def _turn(samples: np.ndarray, lag: int) -> np.ndarray:
    return np.einsum("rt,rt->r", samples[:, lag:], samples[:, :-lag].conj())


def _nearest(rough_mhz: np.ndarray, turn: np.ndarray, lag_us: float) -> np.ndarray:
    """The frequency that turns the phase as `turn` does in `lag_us`, and is nearest the rough one."""
    return rough_mhz + np.angle(turn * np.exp(-2j * np.pi * rough_mhz * lag_us)) / (2 * np.pi * lag_us)
