"""MUSIC as the yardstick, and adapting it to a new room, which is calibrating it."""

from doakit.classical.calibration import Calibration
from doakit.classical.music import Music
from doakit.core.bearings import Bearings
from doakit.core.dataset import Dataset
from doakit.learned.adaptation.advice import wanted_directions
from doakit.learned.adaptation.report import AdaptationReport, mean_error_deg
from doakit.learned.adaptation.validation import validation_folds


def music_bearings(data: Dataset, calibration: Calibration | None = None) -> Bearings:
    """In the plane, unless the data's labels have elevations."""
    elevation_deg = 0.0 if data.elevation_deg is None else None
    return Music(data.array, elevation_deg=elevation_deg, calibration=calibration, squelch=False).predict(data)


def calibrate_music(labelled: Dataset, seed: int = 0) -> tuple[Calibration, AdaptationReport]:
    """A calibration from known bearings, and what it does for MUSIC on placements that it was not fitted to."""
    calibration = Calibration.fit(labelled)
    labelled = labelled[labelled.is_labelled]
    start = Calibration.identity(calibration.array, calibration.band)
    folds = validation_folds(labelled, seed)
    after = [(music_bearings(held, Calibration.fit(known, start)), held) for known, held in folds]
    plain_deg = mean_error_deg([(music_bearings(held), held) for held in [held for _, held in folds] or [labelled]])
    wanted = tuple(wanted_directions(labelled.array, labelled))
    return calibration, AdaptationReport(
        plain_deg, mean_error_deg(after), plain_deg, labelled.placement_count, "", wanted
    )
