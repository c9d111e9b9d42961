"""From the sources' responses to samples, or straight to their covariance."""

import math

import numpy as np
from numpy.typing import ArrayLike

from doakit.support.kernels import kernel


def complex_noise(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """White and circular, of unit power."""
    return (math.sqrt(0.5) * rng.standard_normal((*shape, 2))).view(complex)[..., 0]


def draw_samples(response: np.ndarray, snapshots: int, rng: np.random.Generator, *, tone: bool = False) -> np.ndarray:
    """X = A S + N, complex64 (rows, M, T), for responses A (rows, sources, M) that include each source's amplitude.

    The noise has unit power. The signals are independent and Gaussian; with `tone`, source k is exp(j 2π k t / T).
    """
    rows, sources, size = response.shape
    if tone:
        signals = np.exp(2j * np.pi * np.outer(np.arange(sources), np.arange(snapshots)) / snapshots)
    else:
        signals = complex_noise(rng, rows, sources, snapshots)
    samples = rng.standard_normal((rows, size, 2 * snapshots), np.float32).view(np.complex64)
    samples *= math.sqrt(0.5)
    samples += response.swapaxes(1, 2).astype(np.complex64) @ signals.astype(np.complex64)
    return samples


def draw_covariances(
    response: np.ndarray, snapshots: ArrayLike, rng: np.random.Generator, *, tone: bool = False
) -> np.ndarray:
    """(rows, M, M), distributed exactly as X Xᴴ / T of `draw_samples`, at a cost that does not depend on T.

    Write S Sᴴ = C Cᴴ for K sources. Turning the time axis so that S lies in its first K columns leaves the noise
    white, so X Xᴴ = (A C + N₁)(A C + N₁)ᴴ + L Lᴴ. N₁ is noise (M, K), and L is Bartlett's triangular factor of a
    Wishart matrix with T − K degrees of freedom. C is Bartlett's factor too for Gaussian signals, and √T I for tones.
    """
    rows, sources, size = response.shape
    counts = np.array(np.broadcast_to(snapshots, rows), np.int64)[:, None]
    signal_freedom = np.maximum(counts - np.arange(sources), 0)
    signal_powers = counts * np.ones(sources) if tone else rng.standard_gamma(signal_freedom)
    noise_powers = rng.standard_gamma(np.maximum(counts - sources - np.arange(size), 0))
    normals = rng.standard_normal((rows, (sources + size) * (sources + size - 1)))
    cov = np.empty((rows, size, size), complex)
    powers = np.concatenate([signal_powers, noise_powers], axis=1)
    _multiply_factors(np.ascontiguousarray(response, complex), counts[:, 0], tone, powers, normals.view(complex), cov)
    return cov


@kernel
def _multiply_factors(
    response: np.ndarray, snapshots: np.ndarray, tone: bool, powers: np.ndarray, normals: np.ndarray, cov: np.ndarray
) -> None:
    """Stack [[C, 0], [N₁, L]] into one triangle, add A C to its lower rows F, and write F Fᴴ / T."""
    rows, sources, size = response.shape
    factor = np.empty((sources + size, sources + size), np.complex128)
    for row in range(rows):
        used = 0
        for i in range(sources + size):
            for j in range(i):
                drawn = j < snapshots[row] and not (tone and i < sources)
                factor[i, j] = normals[row, used] * (math.sqrt(0.5) if drawn else 0.0)
                used += 1
            factor[i, i] = math.sqrt(powers[row, i])
        for source in range(sources):
            for m in range(size):
                for j in range(source + 1):
                    factor[sources + m, j] += response[row, source, m] * factor[source, j]
        scale = 1.0 / snapshots[row]
        for m in range(size):
            for n in range(m + 1):
                total = 0j
                for j in range(sources + n + 1):
                    total += factor[sources + m, j] * factor[sources + n, j].conjugate()
                imaginary = total.imag * scale if n < m else 0.0
                cov[row, n, m] = complex(total.real * scale, -imaginary)
                cov[row, m, n] = complex(total.real * scale, imaginary)
