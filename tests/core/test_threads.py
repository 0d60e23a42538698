"""The thread pool."""

import threading

import numpy as np
import pytest

from foldwise.core.threads import ThreadPool


def test_nested_loops_share_the_pools_threads():
    pool, seats = ThreadPool(3), threading.Semaphore(3)

    def work(number):
        assert seats.acquire(blocking=False)
        np.sort(np.random.default_rng(0).random(20_000))
        seats.release()
        return 1 / number

    with pytest.raises(ZeroDivisionError):
        pool.map(work, range(-3, 3))
    results = pool.map(lambda size: pool.map(work, range(1, size)), [2, 30, 3, 9])
    assert results == [[1 / number for number in range(1, size)] for size in (2, 30, 3, 9)]


def test_a_stream_keeps_its_order_and_works_only_a_few_items_ahead():
    taken = []
    items = (taken.append(item) or item for item in range(50))
    for done, result in enumerate(ThreadPool(2).stream(lambda item: -item, items)):
        assert result == -done
        assert len(taken) <= done + 3
