"""The ASGI app: it gives each request an id, checks who asks, finds its handler, and sends and records its result.

POSTs bypass FastAPI, whose routing and middleware would cost more than the rest of a refusal.
"""

import asyncio
import random
import re
from time import perf_counter, thread_time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from skydew.service.gauges import Gauges
from skydew.service.http.access import Guard
from skydew.service.http.feedback import FEEDBACK_ROUTE, take_feedback
from skydew.service.http.inference import OPEN_INFERENCE_PATH, Inference
from skydew.service.http.uploads import Upload
from skydew.service.monitoring.recorder import Recorder
from skydew.service.problems import RefusalError, problem
from skydew.service.request import Receipt
from skydew.service.result import Headers, Result
from skydew.service.routes import ROUTES
from skydew.service.scheduling.refusals import RefusalThrottle
from skydew.service.served.kinds import KINDS
from skydew.service.settings import Settings

# The name in metrics of each route that takes a POST. That of `/v2` depends on the model.
_ENDPOINTS = {path: KINDS[route.kind].endpoint for path, route in ROUTES.items()} | {FEEDBACK_ROUTE: "feedback"}
_REQUEST_ID = re.compile(rb"[\w.:=/+-]{1,128}")


def takes_post(path: str) -> bool:
    """Say whether a path is answered here, and not by the pages."""
    return path in _ENDPOINTS or OPEN_INFERENCE_PATH.fullmatch(path) is not None


class App:
    """A front's whole HTTP interface. What is not a POST to one of its routes goes on to `pages`."""

    def __init__(self, settings: Settings, gauges: Gauges, inference: Inference, recorder: Recorder, pages: ASGIApp):
        self._settings = settings
        self._gauges = gauges
        self._inference = inference
        self._recorder = recorder
        self._pages = pages
        self._guard = Guard(settings)
        self._throttle = RefusalThrottle()
        self.draining = False
        """Set when the service is about to stop. It is then not ready, but still answers."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        given_id = headers.get(b"x-request-id", b"")
        request_id = given_id.decode() if _REQUEST_ID.fullmatch(given_id) else f"{random.getrandbits(64):016x}"
        if scope["method"] == "POST" and takes_post(scope["path"]):
            await self._post(request_id, headers, scope, receive, send)
        else:
            await self._page(request_id, headers, scope, receive, send)

    async def _post(
        self, request_id: str, headers: dict[bytes, bytes], scope: Scope, receive: Receive, send: Send
    ) -> None:
        path = scope["path"]
        is_open_inference = path not in _ENDPOINTS
        receipt = Receipt(request_id, perf_counter(), _ENDPOINTS.get(path))
        upload = Upload(self._settings, self._gauges, scope, receive)
        try:
            self._guard.check("POST", path, headers)
            if path == FEEDBACK_ROUTE:
                result = await take_feedback(upload, self._recorder.journal, self._gauges)
            else:
                result = await self._inference.answer(path, scope["query_string"], headers, upload, receipt)
        except Exception as error:
            result = problem(error, request_id, is_open_inference)
        finally:
            upload.close()
        if result.code == "overloaded" and (delay := self._throttle.delay(perf_counter(), thread_time())):
            await asyncio.sleep(delay)

        seconds = perf_counter() - receipt.arrived
        result.headers.append(_server_timing(result.seconds | {"total": seconds}))
        # It is counted first, since the client's next request may be for the metrics.
        self._recorder.count(receipt, result, seconds)
        await self._send(send, result, request_id)
        self._recorder.log(receipt, result, seconds, "/v2/models/{name}/infer" if is_open_inference else path, headers)

    async def _page(
        self, request_id: str, headers: dict[bytes, bytes], scope: Scope, receive: Receive, send: Send
    ) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *self._common_headers(request_id)]
            await send(message)

        try:
            self._guard.check(scope["method"], scope["path"], headers)
        except RefusalError as error:
            await self._send(send, problem(error, request_id, scope["path"].startswith("/v2")), request_id)
            return
        # uvicorn drops the body of an answer to HEAD.
        method = "GET" if scope["method"] == "HEAD" else scope["method"]
        state = {
            "request_id": request_id,
            "draining": self.draining,
            "has_stalled": self._gauges.a_front_has_stalled,
            "is_trusted": self._guard.is_trusted(method, headers),
        }
        await self._pages({**scope, "method": method, "state": state}, receive, send_with_headers)

    def _common_headers(self, request_id: str) -> Headers:
        headers = [(b"x-request-id", request_id.encode()), (b"x-content-type-options", b"nosniff")]
        if self.draining:
            # A proxy then holds no idle connection that could close under its next request.
            headers.append((b"connection", b"close"))
        return headers

    async def _send(self, send: Send, result: Result, request_id: str) -> None:
        headers = result.http_headers + self._common_headers(request_id)
        await send({"type": "http.response.start", "status": result.status, "headers": headers})
        await send({"type": "http.response.body", "body": result.body})


def _server_timing(seconds: dict[str, float]) -> tuple[bytes, bytes]:
    return b"server-timing", ", ".join([f"{stage};dur={spent * 1000:.2f}" for stage, spent in seconds.items()]).encode()
