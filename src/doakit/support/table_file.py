"""Tables as people and spreadsheets save them."""

import csv
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from doakit.support.atomic import AnyPath
from doakit.support.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv")

_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 30
_LONGEST_LINE = 2**16
_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: dict[str, str]  # stripped, by `column_name`


def column_name(heading: str) -> str:
    """`Azimuth (°)` and `azimuth [deg]` are both `azimuth_deg`. A ° that was not saved as UTF-8 arrives as U+FFFD."""
    words = re.findall(r"[^\W_]+", re.sub("[°º\ufffd]", " deg ", heading.lower()))
    return "_".join("deg" if word in ("degree", "degrees") else word for word in words)


def read_table(path: AnyPath, is_header: Callable[[list[str]], bool], wanted: str) -> Iterator[Row]:
    """The rows below the first line that `is_header` accepts, which also shows the separator.

    Empty rows, comments and repeats of the header are skipped. `wanted` describes the header, for the error.
    """
    with Path(path).open(encoding="utf-8-sig", errors="replace", newline="") as stream:
        lines = iter(lambda: stream.readline(_LONGEST_LINE), "")
        above, separator, names = _find_header(lines, is_header, wanted)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            for cells in reader:
                cells, line = [cell.strip() for cell in cells], above + reader.line_num
                if not any(cells) or cells[0].startswith("# ") or column_name(cells[0]) == names[0] != "":
                    continue
                if any(cells[len(names) :]):
                    raise InputError(
                        f"line {line}: has more cells than the header's {len(names)}; "
                        f"put quotes around any value with '{separator}' in it"
                    )
                yield Row(line, dict(zip(names, cells + [""] * len(names), strict=False)))
        except csv.Error as error:
            raise InputError(f"line {above + reader.line_num}: {error}; check its quotes") from error


def has_header(path: AnyPath, is_header: Callable[[list[str]], bool]) -> bool:
    """Whether `read_table` would find its header, be the table sound or not."""
    seen = []

    def watched(names: list[str]) -> bool:
        seen.append(is_header(names))
        return seen[-1]

    with suppress(InputError):
        next(read_table(path, watched, ""), None)
    return any(seen)


def _find_header(
    lines: Iterator[str], is_header: Callable[[list[str]], bool], wanted: str
) -> tuple[int, str, list[str]]:
    for number, line in zip(range(1, _LINES_ABOVE_HEADER + 2), lines, strict=False):
        if "\0" in line:
            raise InputError("is not UTF-8 text; save it as CSV UTF-8")
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
            names = [column_name(cell) for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
            if is_header(names):
                if twice := [name for name in names if name and names.count(name) > 1]:
                    raise InputError(f"line {number}: the column '{twice[0]}' stands twice; remove one")
                return number, separator, names
    raise InputError(f"has no header line with {wanted}; add one")


def parse_number(text: str, unit: str = "") -> float:
    """With a decimal point or comma, and perhaps a `unit` (a regular expression) after it."""
    plain = re.sub(rf"\s*(?:{unit})$", "", text, flags=re.IGNORECASE) if unit else text
    plain = plain.removeprefix("'").replace("−", "-").replace(",", ".")
    if not _NUMBER.fullmatch(plain) or not math.isfinite(float(plain)):
        raise InputError(f"{repr(text[:40]) if text else 'an empty cell'} is not a number; write it as 12.5 or 12,5")
    return float(plain)
