"""The signal model in plain NumPy, sharing no code with doakit."""

import numpy as np

LIGHT_M_S = 299_792_458.0


def unit(azimuth_deg, elevation_deg=0.0):
    azimuth, elevation = np.broadcast_arrays(np.radians(azimuth_deg), np.radians(elevation_deg))
    return np.stack([np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)], -1)


def steering(positions_m, frequency_hz, azimuth_deg, elevation_deg=0.0, speed_m_s=LIGHT_M_S):
    """(..., M)."""
    wavenumber = 2 * np.pi * np.asarray(frequency_hz)[..., None] / speed_m_s
    return np.exp(1j * wavenumber * (unit(azimuth_deg, elevation_deg) @ np.asarray(positions_m).T))


def noise(rng, *shape):
    """Complex white noise of unit power."""
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / np.sqrt(2)


def samples(positions_m, frequency_hz, azimuth_deg, elevation_deg=0.0, *, snr_db=20.0, snapshots=200, seed=0):
    """One Gaussian source per azimuth, each in a row of its own: (..., M, snapshots)."""
    rng = np.random.default_rng(seed)
    response = steering(positions_m, frequency_hz, azimuth_deg, elevation_deg)
    signal = 10 ** (snr_db / 20) * noise(rng, *response.shape[:-1], 1, snapshots)
    return response[..., None] * signal + noise(rng, *response.shape, snapshots)


def covariance(x):
    return x @ x.conj().swapaxes(-1, -2) / x.shape[-1]


def error_deg(azimuth_deg, true_azimuth_deg, elevation_deg=0.0, true_elevation_deg=0.0):
    chord = np.linalg.norm(unit(azimuth_deg, elevation_deg) - unit(true_azimuth_deg, true_elevation_deg), axis=-1)
    return np.degrees(2 * np.arcsin(np.minimum(chord / 2, 1)))
