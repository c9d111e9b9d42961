import socket
import struct
from urllib.parse import urlsplit

import numpy as np
import pytest
import reference
from live.mocks import CENTRE_HZ, PATIENCE_S, until

import doakit as dk
from doakit.live.stand_in.air import Air, _mix
from doakit.live.stand_in.kraken import KrakenStandIn
from doakit.live.stand_in.kraken2 import Kraken2StandIn

KRAKEN = {"shape": "kraken", "radius_m": 0.2}
PHASES_DEG = [52.1, -69.7, -95.2, 10.9, 101.9]  # of a source at 60°, by the vendor's steering vector


def scene(**source):
    return dk.Scene(array=KRAKEN, frequency_hz=CENTRE_HZ, source={"azimuth_deg": 60, **source})


def phases_deg(samples):
    return np.angle(reference.covariance(samples)[:, 0] * np.exp(1j * np.radians(PHASES_DEG[0])), deg=True)


def read_from(stand_in, stack):
    link = stack.enter_context(socket.create_connection(("127.0.0.1", urlsplit(stand_in.url).port), PATIENCE_S))
    return link, stack.enter_context(link.makefile("rb")).read


def test_first_generation_frames_have_the_vendors_layout(stack):
    link, read = read_from(stack.enter_context(KrakenStandIn(scene(), port=0, frame_samples=4096)), stack)
    link.sendall(b"streaming")
    header = read(1024)
    fields = [struct.unpack_from(f"<{form}", header, at)[0] for at, form in zip(
        (0, 4, 28, 40, 56, 64, 100, 236, 240, 244, 1020), "IIIQQIIIIII", strict=True
    )]  # fmt: skip
    assert fields == [0x2BF7B95A, 0, 5, 433_920_000, 2_400_000, 4096, 32, 1, 1, 6, 7]
    assert phases_deg(np.frombuffer(read(5 * 4096 * 8), "<c8").reshape(5, -1)) == pytest.approx(PHASES_DEG, abs=0.7)
    link.sendall(b"q")
    assert read() == b""


def test_second_generation_packets_have_the_vendors_layout(stack):
    _, read = read_from(stack.enter_context(Kraken2StandIn(scene(), port=0)), stack)
    packet = read(163_912)
    assert struct.unpack_from(">8I", packet) == (0x4D434851, 5, 16_384, 4, 0, 0, 0, 0)
    assert struct.unpack_from("<2f", packet, 32) == pytest.approx((CENTRE_HZ, 20.7))
    samples = (np.frombuffer(packet, np.uint8, offset=72) - 127.5).view(complex).reshape(5, -1)
    assert phases_deg(samples) == pytest.approx(PHASES_DEG, abs=0.7)
    assert read(4) == b"MCHQ"


@pytest.mark.parametrize("kind", [KrakenStandIn, Kraken2StandIn])
def test_live_retunes_it_and_finds_a_source_that_was_outside_the_band(kind, stack, start):
    far = scene(offset_hz=3e6, bandwidth_hz="10kHz")
    stand_in = stack.enter_context(kind(far, port=0, sample_rate_hz=240e3, frame_samples=8192))
    live = start(stand_in.url, sample_rate_hz=240e3)
    assert live.first(1)[0]["status"] == "no_signal"
    live.post("tune", tune_hz=CENTRE_HZ + 3e6)
    found = until(lambda: [record for record in live.records if record["status"] == "ok"])[0]
    assert (found["frequency_hz"], found["azimuth_deg"]) == (CENTRE_HZ + 3e6, pytest.approx(60, abs=0.5))
    assert live.session.skipped["calibration"] > 0


def test_sources_move_and_keep_their_snr():
    air, samples = Air(scene(azimuth_rate_deg_s=-20, snr_db=10), 2.4e6, 2**15), np.empty((5, 2**15), np.complex64)
    air.fill(samples, 4.0, CENTRE_HZ)
    cov = reference.covariance(samples.astype(complex))
    values = np.linalg.eigvalsh(cov)
    assert values / values[:4].mean() == pytest.approx([1, 1, 1, 1, 51], rel=0.03)
    assert dk.Music(air.array, CENTRE_HZ).predict(cov).azimuth_deg == pytest.approx([340], abs=0.2)


def test_mixing_matches_numpy():
    rng = np.random.default_rng(0)
    noise, signals, response = (
        reference.noise(rng, *shape).astype(np.complex64) for shape in [(6000,), (2, 6000), (2, 3)]
    )
    samples = np.empty((3, 5000), np.complex64)
    _mix(noise, signals, np.array([0, 10, 20, 30]), np.float32(2), response, samples)
    expected = [2 * noise[start : start + 5000] for start in (0, 10, 20)] + response.T @ signals[:, 30:5030]
    np.testing.assert_allclose(samples, expected, atol=1e-5)
