import numpy as np
import pytest
from reference import unit

import doakit as dk
from doakit.core.angles import to_angles
from doakit.core.band import Band


def test_a_kraken_ring_has_the_vendors_phases():
    phases = np.angle(dk.load_array("kraken:0.2").steering(unit(60), 433.92e6), deg=True)
    np.testing.assert_allclose(phases, [52.1, -69.7, -95.2, 10.9, 101.9], atol=0.06)


def test_a_line_has_the_phase_step_that_matlab_documents():
    response = dk.Array.linear(5, 0.1).steering(unit(45), 1e9)
    assert response[1] / response[0] == pytest.approx(0.0887 + 0.9961j, abs=1e-4)


def test_a_grid_is_numbered_as_one_reads():
    expected = [[-1, 0.5, 0], [0, 0.5, 0], [1, 0.5, 0], [-1, -0.5, 0], [0, -0.5, 0], [1, -0.5, 0]]
    np.testing.assert_array_equal(dk.Array.rectangular(2, 3, 1.0).positions_m, expected)


@pytest.mark.parametrize(
    ("positions", "shape", "behind", "in_front"),
    [
        ([[0, 0, 0], [0, 1, 0], [0, 2, 0]], "line", (150, 0), (30, 0)),
        ([[0, 2, 0], [0, 1, 0], [0, 0, 0]], "line", (150, 0), (30, 0)),
        ([[0, 0, 0], [1, 0, 0]], "line", (300, 0), (60, 0)),
        ([[0, 0, 1], [1, 0, 1], [0, 1, 1]], "flat", (200, -25), (200, 25)),
        ([[0, 0, 0], [0, 1, 0], [0, 0, 1]], "flat", (170, -25), (10, -25)),
        ([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]], "volume", (200, -25), (200, -25)),
    ],
)
def test_mirror_images_fold_to_the_front(positions, shape, behind, in_front):
    array = dk.Array(positions)
    assert array.shape == shape
    np.testing.assert_allclose(to_angles(array.fold(unit(*behind))), in_front, atol=1e-9)


@pytest.mark.parametrize(
    ("positions", "cause"),
    [
        ([[0, 0, 0]], "2 to 256"),
        (np.ones((3, 5)), "shape"),
        ([[0, 0, 0], [np.nan, 0, 0]], "NaN"),
        (np.ones((4, 3)), "one point"),
        ([[0, 0, 0], [1, 1]], "real numbers"),
        ([["a", "b"], ["c", "d"]], "real numbers"),
    ],
)
def test_bad_positions_are_refused(positions, cause):
    with pytest.raises(dk.InputError, match=cause):
        dk.Array(positions)


def test_arrays_are_the_same_within_a_hundredth_of_a_wavelength():
    array, one_metre_hz = dk.Array.circular(5, 0.2), 299_792_458
    array.require_same(dk.Array.circular(5, 0.209), one_metre_hz)
    with pytest.raises(dk.InputError, match="11 mm"):
        array.require_same(dk.Array.circular(5, 0.211), one_metre_hz)
    with pytest.raises(dk.InputError, match="4 elements"):
        array.require_same(dk.Array.circular(4, 0.2), one_metre_hz)


def test_a_band_reaches_two_percent_past_its_ends():
    band = Band(1e9, 2e9)
    band.require(np.array([0.981e9, 2.039e9]), "the model")
    with pytest.raises(dk.InputError, match=r"2\.05 GHz.*1 GHz to 2 GHz"):
        band.require(np.array([1.5e9, 2.05e9]), "the model")
