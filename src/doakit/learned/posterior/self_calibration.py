"""Gains and phases from rows whose directions nobody knows."""

from dataclasses import replace

import numpy as np

from doakit.classical.calibration import Calibration
from doakit.classical.calibration.response import Sightings, fit_gains, shrink_gains, with_or_without_coupling
from doakit.core.angles import to_angles
from doakit.core.dataset import Dataset
from doakit.learned.posterior.knowledge import Knowledge
from doakit.learned.posterior.search import BEARING

_ROWS = 400
_ROUNDS = 8
_LEAST_LEVERAGE = 0.2


def self_calibrated(start: Knowledge, unlabelled: Dataset) -> tuple[Calibration, float]:
    """By turns, take the model's bearings as true, and fit the gains that make the rows most like single waves.

    Also gives the 90 % bound, in degrees, on the bias from the phase errors that the rows cannot reveal, on the
    assumption that those are as large as the others.
    """
    data, old, knowledge = unlabelled[:_ROWS], start.calibration, start.without_room()
    for last in [False] * _ROUNDS + [True]:
        bearing = knowledge.summarise(knowledge.signals(data))[:, BEARING : BEARING + 3] @ start.sky.frame
        azimuth_deg, elevation_deg = to_angles(bearing)
        seen = Sightings.of(data.replace(azimuth_deg=azimuth_deg, elevation_deg=elevation_deg))
        seen = seen.with_spacing(old.spacing)
        known = with_or_without_coupling(seen, old.response)
        gains = fit_gains(seen, known)
        misfit = max(seen.misfit(gains[:, None] * known), old.misfit)
        slopes = _blind_slopes(start, bearing)
        gains *= np.exp(-1j * slopes @ slopes.T @ np.angle(gains))
        if last:
            gains = shrink_gains(gains, misfit, seen.weight.sum() / 2)
        knowledge = replace(knowledge, calibration=replace(old, response=gains[:, None] * known))
    size, blind = slopes.shape
    phase_variance = np.sum(np.angle(gains) ** 2) / max(size - 1 - blind, 1)
    return knowledge.calibration, float(np.degrees(2 * start.sky.beam_rad * np.sqrt(phase_variance * blind / size)))


def _blind_slopes(knowledge: Knowledge, bearing: np.ndarray) -> np.ndarray:
    """Orthonormal patterns of phase (M, n) that only move all these bearings, so that rows cannot reveal them.

    Those are all slopes along a line, or along a flat array that gives both angles. On other arrays they are the
    slopes across the bearings, if those lie in a narrow sector.
    """
    array = knowledge.array
    axes = array.axes
    if array.shape == "volume" or (array.shape == "flat" and not knowledge.sky.both_angles):
        along = bearing @ axes.T
        leverage, turn = np.linalg.eigh(along.T @ along / len(along))
        axes = turn.T[leverage < _LEAST_LEVERAGE] @ axes
    return np.linalg.qr((array.positions_m - array.positions_m.mean(axis=0)) @ axes.T)[0]
