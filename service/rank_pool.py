"""Ranking in other processes. It is mostly Python, so in threads it would use one core and stall the event loop."""

import logging
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count

from skydew.bundle import Bundle
from skydew.ranking.ranker import Ranker
from skydew.service.rank_process import Ranking, Task, TooMany, rank

_log = logging.getLogger(__name__)
_COMMAND = (sys.executable, "-P", "-c", "from skydew.service.rank_process import main; main()")
# A reference request then fits in one write.
_PIPE_BYTES = 1 << 18
# The others start when they are first missed, so that an idle service is as small on many cores as on two.
_STARTED_AT_ONCE = 2
_model_numbers = count()


class _Process:
    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
        pipe = subprocess.PIPE
        self._child = subprocess.Popen(_COMMAND, stdin=pipe, stdout=pipe, env=environment, pipesize=_PIPE_BYTES)

    @property
    def pid(self) -> int:
        return self._child.pid

    def _exchange(self, task: Task) -> object:
        assert self._child.stdin
        assert self._child.stdout
        self._child.stdin.write(pickle.dumps(task))
        self._child.stdin.flush()
        return pickle.load(self._child.stdout)

    def rank(self, task: Task, bundle: Bundle) -> Ranking | TooMany:
        try:
            answer = self._exchange(task)
        except (OSError, EOFError, pickle.UnpicklingError):
            _log.error("a ranking process ended, and is started again")
            self._child.kill()
            with suppress(OSError), self._child:
                pass  # Leaving the block closes its pipes, and waits for it.
            self._start()
            answer = None
        answer = answer or self._exchange(task._replace(bundle=bundle))
        if isinstance(answer, Exception):
            raise answer
        assert isinstance(answer, Ranking | TooMany)
        return answer


class RankPool:
    """Up to `size` processes, which end with this one."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._all: list[_Process] = []
        self._idle: list[_Process] = []
        self._returned = threading.Condition()
        self._growing = threading.Lock()

    @property
    def pids(self) -> list[int]:
        return [each.pid for each in self._all]

    def _give_back(self, process: _Process) -> None:
        with self._returned:
            self._idle.append(process)
            self._returned.notify_all()

    def _grow(self, task: Task, bundle: Bundle) -> None:
        try:
            self._all.append(process := _Process())
            with suppress(Exception):  # The task is only to warm it; its own request reports any fault.
                process.rank(task, bundle)
            self._give_back(process)
        finally:
            self._growing.release()

    @contextmanager
    def _borrow(self, wanted: _Process | None = None) -> Iterator[_Process]:
        """By default the one used last, whose memory is still in the cache."""
        with self._returned:
            self._returned.wait_for(lambda: wanted in self._idle if wanted else self._idle)
            process = wanted or self._idle[-1]
            self._idle.remove(process)
        try:
            yield process
        finally:
            self._give_back(process)

    def rank(self, task: Task, bundle: Bundle) -> Ranking | TooMany:
        if not self._idle and self._growing.acquire(blocking=False):
            if len(self._all) < self._size:
                threading.Thread(target=self._grow, args=(task, bundle), name="rank-pool", daemon=True).start()
            else:
                self._growing.release()
        with self._borrow() as process:
            return process.rank(task, bundle)

    def warm_up(self, task: Task, bundle: Bundle) -> None:
        while len(self._all) < min(self._size, _STARTED_AT_ONCE):
            self._all.append(process := _Process())
            self._give_back(process)
        for each in self._all.copy():
            with self._borrow(each):
                each.rank(task, bundle)


class PooledRanker(Ranker):
    """A ranker that the pool's processes hold too."""

    def __init__(self, bundle: Bundle, pool: RankPool) -> None:
        super().__init__(bundle)
        self._bundle, self._pool, self._number = bundle, pool, next(_model_numbers)

    def warm_up(self, body: bytes) -> None:
        self._pool.warm_up(Task(self._number, body, sys.maxsize), self._bundle)

    def answer(self, body: bytes, max_candidates: int, pooled: bool) -> Ranking | TooMany:
        task = Task(self._number, body, max_candidates)
        return self._pool.rank(task, self._bundle) if pooled else rank(self, task)
