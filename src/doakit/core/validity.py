"""Whether a matrix can be a covariance at all."""

import numpy as np

from doakit.support.errors import InputError
from doakit.support.kernels import kernel

VALID, NOT_FINITE, ALL_ZERO, NOT_HERMITIAN, NOT_POSITIVE = range(5)

_TOLERANCE = 1e-4  # of the trace: far above the rounding of single precision
_CAUSES = {NOT_HERMITIAN: "it is not Hermitian", NOT_POSITIVE: "it is not positive semi-definite"}


@kernel
def matrix_fault(cov: np.ndarray) -> int:
    """The first fault of an (M, M) matrix that shows in O(M²), which is cheap enough for every prediction."""
    size = len(cov)
    trace = total = 0.0
    for i in range(size):
        trace += abs(cov[i, i].real)
        for j in range(size):
            total += abs(cov[i, j].real) + abs(cov[i, j].imag)
    if not total < np.inf:
        return NOT_FINITE
    if total == 0:
        return ALL_ZERO
    if trace == 0:
        return NOT_POSITIVE
    scale = 1 / trace
    fault = VALID
    for i in range(size):
        for j in range(i + 1):
            value, mirror = cov[i, j] * scale, cov[j, i] * scale
            if abs(value.real - mirror.real) + abs(value.imag + mirror.imag) > _TOLERANCE:
                return NOT_HERMITIAN
            largest = (cov[i, i].real * scale + _TOLERANCE) * (cov[j, j].real * scale + _TOLERANCE)
            if value.real**2 + value.imag**2 > largest:
                fault = NOT_POSITIVE
    return fault


def require_covariances(cov: np.ndarray) -> None:
    """Refuse a batch (rows, M, M) that holds a finite matrix which is no covariance. Rows with NaN pass."""
    step = max(1, 2**18 // cov.shape[-1] ** 2)
    for first in range(0, len(cov), step):
        row, fault = _first_fault(np.array(cov[first : first + step], dtype=complex, order="C"))
        if fault != VALID:
            raise InputError(
                f"row {first + row} is no covariance: {_CAUSES[fault]}; "
                "give X Xᴴ / T, as doakit.covariance(samples) makes it"
            )


@kernel
def _first_fault(cov: np.ndarray) -> tuple[int, int]:
    for row in range(len(cov)):
        fault = matrix_fault(cov[row])
        if fault == VALID and not _factorises(cov[row]):
            fault = NOT_POSITIVE
        if fault >= NOT_HERMITIAN:
            return row, fault
    return 0, VALID


@kernel
def _factorises(cov: np.ndarray) -> bool:
    """Cholesky's method, in place, with the tolerance added to the diagonal."""
    size = len(cov)
    slack = 0.0
    for i in range(size):
        slack += _TOLERANCE * cov[i, i].real
    for i in range(size):
        for j in range(i + 1):
            rest = cov[i, j]
            for k in range(j):
                rest -= cov[i, k] * cov[j, k].conjugate()
            if j < i:
                cov[i, j] = rest * cov[j, j].real
            elif rest.real + slack <= 0:
                return False
            else:
                cov[i, i] = 1 / np.sqrt(rest.real + slack)
    return True
