"""Which rows train, which are labelled and which test: the paper's simulation, its measured protocol, and ours."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

import doakit as dk
from doakit.studies.cae_dann.sizes import Size
from doakit.studies.store import fingerprint

SNRS_DB = (-20, -15, -10, -5, 0)
ECHOES = {
    "source": {"loss_db": 4, "delay_s": 50e-9, "spread_deg": 5},
    "target": {"loss_db": 5, "delay_s": 60e-9, "spread_deg": 5},
}
FREQUENCY_HZ = 2.4e9
SNAPSHOTS = 2048
LABELLED_ROWS = 10  # per placement, in the paper's protocol
LABELLED_PLACEMENTS = 10  # in the by-placement form
LONG_TEST = 4  # times the trials, for RMSEs steady enough to set beside the limit

_TRAINING_SHARE = 0.8
_WAVELENGTH_M = 299_792_458 / FREQUENCY_HZ


@dataclass(frozen=True)
class Protocol:
    """One draw of a protocol's rows. `name` and `seed` tell it from any other. `tests` has `source` and `target`."""

    name: str
    seed: int
    source: dk.Dataset = field(compare=False)
    labelled: dk.Dataset | None = field(compare=False)
    unlabelled: dk.Dataset = field(compare=False)
    tests: dict[str, dk.Dataset] = field(compare=False)

    @property
    def all_labelled(self) -> dk.Dataset:
        return self.source if self.labelled is None else dk.Dataset.concat([self.source, self.labelled])


def simulation(size: Size, seed: int) -> Protocol:
    """Section 4.1.1. No row of the target room is labelled. The tests are fresh draws, off the 1° grid."""
    seeds = iter(np.random.SeedSequence(seed).generate_state(5 * len(SNRS_DB)).tolist())

    def room(name: str, azimuth_deg: Any, placements: int) -> dk.Dataset:
        scenes = (
            dk.Scene(
                array=dk.Array.circular(5, _WAVELENGTH_M / 2),
                frequency_hz=FREQUENCY_HZ,
                snapshots=SNAPSHOTS,
                signal="tone",
                source={"azimuth_deg": azimuth_deg, "snr_db": snr_db},
                echo=ECHOES[name],
                placements=placements,
            )
            for snr_db in SNRS_DB
        )
        return dk.Dataset.concat([dk.simulate(scene, seed=next(seeds)) for scene in scenes])

    grid, anywhere = range(0, 360, size.azimuth_step_deg), {"low": 0, "high": 360}
    source, target = (room(name, grid, size.draws) for name in ECHOES)
    tests = {name: room(name, anywhere, size.trials) for name in ECHOES}
    tests["long"] = room("target", anywhere, LONG_TEST * size.trials)
    name = f"simulation {fingerprint(*tests.values())}"
    return Protocol(name, seed, source, None, target.without_labels(), tests)


def by_row(
    name: str, source: dk.Dataset, target: dk.Dataset, between: dk.Dataset | None, size: Size, seed: int
) -> Protocol:
    """Sections 4.2.2 and 4.2.3: ten labelled rows at every target placement, and each room split 8:2 by row.

    So every test row comes from a placement that was labelled. Only `between` holds placements that were not.
    """
    rng = np.random.default_rng(seed)
    training, source_test = _split_rows(source, 0, size, rng)[1:]
    labelled, unlabelled, target_test = _split_rows(target, LABELLED_ROWS, size, rng)
    tests = {"source": source_test, "target": target_test} | ({} if between is None else {"between": between})
    return Protocol(name, seed, training, labelled, unlabelled.without_labels(), tests)


def by_placement(name: str, source: dk.Dataset, target: dk.Dataset, size: Size, seed: int) -> Protocol:
    """The source split 8:2 by placement; ten target placements labelled, and the others unlabelled and tested."""
    rng = np.random.default_rng(seed)
    source, target = (room[_rank_in_placement(room, rng) < size.rows_per_placement] for room in (source, target))
    training, source_test = source.split(_TRAINING_SHARE, seed=seed)
    labelled, rest = target.split(placements=max(1, min(LABELLED_PLACEMENTS, target.placement_count // 2)), seed=seed)
    return Protocol(name, seed, training, labelled, rest.without_labels(), {"source": source_test, "target": rest})


def _split_rows(room: dk.Dataset, labelled: int, size: Size, rng: np.random.Generator) -> tuple[dk.Dataset, ...]:
    """Of each placement's rows: `labelled` of them, then four fifths of the others, then the last fifth."""
    rank = _rank_in_placement(room, rng)
    count = np.minimum(np.bincount(room.placement), size.rows_per_placement)[room.placement]
    if count.min() < labelled + 2:
        raise dk.InputError(
            f"the paper's protocol needs {labelled + 2} rows or more at every placement (`group`) of the "
            f"{'target' if labelled else 'source'}, and one has {count.min()}; give these rooms as --rooms instead"
        )
    first_test = labelled + np.floor(_TRAINING_SHARE * (count - labelled))
    part = (rank >= labelled).astype(int) + (rank >= first_test) + (rank >= count)
    return tuple(room[part == index] for index in range(3))


def _rank_in_placement(room: dk.Dataset, rng: np.random.Generator) -> np.ndarray:
    """Each row's place, from 0, in a random order of its placement's rows."""
    placement = room.placement
    order = np.lexsort((rng.random(len(room)), placement))
    rank = np.empty(len(room), int)
    rank[order] = np.arange(len(room)) - np.searchsorted(placement[order], placement[order])
    return rank
