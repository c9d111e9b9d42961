"""A tree's prediction beside scikit-learn's, and drawing covariances beside forming them from snapshots."""

from timing import duration, print_table, race

# isort: split
import numpy as np
from sklearn.tree import DecisionTreeRegressor

import doakit as dk

BATCH = 4000
SKY = {"azimuth_deg": {"low": 0, "high": 360}, "elevation_deg": {"low": 0, "high": 90}, "snr_db": 10}


def scene(elements, placements):
    array = dk.Array.circular(elements, radius_m=0.02 * elements)
    return dk.Scene(array=array, frequency_hz=1e9, snapshots=2048, source=SKY, placements=placements)


def row(work, theirs, ours, rows=(1, 1)):
    seconds = race({"theirs": theirs, "ours": ours})
    peer_s, own_s = seconds["theirs"] / rows[0], seconds["ours"] / rows[1]
    return work, duration(peer_s), duration(own_s), f"{peer_s / own_s:.3g} ×"


def tree_rows(elements):
    """scikit-learn gets its features ready-made for one row, and through NumPy for a batch."""
    data, upper = dk.simulate(scene(elements, 30_000)), np.triu_indices(elements)

    def features(cov):
        entries = cov[:, *upper]
        return np.c_[entries.real, entries.imag].astype(np.float32)

    ours = dk.Tree(max_features="sqrt").fit(data)
    theirs = DecisionTreeRegressor(splitter="random", max_features="sqrt", min_samples_leaf=5, random_state=0)
    theirs.fit(features(data.cov), data.directions)
    one, ready, batch = data.cov[0], features(data.cov[:1]), data.cov[:BATCH]
    name = f"Tree, {elements} elements"
    yield row(f"{name}, one row", lambda: theirs.predict(ready), lambda: ours.predict(one, 2048).azimuth_deg)
    yield row(f"{name}, per row", lambda: theirs.predict(features(batch)), lambda: ours.predict(batch), (BATCH, BATCH))


def simulation_row(elements):
    many, rng = scene(elements, BATCH), np.random.default_rng(0)
    wave = many.array.build().steering([1, 0, 0], 1e9)[:, None]

    def through_snapshots():
        drawn = rng.standard_normal((elements + 1, 2 * 2048)).view(complex)
        samples = wave * drawn[0] + drawn[1:]
        return samples @ samples.conj().T / 2048

    name = f"Simulating {elements} elements × 2048 snapshots, per row"
    return row(name, through_snapshots, lambda: dk.simulate(many), (1, BATCH))


def rows():
    for elements in (4, 8, 16):
        yield from tree_rows(elements)
    for elements in (4, 8, 16, 64):
        yield simulation_row(elements)


if __name__ == "__main__":
    print_table(["Work", "scikit-learn or NumPy", "doakit", "Ratio"], rows())
