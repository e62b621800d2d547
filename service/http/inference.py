"""One inference request in a front: read it, and compute it here or pass it to the bulk process."""

import math
import re
from urllib.parse import parse_qsl

from skydew.errors import InvalidValueError
from skydew.service import open_inference
from skydew.service.http.uploads import Upload
from skydew.service.pipeline import Pipeline
from skydew.service.processes.bulk_client import BulkClient
from skydew.service.processes.messages import Compute
from skydew.service.request import SMALL_BODY, Receipt, Request
from skydew.service.result import Result
from skydew.service.routes import ROUTES
from skydew.service.scheduling.priority import Priority
from skydew.service.served.kinds import KINDS
from skydew.service.served.model import ServedModel
from skydew.service.settings import MAX_DEADLINE_MS

OPEN_INFERENCE_PATH = re.compile(r"/v2/models/(?P<name>[^/]+)(?:/versions/(?P<version>[^/]+))?/infer")


class Inference:
    """Answers the routes in `ROUTES`, and their `/v2` forms."""

    def __init__(self, pipeline: Pipeline, bulk: BulkClient) -> None:
        self._pipeline = pipeline
        self._bulk = bulk

    async def answer(
        self, path: str, query: bytes, headers: dict[bytes, bytes], upload: Upload, receipt: Receipt
    ) -> Result:
        """Compute a request's result, or raise the reason why it has none."""
        head = self._read_head(path, query, headers, receipt)
        json_length = None if path in ROUTES else _json_length(headers)
        self._check_before_upload(head, upload, receipt)
        if result := await self._answer_here(head, json_length, upload, receipt):
            return result
        receipt.is_online = False
        result = await self._bulk.answer(Compute(receipt.id, head, json_length), upload, receipt)
        if result.code is None and (shadow := self._shadow(head.route, head.model_name, receipt)):
            self._bulk.skip_shadow(shadow)
        return result

    async def _answer_here(
        self, head: Request, json_length: int | None, upload: Upload, receipt: Receipt
    ) -> Result | None:
        """Compute the result in this process. If the request is too large for it, leave its body in `upload`."""
        most = KINDS[ROUTES[head.route].kind].largest_front_body
        # JSON is parsed under the interpreter lock, so only a little of it may be parsed here.
        if json_length is not None and not 0 < json_length <= SMALL_BODY:
            most = SMALL_BODY
        if upload.declared > most:
            return None
        body = await upload.read(most)
        if not upload.is_complete:
            upload.put_back(body)
            return None
        receipt.arrived = upload.arrived
        request, form = open_inference.unwrap(head, body, json_length)
        task, ticket = await self._pipeline.prepare(request, receipt)
        if ticket.priority is Priority.BULK:
            task.close()
            upload.put_back(body)
            return None
        del body  # One from `/v2` would be held twice.

        receipt.is_online = ticket.priority is Priority.ONLINE
        result = open_inference.wrap(await self._pipeline.run(task, ticket, upload.gone), form, receipt.served_by)
        if head.wants_tensors and (shadow := self._shadow(head.route, head.model_name, receipt)):
            self._bulk.shadow(receipt.id, request, result, shadow)
        return result

    def _read_head(self, path: str, query: bytes, headers: dict[bytes, bytes], receipt: Receipt) -> Request:
        """Make a request, without its body, from its path, query and headers."""
        route, model_name = path, None
        if named := OPEN_INFERENCE_PATH.fullmatch(path):
            receipt.endpoint, model_name = self._find_model(named["name"], named["version"])
            route = f"/{receipt.endpoint}"
        parameters = _parameters(query)
        model_name = parameters.pop("model", model_name)
        return Request(
            route,
            parameters=parameters,
            content_type=headers.get(b"content-type", b"").decode("latin-1"),
            deadline_ms=_deadline(headers),
            model_name=model_name,
            route_key=headers.get(b"x-route-key", b"").decode(errors="replace") or None,
            wants_tensors=self._shadow(route, model_name, receipt) is not None,
        )

    def _find_model(self, name: str, version: str | None) -> tuple[str, str | None]:
        """Give the endpoint and the model of a `/v2` path. A kind's own name leaves the model to the shares."""
        if name in KINDS and not version:
            return KINDS[name].endpoint, None
        return self._pipeline.catalogue.named(name, version=version).endpoint, name

    def _shadow(self, route: str, model_name: str | None, receipt: Receipt) -> ServedModel | None:
        """Find the model that gets a copy of a request, unless that model has answered it."""
        if model_name or not ROUTES[route].predicts:
            return None
        shadow = self._pipeline.catalogue.shadow(ROUTES[route].kind)
        return shadow if shadow and shadow.label != receipt.served_by else None

    def _check_before_upload(self, head: Request, upload: Upload, receipt: Receipt) -> None:
        """Refuse what the headers already rule out."""
        route = ROUTES[head.route]
        is_small = upload.declared <= SMALL_BODY
        receipt.is_online = route.predicts and is_small and not head.will_wait
        model, *others = self._pipeline.catalogue.candidates(route.kind, head.model_name)
        if not others:
            receipt.served_by = model.label
        upload.begin(model.body_limit_setting)
        if not others and route.predicts and not is_small:
            model.check_parameters(head.parameters)


def _parameters(query: bytes) -> dict[str, str]:
    """Parse a query string. Only `classes` may be repeated."""
    given: dict[str, str] = {}
    for name, value in parse_qsl(query.decode(errors="replace"), keep_blank_values=True) if query else ():
        if name in given and name != "classes":
            raise InvalidValueError(
                f"{name:.60}: is given twice; give it once, with commas for a list", field=name[:60]
            )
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
    text = headers.get(open_inference.JSON_LENGTH, b"0")
    if not text.isdigit() or len(text) > 12:
        raise InvalidValueError("Inference-Header-Content-Length: must be a number of bytes")
    return int(text)
