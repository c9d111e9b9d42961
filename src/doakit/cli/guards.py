"""What every command checks before it starts."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from doakit.support.errors import InputError

_OUTPUTS = ("output", "report", "plot")


def keeping_inputs(command: Callable[..., None]) -> Callable[..., None]:
    """Refuse an output that is also one of the command's inputs, and would replace it."""

    @functools.wraps(command)
    def run(**values: Any) -> None:
        inputs = [path for name, value in values.items() if name not in _OUTPUTS for path in _files(value)]
        for output in _files([values.get(name) for name in _OUTPUTS]):
            if any(map(output.samefile, inputs)):
                raise InputError(f"{output}: is also an input, and would be overwritten; name another output")
        command(**values)

    return run


def _files(value: object) -> list[Path]:
    paths = value if isinstance(value, list) else [value]
    return [Path(path) for path in paths if isinstance(path, Path | str) and Path(path).is_file()]
