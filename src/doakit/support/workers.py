"""Where independent jobs run: in this process, in several on this machine, or on a Dask cluster."""

import os
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from doakit.support.errors import InputError, require

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_WORKERS = 256
_CONNECT_TIMEOUT_S = 10


@dataclass(frozen=True)
class Workers:
    """`count` processes on this machine, or the workers of the Dask scheduler at `scheduler`."""

    count: int = 1
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.count <= MAX_WORKERS:
            raise InputError(f"--workers is {self.count}; give 1 to {MAX_WORKERS}")
        if self.scheduler and self.count > 1:
            raise InputError("--workers and --scheduler exclude each other; the cluster sets its own size")

    def map(self, job: Callable[[Item], Result], items: Iterable[Item], ahead: int = 4) -> Iterator[Result]:
        """Yield `job(item)` for every item, in order, with at most `ahead` jobs per worker under way or waiting.

        `job` is a module-level function or a partial of one. It takes its seed from its item and writes no files, so
        that its result does not depend on where, or how often, it runs.
        """
        if self.count == 1 and not self.scheduler:
            yield from map(job, items)
            return
        with self._cluster() if self.scheduler else self._processes() as (executor, size):
            submitted = (executor.submit(job, item) for item in items)
            waiting: deque[Future[Result]] = deque(islice(submitted, ahead * size))
            while waiting:
                result = waiting.popleft().result()
                waiting.extend(islice(submitted, 1))
                yield result

    @contextmanager
    def _processes(self) -> Iterator[tuple[Executor, int]]:
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor

        others = set(multiprocessing.active_children())
        with ProcessPoolExecutor(self.count, multiprocessing.get_context("spawn"), _start_worker) as pool:
            try:
                yield pool, self.count
            except BaseException as error:
                for process in set(multiprocessing.active_children()) - others:
                    process.terminate()
                if isinstance(error, BrokenExecutor):
                    raise InputError(
                        "a worker process died, most likely for lack of memory; lower --workers"
                    ) from error
                raise

    @contextmanager
    def _cluster(self) -> Iterator[tuple[Executor, int]]:
        require("--scheduler", "distributed")
        from distributed import Client

        try:
            client = Client(self.scheduler, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"no Dask scheduler answers at {self.scheduler}; start one with `dask scheduler`"
            ) from error
        with client:
            yield client.get_executor(pure=False), max(1, sum(client.nthreads().values()))


def _start_worker() -> None:
    """The parent handles Ctrl-C, and the workers already fill the cores."""
    from threadpoolctl import threadpool_limits

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ.update(DOAKIT_THREADS="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    threadpool_limits(1)
    bytes(30 * 2**20)  # once glibc has freed a block this large, it keeps smaller ones instead of faulting them in anew


HERE = Workers()
