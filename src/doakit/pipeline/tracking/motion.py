"""Motion along one axis of the sky, in degrees: a bank of constant-rate Kalman filters.

Nobody knows in advance how fast a source turns, nor how much of an error bar is scatter that averages out. So there is
one filter for each pair of an agility and a scatter, weighted by how well it has predicted (interacting multiple
models). Errors follow Student's t with three degrees of freedom, which keeps a reflection from pulling far.
"""

import numpy as np

from doakit.support.kernels import kernel

FILTER = np.dtype(
    (np.record, [(name, "f8") for name in ("weight", "offset", "rate", "variance", "covariance", "rate_variance")])
)

# The spectral density of angular acceleration in deg²/s³, and the spread of the first rate in deg/s.
_AGILITIES = ((1e-6, 0.05), (3e-3, 2.0), (0.1, 10.0), (3.0, 20.0), (100.0, 40.0), (3000.0, 80.0))
# The share of a row's own standard error that is scatter, and further scatter in degrees that it does not know of.
_SCATTERS = ((0.04, 0.0), (0.15, 0.0), (0.4, 0.0), (0.9, 0.0), (0.9, 1.5), (0.9, 5.0), (0.9, 15.0))

_ACCELERATION, _FIRST_RATE, _SHARE, _EXTRA = np.array([a + s for a in _AGILITIES for s in _SCATTERS]).T.copy()
FILTERS = len(_SHARE)

_SWITCH = 0.01  # the chance, per row, that the source or its surroundings change their ways
_T3_PEAK = 2 / (np.pi * np.sqrt(3))


@kernel
def _scatter(index: int, error: float) -> float:
    return (_SHARE[index] * error) ** 2 + _EXTRA[index] ** 2


@kernel
def start(bank: np.ndarray, error: float) -> None:
    """At offset 0, from one bearing with the standard error `error`."""
    for index in range(FILTERS):
        one = bank[index]
        one.weight = 1 / FILTERS
        one.offset = one.rate = one.covariance = 0.0
        one.variance = _scatter(index, error)
        one.rate_variance = _FIRST_RATE[index] ** 2


@kernel
def mean(bank: np.ndarray) -> tuple[float, float]:
    """Offset and rate."""
    offset = rate = 0.0
    for one in bank:
        offset += one.weight * one.offset
        rate += one.weight * one.rate
    return offset, rate


@kernel
def spread(bank: np.ndarray) -> tuple[float, float, float]:
    """The offset's variance, its covariance with the rate, and the rate's variance."""
    offset, rate = mean(bank)
    variance = covariance = rate_variance = 0.0
    for one in bank:
        variance += one.weight * (one.variance + (one.offset - offset) ** 2)
        covariance += one.weight * (one.covariance + (one.offset - offset) * (one.rate - rate))
        rate_variance += one.weight * (one.rate_variance + (one.rate - rate) ** 2)
    return variance, covariance, rate_variance


@kernel
def scatter(bank: np.ndarray, error: float) -> float:
    """The variance from row to row of bearings whose standard error is `error`."""
    total = 0.0
    for index in range(FILTERS):
        total += bank[index].weight * _scatter(index, error)
    return total


@kernel
def advance(bank: np.ndarray, seconds: float) -> None:
    """Mix a little of the whole bank into each filter, then predict."""
    offset, rate = mean(bank)
    variance, covariance, rate_variance = spread(bank)
    for index in range(FILTERS):
        one = bank[index]
        one.weight = (1 - _SWITCH) * one.weight + _SWITCH / FILTERS
        mixed = _SWITCH / FILTERS / one.weight
        own, apart, faster = 1 - mixed, offset - one.offset, rate - one.rate
        one.variance += mixed * (variance - one.variance + own * apart * apart)
        one.covariance += mixed * (covariance - one.covariance + own * apart * faster)
        one.rate_variance += mixed * (rate_variance - one.rate_variance + own * faster * faster)
        one.rate += mixed * faster
        one.offset += mixed * apart + one.rate * seconds
        growth = _ACCELERATION[index] * seconds
        one.variance += seconds * (2 * one.covariance + seconds * (one.rate_variance + growth / 3))
        one.covariance += seconds * (one.rate_variance + growth / 2)
        one.rate_variance += growth


@kernel
def _student(miss: float, variance: float) -> float:
    return _T3_PEAK / (np.sqrt(variance) * (1 + miss * miss / (3 * variance)) ** 2)


@kernel
def density(bank: np.ndarray, offset: float, error: float) -> float:
    """How likely a bearing at `offset` is, per degree."""
    total = 0.0
    for index in range(FILTERS):
        one = bank[index]
        total += one.weight * _student(offset - one.offset, one.variance + _scatter(index, error))
    return total


@kernel
def correct(bank: np.ndarray, offset: float, error: float) -> None:
    """Take in a bearing at `offset`."""
    total = density(bank, offset, error)
    for index in range(FILTERS):
        one = bank[index]
        miss, noise = offset - one.offset, _scatter(index, error)
        one.weight *= _student(miss, one.variance + noise) / total
        expected = one.variance + noise * (3 + miss * miss / (one.variance + noise)) / 3
        gain, rate_gain = one.variance / expected, one.covariance / expected
        one.offset += gain * miss
        one.rate += rate_gain * miss
        one.rate_variance -= rate_gain * one.covariance
        one.covariance *= 1 - gain
        one.variance *= 1 - gain


@kernel
def shift(bank: np.ndarray, offset: float, rate: float) -> None:
    for one in bank:
        one.offset += offset
        one.rate += rate
