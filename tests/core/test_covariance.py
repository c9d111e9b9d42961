import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

import doakit as dk
from doakit.core.validity import require_covariances


@given(st.integers(1, 9), st.integers(1, 1500), st.integers(1, 3), st.sampled_from(["c8", "c16", ">c8"]))
def test_it_matches_numpy(channels, length, rows, dtype):
    samples = reference.noise(np.random.default_rng(length), rows, channels, length).astype(dtype)
    expected = reference.covariance(samples.astype(complex))
    np.testing.assert_allclose(dk.covariance(samples), expected, atol=1e-12 if dtype == "c16" else 1e-5)
    np.testing.assert_array_equal(dk.covariance(samples[0]), dk.covariance(samples)[0])


def test_long_interleaved_samples_keep_their_precision_on_any_number_of_threads(monkeypatch):
    samples = (reference.noise(np.random.default_rng(0), 600_001, 3) + 5).astype(np.complex64).T
    results = []
    for threads in "13":
        monkeypatch.setenv("DOAKIT_THREADS", threads)
        results.append(dk.covariance(samples))
    np.testing.assert_array_equal(*results)
    np.testing.assert_allclose(results[0], reference.covariance(samples.astype(complex)), rtol=1e-6)


@pytest.mark.parametrize(
    ("samples", "cause"),
    [(np.ones((5, 100)), "not complex"), (np.ones((1000, 5), complex), "transpose"), (np.ones(9, complex), "shape")],
)
def test_bad_samples_are_refused(samples, cause):
    with pytest.raises(dk.InputError, match=cause):
        dk.covariance(samples)


@given(st.integers(2, 8), st.integers(0, 1000), st.sampled_from([1e-30, 1.0, 1e30]))
def test_a_matrix_is_a_covariance_exactly_when_no_eigenvalue_is_negative(size, seed, level):
    basis = np.linalg.qr(reference.noise(np.random.default_rng(seed), size, size))[0]
    eigenvalues = level * np.r_[0, np.ones(size - 1)]
    require_covariances(((basis * eigenvalues) @ basis.conj().T).astype(np.complex64)[None])
    eigenvalues[0] = -0.01 * level
    with pytest.raises(dk.InputError, match="positive semi-definite"):
        require_covariances(((basis * eigenvalues) @ basis.conj().T)[None])


def test_the_faulty_row_is_named_and_nan_rows_pass():
    batch = np.tile(np.eye(3, dtype=complex), (4, 1, 1))
    batch[0], batch[1], batch[3, 0, 1] = np.nan, 0, 0.5j
    with pytest.raises(dk.InputError, match=r"row 3 .* not Hermitian"):
        require_covariances(batch)
