"""Notes and progress bars, always on standard error."""

import sys
import time
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

Item = TypeVar("Item")

_LOG_INTERVAL_S = 30.0


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items` under a progress bar; where standard error is a log, with a line every half minute instead."""
    if total is None and isinstance(items, Sized):
        total = len(items)
    if sys.stderr.isatty():
        import rich.markup
        import rich.progress

        console = rich.get_console()
        console.stderr = True
        with rich.progress.Progress(console=console, transient=True, redirect_stdout=False) as bar:
            yield from bar.track(items, total=total, description=rich.markup.escape(description))
        return
    logged = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if time.monotonic() - logged > _LOG_INTERVAL_S:
            note(f"{description}: {done} of {total}" if total else f"{description}: {done}")
            logged = time.monotonic()
