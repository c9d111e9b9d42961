"""NumPy archives with a format version, and without pickle."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from doakit.support.atomic import AnyPath, atomic_write
from doakit.support.errors import InputError, about

MAX_UNPACKED_BYTES = 16 * 2**30
ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError)


def read_npz(path: AnyPath, newest_version: int) -> dict[str, np.ndarray]:
    """Every array in the file but `format_version`, which may be absent and may not be newer than ours."""
    with about(path), Path(path).open("rb") as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                check_unpacked_size(archive)
                arrays = {name.removesuffix(".npy"): _read_member(archive, name) for name in archive.namelist()}
        except (*ZIP_FAULTS, OSError) as error:
            raise InputError("is empty, cut short or not a NumPy .npz file; copy or save it again") from error
        check_version(arrays.pop("format_version", np.array(1)).tolist(), newest_version)
    return arrays


def write_npz(path: AnyPath, arrays: Mapping[str, Any], version: int) -> None:
    with atomic_write(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, values in {"format_version": version, **arrays}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(values), allow_pickle=False)


def check_unpacked_size(archive: zipfile.ZipFile, limit: int = MAX_UNPACKED_BYTES) -> None:
    size = sum(member.file_size for member in archive.infolist())
    if size > limit:
        raise InputError(f"unpacks to {size / 2**30:.1f} GiB, over the limit of {limit / 2**30:g} GiB for one file")


def check_version(version: object, newest: int) -> None:
    if version not in range(1, newest + 1):
        raise InputError(f"has format version {version}, and this doakit reads up to {newest}; upgrade doakit")


def _read_member(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    try:
        with archive.open(name) as member:
            return np.lib.format.read_array(member, allow_pickle=False)
    except (ValueError, TokenError, SyntaxError, MemoryError) as error:
        key = name.removesuffix(".npy")
        raise InputError(f"cannot load '{key}' ({error}); save it as a plain array of numbers or text") from error
