import numpy as np
import pytest
import reference
from scipy.stats import ks_2samp

from doakit.simulation.sampling import draw_covariances, draw_samples

ROWS = 4000


def through_snapshots(response, snapshots, tone, rng):
    sources, size = response.shape
    signals = reference.noise(rng, ROWS, sources, snapshots)
    if tone:
        signals = np.fft.ifft(np.eye(snapshots), norm="forward")[:sources]
    return reference.covariance(response.T @ signals + reference.noise(rng, ROWS, size, snapshots))


def statistics(cov):
    eigenvalues = np.linalg.eigvalsh(cov).round(4)
    return [cov[:, 0, 0].real, cov[:, -1, -1].real, cov[:, 0, -1].real, cov[:, 2, 1].imag, *eigenvalues.T]


@pytest.mark.parametrize(
    ("sources", "snapshots", "tone"),
    [(1, 1, False), (1, 3, True), (2, 1, False), (3, 5, False), (2, 40, True), (6, 40, False)],
)
def test_both_ways_of_drawing_have_the_distribution_of_plain_snapshots(sources, snapshots, tone):
    rng = np.random.default_rng(0)
    response = 1.5 * reference.noise(rng, sources, 4)
    batch = np.tile(response, (ROWS, 1, 1))
    expected = statistics(through_snapshots(response, snapshots, tone, rng))
    direct = draw_covariances(batch, snapshots, rng, tone=tone)
    sampled = reference.covariance(draw_samples(batch, snapshots, rng, tone=tone).astype(complex))
    for cov in (direct, sampled):
        assert min(ks_2samp(*pair).pvalue for pair in zip(statistics(cov), expected, strict=True)) > 1e-4


def test_each_row_has_its_own_snapshot_count():
    cov = draw_covariances(np.ones((3, 1, 4)), [1, 2, 10**10], np.random.default_rng(0))
    assert np.linalg.matrix_rank(cov).tolist() == [1, 2, 4]
    np.testing.assert_allclose(cov[2], np.ones((4, 4)) + np.eye(4), atol=1e-3)
