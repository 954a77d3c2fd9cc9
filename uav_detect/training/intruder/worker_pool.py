"""A parallel map over indices, on every core that the process may use."""

import multiprocessing
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

import cv2
from threadpoolctl import threadpool_limits
from tqdm import tqdm

Result = TypeVar("Result")

_MAX_CHUNK_SIZE = 16
_worker_function: Callable[[int], Any]


def map_in_parallel(function: Callable[[int], Result], count: int, title: str) -> Iterator[Result]:
    """Start computing `function(index)` for each index below `count`, and yield results in order.

    The workers are forked, so `function` may hold large data and need not be picklable.
    """
    worker_count = len(os.sched_getaffinity(0))
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(worker_count, context, _initialize_worker, (function,))
    chunk_size = min(count // (4 * worker_count) + 1, _MAX_CHUNK_SIZE)
    results = pool.map(_call_worker_function, range(count), chunksize=chunk_size)

    def yield_results() -> Iterator[Result]:
        try:
            yield from tqdm(results, title, count, leave=False, disable=None)
        finally:
            pool.shutdown(cancel_futures=True)

    return yield_results()


def _initialize_worker(function: Callable[[int], Any]) -> None:
    global _worker_function
    _worker_function = function
    threadpool_limits(1)
    cv2.setNumThreads(0)


def _call_worker_function(index: int) -> Any:
    return _worker_function(index)
