import numpy as np
from rooms import RING, error_deg, record

import doakit as dk
from doakit.core.angles import to_direction
from doakit.learned.adaptation.advice import wanted_directions
from doakit.learned.adaptation.music import calibrate_music


def test_calibration_carries_a_tree_to_a_recabled_array(tmp_path):
    source, labelled, test = record("office", 2000, 0), record("hall", 12, 1), record("hall", 400, 2)
    tree = dk.Tree().fit(source)
    pure = tree.adapt(source, labelled, calibration=False)
    assert pure.calibration is None
    tree.adapt(source, labelled).save(tmp_path / "tree.doa")
    for calibrated in (dk.load(tmp_path / "tree.doa"), tree.adapt(labelled=labelled)):
        assert error_deg(calibrated, test) < 0.7 * min(error_deg(pure, test), error_deg(dk.Music(RING), test))
        assert calibrated.report.after_deg < calibrated.report.before_deg


def test_calibrating_music_reports_a_gain_that_holds():
    calibration, report = calibrate_music(record("hall", 16, 1))
    after_deg = error_deg(dk.Music(RING, elevation_deg=0, calibration=calibration), record("hall", 400, 2))
    assert 0.5 * after_deg < report.after_deg < min(2 * after_deg, report.before_deg)


def test_labels_are_wanted_in_the_widest_gap():
    labelled = record("outdoors", 4, 0).replace(azimuth_deg=[100, 160, 220, 280])
    assert wanted_directions(RING, labelled, 1) in ([(5.0, None)], [(10.0, None)], [(15.0, None)])


def test_labels_are_wanted_where_sources_are_and_in_front_of_a_line():
    seen = to_direction(np.linspace(190, 210, 30))
    assert abs(wanted_directions(RING, None, 1, seen=seen)[0][0] - 200) <= 5
    assert all(np.cos(np.radians(azimuth)) > 0 for azimuth, _ in wanted_directions(dk.Array.linear(4, 0.1), None))
