"""Handing large work and shadows from a front process to the bulk process."""

import asyncio
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from time import perf_counter
from typing import Any

from skydew.bundle import Size
from skydew.service.board import Board
from skydew.service.http.uploads import Upload
from skydew.service.monitoring import metrics
from skydew.service.monitoring.recorder import Exchange
from skydew.service.problems import RefusalError, client_gone
from skydew.service.processes.frames import Chosen, Errand, Fault, Line
from skydew.service.served.job import Order, Outcome
from skydew.service.served.model import Prediction, ServedModel
from skydew.service.served.routing import ENDPOINTS

# Further shadows are skipped, so they never queue up.
_MOST_SHADOWS = 2
# The live answer goes out first.
_SHADOW_DELAY_SECONDS = 0.003


def _labels(model: ServedModel) -> tuple[str, str, str]:
    return ENDPOINTS[model.manifest.task], model.name, model.manifest.version


class BulkClient:
    def __init__(self, door: socket.socket, board: Board) -> None:
        self._door, self._board = door, board
        self._shadows: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def _line(self, errand: Errand) -> AsyncIterator[Line]:
        ours, theirs = socket.socketpair()
        line = Line(*await asyncio.open_unix_connection(sock=ours))
        try:
            with theirs:
                socket.send_fds(self._door, [b"."], [theirs.fileno()])
            await line.send(errand)
            yield line
        except BlockingIOError as error:
            raise RefusalError("overloaded", "too much large work is waiting; try again") from error
        except (ConnectionError, asyncio.IncompleteReadError) as error:
            raise RefusalError("process_lost", "the process that had this request ended; try again") from error
        finally:
            line.writer.transport.abort()

    @staticmethod
    async def _outcome(line: Line, models: Mapping[str, ServedModel], exchange: Exchange | None = None) -> Any:
        while isinstance(message := await line.receive(), Chosen):
            if exchange:
                exchange.model = models[message.name]
            if message.needs_bundle:
                await line.send(models[message.name].bundle)
        if isinstance(message, Fault):
            raise RefusalError(*message)
        return message

    async def answer(
        self,
        exchange: Exchange,
        order: Order,
        start: bytes,
        rest: Upload,
        models: Mapping[str, ServedModel],
        gone: asyncio.Future[None],
    ) -> Outcome:
        """The body is passed on as it comes, so that only one process holds it."""
        async with self._line(Errand(order, {name: model.identity for name, model in models.items()})) as line:
            await line.send(start)
            while (chunk := await rest.next_chunk()) is not None:
                await line.send(chunk)
            exchange.arrived = perf_counter()
            await line.send(exchange.arrived)

            def hang_up(_: object) -> None:
                line.writer.transport.abort()

            gone.add_done_callback(hang_up)
            try:
                outcome: Outcome = await self._outcome(line, models, exchange)
            except (ConnectionError, asyncio.IncompleteReadError):
                if gone.done():
                    raise client_gone() from None
                raise
            finally:
                gone.remove_done_callback(hang_up)
        return outcome

    def skip_shadow(self, model: ServedModel) -> None:
        metrics.SHADOWS.add(self._board, *_labels(model), "skipped")

    def shadow(self, order: Order, body: bytes, model: ServedModel, size: Size, live: Prediction) -> None:
        if len(self._shadows) >= _MOST_SHADOWS:
            self.skip_shadow(model)
            return
        named = _labels(model)

        async def compare() -> None:
            await asyncio.sleep(_SHADOW_DELAY_SECONDS)
            own = replace(order, shares={model.name: 1}, envelope=None, like=size)
            try:
                async with self._line(Errand(own, {model.name: model.identity}, live.tensors())) as line:
                    await line.send(body)
                    await line.send(perf_counter())
                    agreement = await self._outcome(line, {model.name: model})
            except RefusalError as error:
                metrics.SHADOWS.add(self._board, *named, "skipped" if error.code == "overloaded" else "failed")
            else:
                metrics.SHADOWS.add(self._board, *named, "compared")
                metrics.AGREEMENT.add(self._board, *named, value=agreement)

        self._shadows.add(task := asyncio.create_task(compare()))
        task.add_done_callback(self._shadows.discard)
