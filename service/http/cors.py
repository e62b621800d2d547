"""Letting pages on other origins, such as a web map, call the service."""

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

_SHOWN_HEADERS = ("Location", "Retry-After", "Server-Timing", "X-Request-Id", "Content-Disposition")


def with_cors(app: ASGIApp, origins: list[str]) -> ASGIApp:
    """It stands outside the check of the key, since a browser's preflight request cannot carry one."""
    if not origins:
        return app
    return CORSMiddleware(
        app,
        allow_origins=origins,
        allow_methods=("GET", "HEAD", "POST", "DELETE"),
        allow_headers=("*",),
        expose_headers=_SHOWN_HEADERS,
    )
