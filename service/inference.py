"""One request to `/detect` or `/rank`: read, size, admit, wait, answer."""

import asyncio
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter

from starlette.types import Receive

from skydew.bundle import BUDGET_MS
from skydew.detection.imagery.image import Mapper
from skydew.errors import InvalidValueError
from skydew.service import work
from skydew.service.policy import Verdict
from skydew.service.priority import lower_priority
from skydew.service.problems import RefusalError, Reply
from skydew.service.registry import Registry
from skydew.service.scheduler import Job, Scheduler
from skydew.service.settings import MAX_DEADLINE_MS, Settings, variable
from skydew.service.uploads import SMALL_BODY, Uploads
from skydew.stages import Stages

_SHED = {
    Verdict.TOO_LATE: "the service is too busy to answer by the deadline; try again, or allow longer with the header "
    f"X-Deadline-Ms or the setting {variable('deadline_ms')}",
    Verdict.FULL: f"the queue is full ({variable('max_queued_requests')}), whatever X-Deadline-Ms or "
    f"{variable('deadline_ms')} allows; try again",
}


@dataclass
class Exchange:
    """What is known of a request so far. The metrics and the log read it at the end."""

    endpoint: str
    headers: dict[bytes, bytes]
    query: bytes
    receive: Receive
    arrived: float = field(default_factory=perf_counter)
    """The body's last byte, once it has come."""
    preview: bool = False
    """The playground wants the image itself, in a form that browsers show."""
    online: bool = True
    stages: Stages = field(default_factory=Stages)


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


class Inference:
    def __init__(self, settings: Settings, registry: Registry, scheduler: Scheduler) -> None:
        self._settings, self._registry, self._scheduler = settings, registry, scheduler
        self.uploads = Uploads(settings)
        # Apart, so that a tile's header is never read after a scene's.
        self._small_reader = ThreadPoolExecutor(2, "sizing")
        self._large_reader = ThreadPoolExecutor(2, "sizing-large", lower_priority)

    async def answer(self, exchange: Exchange) -> Reply:
        asked, declared = _asked_deadline(exchange.headers), int(exchange.headers.get(b"content-length", 0))
        hurried = (asked is None or asked <= BUDGET_MS) and not exchange.preview
        exchange.online = hurried and declared <= SMALL_BODY
        prepare = self._preparation(exchange)
        body = await self.uploads.read(exchange.receive, declared, f"max_{exchange.endpoint}_bytes")
        exchange.arrived = perf_counter()
        try:
            prepared = await self._size(exchange, prepare, body)
            try:
                exchange.online = hurried and prepared.size <= 1
                allowed = asked or self._settings.deadline_ms * max(1, prepared.size)
                return Reply.of(200, prepared.media_type, await self._compute(exchange, prepared, allowed / 1000))
            finally:
                prepared.close()
        finally:
            self.uploads.release(body)

    def _preparation(self, exchange: Exchange) -> Callable[[bytes], work.Work]:
        """Checks what can be checked before the upload. The model is fixed here, whatever is swapped in later."""
        given = work.parameters(exchange.query)
        if exchange.endpoint == "rank":
            ranker = self._registry.ranker
            if given:
                raise InvalidValueError(f"{next(iter(given)):.60}: unknown parameter; /rank takes all in its body")
            return partial(work.ranking, ranker, settings=self._settings)
        detector, content_type = self._registry.detector, exchange.headers.get(b"content-type", b"").decode("latin-1")
        options, prepare = detector.options(given), work.preview if exchange.preview else work.detection
        return partial(prepare, detector, options, content_type=content_type, settings=self._settings)

    async def _size(self, exchange: Exchange, prepare: Callable[[bytes], work.Work], body: bytes) -> work.Work:
        """On the event loop only for the reference requests, which take less than a handover would."""
        small = len(body) <= SMALL_BODY
        plain_jpeg = body.startswith(b"\xff\xd8") and b"tile" not in exchange.query and b"crs" not in exchange.query
        if small and (exchange.endpoint == "rank" or plain_jpeg):
            return prepare(body)
        reader = self._small_reader if small else self._large_reader
        return await asyncio.get_running_loop().run_in_executor(reader, prepare, body)

    async def _compute(self, exchange: Exchange, prepared: work.Work, allowed: float) -> bytes:
        loop, stages = asyncio.get_running_loop(), exchange.stages
        outcome: asyncio.Future[bytes] = loop.create_future()

        def run(mapper: Mapper) -> bytes:
            stages.seconds["queue"] = perf_counter() - exchange.arrived
            stages.start()
            answer = prepared.run(mapper, stages)
            stages.lap("encode")
            return answer

        def settle(result: bytes | Exception) -> None:
            if not outcome.done():
                outcome.set_exception(result) if isinstance(result, Exception) else outcome.set_result(result)

        def done(result: bytes | Exception) -> None:
            loop.call_soon_threadsafe(settle, result)

        job = Job(exchange.endpoint, prepared.size, exchange.online, exchange.arrived, allowed, run=run, done=done)
        if (verdict := self._scheduler.submit(job)) is not Verdict.ADMITTED:
            raise RefusalError("overloaded", _SHED[verdict])
        # After the body, the only message left is that the client has gone.
        gone = asyncio.ensure_future(exchange.receive())
        gone.add_done_callback(lambda _: None if gone.cancelled() else self._scheduler.abandon(job))
        try:
            return await outcome
        finally:
            gone.cancel()
            # A fault's traceback holds this frame: without this, the cycle would hold the upload too.
            outcome = loop.create_future()
