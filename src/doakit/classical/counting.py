"""How many sources a covariance holds, from its largest eigenvalues."""

import math

import numpy as np

from doakit.classical.matrices import squared
from doakit.classical.search.peaks import FOUND, clear
from doakit.classical.search.sky import Sky, read, response
from doakit.dsp.squelch import FEWEST_UNKNOWN_SNAPSHOTS
from doakit.support.lean_kernels import lean_kernel

CRITERIA = ("mdl", "aic")
NOISE_FLOOR = 1e-7  # of the trace: what single precision leaves of a covariance without noise

_LEAST_FIT = 0.7  # a further peak with less of its steering vector in the signal subspace is a sidelobe


@lean_kernel
def count_sources(cov: np.ndarray, snapshots: np.ndarray, values: np.ndarray, aic: bool, counts: np.ndarray) -> None:
    """Lower each row's count, though not under 1, to what its largest eigenvalues `values` (rows, rank) bear out."""
    size = cov.shape[1]
    for row in range(len(cov)):
        if counts[row] < 2:
            continue
        leading, trace = values[row, : counts[row]], 0.0
        for i in range(size):
            trace += cov[row, i, i].real
        if snapshots[row] > 0:
            counts[row] = _best_order(leading, trace, size, snapshots[row], aic)
        else:
            least = _best_order(leading, trace, size, max(FEWEST_UNKNOWN_SNAPSHOTS, 2.0 * size), False)
            counts[row] = max(least, _standing_out(cov[row], leading, trace))


@lean_kernel
def _best_order(values: np.ndarray, trace: float, elements: int, snapshots: float, aic: bool) -> int:
    """The k that minimises T (Σ log λ_i + (M − k) log σ²) + k (2M − k) c, after Wax and Kailath (1985).

    σ² is the mean of the other eigenvalues, and c is 1 for AIC and log(T) / 2 for MDL.
    """
    # With fewer snapshots than elements, the eigenvalues that are not zero have the law of the transposed problem.
    size, snapshots = min(elements, int(snapshots)), max(snapshots, elements)
    penalty = 1.0 if aic else max(0.5 * math.log(snapshots), 1.5)
    best, least, logs, rest, floor = 1, np.inf, 0.0, trace, NOISE_FLOOR * trace
    for k in range(1, min(len(values), size - 1) + 1):
        logs += math.log(max(values[k - 1], floor))
        rest -= values[k - 1]
        noise = rest / (size - k)
        cost = snapshots * (logs + (size - k) * math.log(max(noise, floor))) + penalty * k * (2 * size - k)
        if cost < least:
            best, least = k, cost
        if noise < floor:
            break
    return best


@lean_kernel
def _standing_out(cov: np.ndarray, values: np.ndarray, trace: float) -> int:
    """The last eigenvalue that stands clear of the scatter of those below it, which stands in for the snapshots."""
    size = len(cov)
    best, rest, energy = 1, trace, 0.0
    for i in range(size):
        for j in range(size):
            energy += squared(cov[i, j])
    for k in range(1, min(len(values), size - 2) + 1):
        rest -= values[k - 1]
        energy -= values[k - 1] * values[k - 1]
        below = size - k
        noise = rest / below
        scatter = math.sqrt(max(energy / below - noise * noise, 0.0)) + NOISE_FLOOR * trace
        # The edge of the noise lies 2 scatters up; the fewer eigenvalues there are, the less sure is the scatter.
        if values[k - 1] - noise > (2.6 + 130 / below**2.5) * scatter:
            best = k
    return best


@lean_kernel
def drop_sidelobes(
    sky: Sky, frequency_hz: np.ndarray, vectors: np.ndarray, counts: np.ndarray, found: np.ndarray
) -> None:
    """Remove each peak after the first that lies outside the signal subspace, as when two sources merge into one."""
    size = vectors.shape[2]
    for row in range(len(counts)):
        kept = 1
        for source in range(1, counts[row]):
            fit, u = 0.0, read(found[row, source])
            for k in range(counts[row]):
                overlap = 0j
                for i in range(size):
                    overlap += vectors[row, k, i].conjugate() * response(sky.places, i, frequency_hz[row], u)
                fit += squared(overlap)
            if fit > _LEAST_FIT * size:
                for field in range(FOUND):
                    found[row, kept, field] = found[row, source, field]
                kept += 1
        clear(found[row, kept:])
