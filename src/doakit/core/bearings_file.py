"""Bearings as CSV or JSON Lines."""

import csv
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from doakit.core.angles import wrap_azimuth
from doakit.core.bearings import COLUMNS, Bearings
from doakit.support.atomic import AnyPath, atomic_write

_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_DECIMALS = {"time_s": 6, "frequency_hz": 3, "azimuth_deg": 4, "elevation_deg": 4, "error90_deg": 4, "power_db": 2}
_ENTRIES_AT_ONCE = 10_000


def save_bearings(parts: Iterable[Bearings], path: AnyPath) -> None:
    """Write the parts as they come, in the format that the suffix names."""
    write = write_json_lines if Path(path).suffix.lower() in _JSON_SUFFIXES else write_csv
    with atomic_write(path, "w") as stream:
        write(parts, stream)


def write_csv(parts: Iterable[Bearings], stream: IO[str]) -> None:
    """A missing number is an empty cell. The header waits for the first part, so that a refusal prints nothing."""
    writer = csv.writer(stream, lineterminator="\n")
    for number, part in enumerate(parts):
        if number == 0:
            writer.writerow(COLUMNS)
        names, which = np.unique(part.file, return_inverse=True)
        writer.writerows(_entries(part.replace(file=np.array([spreadsheet_text(name) for name in names], str)[which])))


def write_json_lines(parts: Iterable[Bearings], stream: IO[str]) -> None:
    for part in parts:
        stream.writelines(json.dumps(record) + "\n" for record in records(part))


def records(bearings: Bearings) -> Iterator[dict[str, Any]]:
    """One plain dictionary per entry, with None for a missing number."""
    return (dict(zip(COLUMNS, entry, strict=True)) for entry in _entries(bearings))


def spreadsheet_text(text: str) -> str:
    """Keep a spreadsheet from running `text` as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def _entries(bearings: Bearings) -> Iterator[tuple[Any, ...]]:
    for first in range(0, len(bearings), _ENTRIES_AT_ONCE):
        chosen = slice(first, first + _ENTRIES_AT_ONCE)
        yield from zip(*(_plain(name, column[chosen]) for name, column in bearings.columns.items()), strict=True)


def _plain(name: str, column: np.ndarray) -> list[Any]:
    if name not in _DECIMALS:
        return column.tolist()
    rounded = np.round(column, _DECIMALS[name]) + 0.0
    if name == "azimuth_deg":
        rounded = wrap_azimuth(rounded)
    cells = rounded.astype(object)
    cells[~np.isfinite(rounded)] = None
    return cells.tolist()
