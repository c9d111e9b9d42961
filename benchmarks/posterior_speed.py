"""Posterior against rfdf's MUSIC on the same array, which starts from a covariance and a prebuilt 1° manifold.

python benchmarks/posterior_speed.py
"""

import timing  # isort: skip

import time

import numpy as np
from rfdf.dsp import doa as rfdf
from rfdf.dsp.steering import build_manifold

import doakit as dk

HZ = 2.4e9
WAVELENGTH_M = 0.125
ROOM = {"size_m": (7, 5, 2.8), "array_at_m": (3, 2.2, 1.0)}
WORK = [
    ("5-element circle, azimuth, in a room", dk.Array.circular(5, 0.4 * WAVELENGTH_M), False, ROOM),
    ("5-element circle, azimuth, free space", dk.Array.circular(5, 0.4 * WAVELENGTH_M), False, None),
    ("16-element circle, azimuth, in a room", dk.Array.circular(16, WAVELENGTH_M), False, ROOM),
    ("8-element circle, both angles, in a room", dk.Array.circular(8, WAVELENGTH_M / 2), True, ROOM),
    ("4 × 4 grid, both angles, in a room", dk.Array.rectangular(4, 4, 0.3 * WAVELENGTH_M), True, ROOM),
]


def measure(name, array, both_angles, room):
    source = {"azimuth_deg": {"low": 0, "high": 360}, "snr_db": {"low": 0, "high": 20}}
    source |= {"elevation_deg": {"low": 10, "high": 70}} if both_angles else {}
    scene = dk.Scene(array=array, frequency_hz=HZ, source=source, room=room, placements=1000)
    training, test = dk.simulate(scene, seed=0), dk.simulate(scene, seed=1)
    start = time.process_time()
    model = dk.Posterior().fit(training)
    fit_s = time.process_time() - start
    manifold = build_manifold(array.positions_m, np.arange(360.0), np.arange(91.0 if both_angles else 1.0), HZ)
    theirs = rfdf.music_2d if both_angles else rfdf.music
    some = test.cov[:10].astype(complex)
    conjugates = some.conj()
    times = timing.race(
        {
            "rfdf": lambda: [theirs(cov, manifold, 1) for cov in conjugates],
            "call": lambda: [model.predict(cov, 1024) for cov in some],
            "batch": lambda: model.predict(test),
        }
    )
    peer, call, row = times["rfdf"] / len(some), times["call"] / len(some), times["batch"] / len(test)
    ours = [f"{timing.duration(each)} ({peer / each:.1f} ×)" for each in (call, row)]
    return name, timing.duration(peer), *ours, timing.duration(fit_s)


if __name__ == "__main__":
    dk.Posterior(rooms=1).fit_simulated(WORK[0][1], HZ).predict(np.ones((5, 5), complex))  # loads the kernels
    header = ["Work", "rfdf's MUSIC", "Posterior, one call", "Per row of a batch", "Training on 1,000 rows"]
    timing.print_table(header, (measure(*work) for work in WORK))
