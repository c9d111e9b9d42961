"""Any supported input as a Dataset."""

from collections.abc import Iterator, Sequence
from typing import Any

from doakit.core.dataset import Dataset
from doakit.core.dataset_file import load_shards
from doakit.pipeline.reading import Reading
from doakit.support.atomic import AnyPath
from doakit.support.errors import about


def read(path: AnyPath, **options: Any) -> Dataset:
    """A dataset, or a folder of them."""
    return read_all([path], Reading.of(**options))


def read_all(paths: Sequence[AnyPath], reading: Reading) -> Dataset:
    with about(paths[0]):
        return Dataset.concat([Dataset.concat(list(read_parts(p, reading)), shared_groups=True) for p in paths])


def read_parts(path: AnyPath, reading: Reading) -> Iterator[Dataset]:
    yield from load_shards(path, reading.facts.array, reading.facts.frequency_hz)
