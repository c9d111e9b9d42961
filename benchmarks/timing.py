"""Timing for every benchmark. Import it first: it pins all libraries to one thread."""

import os
import time

for _variable in ("DOAKIT_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[_variable] = "1"

_LONGEST_COMPILE_S = 30


def race(contenders, rounds=7, round_s=0.03):
    """CPU seconds per call of each function in a dictionary: the best of several rounds, taken in turn."""
    calls = {}
    for name, work in contenders.items():
        first_s = _per_call(work, 1)  # compiles, and fills caches
        calls[name] = 1 if first_s > _LONGEST_COMPILE_S else max(1, int(round_s / max(_per_call(work, 1), 1e-6)))
    laps = [{name: _per_call(work, calls[name]) for name, work in contenders.items()} for _ in range(rounds)]
    return {name: min(lap[name] for lap in laps) for name in contenders}


def duration(seconds):
    scale, unit = next((pair for pair in ((1, "s"), (1e-3, "ms"), (1e-6, "µs")) if seconds >= pair[0]), (1e-9, "ns"))
    return f"{float(f'{seconds / scale:.3g}'):g} {unit}"


def print_table(header, rows):
    """Markdown, printed row by row as the measurements come."""
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def _per_call(work, calls):
    start = time.process_time()
    for _ in range(calls):
        work()
    return (time.process_time() - start) / calls
