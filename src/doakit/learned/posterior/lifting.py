"""Sources that are off a level array's plane, where only their azimuth is wanted.

In the plane such rows fit badly, and a calibration would be bent to explain them. So the model is lifted: it works
over the whole sky, guesses each label's elevation, and reports azimuth alone.
"""

import numpy as np

from doakit.classical.calibration import Calibration
from doakit.classical.calibration.response import fit_foreshortening, is_foreshortened, thin_rows
from doakit.core.angles import to_direction
from doakit.core.dataset import Dataset
from doakit.learned.posterior.knowledge import Knowledge

_ROWS = 400
_ELEVATIONS_DEG = np.arange(0.0, 88, 2)
_ROUNDS = 3


def is_off_plane(knowledge: Knowledge, labelled: Dataset | None, unlabelled: Dataset | None) -> bool:
    """Whether a model that looks in the plane alone is clearly shown sources well off it."""
    if not is_foreshortened(knowledge.sky.array, knowledge.sky.both_angles):
        return False
    if labelled is not None and Calibration.fit(labelled, knowledge.calibration).spacing < 1:
        return True
    return any(_looks_smaller(knowledge, data) for data in (labelled, unlabelled) if data is not None)


def with_elevations(knowledge: Knowledge, labelled: Dataset, *, calibrate: bool) -> Dataset:
    """For a lifted model, each placement at the elevation of its strongest beam, by turns with a calibration."""
    if not knowledge.is_lifted:
        return labelled
    calibration, placement, azimuth_deg = knowledge.calibration, labelled.placement, labelled.columns["azimuth_deg"]
    for remaining in reversed(range(_ROUNDS if calibrate else 1)):
        cov, frequency_hz = calibration.apply(labelled.cov), labelled.frequency_hz * calibration.spacing
        cov /= np.einsum("rii->r", cov).real[:, None, None]
        beams = (labelled.array.steering(to_direction(azimuth_deg, up), frequency_hz) for up in _ELEVATIONS_DEG)
        power = [np.bincount(placement, np.vecdot(beam, np.matvec(cov, beam)).real) for beam in beams]
        labelled = labelled.replace(elevation_deg=_ELEVATIONS_DEG[np.argmax(power, axis=0)][placement])
        if remaining:
            calibration = Calibration.fit(labelled, knowledge.calibration)
    return labelled


def _looks_smaller(knowledge: Knowledge, data: Dataset) -> bool:
    """Whether the rows' strongest beams, at any azimuth, fit a foreshortened array clearly better."""
    signals = knowledge.signals(data[thin_rows(data.placement, _ROWS, _ROWS)])
    paths_m = knowledge.array.positions_m @ knowledge.sky.directions.T

    def misfit(spacing: float) -> float:
        beams = signals.vectors @ np.exp(-1j * spacing * signals.wavenumber.mean() * paths_m)
        return float(1 - (abs(beams) ** 2).sum(axis=1).max(axis=1).mean() / len(paths_m))

    return fit_foreshortening(misfit, 1.0) < 1
