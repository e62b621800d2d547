"""A job's tasks on a Ray cluster, whose nodes may come and go."""

import logging
import os
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import ray

from skydew.allocator import reuse_blocks_up_to
from skydew.cores import usable_cores
from skydew.detection.jobs.pool import Pool, chunks
from skydew.detection.jobs.tasks import Brief, Done, Task, Worker
from skydew.errors import SkydewError

_log = logging.getLogger(__name__)
_TASKS_AT_ONCE = 16
# An actor gets its next tasks before it has finished the last, so that it never waits for the network.
_SENT_AHEAD = 2
_MOST_ATTEMPTS = 6
_REVIEW_SECONDS, _NO_CPU_SECONDS = 2, 600


class _Actor(Worker):
    def __init__(self, brief: Brief, folder: str) -> None:
        reuse_blocks_up_to(16 << 20)
        # Relative paths then mean the same on every node that shares the file system.
        with suppress(OSError):
            os.chdir(folder)
        super().__init__(brief)


class _Chunk:
    def __init__(self, tasks: list[Task]) -> None:
        self.tasks, self.attempts, self.copies, self.is_done = tasks, 0, 0, False


class _RayPool:
    """One actor, with its own model, for each CPU of the cluster; or each GPU, with `--device cuda`."""

    def __init__(self, brief: Brief) -> None:
        self._brief, self._resource = ray.put(brief), "GPU" if brief.device == "cuda" else "CPU"
        self._kind: Any = ray.remote(num_cpus=1, num_gpus=int(brief.device == "cuda"))(_Actor)
        self._starting: dict[Any, Any] = {}
        self._loads: dict[Any, int] = {}
        self._sent: dict[Any, tuple[Any, _Chunk]] = {}
        self._failed_starts = 0
        self._reviewed, self._had_actors = 0.0, time.monotonic()

    def _review(self) -> None:
        """Nodes may have joined, or gone."""
        if time.monotonic() - self._reviewed > _REVIEW_SECONDS:
            self._reviewed, room = time.monotonic(), int(ray.cluster_resources().get(self._resource, 0))
            for _ in range(room - len(self._loads) - len(self._starting)):
                actor = self._kind.remote(self._brief, str(Path.cwd()))
                self._starting[actor.run.remote([])] = actor
        self._had_actors = time.monotonic() if self._loads else self._had_actors
        if time.monotonic() - self._had_actors > _NO_CPU_SECONDS:
            raise SkydewError(f"the Ray cluster has had no free {self._resource} for ten minutes")

    def _send(self, actor: Any, chunk: _Chunk) -> None:
        self._sent[actor.run.remote(chunk.tasks)] = actor, chunk
        self._loads[actor] += 1
        chunk.copies += 1

    def _fill(self, again: deque[_Chunk], fresh: Iterator[_Chunk]) -> None:
        for actor in sorted(self._loads, key=self._loads.__getitem__):
            while self._loads[actor] < _SENT_AHEAD and (chunk := again.popleft() if again else next(fresh, None)):
                self._send(actor, chunk)
            # Ray takes half a minute to notice a dead node. At the end, idle actors repeat what is still out.
            overdue = (chunk for _, chunk in self._sent.values() if chunk.copies == 1 and not chunk.is_done)
            if not self._loads[actor] and (chunk := next(overdue, None)):
                self._send(actor, chunk)

    def _receive(self, answer: Any, again: deque[_Chunk]) -> list[Done]:
        actor, chunk = (self._starting.pop(answer), None) if answer in self._starting else self._sent.pop(answer)
        try:
            done: list[Done] = ray.get(answer)
        except ray.exceptions.RayError as error:
            if self._loads.pop(actor, None) is not None or not chunk:
                _log.warning("warning: a Ray actor was lost, and its tasks go to others")
                ray.kill(actor)
            self._failed_starts = 0 if chunk else self._failed_starts + 1
            if max(self._failed_starts * (not self._loads), chunk.attempts if chunk else 0) >= _MOST_ATTEMPTS:
                raise SkydewError(
                    f"Ray's actors keep failing; every node needs this version of Skydew: {error}"
                ) from error
            if chunk and not chunk.is_done:
                chunk.attempts, chunk.copies = chunk.attempts + 1, chunk.copies - 1
                again.extend([] if chunk.copies else [chunk])
            return []
        if not chunk or actor in self._loads:
            self._loads[actor] = self._loads.get(actor, 1) - 1
        if not chunk or chunk.is_done:
            return []
        chunk.is_done = True
        return done

    def __call__(self, tasks: Iterator[Task]) -> Iterator[list[Done]]:
        fresh = map(_Chunk, chunks(tasks, _TASKS_AT_ONCE))
        again = deque(islice(fresh, 1))
        while again or not all(chunk.is_done for _, chunk in self._sent.values()):
            self._review()
            self._fill(again, fresh)
            if not (awaited := [*self._starting, *self._sent]):
                time.sleep(1)
            for answer in ray.wait(awaited, timeout=1)[0]:
                yield self._receive(answer, again)
            again.extend(islice(fresh, 0 if again else 1))


@contextmanager
def on_ray(brief: Brief, address: str) -> Iterator[Pool]:
    """`local` starts a cluster on this machine."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    local: dict[str, Any] = {"include_dashboard": False, "num_cpus": usable_cores(), "_node_ip_address": "127.0.0.1"}
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **(local if address == "local" else {}))
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise SkydewError(f"cannot join the Ray cluster at {address}: {error}") from error
    try:
        yield _RayPool(brief)
    finally:
        ray.shutdown()
