"""The results of a study's jobs, kept on disk so that a stopped study goes on where it was."""

import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import numpy as np

from doakit.core.dataset import Dataset
from doakit.support.atomic import AnyPath, write_text
from doakit.support.errors import InputError, about
from doakit.support.npz_file import read_npz, write_npz
from doakit.support.progress import note, track
from doakit.support.workers import HERE, Workers

FORMAT_VERSION = 1

Item = TypeVar("Item")
Result = dict[str, np.ndarray]

_SETTINGS = "settings.json"
_AFRESH = "name another folder, or empty this one to start afresh"


class Store:
    """A study's `folder`, made if need be. `settings` are the JSON values that every result depends on.

    A folder that was made with other settings, or that holds something else, is refused and left as it is.
    """

    def __init__(self, folder: AnyPath, settings: Mapping[str, Any]) -> None:
        self.folder = Path(folder)
        wanted = json.loads(json.dumps({"format_version": FORMAT_VERSION, **settings}))
        with about(folder):
            if self.folder.exists() and not self.folder.is_dir():
                raise InputError("is a file; name a folder for the study")
            if (self.folder / _SETTINGS).exists():
                self._require_same(wanted)
            elif self.folder.exists() and any(not path.name.startswith(".") for path in self.folder.iterdir()):
                raise InputError("holds files that are not a study's; name a new or empty folder")
            else:
                self.folder.mkdir(parents=True, exist_ok=True)
                write_text(self.folder / _SETTINGS, json.dumps(wanted, indent=2) + "\n")
        (self.folder / "jobs").mkdir(exist_ok=True)

    def run(
        self,
        job: Callable[[Item], Mapping[str, Any]],
        items: Mapping[str, Item],
        workers: Workers = HERE,
        description: str = "Running",
    ) -> dict[str, Result]:
        """`job(item)` by each item's name, computed only where it is not stored yet. A job returns named arrays."""
        missing = [name for name in items if not self._path(name).exists()]
        if len(missing) < len(items):
            note(f"{description}: {len(items) - len(missing)} of {len(items)} jobs are done already.")
        if missing:
            results = workers.map(job, (items[name] for name in missing), len(missing))  # none waits for a long one
            for name, result in track(zip(missing, results, strict=True), description, len(missing)):
                write_npz(self._path(name), result, FORMAT_VERSION)
        return {name: self._read(name) for name in items}

    def _read(self, name: str) -> Result:
        try:
            return read_npz(self._path(name), FORMAT_VERSION)
        except InputError as error:
            raise InputError(f"{self._path(name)}: is damaged; delete it, and its job runs again") from error

    def _path(self, name: str) -> Path:
        return self.folder / "jobs" / f"{quote(name, safe=' ,+=()')}.npz"

    def _require_same(self, wanted: dict[str, Any]) -> None:
        try:
            found = dict(json.loads((self.folder / _SETTINGS).read_bytes()))
        except (TypeError, ValueError) as error:
            raise InputError(f"its {_SETTINGS} is not a study's; {_AFRESH}") from error
        for key in wanted | found:
            if found.get(key) != wanted.get(key):
                raise InputError(f"holds a run whose {key} is {found.get(key)}, not {wanted.get(key)}; {_AFRESH}")


def fingerprint(*datasets: Dataset) -> str:
    """A short name for these rows and labels, whatever file they came from."""
    digest = hashlib.sha256()
    for data in datasets:
        for values in (data.positions_m, *data.columns.values()):
            digest.update(np.ascontiguousarray(values).tobytes())
    return digest.hexdigest()[:12]
