"""Two simulated rooms around one ring, for the tests of learned models."""

from functools import cache

import doakit as dk

RING, FREQUENCY_HZ = dk.Array.circular(5, radius_m=0.1), 1.2e9
PLACES = {
    "office": {"room": {"size_m": (7, 5, 2.8), "array_at_m": (3, 2.2, 1.3), "seed": 1}, "hardware": {"phase_deg": 10}},
    "hall": {
        "room": {"size_m": (12, 8, 3.5), "array_at_m": (4, 3, 1.5), "walls": "glass", "seed": 2},
        "hardware": {"phase_deg": 35, "gain_db": 1, "seed": 3},
    },
    "outdoors": {},
}


def record(place, placements, seed, *, azimuth_deg=(0, 360), snr_db=(5, 20), repeats=1, array=RING, **source):
    source |= {"azimuth_deg": dict(zip(("low", "high"), azimuth_deg, strict=True))}
    source |= {"snr_db": dict(zip(("low", "high"), snr_db, strict=True))}
    settings = {"array": array, "frequency_hz": FREQUENCY_HZ, "placements": placements, "repeats": repeats}
    return dk.simulate(dk.Scene(source=source, **settings, **PLACES[place]), seed=seed)


@cache
def office_model():
    return dk.Posterior(rooms=10).fit(record("office", 800, 0))


def error_deg(estimator, data):
    return dk.evaluate(estimator, data).mae_deg
