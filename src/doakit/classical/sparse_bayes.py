"""Sparse Bayesian learning (Gerstoft, Mecklenbräuker, Xenaki and Nannuru, 2016)."""

import numpy as np

from doakit.classical.likelihood import MaximumLikelihood
from doakit.classical.search.grid import Grid
from doakit.classical.search.peaks import FOUND, clear, keep, list_summits, pop_highest
from doakit.classical.search.sky import Sky, steering
from doakit.classical.subspace import leading_eigenpairs
from doakit.support.kernels import kernel

_ITERATIONS = 30
_LEAST_NOISE = 1e-3  # of the mean power: about what a source between grid points leaves unexplained
_ENTRIES_PER_PART = 2**16


class SparseBayes(MaximumLikelihood):
    """Learns a power γ for every direction of the grid, so that Σ = A diag(γ) Aᴴ + σ² I makes the data most likely.

    The update is γ ← γ · aᴴ Σ⁻¹ R Σ⁻¹ a / aᴴ Σ⁻¹ a. Most powers vanish. The peaks of the rest are then refined off
    the grid, together. It takes any array, coherent sources and a single snapshot, and is the slowest method.
    """

    method = "sparse-bayes"

    def _locate(
        self, cov: np.ndarray, frequency_hz: np.ndarray, snapshots: np.ndarray, counts: np.ndarray
    ) -> np.ndarray:
        grid = self._beams.grid(frequency_hz[0])
        power = self._learn(cov, frequency_hz[0], counts)
        seeds = _strongest(self._beams.sky, grid, frequency_hz, power, self._width)
        return self._fit(cov, frequency_hz, snapshots, counts, seeds)

    def _powers(
        self, points: np.ndarray, cov: np.ndarray, frequency_hz: np.ndarray, snapshots: np.ndarray, counts: np.ndarray
    ) -> np.ndarray:
        from scipy.spatial import KDTree

        spectra, bands = np.empty((len(cov), len(points)), np.float32), self._beams.band_of(frequency_hz)
        for band in np.unique(bands):
            chosen = bands == band
            frequency = frequency_hz[chosen][0]
            nearest = KDTree(self._beams.grid(frequency).points.T).query(points)[1]
            spectra[chosen] = self._learn(cov[chosen], frequency, counts[chosen])[:, nearest]
        return spectra

    def _learn(self, cov: np.ndarray, frequency_hz: float, counts: np.ndarray) -> np.ndarray:
        """γ (rows, points) on the grid of this band, or NaN for a row of no sources."""
        size, points = cov.shape[1], self._beams.grid(frequency_hz).points.T
        points, copy_of = np.unique(points, axis=0, return_inverse=True)
        responses = steering(self._beams.sky, points, self._beams.band_centre_hz(frequency_hz)).T
        power, live = np.full((len(cov), len(points)), np.nan, np.float32), np.flatnonzero(counts)
        step = max(1, _ENTRIES_PER_PART // responses.size)
        for first in range(0, len(live), step):
            part = live[first : first + step]
            scaled = cov[part] * (size / np.einsum("rii->r", cov[part]).real)[:, None, None]
            signal = leading_eigenpairs(scaled, counts[part], self._width)[0].sum(axis=1)
            noise = np.maximum((size - signal) / (size - self._width), _LEAST_NOISE)
            power[part] = _iterate(responses, scaled, noise)
        return np.ascontiguousarray(power[:, copy_of])


def _iterate(responses: np.ndarray, cov: np.ndarray, noise: np.ndarray) -> np.ndarray:
    adjoint, floor = responses.conj().T, noise[:, None, None] * np.eye(len(responses))
    power = np.full((len(cov), responses.shape[1]), 1 / responses.shape[1])
    for _ in range(_ITERATIONS):
        whitened = np.linalg.inv((responses * power[:, None]) @ adjoint + floor) @ responses
        seen, expected = np.vecdot(whitened, cov @ whitened, axis=-2), np.vecdot(responses, whitened, axis=-2)
        power = np.maximum(power * (seen.real / expected.real), 1e-30)
    return power


@kernel
def _strongest(sky: Sky, grid: Grid, frequency_hz: np.ndarray, power: np.ndarray, sources: int) -> np.ndarray:
    """The peaks that hold the most power, their neighbours' included, as `found`."""
    found, summits = np.empty((len(power), sources, FOUND)), np.empty(power.shape[1], np.int32)
    points = grid.points
    for row in range(len(power)):
        clear(found[row])
        count = list_summits(power[row], grid.neighbours, 0.0, np.bool_(False), summits)[0]
        for taken in range(min(count, 4 * sources)):
            point = pop_highest(power[row], summits, count - taken)
            total = float(power[row, point])
            for other in grid.neighbours[point]:
                total += power[row, other] if other != point else 0.0
            u = (points[0, point], points[1, point], points[2, point])
            keep(sky, frequency_hz[row], found[row], u, total, grid.step)
    return found
