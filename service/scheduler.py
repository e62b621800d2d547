"""The threads that carry out the policy."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

from skydew.detection.imagery.image import Mapper
from skydew.detection.imagery.window import Window
from skydew.parallel import ordered_map
from skydew.service.policy import STARVED_SECONDS, Lane, Policy, Ticket, Verdict
from skydew.service.priority import LARGE_WORK, SMALL_WORK, lower_priority
from skydew.service.problems import RefusalError


@dataclass(eq=False, kw_only=True)
class Job(Ticket):
    run: Callable[[Mapper], bytes]
    done: Callable[[bytes | Exception], object]
    """Called once for an admitted job, from any thread."""
    abandoned: bool = False


def client_gone() -> RefusalError:
    return RefusalError("client_gone", "the client closed the connection")


class Scheduler:
    """One for both models."""

    def __init__(self, policy: Policy, workers: int) -> None:
        self.policy, self._workers = policy, workers
        self._lock = threading.Lock()
        self._steps, self._scenes, self._turns = (threading.Condition(self._lock) for _ in range(3))
        self._closed = False
        self._tile_pool = ThreadPoolExecutor(workers, "tile", lower_priority)
        self._threads = [
            threading.Thread(target=self._work, args=(lane,), name=name, daemon=True)
            for lane, name in ((Lane.ONLINE, "worker"), (Lane.SCENE, "scene"))
            for _ in range(workers)
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, job: Job) -> Verdict:
        with self._lock:
            verdict = self.policy.admit(job, perf_counter())
            if verdict is Verdict.ADMITTED:
                (self._scenes if job.lane is Lane.SCENE else self._steps).notify()
        return verdict

    def abandon(self, job: Job) -> None:
        """A queued job is dropped, and a scene stops at its next tile."""
        with self._lock:
            job.abandoned = True
            dropped = self.policy.withdraw(job)
        if dropped:
            job.done(client_gone())

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for waiting in (self._steps, self._scenes, self._turns):
                waiting.notify_all()
        for thread in self._threads:
            thread.join()
        self._tile_pool.shutdown()

    def _work(self, lane: Lane) -> None:
        scenes = lane is Lane.SCENE
        lower_priority(LARGE_WORK if scenes else SMALL_WORK)
        waiting, take = (self._scenes, self.policy.next_scene) if scenes else (self._steps, self.policy.next_step)
        # Each job runs in a call of its own, so that an idle thread holds no upload.
        while self._run_next(waiting, take):
            pass

    def _run_next(self, waiting: threading.Condition, take: Callable[[float], Ticket | None]) -> bool:
        with self._lock:
            while not self._closed and not (job := take(perf_counter())):
                waiting.wait()
            if self._closed:
                return False
            if self.policy.queued:
                waiting.notify()
        assert isinstance(job, Job)
        outcome: bytes | Exception
        try:
            outcome = job.run(partial(self._in_turns, job) if job.lane is Lane.SCENE else map)
        except Exception as error:  # It goes to the request that caused it.
            outcome = error
        with self._lock:
            self.policy.finish(job, perf_counter(), isinstance(outcome, bytes))
            self._turns.notify()
        job.done(outcome)
        return True

    def _in_turns(self, job: Job, compute: Callable[[Window], Any], tiles: Sequence[Window]) -> Iterator[Any]:
        def in_turn(tile: Window) -> Any:
            with self._lock:
                while not (stopped := job.abandoned or self._closed) and not self.policy.take_turn(perf_counter()):
                    self._turns.wait(STARVED_SECONDS)
            if stopped:
                raise client_gone()
            try:
                return compute(tile)
            finally:
                with self._lock:
                    self.policy.end_turn()
                    self._turns.notify()

        return ordered_map(self._tile_pool, in_turn, tiles, ahead=self._workers + 1)
