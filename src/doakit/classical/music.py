"""MUSIC (Schmidt, 1986)."""

import numpy as np

from doakit.classical.counting import drop_sidelobes
from doakit.classical.error_bars import report_one
from doakit.classical.estimator import ClassicalEstimator
from doakit.classical.screening import screen_rows
from doakit.classical.search.peaks import Search, find_peaks
from doakit.classical.search.sky import Sky
from doakit.classical.subspace import START, iterate_one
from doakit.core.bearings import FIELDS
from doakit.core.rows import Rows
from doakit.support.kernels import kernel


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
        self._is_plain = type(self) is Music and self._width == 1 and not (self.calibration or self._averaging)
        return Search(sky, fine=self._width > 1)

    def _table(self, rows: Rows, faults: list[int]) -> np.ndarray:
        if self._is_plain and len(rows.cov) == 1:
            cov, search = np.ascontiguousarray(rows.cov, complex), self._search
            frequency_hz, sky, grid = rows.frequency_hz, self._sky[:], search.grid(rows.frequency_hz.item())[:]
            table = _plain_table(
                sky, grid, search.linear, search.slack, START, cov, frequency_hz, rows.snapshots, self.squelch
            )
            if len(table):
                return table
        return super()._table(rows, faults)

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


@kernel
def _plain_table(
    sky_fields: tuple,
    grid_fields: tuple,
    linear: bool,
    slack: float,
    start: np.ndarray,
    cov: np.ndarray,
    frequency_hz: np.ndarray,
    snapshots: np.ndarray,
    squelch: bool,
) -> np.ndarray:
    """The usual kernels in one call, since entering each from Python takes longer than its work on one row.

    The table is empty where the row needs more: a dead channel, or an eigenvector that does not settle.
    """
    size = cov.shape[1]
    table, counts, dead = np.empty((1, 1, FIELDS)), np.empty(1, np.int64), np.empty((1, size), np.bool_)
    values, vectors = np.empty((1, 1)), np.zeros((1, 1, size), np.complex128)
    if screen_rows(cov, frequency_hz, snapshots, squelch, table, counts, dead):
        return table[:0]
    if not iterate_one(cov, counts, start, values, vectors):
        return table[:0]
    found = find_peaks(sky_fields, grid_fields, frequency_hz, vectors, linear, counts, len(counts), slack)
    report_one(sky_fields, cov, frequency_hz, snapshots, found, table)
    return table
