"""Fetches small objects ahead of their turn, since a bucket takes far longer to answer than to send."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import IO

from fairwatch_plugins.sources.file.content import SMALL_OBJECT_BYTES, open_raw
from fairwatch_plugins.sources.file.listing import Found

_AHEAD = 16


def fetched(files: Sequence[Found]) -> Iterator[Callable[[], IO[bytes]]]:
    """For each file, a call that returns it open or raises what opening it raised."""
    pool = ThreadPoolExecutor(_AHEAD, "fairwatch-fetch")
    waiting: deque[Callable[[], IO[bytes]]] = deque()
    try:
        for found in files:
            is_small_object = found.store is not None and found.size <= SMALL_OBJECT_BYTES
            waiting.append(pool.submit(open_raw, found).result if is_small_object else partial(open_raw, found))
            if len(waiting) > _AHEAD:
                yield waiting.popleft()
        yield from waiting
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
