"""One channel of a wide band, at a lower rate.

Each output is one dot product with complex band-pass taps. Nothing is mixed down: the phase that mixing would take
out is common to all antennas, so no covariance sees it. A carrier on a multiple of the output rate then comes out
as a constant, so a DC offset outside the channel is taken out here, by a null in the filter, and not as a mean later.
"""

import functools
import math

import numpy as np

from doakit.support.errors import InputError
from doakit.support.lean_kernels import lean_kernel

MAX_DECIMATION = 2**16

_LENGTH = 5  # of the filter, in units of 1 / bandwidth
_KAISER_BETA = 7.3  # over 70 dB down from one bandwidth off the centre
_TAPS_AT_ONCE = 16
_NULL_DC_FROM = 0.75  # bandwidths off the centre


class ChannelFilter:
    """Passes `bandwidth` (6 dB down at its edges) around `offset`, both as shares of the sample rate."""

    def __init__(self, offset: float, bandwidth: float) -> None:
        if bandwidth * MAX_DECIMATION < 1:
            raise InputError(f"--bandwidth is under 1/{MAX_DECIMATION} of the sample rate, the limit; widen it")
        self.step = max(1, int(1 / bandwidth + 1e-9))
        self._taps, self.independence = _design(offset, bandwidth, self.step)
        self.passes_dc = abs(offset) < _NULL_DC_FROM * bandwidth
        self.length = self._taps.shape[1] // 2
        self._rest: np.ndarray | None = None  # the samples from the next output's first on

    def reset(self) -> None:
        """Forget the samples so far, at a gap."""
        self._rest = None

    def push(self, samples: np.ndarray) -> tuple[np.ndarray, int]:
        """The outputs (M, n) that contiguous `samples` (M, N) complete, and where in those the first one starts."""
        rest = samples[:, :0] if self._rest is None else self._rest
        held = rest.shape[1]
        count = max(0, (held + samples.shape[1] - self.length) // self.step + 1)
        out = np.empty((len(samples), count), np.complex64)
        straddling = min(count, -(-held // self.step))
        if straddling:
            seam = np.concatenate([rest, samples[:, : self.length]], axis=1)
            _filter(as_floats(seam), 0, self.step, self._taps, out, 0, straddling)
        _filter(as_floats(samples), straddling * self.step - held, self.step, self._taps, out, straddling, count)
        used = count * self.step
        self._rest = np.concatenate([rest[:, used:], samples[:, max(0, used - held) :]], axis=1)
        return out, -held


def as_floats(samples: np.ndarray) -> np.ndarray:
    """Complex samples (M, N) as I and Q in turn (M, 2N); read-only, so that a kernel needs one signature."""
    floats = np.ascontiguousarray(samples, np.complex64).view(np.float32)
    floats.flags.writeable = False
    return floats


@functools.lru_cache(maxsize=64)
def _design(offset: float, bandwidth: float, step: int) -> tuple[np.ndarray, float]:
    """Taps (2, 2L) that give an output's real and imaginary part, and the share of noise outputs that are new."""
    length = _TAPS_AT_ONCE * math.ceil(_LENGTH / bandwidth / _TAPS_AT_ONCE - 1e-9)
    time = np.arange(length) - (length - 1) / 2
    window = np.kaiser(length, _KAISER_BETA)
    low_pass = np.sinc(bandwidth * time) * window
    taps = low_pass / low_pass.sum() * np.exp(2j * np.pi * offset * time)
    if abs(offset) >= _NULL_DC_FROM * bandwidth:
        taps -= window * taps.sum() / window.sum()
    overlaps = np.array([low_pass[lag:] @ low_pass[: length - lag] for lag in range(0, length, step)])
    independence = 1 / (2 * np.sum((overlaps / overlaps[0]) ** 2) - 1)
    return np.array([taps, 1j * taps], np.complex64).view(np.float32), float(independence)


@lean_kernel
def _filter(
    floats: np.ndarray, start: int, step: int, taps: np.ndarray, out: np.ndarray, first: int, stop: int
) -> None:
    """out[:, first + k] = Σ_t conj(h[t]) x[:, start + k step + t].

    Four neighbouring outputs share each load of the taps, and find most of their samples in the first-level cache.
    """
    real_taps, imaginary_taps = taps[0], taps[1]
    zero = np.float32(0)
    for channel in range(len(floats)):
        row = floats[channel]
        for k in range(first, stop, 4):
            k_b, k_c, k_d = min(k + 1, stop - 1), min(k + 2, stop - 1), min(k + 3, stop - 1)
            a = row[2 * (start + (k - first) * step) :]
            b, c, d = a[2 * (k_b - k) * step :], a[2 * (k_c - k) * step :], a[2 * (k_d - k) * step :]
            a_re = a_im = b_re = b_im = c_re = c_im = d_re = d_im = zero
            for t in range(len(real_taps)):
                re, im = real_taps[t], imaginary_taps[t]
                a_re, a_im = a_re + a[t] * re, a_im + a[t] * im
                b_re, b_im = b_re + b[t] * re, b_im + b[t] * im
                c_re, c_im = c_re + c[t] * re, c_im + c[t] * im
                d_re, d_im = d_re + d[t] * re, d_im + d[t] * im
            out[channel, k], out[channel, k_b] = complex(a_re, a_im), complex(b_re, b_im)
            out[channel, k_c], out[channel, k_d] = complex(c_re, c_im), complex(d_re, d_im)
