"""Errors as RFC 9457 problem documents."""

import logging
from http import HTTPStatus
from typing import NamedTuple

import msgspec
from msgspec.structs import asdict

from skydew.errors import SkydewError

MEDIA_TYPE = "application/problem+json"
Headers = list[tuple[bytes, bytes]]

STATUSES = {
    "malformed": 400,
    "unauthorized": 401,
    "not_found": 404,
    "model_not_loaded": 404,
    "method_not_allowed": 405,
    "upload_stalled": 408,
    "limit_exceeded": 413,
    "unsupported_image": 415,
    "unsupported_encoding": 415,
    "invalid_value": 422,
    "headers_too_large": 431,
    # nginx's code for it. Nobody receives this one, but the log and the metrics show it.
    "client_gone": 499,
    "internal_error": 500,
    "overloaded": 503,
    "not_ready": 503,
    "process_lost": 503,
}
_HEADERS: dict[int, Headers] = {
    401: [(b"www-authenticate", b"Bearer")],
    408: [(b"connection", b"close")],
    503: [(b"retry-after", b"1")],
}
_log = logging.getLogger(__name__)
_TITLES = {status.value: status.phrase for status in HTTPStatus}


class RefusalError(SkydewError):
    """A fault that only the service knows. `code` is a key of `STATUSES`."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.code = code


def client_gone() -> RefusalError:
    return RefusalError("client_gone", "the client closed the connection")


def internal_error(request_id: str) -> RefusalError:
    """Call it while handling the unexpected exception, which it logs."""
    _log.exception("request failed", extra={"fields": {"request_id": request_id}})
    return RefusalError("internal_error", "the service failed; its log has the cause by request_id")


class Problem(msgspec.Struct):
    """An RFC 9457 problem document. `code` is stable; `detail` names the cause and the mend."""

    type: str
    title: str
    status: int
    code: str
    detail: str
    request_id: str


class Reply(NamedTuple):
    status: int
    headers: Headers
    body: bytes

    @classmethod
    def of(cls, status: int, media_type: str, body: bytes) -> "Reply":
        return cls(status, [(b"content-type", media_type.encode()), (b"content-length", b"%d" % len(body))], body)


def problem(error: SkydewError, request_id: str, path: str = "") -> Reply:
    """Under `/v2`, it is plain JSON that also has that protocol's `error`."""
    status = STATUSES.get(error.code, 500)
    detail = str(error).encode(errors="replace").decode()
    document = Problem("about:blank", _TITLES.get(status, "Client Gone"), status, error.code, detail, request_id)
    if path.startswith("/v2"):
        reply = Reply.of(status, "application/json", msgspec.json.encode({"error": detail} | asdict(document)))
    else:
        reply = Reply.of(status, MEDIA_TYPE, msgspec.json.encode(document))
    reply.headers.extend(_HEADERS.get(status, []))
    return reply
