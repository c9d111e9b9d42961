"""ESPRIT (Roy and Kailath, 1989), and its form for rings (Mathews and Zoltowski, 1994)."""

import math

import numpy as np

from doakit.classical.matrices import apply, dot, invert, scaled
from doakit.classical.regular import RegularArrayEstimator
from doakit.classical.roots import find_roots
from doakit.core.array import Array
from doakit.core.units import format_hz
from doakit.support.errors import InputError
from doakit.support.kernels import kernel
from doakit.support.lean_kernels import lean_kernel

_MAX_BY_POLYNOMIAL = 4  # past this size, a characteristic polynomial loses eigenvalues that lie close together


class Esprit(RegularArrayEstimator):
    """The eigenvalues of the matrix that shifts the signal subspace by one element. An evenly spaced line or ring.

    The least squares weigh the middle of a line most, which for one source attains the Cramér-Rao bound. A ring needs
    five elements or more, at most half a wavelength apart.
    """

    method = "esprit"

    def _most_sources(self, array: Array) -> int:
        most = super()._most_sources(array)
        if not self._on_line and array.size < 5:
            raise InputError("esprit needs a ring of five elements or more; 'music' takes any array")
        return most if self._on_line else (array.size - 3) // 2

    def _steps(self, vectors: np.ndarray, counts: np.ndarray) -> np.ndarray:
        shifts = _shift_matrices(vectors, self._order, counts)
        return _small_eigenvalues(shifts, counts) if self._width <= _MAX_BY_POLYNOMIAL else np.linalg.eigvals(shifts)

    def _ring_seeds(self, vectors: np.ndarray, counts: np.ndarray, frequency_hz: float) -> np.ndarray:
        """The modes b_m = J_m(kr|μ|) exp(j m arg μ) of a source with shadow μ obey 2m b_m / kr = μ b_m−1 + μ̄ b_m+1."""
        elements, size = len(self._ring), frequency_hz * abs(self._ring[0])
        if size * math.sin(math.pi / elements) > 1.04 * math.pi / 2:
            raise InputError(
                f"esprit needs a ring whose neighbours are at most half a wavelength apart, and at about "
                f"{format_hz(float(f'{frequency_hz:.2g}'))} they are further; 'music' takes any array"
            )
        seeds = np.full((len(counts), self._width), np.nan, complex)
        for count in set(counts.tolist()) - {0}:
            highest = min((elements - 1) // 2, max(math.ceil(size) + 1, count + 1))
            mode, chosen = np.arange(-highest, highest + 1)[:, None], counts == count
            modes = np.exp(1j * mode * (np.angle(self._ring) - np.pi / 2)) @ vectors[chosen, :count].mT
            beside = np.concatenate([modes[:, :-2], modes[:, 2:]], axis=2)
            normal = beside.conj().mT @ beside + 1e-9 * np.eye(2 * count)
            shifts = np.linalg.solve(normal, beside.conj().mT @ (2 / size * mode * modes)[:, 1:-1])
            seeds[chosen, :count] = np.linalg.eigvals(shifts[:, :count])
        return seeds


@kernel
def _shift_matrices(vectors: np.ndarray, order: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Ψᵀ (rows, rank, rank), zero past each count, where Ψ solves E[:-1] Ψ = E[1:] with parabolic weights."""
    rank, size = vectors.shape[1:]
    shifts = np.empty((len(counts), rank, rank), np.complex128)
    plain, weighted = np.empty((rank, size), np.complex128), np.empty((rank, size - 1), np.complex128)
    room, overlap = np.empty(rank * rank, np.complex128), np.empty(rank, np.complex128)
    for row in range(len(counts)):
        count = counts[row]
        normal = room[: count * count].reshape(count, count)
        for k in range(rank):
            for j in range(rank):
                shifts[row, k, j] = 0
            for m in range(size):
                plain[k, m] = vectors[row, k, order[m]]
            for m in range(size - 1):
                weighted[k, m] = scaled(plain[k, m], (m + 1.0) * (size - 1 - m))
        for j in range(count):
            for k in range(count):
                normal[j, k] = dot(weighted[j], plain[k])
        invert(normal)
        for k in range(count):
            for j in range(count):
                overlap[j] = dot(weighted[j], plain[k, 1:])
            apply(normal, overlap[:count], shifts[row, k, :count])
    return shifts


@kernel
def _small_eigenvalues(matrices: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The eigenvalues of each matrix's first `counts` rows and columns, padded with NaN."""
    rank = matrices.shape[1]
    values, settled = np.empty((len(counts), rank), np.complex128), np.empty(rank, np.bool_)
    coefficients, work = np.empty(rank + 1, np.complex128), np.empty((2, rank, rank), np.complex128)
    for row in range(len(counts)):
        for k in range(rank):
            values[row, k] = np.nan
        _characteristic(matrices[row], work, coefficients[: counts[row] + 1])
        find_roots(coefficients[: counts[row] + 1], values[row, : counts[row]], settled)
    return values


@lean_kernel
def _characteristic(matrix: np.ndarray, work: np.ndarray, coefficients: np.ndarray) -> None:
    """The coefficients of det(z I − matrix), by the Faddeev-LeVerrier recurrence on columns."""
    size = len(coefficients) - 1
    coefficients[size] = 1
    for k in range(size):
        before, after, trace = work[k % 2], work[1 - k % 2], 0j
        for column in range(size):
            for i in range(size if k == 0 else 0):
                before[column, i] = 0
            before[column, column] += coefficients[size - k]
            apply(matrix, before[column, :size], after[column, :size])
            trace += after[column, column]
        coefficients[size - k - 1] = scaled(trace, -1 / (k + 1))
