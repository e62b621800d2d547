"""The bulk process: scenes, long rankings and shadows, at a low priority and within one budget of memory.

The supervisor starts it when work comes, and it ends when it has had none for a while.
"""

import asyncio
import io
import socket
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Any

import uvloop

from skydew.allocator import release_free_memory, shorten_collections
from skydew.detection.imagery.window import Window
from skydew.errors import SkydewError
from skydew.parallel import ordered_map
from skydew.service.board import Gauge
from skydew.service.problems import internal_error
from skydew.service.processes.child import HEARTBEAT_SECONDS, Context
from skydew.service.processes.frames import Chosen, Errand, Fault, Line
from skydew.service.scheduling.priority import BULK_WORK, lower_priority
from skydew.service.scheduling.scheduler import Scheduler
from skydew.service.scheduling.turns import Fronts, Turns
from skydew.service.served.job import Job, Outcome
from skydew.service.served.kinds import load_model
from skydew.service.served.model import ServedModel

_IDLE_SECONDS = 60
_KEPT_MODELS = 8
_LARGE_MEMORY = 64 << 20


class _Bulk:
    def __init__(self, context: Context) -> None:
        self._context, self._settings = context, context.setup.settings
        self._scheduler = Scheduler(self._settings, context.board)
        self._turns = Turns(self._settings.workers, partial(Fronts.on, context.board))
        self._tiles, self._sizing = ThreadPoolExecutor(self._settings.workers, "tile"), ThreadPoolExecutor(2, "sizing")
        self._models: dict[str, ServedModel] = {}
        self._loading = asyncio.Lock()
        self._errands: set[asyncio.Task[None]] = set()

    async def _model(self, name: str, identity: str, line: Line) -> ServedModel:
        async with self._loading:
            await line.send(Chosen(name, identity not in self._models))
            model = self._models.pop(identity, None)
            if model is None:
                model = await asyncio.to_thread(load_model, name, await line.receive(), self._settings)
            self._models = dict([*self._models.items(), (identity, model)][-_KEPT_MODELS:])
        return model

    async def _job(self, errand: Errand, line: Line) -> tuple[Job, ServedModel]:
        loop, received = asyncio.get_running_loop(), io.BytesIO()
        while isinstance(message := await line.receive(), bytes):
            received.write(message)
        order, body = await loop.run_in_executor(self._sizing, errand.order.settle, received.getvalue())
        received.close()
        order = replace(order, call=replace(order.call, live=errand.live is None))
        model = await self._model(order.model, errand.identities[order.model], line)
        job = await loop.run_in_executor(self._sizing, Job, order, body, model, message)
        job.ticket.online = False
        if (needed := job.ticket.memory + len(body)) > self._settings.memory_budget:
            job.close()
            mend = "save the image as a tiled GeoTIFF, or send less at a time"
            raise self._settings.past_limit("max_memory_bytes", f"the request needs {needed:,} bytes of memory", mend)
        return job, model

    def _in_turns(
        self, is_gone: Callable[[], bool], work: Callable[[Window], Any], tiles: Sequence[Window]
    ) -> Iterator[Any]:
        def in_turn(tile: Window) -> Any:
            with self._turns.turn(is_gone):
                return work(tile)

        return ordered_map(self._tiles, in_turn, tiles, ahead=self._settings.workers + 1)

    async def _outcome(self, errand: Errand, line: Line) -> Outcome | float:
        job, model = await self._job(errand, line)
        gone = asyncio.create_task(_hung_up(line))

        def run() -> Outcome | float:
            if errand.live is not None:
                with self._turns.turn(gone.done):
                    return model.agreement(errand.live, job.run()[1].tensors())
            try:
                return job.run(partial(self._in_turns, gone.done))[0]
            finally:
                job.close()
                if job.ticket.memory > _LARGE_MEMORY:
                    release_free_memory()

        try:
            return await self._scheduler.run(job.ticket, run, gone)
        finally:
            job.close()
            gone.cancel()

    async def _run_errand(self, connection: socket.socket) -> None:
        line = Line(*await asyncio.open_unix_connection(sock=connection, limit=1 << 20))
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            errand = await line.receive()
            try:
                outcome = await self._outcome(errand, line)
            except (ConnectionError, asyncio.IncompleteReadError):
                raise
            except SkydewError as error:
                await line.send(Fault(error.code, str(error)))
            except Exception:
                await line.send(Fault("internal_error", str(internal_error(errand.order.request_id))))
            else:
                await line.send(outcome)
        line.writer.close()

    def _open_door(self, door: socket.socket) -> None:
        for descriptor in socket.recv_fds(door, 1, 1)[1]:
            self._errands.add(task := asyncio.create_task(self._run_errand(socket.socket(fileno=descriptor))))
            task.add_done_callback(self._errands.discard)
        self._last_busy = perf_counter()

    async def serve(self) -> None:
        door, self._last_busy = socket.socket(fileno=self._context.setup.door), perf_counter()
        asyncio.get_running_loop().add_reader(door, self._open_door, door)
        while perf_counter() - self._last_busy < _IDLE_SECONDS and not self._context.channel.poll():
            self._context.board.own[Gauge.HEARTBEAT] = perf_counter()
            await asyncio.sleep(HEARTBEAT_SECONDS)
            self._last_busy = perf_counter() if self._errands else self._last_busy


async def _hung_up(line: Line) -> None:
    with suppress(ConnectionError):
        await line.reader.read()


def main() -> None:
    context = Context.enter()
    lower_priority(BULK_WORK)
    shorten_collections()
    uvloop.new_event_loop().run_until_complete(_Bulk(context).serve())
    context.leave()
