"""Bearings of many inputs, here or on several workers."""

import dataclasses
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from time import time_ns

import numpy as np

from doakit.core.bearings import Bearings
from doakit.core.dataset import Dataset
from doakit.core.dataset_file import shard_paths
from doakit.pipeline.choice import Choice
from doakit.pipeline.finder import Finder
from doakit.pipeline.inputs import Input, inputs_of, is_dataset, is_sheet, refuse_overwriting
from doakit.pipeline.read import grouped, read_parts, rows_of
from doakit.pipeline.reading import Reading
from doakit.support.atomic import AnyPath
from doakit.support.errors import about
from doakit.support.progress import note, track
from doakit.support.workers import HERE, Workers


def estimate_inputs(
    paths: Sequence[AnyPath], choice: Choice, reading: Reading, workers: Workers = HERE, output: Path | None = None
) -> Iterator[Bearings]:
    """In the order of the inputs, whatever the workers. No input may be, or hold, the `output`."""
    finder = Finder(choice)
    if choice.model and choice.elevation_deg is not None:
        note("A model estimates the angles that it was trained on, so --elevation is not used.")
    inputs = inputs_of(paths, reading.or_array(finder.array).facts)
    refuse_overwriting(output, inputs)
    jobs = [_jobs_of(given, choice) for given in inputs]
    if workers == HERE:
        results = (_bearings(job, finder, reading) for own in jobs for job in own)
    else:
        files = {name: path.absolute() for name in ("model", "calibration") if (path := getattr(choice, name))}
        work = partial(_work, dataclasses.replace(choice, **files), reading, time_ns())
        results = (iter(parts) for parts in workers.map(work, [job.absolute() for own in jobs for job in own]))
    for given, own in (
        track(list(zip(inputs, jobs, strict=True)), "Estimating") if output else zip(inputs, jobs, strict=True)
    ):
        parts = _numbered((part for _ in own for part in next(results)), given.name, choice.pool)
        if choice.track:
            from doakit.pipeline.tracking import track_parts as follow

            parts = follow(parts)
        yield from parts


def _jobs_of(given: Input, choice: Choice) -> list[Input]:
    """A folder's shards are jobs of their own, unless a placement's rows must meet."""
    if given.paths[0].is_dir() and is_dataset(given.paths[0]) and not choice.pool:
        return [Input.of(shard) for shard in shard_paths(given.paths[0])]
    return [given]


def _work(choice: Choice, reading: Reading, run: int, job: Input) -> list[Bearings]:
    return list(_bearings(job, _finder(choice, run), reading))


@lru_cache(maxsize=1)
def _finder(choice: Choice, run: int) -> Finder:
    """A worker loads the model once in each run, since its file may change between two."""
    return Finder(choice)


def _bearings(given: Input, finder: Finder, reading: Reading) -> Iterator[Bearings]:
    by_frequency, path = False, given.paths[0]
    is_recording = not (is_dataset(path, reading.facts.variable) or is_sheet(path))
    with about(given.name):
        if is_recording:
            from doakit.pipeline.opening import open_input
            from doakit.pipeline.wideband import is_wide, wideband_bearings

            opened = open_input(given, reading, usual_array=finder.array)
            if is_wide(opened, reading, finder):
                yield from wideband_bearings(opened, reading, finder)
                return
            parts, by_frequency = rows_of(opened, reading), bool(opened.segments)
        else:
            parts = read_parts(given, reading)
        if finder.choice.pool:
            data = Dataset.concat(list(parts), shared_groups=True)
            yield _pooled(grouped(data) if is_recording else data, finder, by_frequency)
        else:
            yield from map(finder.bearings, parts)


def _pooled(data: Dataset, finder: Finder, by_frequency: bool) -> Bearings:
    """Each entry's `row` is the first of its pool. Tuned signals stay apart; the hops of one transmitter do not."""
    from doakit.dsp.bursts import holds_signal
    from doakit.learned.pooling import pool

    if data.group is None:
        note("The dataset has no `group`, so each row is a placement of its own, and --pool joins nothing.")
    keys = np.c_[data.placement, data.frequency_hz * by_frequency]
    _, first, key = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    heard = holds_signal(data.cov, data.snapshots) | (not finder.choice.squelch)
    kept = heard | (np.bincount(key, heard) == 0)[key]
    texts: list[dict[str, None]] = [{} for _ in first]
    for number, text in zip(key[kept], data.extras.get("warnings", np.full(len(data), ""))[kept], strict=True):
        texts[number].update(dict.fromkeys(filter(None, str(text).split("; "))))
    extras = {"warnings": np.array(["; ".join(text) for text in texts])[key], "row": np.arange(len(data))}
    pooled = pool(data.replace(extras=extras)[kept], key[kept])
    return finder.bearings(pooled).replace(row=pooled.extras["row"])


def _numbered(parts: Iterator[Bearings], name: str, keep_rows: bool) -> Iterator[Bearings]:
    rows = 0
    for part in parts:
        yield part.replace(file=name, row=part.row + (0 if keep_rows else rows))
        rows += len(part) // part.sources
