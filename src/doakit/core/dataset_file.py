"""Datasets on disk: one `.npz` file, or a folder of them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from doakit.core.array import Array
from doakit.core.covariance import covariance
from doakit.core.dataset import COLUMNS, Dataset
from doakit.core.units import LIGHT_M_S
from doakit.core.validity import require_covariances
from doakit.support.atomic import AnyPath
from doakit.support.errors import InputError, about
from doakit.support.npz_file import read_npz, write_npz
from doakit.support.progress import note

FORMAT_VERSION = 1

KEYS = (*COLUMNS, "iq", "positions_m", "speed_m_s")
_NEAR_MISSES = {"azimuth": "azimuth_deg", "elevation": "elevation_deg", "groups": "group"}


def load_dataset(path: AnyPath, array: Array | None = None, frequency_hz: float | None = None) -> Dataset:
    """A file or a folder of shards, whole. `array` and `frequency_hz` stand in for what a file does not say."""
    shards = list(load_shards(path, array, frequency_hz))
    with about(path):
        return Dataset.concat(shards, shared_groups=True)


def load_shards(path: AnyPath, array: Array | None = None, frequency_hz: float | None = None) -> Iterator[Dataset]:
    """The same rows one file at a time, for data larger than memory."""
    for shard in shard_paths(path):
        arrays = read_npz(shard, FORMAT_VERSION)
        with about(shard):
            dataset = to_dataset(_with_known_spelling(arrays), array, frequency_hz)
        yield dataset


def shard_paths(path: AnyPath) -> list[Path]:
    if not Path(path).is_dir():
        return [Path(path)]
    shards = sorted(file for file in Path(path).iterdir() if file.suffix.lower() == ".npz" and file.name[0] != ".")
    if not shards:
        raise InputError(f"{path}: this folder holds no .npz file; name a dataset, or a folder of them")
    return shards


def save_dataset(data: Dataset, path: AnyPath) -> None:
    arrays: dict[str, Any] = {**data.extras, **data.columns, "positions_m": data.positions_m}
    for name in ("frequency_hz", "snapshots"):
        if len(data) and not np.ptp(arrays[name]):
            arrays[name] = arrays[name][0]
    arrays["snapshots"] = arrays["snapshots"].astype(np.int64)
    if not data.snapshots.any():
        del arrays["snapshots"]
    if data.array.speed_m_s != LIGHT_M_S:
        arrays["speed_m_s"] = data.array.speed_m_s
    write_npz(path, arrays, FORMAT_VERSION)


def _with_known_spelling(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    spelled = {key.lower() if key.lower() in KEYS and key.lower() not in arrays else key: arrays[key] for key in arrays}
    for key in spelled:
        if (meant := _NEAR_MISSES.get(key.lower())) and meant not in spelled:
            note(f"The key '{key}' is kept but not used; doakit reads '{meant}'.")
    return spelled


def to_dataset(arrays: dict[str, Any], array: Array | None, frequency_hz: float | None) -> Dataset:
    if "cov" not in arrays and "iq" not in arrays:
        raise InputError(f"has neither `cov` (rows, M, M) nor `iq` (rows, M, T); its keys are {sorted(arrays)}")
    array = _array_of(arrays, array)
    if arrays.setdefault("frequency_hz", frequency_hz) is None:
        raise InputError("has no `frequency_hz`; add it, or give --frequency")
    if "cov" not in arrays:
        if arrays["iq"].shape[-2:-1] != (array.size,):
            raise InputError(f"iq has shape {arrays['iq'].shape}; this array needs (rows, {array.size}, time)")
        arrays["iq"] = arrays["iq"][None] if arrays["iq"].ndim == 2 else arrays["iq"]
        arrays["cov"] = covariance(arrays["iq"])
        arrays.setdefault("snapshots", arrays["iq"].shape[-1])
    columns = {name: arrays.pop(name) for name in COLUMNS if name in arrays}
    data = Dataset(array=array, extras=arrays, **columns)
    if not len(data):
        raise InputError("has no rows")
    require_covariances(data.cov)
    return data


def _array_of(arrays: dict[str, Any], given: Array | None) -> Array:
    speed_m_s = arrays.pop("speed_m_s", np.array(given.speed_m_s if given else LIGHT_M_S))
    if speed_m_s.size != 1 or speed_m_s.dtype.kind not in "iuf":
        raise InputError("speed_m_s must be one number")
    if "positions_m" in arrays:
        own = Array(arrays.pop("positions_m"), speed_m_s.item())
        if given and (own.size != given.size or not np.allclose(own.positions_m, given.positions_m, atol=1e-4)):
            note("The dataset gives its own `positions_m`, so --array is not used.")
        return own
    if given is None:
        raise InputError("has no `positions_m` (M, 3); add it, or give --array")
    return given
