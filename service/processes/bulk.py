"""The bulk process: it computes scenes, long rankings and shadows, and checks new jobs, at a low priority."""

import asyncio
import io
import socket
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from time import perf_counter
from typing import Any

from skydew.allocator import release_free_memory
from skydew.detection.imagery.image import Mapper
from skydew.parallel import ordered_map
from skydew.service import open_inference
from skydew.service.gauges import Gauges
from skydew.service.monitoring.logs import JsonLog
from skydew.service.pipeline import Pipeline
from skydew.service.problems import RefusalError, client_gone, problem
from skydew.service.processes.channel import Channel, answer_calls
from skydew.service.processes.messages import CheckJob, Compare, Compute, JobRefused, Setup
from skydew.service.request import ModelVersion, Receipt, Request
from skydew.service.result import Result
from skydew.service.routes import ROUTES
from skydew.service.scheduling.priority import Priority, lower_priority
from skydew.service.scheduling.ticket import Ticket
from skydew.service.served.kinds import KINDS

# After a task that held more, freed memory goes back to the system.
_LARGE_MEMORY = 64 << 20
_CHECK_SECONDS = 120


class Bulk:
    """Answers the fronts' calls through the same pipeline that they have."""

    def __init__(self, setup: Setup, _gauges: Gauges, pipeline: Pipeline, _log: JsonLog) -> None:
        self._inbox = socket.socket(fileno=setup.listener)
        self._settings = setup.settings
        self._pipeline = pipeline
        # Workers start these threads, which so have their low priority.
        self._tile_threads = ThreadPoolExecutor(setup.settings.workers, "tile")
        self._check_threads = ThreadPoolExecutor(2, "check")

    async def start(self) -> None:
        # The event loop copies whole scenes, so it too must give way to the fronts' workers.
        lower_priority(Priority.BULK)
        self._answering = asyncio.create_task(answer_calls(self._inbox, self._answer))

    def drain(self) -> None:
        """Do nothing: the fronts need this process until they have ended."""

    async def stop(self, seconds: float) -> None:
        await asyncio.wait([self._answering], timeout=seconds)

    async def _answer(self, message: Compute | Compare | CheckJob, channel: Channel) -> object:
        match message:
            case Compute():
                return await self._answer_large(message, channel)
            case Compare():
                return await self._compare(message, channel)
            case CheckJob():
                return await self._check_job(message)

    async def _check_job(self, message: CheckJob) -> JobRefused | None:
        def check() -> JobRefused | None:
            # It brings the libraries of layers, which a service without jobs is spared.
            from skydew.service.jobs import work

            # A check has given up on its sources long before this process gives up on the check.
            with self._pipeline.watchdog.watching(cost=_CHECK_SECONDS):
                return work.check(message.folder, bundle, self._settings)

        try:
            bundle = self._pipeline.catalogue.named(message.model).bundle
            return await asyncio.wait_for(asyncio.wrap_future(self._check_threads.submit(check)), _CHECK_SECONDS)
        except RefusalError as error:
            return JobRefused(error.code, str(error))
        except TimeoutError:
            return JobRefused("overloaded", "the job's sources took too long to open; try again")
        except FileNotFoundError:
            # The front has removed the folder of a client that left.
            if message.folder.exists():
                raise
            return None

    async def _answer_large(self, message: Compute, channel: Channel) -> tuple[ModelVersion | None, Result]:
        body, arrived = await _receive_body(channel)
        receipt = Receipt(message.request_id, arrived)
        try:
            request, form = open_inference.unwrap(message.head, body, message.json_length)
            del body  # One from `/v2` would be held twice.
            result = open_inference.wrap(await self._compute(request, receipt, channel), form, receipt.served_by)
        except Exception as error:
            result = problem(error, receipt.id, open_inference=message.json_length is not None)
        result.tensors = {}
        return receipt.served_by, result

    async def _compare(self, message: Compare, channel: Channel) -> float | Result:
        try:
            result = await self._compute(message.request, Receipt(message.request_id, perf_counter()), channel)
            return KINDS[ROUTES[message.request.route].kind].agreement(message.live, result.tensors)
        except Exception as error:
            return problem(error, message.request_id)

    async def _compute(self, request: Request, receipt: Receipt, channel: Channel) -> Result:
        task, ticket = await self._pipeline.prepare(request, receipt)
        if (needed := task.memory + len(request.body)) > self._settings.memory_budget:
            task.close()
            mend = "save the image as a tiled GeoTIFF, or send less at a time"
            raise self._settings.past_limit("max_memory_bytes", f"the request needs {needed:,} bytes of memory", mend)
        gone = asyncio.create_task(channel.wait_for_hang_up())
        mapper: Mapper = map if request.is_shadow else partial(self._map_tiles, ticket, gone.done)
        try:
            return await self._pipeline.run(task, ticket, lambda: gone, mapper)
        finally:
            gone.cancel()
            if task.memory > _LARGE_MEMORY:
                release_free_memory()

    def _map_tiles(
        self, ticket: Ticket, is_gone: Callable[[], bool], work: Callable[[Any], Any], tiles: Sequence[Any]
    ) -> Iterator[Any]:
        """Compute tiles side by side, until the client leaves. The watchdog times each, but not the wait for it."""
        watchdog = self._pipeline.watchdog

        def watched(tile: Any) -> Any:
            if is_gone():
                raise client_gone()
            with watchdog.watching(ticket.cost):
                return work(tile)

        results = ordered_map(self._tile_threads, watched, tiles, ahead=self._settings.workers + 1)
        for _ in tiles:
            with watchdog.paused():
                result = next(results)
            yield result


async def _receive_body(channel: Channel) -> tuple[bytes, float]:
    """Join the pieces that follow a `Compute`, and give the time at which the last one arrived."""
    with io.BytesIO() as body:
        while isinstance(piece := await channel.receive(), bytes):
            body.write(piece)
        return body.getvalue(), piece


create = Bulk
