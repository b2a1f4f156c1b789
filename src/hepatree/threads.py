"""Work spread over the cores. NumPy and the decompressors free the interpreter while they run."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

_MOST_THREADS = 16


def thread_count() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min((int(asked) if asked.isdecimal() else 0) or os.process_cpu_count() or 1, _MOST_THREADS)


def in_threads[T, R](work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """In order. The first failure is raised, and what has not begun by then is left."""
    if (count := min(thread_count(), len(items))) < 2:
        return list(map(work, items))
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, items))
