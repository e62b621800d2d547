"""The outermost ASGI app: request ids, the API key, the inference routes and `/feedback`.

Those bypass FastAPI, whose routing and middleware would cost more than the rest of a refusal.
"""

import asyncio
import hmac
import random
import re
from time import perf_counter, thread_time

import msgspec
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from skydew.errors import SkydewError
from skydew.service.board import SUPERVISOR, Board, Gauge
from skydew.service.http.inference import Inference, Target
from skydew.service.http.uploads import Upload
from skydew.service.monitoring.recorder import Exchange, Recorder
from skydew.service.problems import Headers, RefusalError, Reply, internal_error, problem
from skydew.service.scheduling.refusals import RefusalPace
from skydew.service.served.feedback import feedback_lines
from skydew.service.served.routing import ENDPOINTS
from skydew.service.settings import Settings, variable

_TARGETS = {f"/{endpoint}": Target(f"/{endpoint}", task) for task, endpoint in ENDPOINTS.items()}
_TARGETS["/playground/preview"] = Target("/playground/preview", "detector", preview=True)
_FEEDBACK = _TARGETS["/feedback"] = Target("/feedback")
_OPEN_INFERENCE = re.compile(r"/v2/models/([^/]+)(?:/versions/([^/]+))?/infer")
# The pages hold no data, and a browser cannot send the key when it opens them.
_OPEN_PATHS = re.compile(r"/(healthz|readyz|v2/health/(live|ready)|metrics|docs|openapi\.json|static/.*)?")
_REQUEST_ID = re.compile(rb"[\w.:=/+-]{1,128}")


def target_of(path: str) -> Target | None:
    if found := _OPEN_INFERENCE.fullmatch(path):
        return Target("/v2/models/{name}/infer", None, found[1], found[2])
    return _TARGETS.get(path)


async def _send(send: Send, reply: Reply, more: Headers) -> None:
    await send({"type": "http.response.start", "status": reply.status, "headers": reply.headers + more})
    await send({"type": "http.response.body", "body": reply.body})


class Gateway:
    def __init__(self, settings: Settings, board: Board, inference: Inference, recorder: Recorder, pages: ASGIApp):
        self._key = settings.api_key.get_secret_value().strip().encode() if settings.api_key else None
        self._inference, self._recorder, self._pages = inference, recorder, pages
        self._settings, self._board = settings, board
        self._supervisor, self._refusals = board.gauges(SUPERVISOR), RefusalPace()

    @property
    def _draining(self) -> bool:
        return bool(self._supervisor[Gauge.CLOSES_AT])

    def _check_key(self, headers: dict[bytes, bytes]) -> None:
        if self._key is not None:
            scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(key.strip(), self._key):
                raise RefusalError("unauthorized", "the API key is missing or wrong; send Authorization: Bearer KEY")

    def _headers(self, request_id: str) -> Headers:
        headers = [(b"x-request-id", request_id.encode()), (b"x-content-type-options", b"nosniff")]
        # A proxy then holds no idle connection that could close under its next request.
        return [*headers, (b"connection", b"close")] if self._draining else headers

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, path = dict(scope["headers"]), scope["path"]
        given = headers.get(b"x-request-id", b"")
        request_id = given.decode() if _REQUEST_ID.fullmatch(given) else f"{random.getrandbits(64):016x}"
        if scope["method"] == "POST" and (target := target_of(path)):
            exchange = Exchange(
                request_id, target.route, headers, perf_counter(), target.task and ENDPOINTS[target.task]
            )
            await self._infer(exchange, target, scope, receive, send)
            return
        try:
            if not _OPEN_PATHS.fullmatch(path):
                self._check_key(headers)
        except RefusalError as error:
            await _send(send, problem(error, request_id, path), self._headers(request_id))
            return

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *self._headers(request_id)]
            await send(message)

        # The connection drops the body of an answer to HEAD.
        method = "GET" if scope["method"] == "HEAD" else scope["method"]
        state = {"request_id": request_id, "draining": self._draining}
        await self._pages({**scope, "method": method, "state": state}, receive, with_headers)

    async def _take_feedback(self, exchange: Exchange, receive: Receive) -> Reply:
        if not (journal := self._recorder.journal):
            raise RefusalError("not_found", f"this service keeps no journal; set {variable('journal')} to a folder")
        upload = Upload(self._settings, self._board, "max_feedback_bytes", exchange.headers, receive)
        try:
            lines, answer = feedback_lines(await upload.read(self._settings.max_feedback_bytes))
        finally:
            upload.release()
        if lines and not journal.add(lines, answer.accepted):
            raise RefusalError("overloaded", "the journal has no room for these events now; send them again")
        return Reply.of(202, "application/json", msgspec.json.encode(answer))

    async def _infer(self, exchange: Exchange, target: Target, scope: Scope, receive: Receive, send: Send) -> None:
        code, request_id = None, exchange.request_id
        try:
            self._check_key(exchange.headers)
            connection = scope["state"]["connection"]
            if target is _FEEDBACK:
                reply = await self._take_feedback(exchange, receive)
            else:
                reply = await self._inference.answer(exchange, target, scope["query_string"], receive, connection)
        except Exception as error:
            fault = error if isinstance(error, SkydewError) else internal_error(request_id)
            code, reply = fault.code, problem(fault, request_id, target.route)
            del fault  # Its traceback holds this frame, and the cycle would hold the upload.
        if code == "overloaded" and (delay := self._refusals.delay(perf_counter(), thread_time())):
            await asyncio.sleep(delay)
        now = perf_counter()
        spent = exchange.seconds | {"total": now - exchange.arrived}
        timing = ", ".join([f"{stage};dur={seconds * 1000:.2f}" for stage, seconds in spent.items()])
        # Counted first, since the client's next request may ask another process for the metrics.
        self._recorder.count(exchange, reply.status, now)
        await _send(send, reply, [*self._headers(request_id), (b"server-timing", timing.encode())])
        self._recorder.log(exchange, reply.status, code, now)
