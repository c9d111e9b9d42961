import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import doakit as dk
from doakit.core import angles
from doakit.core.units import format_hz, parse_hz

azimuths = st.floats(-1e4, 1e4)
elevations = st.floats(-89.9, 89.9)


def test_azimuth_runs_counter_clockwise_from_x_and_elevation_up():
    np.testing.assert_allclose(angles.to_direction([0, 90, 0], [0, 0, 90]), np.eye(3), atol=1e-15)


@given(azimuths, elevations)
def test_angles_survive_a_round_trip(azimuth, elevation):
    back_azimuth, back_elevation = angles.to_angles(angles.to_direction(azimuth, elevation))
    assert 0 <= back_azimuth < 360
    assert abs(angles.wrap_difference(back_azimuth - azimuth)) < 1e-6
    assert back_elevation == pytest.approx(elevation, abs=1e-9)


def test_a_tiny_negative_azimuth_wraps_to_zero():
    assert angles.wrap_azimuth(-1e-20) == 0


@given(azimuths, azimuths, elevations, elevations)
def test_the_error_follows_the_spherical_law_of_cosines(a, b, c, d):
    cosine = np.sin(np.radians(c)) * np.sin(np.radians(d))
    cosine += np.cos(np.radians(c)) * np.cos(np.radians(d)) * np.cos(np.radians(a - b))
    assert np.cos(np.radians(dk.angle_between(a, b, c, d))) == pytest.approx(cosine, abs=1e-9)


def test_errors_and_means_cross_north():
    assert dk.angle_between(359, 1) == pytest.approx(2)
    assert dk.circular_mean([359, 1]) == 0


def test_compass_bearings_run_clockwise():
    assert angles.to_compass(60, heading_deg=90) == 30
    assert angles.from_compass(30, heading_deg=90) == 60


@pytest.mark.parametrize("text", ["433.92e6", "433.92MHz", " 433.92 mhz", "433920k", "0.43392GHz", 433.92e6])
def test_frequencies_read_as_people_type_them(text):
    assert parse_hz(text) == 433.92e6
    assert format_hz(parse_hz(text)) == "433.92 MHz"


@pytest.mark.parametrize("text", ["", "0", "-5MHz", "nan", "1e999", "433,92MHz", "fast"])
def test_other_text_is_no_frequency(text):
    with pytest.raises(dk.InputError, match=r"433\.92MHz"):
        parse_hz(text)
