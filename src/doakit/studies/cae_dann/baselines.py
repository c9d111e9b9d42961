"""Two yardsticks that the paper lacks: a look-up of the labelled rows, and the best that its simulation allows."""

import numpy as np

import doakit as dk
from doakit.studies.cae_dann.protocols import ECHOES, FREQUENCY_HZ, SNAPSHOTS

_PAIRS_AT_ONCE = 2**21
_STEP_DEG = 0.5
_SPREADS = 3  # the echo is looked for this many standard deviations either side of its mirror angle


class NearestNeighbour:
    """Answers with the label of the row whose correlations between elements are most alike, by their cosine."""

    def __init__(self, labelled: dk.Dataset) -> None:
        self._labelled, self._known = labelled, _correlations(labelled)

    def predict(self, data: dk.Dataset) -> dk.Bearings:
        chunks = np.array_split(_correlations(data), 1 + len(data) * len(self._known) // _PAIRS_AT_ONCE)
        nearest = self._labelled[np.concatenate([(chunk @ self._known.T).argmax(axis=1) for chunk in chunks])]
        assert nearest.azimuth_deg is not None
        return dk.Bearings(nearest.azimuth_deg, np.nan if nearest.elevation_deg is None else nearest.elevation_deg)


def limit(data: dk.Dataset, room: str, step_deg: float = _STEP_DEG) -> np.ndarray:
    """Each simulated row's posterior mean azimuth, given the room's true law, the row's SNR and the noise level.

    No estimator has a lower mean squared chord. For a tone with response h in unit noise, T R is a non-central Wishart
    matrix, whose log-likelihood for large T is ν (r − log(1 + r)) − T |h|² + const, with ν = T − 1 and
    r = √(1 + 4 (T/ν)² hᴴ R h).
    """
    echo = ECHOES[room]
    azimuth = np.arange(0, 360, step_deg)
    reach = _SPREADS * echo["spread_deg"]
    offset = np.tile(np.arange(-reach, reach + step_deg / 2, step_deg), 2)
    mirror = np.repeat([0, 180], len(offset) // 2)  # four walls give only these two mirror images
    gain = 10 ** (-echo["loss_db"] / 20) * np.exp(-2j * np.pi * FREQUENCY_HZ * echo["delay_s"])
    paths = _steering(data, azimuth[:, None]) + gain * _steering(data, mirror - azimuth[:, None] + offset)
    response = paths.reshape(-1, data.array.size)
    products = _as_real(response[:, :, None] * response[:, None].conj()).T.copy()
    energy = (abs(response) ** 2).sum(axis=1)
    log_prior = np.tile(-0.5 * (offset / echo["spread_deg"]) ** 2, len(azimuth))
    freedom = SNAPSHOTS - 1
    estimate = np.empty(len(data))
    for snr_db in np.unique(data.extras["snr_db"]):
        power = 10 ** (float(snr_db) / 10)
        fixed = (log_prior - SNAPSHOTS * power * energy).astype(np.float32)
        level = np.flatnonzero(data.extras["snr_db"] == snr_db)
        for rows in np.array_split(level, 1 + len(level) * len(response) // _PAIRS_AT_ONCE):
            root = np.sqrt(1 + _as_real(data.cov[rows] * (4 * power * (SNAPSHOTS / freedom) ** 2)) @ products)
            fit = freedom * (root - np.log(1 + root)) + fixed
            weight = np.exp(np.maximum(fit - fit.max(axis=1, keepdims=True), -60))
            marginal = weight.reshape(len(rows), len(azimuth), len(offset)).sum(axis=2)
            estimate[rows] = np.angle(marginal @ np.exp(1j * np.radians(azimuth)), deg=True)
    return estimate % 360


def _steering(data: dk.Dataset, azimuth_deg: np.ndarray) -> np.ndarray:
    return data.array.steering(dk.Bearings(azimuth_deg.ravel()).directions.reshape(*azimuth_deg.shape, 3), FREQUENCY_HZ)


def _as_real(values: np.ndarray) -> np.ndarray:
    """Complex rows as real ones, whose dot product is the real part of theirs."""
    return np.ascontiguousarray(values, np.complex64).reshape(len(values), np.prod(values.shape[1:])).view(np.float32)


def _correlations(data: dk.Dataset) -> np.ndarray:
    first, second = np.triu_indices(data.array.size, 1)
    pairs = data.cov[:, first, second].astype(complex)
    return _as_real(pairs / np.maximum(np.linalg.norm(pairs, axis=1, keepdims=True), np.finfo(float).tiny))
