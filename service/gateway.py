"""The outermost ASGI app: request ids, the API key, and the two inference routes.

Those two bypass FastAPI, whose routing and middleware would cost more than the rest of a refusal.
"""

import hmac
import logging
import random
import re
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from skydew.errors import SkydewError
from skydew.service.inference import Exchange, Inference
from skydew.service.logs import JsonLog
from skydew.service.metrics import Metrics
from skydew.service.problems import Headers, RefusalError, Reply, problem
from skydew.service.settings import Settings

INFERENCE_PATHS = {"/detect": "detect", "/rank": "rank", "/playground/preview": "detect"}
# The pages hold no data, and a browser cannot send the key when it opens them.
_OPEN_PATHS = re.compile(r"/(healthz|readyz|metrics|docs|openapi\.json|static/.*)?")
_REQUEST_ID = re.compile(rb"[\w.:=/+-]{1,128}")

_log = logging.getLogger(__name__)


async def _send(send: Send, reply: Reply, more: Headers) -> None:
    await send({"type": "http.response.start", "status": reply.status, "headers": reply.headers + more})
    await send({"type": "http.response.body", "body": reply.body})


class Gateway:
    def __init__(
        self, settings: Settings, inference: Inference, metrics: Metrics, log: JsonLog, pages: ASGIApp
    ) -> None:
        self._key = settings.api_key.get_secret_value().strip().encode() if settings.api_key else None
        self._inference, self._metrics, self._pages = inference, metrics, pages
        self._access_log = log if settings.access_log else None
        self.draining = False

    def _check_key(self, headers: dict[bytes, bytes]) -> None:
        if self._key is not None:
            scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(key.strip(), self._key):
                raise RefusalError("unauthorized", "the API key is missing or wrong; send Authorization: Bearer KEY")

    def _headers(self, request_id: str) -> Headers:
        headers = [(b"x-request-id", request_id.encode()), (b"x-content-type-options", b"nosniff")]
        # A proxy then holds no idle connection that could close under its next request.
        return [*headers, (b"connection", b"close")] if self.draining else headers

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        given = headers.get(b"x-request-id", b"")
        request_id = given.decode() if _REQUEST_ID.fullmatch(given) else f"{random.getrandbits(64):016x}"
        if scope["method"] == "POST" and scope["path"] in INFERENCE_PATHS:
            exchange = Exchange(INFERENCE_PATHS[scope["path"]], headers, scope["query_string"], receive)
            exchange.preview = scope["path"].endswith("preview")
            await self._infer(exchange, request_id, send)
            return
        try:
            if not _OPEN_PATHS.fullmatch(scope["path"]):
                self._check_key(headers)
        except RefusalError as error:
            await _send(send, problem(error, request_id), self._headers(request_id))
            return

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *self._headers(request_id)]
            await send(message)

        await self._pages(
            {**scope, "state": {"request_id": request_id, "draining": self.draining}}, receive, with_headers
        )

    async def _infer(self, exchange: Exchange, request_id: str, send: Send) -> None:
        code = None
        try:
            self._check_key(exchange.headers)
            reply = await self._inference.answer(exchange)
        except SkydewError as error:
            code, reply = error.code, problem(error, request_id)
        except Exception:
            _log.exception("request failed", extra={"fields": {"request_id": request_id}})
            code = "internal_error"
            reply = problem(RefusalError(code, "the service failed; its log has the cause by request_id"), request_id)
        now = perf_counter()
        spent = exchange.stages.seconds | {"total": now - exchange.arrived}
        timing = ", ".join([f"{stage};dur={seconds * 1000:.2f}" for stage, seconds in spent.items()])
        await _send(send, reply, [*self._headers(request_id), (b"server-timing", timing.encode())])
        self._metrics.record(exchange, reply.status, now)
        if self._access_log:
            fields = {"request_id": request_id, "endpoint": exchange.endpoint, "status": reply.status, "code": code}
            self._access_log.add("info", "request", fields | {"ms": round(spent["total"] * 1000, 2)})
