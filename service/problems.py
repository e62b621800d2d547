"""Errors as RFC 9457 problem documents."""

from http import HTTPStatus
from typing import NamedTuple

import msgspec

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
    "invalid_value": 422,
    # nginx's code for it. Nobody receives this one, but the log and the metrics show it.
    "client_gone": 499,
    "internal_error": 500,
    "overloaded": 503,
    "not_ready": 503,
}
_HEADERS: dict[int, Headers] = {
    401: [(b"www-authenticate", b"Bearer")],
    408: [(b"connection", b"close")],
    503: [(b"retry-after", b"1")],
}
_TITLES = {status.value: status.phrase for status in HTTPStatus}


class RefusalError(SkydewError):
    """A fault that only the service knows. `code` is a key of `STATUSES`."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.code = code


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


def problem(error: SkydewError, request_id: str) -> Reply:
    status = STATUSES.get(error.code, 500)
    detail = str(error).encode(errors="replace").decode()
    document = Problem("about:blank", _TITLES.get(status, "Client Gone"), status, error.code, detail, request_id)
    reply = Reply.of(status, MEDIA_TYPE, msgspec.json.encode(document))
    reply.headers.extend(_HEADERS.get(status, []))
    return reply
