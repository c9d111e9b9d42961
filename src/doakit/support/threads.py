"""Threads for kernels that release the GIL."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TypeVar

from doakit.support.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count() -> int:
    """DOAKIT_THREADS, or else every core that this process may use."""
    if setting := os.environ.get("DOAKIT_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise InputError(f"DOAKIT_THREADS is {setting!r}; set it to a whole number from 1")
        return int(setting)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_threads(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`work` on every item, in order."""
    if len(items) < 2 or thread_count() == 1:
        return [work(item) for item in items]
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(work, items))


def one_blas_thread() -> AbstractContextManager[object]:
    """For results that do not depend on the number of cores: threads change the order of a product's sums."""
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1)
