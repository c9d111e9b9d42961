"""What tracking does for a source that walks round simulated rooms. Run: python benchmarks/tracking.py"""

from timing import duration, print_table, race  # isort: skip

import numpy as np

import doakit as dk
from doakit.core.angles import to_direction
from doakit.simulation.room import Room
from doakit.simulation.sampling import draw_covariances

FRAME_S, FRAMES, ROOMS, SNAPSHOTS, SNR_DB = 0.437, 400, 8, 2048, 15
TIME_S = FRAME_S * np.arange(FRAMES)
ARRAYS = {
    "Kraken, 434 MHz": (dk.load_array("kraken:0.2"), 433.92e6),
    "ring of 8, 2.44 GHz": (dk.Array.circular(8, 0.06), 2.44e9),
}
WALKS = {
    "steady, 12°/s": 12 * TIME_S,
    "slow, 3°/s": 3 * TIME_S,
    "uneven, 4 to 20°/s": 12 * TIME_S + 64 * np.sin(TIME_S / 8),
    "to and fro, with halts": FRAME_S * np.cumsum(15 * np.clip(2 * np.sin(TIME_S / 7) ** 3, -1, 1)),
}


def walk(array, frequency_hz, azimuth_deg, seed):
    rng = np.random.default_rng(seed)
    size_m = rng.uniform((6, 5, 2.6), (14, 10, 4))
    room = Room(
        size_m=tuple(size_m),
        array_at_m=tuple(size_m * rng.uniform((0.42, 0.42, 0.3), (0.58, 0.58, 0.5))),
        distance_m=(0.38 * size_m[:2].min(),) * 2,
        walls=("concrete", "brick", "glass", "plasterboard")[seed % 4],
        seed=seed,
    )
    azimuth_deg = azimuth_deg + rng.uniform(0, 360)
    response = 10 ** (SNR_DB / 20) * room.channels(array, to_direction(azimuth_deg), frequency_hz, rng)
    cov = draw_covariances(response[:, None], SNAPSHOTS, rng)
    return dk.Dataset(cov, array, frequency_hz, snapshots=SNAPSHOTS, azimuth_deg=azimuth_deg, time_s=TIME_S)


def compare(estimator, walks):
    """RMSE per frame; then, live and offline, the tracked RMSE as a share of it; then the live errors within bars."""
    found = [estimator.predict(data) for data in walks]
    ways = [
        dk.Bearings.concat(parts) for parts in (found, [dk.Tracker().update(x) for x in found], [*map(dk.track, found)])
    ]
    errors = [dk.angle_between(way.azimuth_deg, dk.Dataset.concat(walks).azimuth_deg) for way in ways]
    raw, *tracked = (np.sqrt(np.nanmean(error**2)) for error in errors)
    return (
        f"{raw:.1f}°",
        *(f"{rmse / raw:.2f} ×" for rmse in tracked),
        f"{np.mean(errors[1] <= ways[1].error90_deg):.0%}",
    )


def rows():
    for name, (array, frequency_hz) in ARRAYS.items():
        estimators = {
            "MUSIC": dk.Music(array, elevation_deg=0),
            "Posterior": dk.Posterior().fit_simulated(array, frequency_hz),
        }
        for gait, azimuth_deg in WALKS.items():
            walks = [walk(array, frequency_hz, azimuth_deg, seed) for seed in range(ROOMS)]
            yield from ((name, gait, method, *compare(estimator, walks)) for method, estimator in estimators.items())


if __name__ == "__main__":
    print_table(["Array", "Walk", "Estimator", "RMSE per frame", "Live", "Offline", "Within bar"], rows())
    bearings = dk.Bearings(np.random.default_rng(0).normal(np.arange(10_000), 3), error90_deg=5)
    print(f"\nPer row: {duration(race({'track': lambda: dk.Tracker().update(bearings)}, 3)['track'] / 10_000)}")
