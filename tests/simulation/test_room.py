import numpy as np
import pytest

import doakit as dk
from doakit.core.angles import to_direction
from doakit.simulation.room import Room

ARRAY, HZ = dk.Array.circular(5, 0.1), 1.2e9
WAVENUMBER = 2 * np.pi / ARRAY.wavelength_m(HZ)
BARE = {"walls": "open", "floor": "open", "ceiling": "open", "scatterers": 0, "pattern": "isotropic"}
AT = np.array([3.0, 2.0, 1.2])


def received(direction, **changes):
    room = Room(**{**BARE, "array_at_m": tuple(AT), "distance_m": (1.5, 1.5), **changes})
    return room.channels(ARRAY, np.atleast_2d(direction), HZ, np.random.default_rng(0))


def wave_from(point):
    length = np.linalg.norm(point - AT - ARRAY.positions_m, axis=1)
    return 1.5 / length * np.exp(-1j * WAVENUMBER * (length - 1.5))


def test_far_away_in_the_open_it_is_the_steering_vector():
    direction = to_direction([10.0, 200.0], [0.0, 30.0])
    far = received(direction, size_m=(1e4, 1e4, 1e4), array_at_m=None, distance_m=(1e3, 1e3))
    np.testing.assert_allclose(far, ARRAY.steering(direction, HZ), atol=1e-3)


def test_a_metal_floor_adds_one_image_in_phase():
    source = AT + 1.5 * to_direction(40.0)
    expected = wave_from(source) + wave_from(source * (1, 1, -1))
    np.testing.assert_allclose(received(to_direction(40.0), floor="metal")[0], expected, atol=1e-3)


def test_walls_reflect_by_fresnel():
    direction = to_direction(25.0)
    source = AT + 1.5 * direction
    permittivity = 3.91 - 17.98j * 0.0238 * 1.2**0.16 / 1.2
    expected = wave_from(source)
    for axis, wall in ((0, 0), (0, 8), (1, 0), (1, 6)):
        image = source.copy()
        image[axis] = 2 * wall - source[axis]
        cosine = abs(image - AT)[axis] / np.linalg.norm(image - AT)
        root = np.sqrt(permittivity - 1 + cosine**2)
        expected += (cosine - root) / (cosine + root) * wave_from(image)
    np.testing.assert_allclose(received(direction, walls="brick", bounces=1)[0], expected, atol=1e-3)


def test_blocking_weakens_that_share_of_direct_paths():
    level = abs(received(to_direction(np.zeros(500)), blocked_share=0.3, blocked_loss_db=20)).mean(axis=1)
    assert np.mean(np.isclose(level, 0.1, rtol=0.01)) == pytest.approx(0.3, abs=0.06)


def test_a_dipole_hears_less_of_the_floor_and_furniture_stays_put():
    direct = received(to_direction(0.0))
    echoes = [
        abs(received(to_direction(0.0), floor="metal", pattern=each) - direct).mean()
        for each in ("dipole", "isotropic")
    ]
    assert echoes[0] < 0.6 * echoes[1]
    furnished = received(to_direction([0.0, 0.0]), scatterers=10)
    np.testing.assert_allclose(furnished[0], furnished[1], atol=1e-6)
    assert abs(furnished[0] - direct).max() > 0.02


def test_a_scene_keeps_one_channel_per_placement():
    source = {"azimuth_deg": 30, "snr_db": 60}
    data = dk.simulate(dk.Scene(array=ARRAY, frequency_hz=HZ, source=source, room={}, placements=2, repeats=2))
    signal = np.linalg.eigh(data.cov)[1][:, :, -1]
    likeness = abs(signal @ signal.conj().T)
    assert likeness[0, 1] > 0.99999 > 0.999 > likeness[0, 2]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"array_at_m": (9, 1, 1)}, "outside the room"),
        ({"array_at_m": (0.05, 1, 1)}, "does not fit"),
        ({"walls": "felt"}, "walls"),
    ],
)
def test_an_impossible_room_is_refused(changes, cause):
    with pytest.raises(dk.InputError, match=cause):
        received(to_direction(0.0), **changes)
