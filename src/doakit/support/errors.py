"""The errors that reach a user as one message."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from os import PathLike

_EXTRA_OF_MODULE = {"torch": "train", "sklearn": "train", "optuna": "train", "onnx": "train", "distributed": "cluster"}


class InputError(ValueError):
    """Something the user can mend. The message names the cause and the mend."""


@contextmanager
def about(subject: str | PathLike[str]) -> Iterator[None]:
    """Put the name of a file (or of a line, or an option) in front of any InputError raised inside."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(f"{subject}:"):
            raise
        raise InputError(f"{subject}: {error}") from error


def require(job: str, *modules: str) -> None:
    """Refuse `job`, naming the extra to install, unless all of these optional modules are there."""
    for module in modules:
        if find_spec(module) is None:
            extra = _EXTRA_OF_MODULE[module]
            raise InputError(
                f"{job} needs doakit's '{extra}' extra ({module} is missing); "
                f"run pip install '.[{extra}]' in doakit's folder"
            )
