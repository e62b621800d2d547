"""A job's tasks on this machine's cores."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice

from skydew.cores import usable_cores
from skydew.detection.jobs.tasks import Task, TaskResult
from skydew.detection.jobs.worker import Worker
from skydew.parallel import ordered_map

Pool = Callable[[Iterator[Task]], Iterator[list[TaskResult]]]
"""Gives each task's result once, in any order. It takes tasks only as it has room for them."""

_TASKS_AT_ONCE = 2


def chunks(tasks: Iterator[Task], count: int) -> Iterator[list[Task]]:
    return iter(lambda: list(islice(tasks, count)), [])


@contextmanager
def on_threads(worker: Worker, count: int | None = None) -> Iterator[Pool]:
    cores = count or usable_cores()
    threads = ThreadPoolExecutor(cores)
    try:
        yield lambda tasks: ordered_map(threads, worker.run, chunks(tasks, _TASKS_AT_ONCE), 3 * cores)
    finally:
        threads.shutdown(cancel_futures=True)
