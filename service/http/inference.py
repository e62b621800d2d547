"""One inference request in a front: read it, and compute it here or pass it to the bulk process."""

import math
import re
from urllib.parse import parse_qsl

from skydew.errors import InvalidValueError
from skydew.service.http.uploads import Upload
from skydew.service.pipeline import Pipeline
from skydew.service.processes.bulk_client import BulkClient
from skydew.service.request import SMALL_BODY, Request
from skydew.service.result import Result
from skydew.service.routes import ROUTES
from skydew.service.scheduling.priority import Priority
from skydew.service.served.kinds import KINDS
from skydew.service.served.open_inference import JSON_LENGTH
from skydew.service.settings import MAX_DEADLINE_MS

OPEN_INFERENCE_PATH = re.compile(r"/v2/models/(?P<name>[^/]+)(?:/versions/(?P<version>[^/]+))?/infer")


class Inference:
    """Answers the routes in `ROUTES`, and their `/v2` forms."""

    def __init__(self, pipeline: Pipeline, bulk: BulkClient) -> None:
        self._pipeline = pipeline
        self._bulk = bulk

    async def answer(self, request: Request, headers: dict[bytes, bytes], query: bytes, upload: Upload) -> Result:
        """Compute a request's result, or raise the reason why it has none."""
        self._read_head(request, headers, query)
        route = ROUTES[request.route]
        shadow = self._pipeline.catalogue.shadow(route.kind) if route.predicts and not request.model_name else None
        request.wants_tensors = shadow is not None
        self._check_before_upload(request, upload)

        result = await self._answer_here(request, upload)
        if result is None:
            request.priority = Priority.BULK
            result = await self._bulk.answer(request, upload)
        if shadow and shadow.label != request.served_by:
            self._bulk.shadow(request, result, shadow)
        return result

    async def _answer_here(self, request: Request, upload: Upload) -> Result | None:
        """Compute the result in this process, or return None if the request is too large for it."""
        # JSON is parsed under the interpreter lock, so only a little of it may be parsed here.
        most = KINDS[ROUTES[request.route].kind].largest_front_body
        json_is_short = 0 < (request.json_length or 0) <= SMALL_BODY
        if request.is_wrapped and not json_is_short:
            most = SMALL_BODY
        if upload.declared > most:
            return None
        request.body = await upload.read(most)
        if not upload.is_complete:
            return None
        request.arrived = upload.arrived

        task = await self._pipeline.prepare(request)
        if task.priority is Priority.BULK:
            task.close()
            return None
        return await self._pipeline.run(request, task, upload.gone())

    def _read_head(self, request: Request, headers: dict[bytes, bytes], query: bytes) -> None:
        """Fill in a request from its path, query and headers."""
        if path := OPEN_INFERENCE_PATH.fullmatch(request.route):
            self._find_route(request, path["name"], path["version"])
            request.json_length = _json_length(headers)
        request.parameters = _parameters(query)
        request.model_name = request.parameters.pop("model", request.model_name)
        request.route_key = headers.get(b"x-route-key", b"").decode(errors="replace") or None
        request.content_type = headers.get(b"content-type", b"").decode("latin-1")
        request.deadline_ms = _deadline(headers)

    def _find_route(self, request: Request, name: str, version: str | None) -> None:
        """Give a `/v2` request the route of its model. A kind's own name stands for its route, with its shares."""
        if name in KINDS and not version:
            request.endpoint = KINDS[name].endpoint
        else:
            request.endpoint = self._pipeline.catalogue.named(name, version=version).endpoint
            request.model_name = name
        request.route = f"/{request.endpoint}"

    def _check_before_upload(self, request: Request, upload: Upload) -> None:
        """Refuse what the headers already rule out."""
        route = ROUTES[request.route]
        if request.will_wait or upload.declared > SMALL_BODY:
            request.priority = Priority.PATIENT
        model, *others = self._pipeline.catalogue.candidates(route.kind, request.model_name)
        if not others:
            request.served_by = model.label
        upload.begin(model.body_limit_setting)
        if not others and route.predicts and upload.declared > SMALL_BODY:
            model.check_parameters(request.parameters)


def _parameters(query: bytes) -> dict[str, str]:
    """Parse a query string. Only `classes` may be repeated."""
    given: dict[str, str] = {}
    for name, value in parse_qsl(query.decode(errors="replace"), keep_blank_values=True) if query else ():
        if name in given and name != "classes":
            raise InvalidValueError(f"{name:.60}: is given twice; give it once, with commas for a list")
        given[name] = f"{given[name]},{value}" if name in given else value
    return given


def _deadline(headers: dict[bytes, bytes]) -> float | None:
    if (text := headers.get(b"x-deadline-ms")) is None:
        return None
    try:
        milliseconds = float(text)
    except ValueError:
        milliseconds = math.nan
    if not 0 < milliseconds <= MAX_DEADLINE_MS:
        raise InvalidValueError(f"X-Deadline-Ms: must be a number of milliseconds above 0, up to {MAX_DEADLINE_MS}")
    return milliseconds


def _json_length(headers: dict[bytes, bytes]) -> int:
    text = headers.get(JSON_LENGTH, b"0")
    if not text.isdigit() or len(text) > 12:
        raise InvalidValueError("Inference-Header-Content-Length: must be a number of bytes")
    return int(text)
