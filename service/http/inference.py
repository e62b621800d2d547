"""One inference request: route, read, size, admit, wait, answer."""

import asyncio
import math
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import NamedTuple
from urllib.parse import parse_qsl

from starlette.types import Receive

from skydew.bundle import Task
from skydew.errors import InvalidValueError
from skydew.service.board import Board
from skydew.service.http.connection import Connection
from skydew.service.http.uploads import Upload
from skydew.service.monitoring.recorder import Exchange
from skydew.service.problems import Reply
from skydew.service.processes.bulk_client import BulkClient
from skydew.service.scheduling.scheduler import Scheduler
from skydew.service.served.catalogue import Catalogue
from skydew.service.served.job import Job, Order, Outcome, is_hurried
from skydew.service.served.kinds import KINDS
from skydew.service.served.model import SMALL_BODY, Call, ServedModel
from skydew.service.served.open_inference import JSON_LENGTH
from skydew.service.served.routing import ENDPOINTS
from skydew.service.settings import MAX_DEADLINE_MS, Settings


class Target(NamedTuple):
    """What a path asks for. That of `/v2` names a model, not a task."""

    route: str
    task: Task | None = None
    model: str | None = None
    version: str | None = None
    preview: bool = False


def _parameters(query: bytes) -> dict[str, str]:
    given: dict[str, str] = {}
    for name, value in parse_qsl(query.decode(errors="replace"), keep_blank_values=True) if query else ():
        if name in given and name != "classes":
            raise InvalidValueError(f"{name:.60}: is given twice; give it once, with commas for a list")
        given[name] = f"{given[name]},{value}" if name in given else value
    return given


def _asked_deadline(headers: dict[bytes, bytes]) -> float | None:
    if (text := headers.get(b"x-deadline-ms")) is None:
        return None
    try:
        asked = float(text)
    except ValueError:
        asked = math.nan
    if not 0 < asked <= MAX_DEADLINE_MS:
        raise InvalidValueError(f"X-Deadline-Ms: must be a number of milliseconds above 0, up to {MAX_DEADLINE_MS}")
    return asked


def _json_length(headers: dict[bytes, bytes]) -> int:
    if not (text := headers.get(JSON_LENGTH, b"0")).isdigit() or len(text) > 12:
        raise InvalidValueError("Inference-Header-Content-Length: must be a number of bytes")
    return int(text)


class Inference:
    def __init__(self, settings: Settings, board: Board, bulk: BulkClient) -> None:
        self._settings, self._board, self._bulk = settings, board, bulk
        self._scheduler, self._sizing = Scheduler(settings, board), ThreadPoolExecutor(2, "sizing")
        self.catalogue = Catalogue()

    def _order(self, exchange: Exchange, target: Target, query: bytes) -> tuple[Order, ServedModel | None]:
        """And its shadow. Under `/v2`, a task's own name stands for its route, with its shares."""
        catalogue, headers = self.catalogue, exchange.headers
        task = target.task or next((t for t in ENDPOINTS if t == target.model and not target.version), None)
        named = None if task else catalogue.named(str(target.model), None, target.version)
        task = task or catalogue.named(str(target.model)).manifest.task
        exchange.endpoint, given = ENDPOINTS[task], _parameters(query)
        if "model" in given:
            named = catalogue.named(given.pop("model"), task)
        shares = {named.name: 1.0} if named else catalogue.routing.shares(task)
        call = Call(
            given, headers.get(b"content-type", b"").decode("latin-1"), _asked_deadline(headers), target.preview
        )
        key = headers.get(b"x-route-key", b"").decode(errors="replace") or None
        order = Order(exchange.request_id, task, call, shares, key, None if target.task else _json_length(headers))
        shadow = None if named or target.preview else catalogue.routing.of(task).shadow
        return order, catalogue.models.get(shadow or "")

    async def answer(
        self, exchange: Exchange, target: Target, query: bytes, receive: Receive, via: Connection
    ) -> Reply:
        order, shadow = self._order(exchange, target, query)
        models = {name: self.catalogue.named(name, order.task) for name in order.shares}
        exchange.model = None if len(models) > 1 else models[order.model]
        exchange.online = is_hurried(order.call) and int(exchange.headers.get(b"content-length", 0)) <= SMALL_BODY
        upload = Upload(self._settings, self._board, f"max_{exchange.endpoint}_bytes", exchange.headers, receive)
        if exchange.model and upload.declared > SMALL_BODY:
            exchange.model.check(order.call.parameters)
        # JSON is parsed under the interpreter lock, so only a little of it may be parsed here.
        all_json = order.json_length is not None and not 0 < order.json_length <= SMALL_BODY
        most = SMALL_BODY if all_json else KINDS[order.task].largest_step_bytes
        try:
            body = b"" if upload.declared > most else await upload.read(most)
            outcome = None
            if max(upload.declared, len(body)) <= most:
                order, body = order.settle(body)
                exchange.model = models[order.model]
                outcome = await self._answer_here(exchange, order, body, exchange.model, shadow, via)
            if outcome is None:
                exchange.online = False
                outcome = await self._bulk.answer(exchange, order, body, upload, models, via.gone)
                if shadow and shadow is not exchange.model:
                    self._bulk.skip_shadow(shadow)
        finally:
            upload.release()
        exchange.size, exchange.seconds, exchange.remains = outcome.size, outcome.seconds, outcome.remains
        return outcome.reply

    async def _answer_here(
        self,
        exchange: Exchange,
        order: Order,
        body: bytes,
        model: ServedModel,
        shadow: ServedModel | None,
        via: Connection,
    ) -> Outcome | None:
        """None if it is too large for that."""
        lost = via.unread_seconds()
        arrived = exchange.arrived = perf_counter() - lost
        if len(body) <= SMALL_BODY and model.prepares_quickly(order.call, body):
            job = Job(order, body, model, arrived, lost)
        else:
            job = await asyncio.get_running_loop().run_in_executor(self._sizing, Job, order, body, model, arrived, lost)
        try:
            if job.is_large:
                return None
            exchange.online = job.ticket.online
            outcome, prediction = await self._scheduler.run(job.ticket, job.run, via.gone)
        finally:
            job.close()
        if shadow and shadow is not model:
            self._bulk.shadow(order, body, shadow, outcome.size, prediction)
        return outcome
