import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

import doakit as dk
from doakit.core.dataset_file import load_dataset
from doakit.simulation.simulate import write_shards
from doakit.support.workers import Workers

RING = dk.Array.circular(5, radius_m=0.3)
HERTZ = 500e6
EXACT = {"snapshots": 10**12, "signal": "tone"}


def scene(source, **settings):
    return dk.Scene(**{"array": RING, "frequency_hz": HERTZ, "source": source, **settings})


def outer(response):
    return response[..., :, None] * response[..., None, :].conj()


def steering(azimuth_deg, elevation_deg=0.0, frequency_hz=HERTZ):
    return reference.steering(RING.positions_m, frequency_hz, azimuth_deg, elevation_deg)


def test_every_row_matches_its_labels():
    sources = [
        {
            "azimuth_deg": {"start": 0, "stop": 360, "step": 90},
            "elevation_deg": {"low": 0, "high": 80},
            "snr_db": [0, 6],
        },
        {"azimuth_deg": {"low": -30, "high": 30}, "snr_db": {"low": -3, "high": 3}},
    ]
    data = dk.simulate(scene(sources, frequency_hz=["400MHz", 5e8, 6e8], placements=150, repeats=2, **EXACT))
    assert (len(data), data.placement_count) == (4 * 150 * 3 * 2 * 2, 4 * 150)
    assert len(np.unique(data.azimuth_deg[:, 1])) == data.placement_count
    response = steering(data.azimuth_deg, data.elevation_deg, data.frequency_hz[:, None])
    expected = (10 ** (data.extras["snr_db"] / 10)[..., None, None] * outer(response)).sum(axis=1) + np.eye(5)
    np.testing.assert_allclose(data.cov, expected, atol=1e-4)


@given(placements=st.integers(1, 3), repeats=st.integers(1, 5000))
def test_rows_are_all_there_and_all_different(placements, repeats):
    random = {"low": 4e8, "high": 5e8}
    data = dk.simulate(scene({"azimuth_deg": [1, 2]}, frequency_hz=random, placements=placements, repeats=repeats))
    np.testing.assert_array_equal(data.group, np.arange(2 * placements).repeat(repeats))
    assert len(np.unique(data.frequency_hz)) == 2 * placements
    assert len(np.unique(data.cov[:, 0, 1])) == len(data)
    assert data.elevation_deg is None


def test_an_echo_is_a_delayed_mirror_image():
    echo = {"loss_db": 6, "delay_s": 0.5e-9, "wall_normals_deg": [90]}
    data = dk.simulate(scene({"azimuth_deg": 30, "snr_db": 10}, echo=echo, unit_power="signal", **EXACT))
    response = steering(30) - 1j * 10**-0.3 * steering(150)
    np.testing.assert_allclose(data.cov[0], outer(response) + 0.1 * np.eye(5), atol=1e-4)


def test_a_placement_keeps_its_echo():
    echo = {"loss_db": 3, "spread_deg": 20}
    data = dk.simulate(scene({"azimuth_deg": 30, "snr_db": 0}, echo=echo, placements=2, repeats=5000, **EXACT))
    np.testing.assert_allclose(data.cov[0], data.cov[4999], atol=1e-4)
    assert abs(data.cov[0] - data.cov[5000]).max() > 0.05


def test_a_dipole_fades_towards_the_zenith():
    source = {"azimuth_deg": 0, "elevation_deg": [0, 30, 90], "snr_db": 0}
    data = dk.simulate(scene(source, hardware={"pattern": "Dipole"}, **EXACT))
    np.testing.assert_allclose(data.cov[:, 0, 0].real - 1, [1, 2 / 3, 0], atol=1e-4)


def test_hardware_errors_have_the_stated_spread_and_belong_to_the_unit():
    line = dk.Array.linear(256, 0.3)
    errors = {"gain_db": 1, "phase_deg": 10, "coupling": 0.1, "position_m": 0.01}
    unit = scene({"azimuth_deg": 0}, hardware=errors).hardware.draw(line)
    gain = np.diag(unit.mixing)
    coupling = unit.mixing / gain[:, None]
    spreads = [
        np.std(20 * np.log10(abs(gain))),
        np.std(np.angle(gain, deg=True)),
        np.std(np.diag(coupling, 1)),
        np.std(unit.array.positions_m - line.positions_m),
    ]
    np.testing.assert_allclose(spreads, list(errors.values()), rtol=0.15)
    np.testing.assert_allclose(coupling, coupling.T)

    flawed = scene({"azimuth_deg": 70, "snr_db": 0}, hardware=errors, **EXACT)
    unit = flawed.hardware.draw(RING)
    expected = outer(unit.mixing @ reference.steering(unit.array.positions_m, HERTZ, 70)) + np.eye(5)
    for seed in (1, 2):
        data = dk.simulate(flawed, seed=seed)
        assert data.array == RING
        np.testing.assert_allclose(data.cov[0], expected, atol=1e-4)


def test_a_moving_source_crosses_north():
    data = dk.simulate(scene({"azimuth_deg": 350, "azimuth_rate_deg_s": 4}, placements=3, interval_s=2))
    assert (data.azimuth_deg.tolist(), data.time_s.tolist()) == ([350, 358, 6], [0, 2, 4])


def test_samples_are_kept_with_their_covariance():
    data = dk.simulate(scene({"azimuth_deg": [10, 20]}, samples=True, snapshots=500, unit_power="signal"))
    np.testing.assert_allclose(data.cov, reference.covariance(data.extras["iq"]), atol=1e-4)
    np.testing.assert_allclose(data.cov, outer(steering([10, 20])), atol=0.2)


def test_the_seed_alone_decides_the_rows(tmp_path, monkeypatch):
    monkeypatch.setattr("doakit.simulation.simulate._BLOCKS_PER_SHARD", 2)
    wide = scene({"azimuth_deg": {"low": 0, "high": 360}}, placements=7000, repeats=3, echo={"loss_db": 3})
    monkeypatch.setenv("DOAKIT_THREADS", "3")
    here = dk.simulate(wide, seed=4)
    write_shards(wide, tmp_path / "shards", seed=4)
    assert len(list((tmp_path / "shards").iterdir())) == 3
    for other in (dk.simulate(wide, seed=4, workers=Workers(2)), load_dataset(tmp_path / "shards")):
        np.testing.assert_equal((other.columns, other.extras), (here.columns, here.extras))
    assert not np.isin(dk.simulate(wide, seed=5).azimuth_deg, here.azimuth_deg).any()


def test_a_failed_folder_leaves_nothing(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("no space")

    monkeypatch.setattr(dk.Dataset, "save", full_disk)
    with pytest.raises(OSError, match="no space"):
        write_shards(scene({"azimuth_deg": 0}), tmp_path / "shards")
    assert not list(tmp_path.iterdir())
