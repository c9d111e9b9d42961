"""MUSIC (Schmidt, 1986)."""

import numpy as np

from doakit.classical.counting import drop_sidelobes
from doakit.classical.estimator import ClassicalEstimator
from doakit.classical.search.peaks import Search
from doakit.classical.search.sky import Sky


class Music(ClassicalEstimator):
    """The peaks of 1 / |Eₙᴴ a(u)|², with Eₙ the noise eigenvectors. Any array; sources that are not coherent.

    >>> from doakit import Array
    >>> ring = Array.circular(5, radius_m=0.2)
    >>> a = ring.steering([0.0, 1.0, 0.0], 433.92e6)
    >>> Music(ring, 433.92e6, elevation_deg=0).predict(np.outer(a, a.conj()) + np.eye(5)).azimuth_deg.round(3)
    array([90.])
    """

    method = "music"

    def _prepare(self, sky: Sky) -> Search:
        return Search(sky, fine=self._width > 1)

    def _locate(
        self, cov: np.ndarray, frequency_hz: np.ndarray, snapshots: np.ndarray, counts: np.ndarray
    ) -> np.ndarray:
        vectors = self._subspace(cov, snapshots, counts)[1]
        found = self._search.peaks(vectors, frequency_hz, counts, self._width)
        if self._counting:
            drop_sidelobes(self._seen, frequency_hz, vectors, counts, found)
        return found

    def _powers(
        self, points: np.ndarray, cov: np.ndarray, frequency_hz: np.ndarray, snapshots: np.ndarray, counts: np.ndarray
    ) -> np.ndarray:
        vectors = self._subspace(cov, snapshots, counts)[1]
        fit = self._search.values(points, vectors, frequency_hz, counts) / cov.shape[1]
        return 1 / (np.maximum(1 - fit, 0) + 1e-6)
