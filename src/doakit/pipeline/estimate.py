"""Bearings of many inputs."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from doakit.core.bearings import Bearings
from doakit.pipeline.choice import Choice
from doakit.pipeline.finder import Finder
from doakit.pipeline.read import read_parts
from doakit.pipeline.reading import Reading
from doakit.support.errors import about
from doakit.support.workers import HERE, Workers


def estimate_inputs(
    paths: Sequence[Path], choice: Choice, reading: Reading, workers: Workers = HERE
) -> Iterator[Bearings]:
    finder = Finder(choice)
    for path in paths:
        first = 0
        with about(path):
            for data in read_parts(path, reading):
                found = finder.bearings(data)
                yield found.replace(file=str(path), row=found.row + first)
                first += len(data)
