"""Rows of several sources for the classical estimators' tests, from the plain model in reference.py."""

import numpy as np
import reference

import doakit as dk
from doakit.core.scores import match

HZ = reference.LIGHT_M_S  # so that positions are in wavelengths
LINE = dk.Array.linear(8, 0.5)
RING, RING_HZ = dk.Array.circular(5, 0.2, clockwise=True), 433.92e6
IRREGULAR = dk.Array(
    [[0, 0, 0], [0.4, 0.1, 0.1], [-0.2, 0.35, 0.3], [0.1, -0.4, 0.25], [-0.35, -0.15, -0.2], [0.2, 0.3, -0.35]]
)


def scene(array, azimuth_deg, elevation_deg=None, *, hz=HZ, snr_db=10.0, snapshots=200, echo=None, gains=1.0, seed=0):
    """Angles are (rows, sources). With `echo`, the later sources are copies of the first at that amplitude."""
    rng, azimuth_deg = np.random.default_rng(seed), np.atleast_2d(azimuth_deg) * 1.0
    elevation = np.broadcast_to(0.0 if elevation_deg is None else elevation_deg, azimuth_deg.shape)
    response = reference.steering(array.positions_m, np.reshape(hz, (-1, 1)), azimuth_deg, elevation)
    signals = reference.noise(rng, *azimuth_deg.shape, snapshots) * 10 ** (np.reshape(snr_db, (-1, 1)) / 20)
    if echo is not None:
        signals[:, 1:] = echo * signals[:, :1] * np.exp(2j * np.pi * rng.random(signals[:, 1:, :1].shape))
    samples = response.mT @ signals + reference.noise(rng, len(response), array.size, snapshots)
    return dk.Dataset(
        reference.covariance(samples * np.reshape(gains, (-1, 1))),
        array,
        hz,
        snapshots=snapshots,
        azimuth_deg=azimuth_deg,
        elevation_deg=None if elevation_deg is None else elevation,
    )


def exact(array, azimuth_deg, elevation_deg=0.0, *, hz=HZ, noise=0.01):
    response = reference.steering(array.positions_m, hz, np.atleast_1d(azimuth_deg), elevation_deg)
    return response.T @ response.conj() + noise * np.eye(array.size)


def uniform(low, high, rows, seed=1):
    return np.random.default_rng(seed).uniform(low, high, (rows, 1))


def errors(estimator, data):
    """One per true source; NaN where it got no bearing."""
    return match(estimator.predict(data), data).error_deg


def rms(values):
    return np.sqrt(np.mean(np.square(values)))
