"""uvicorn's HTTP connection, with what it lacks.

It caps the headers, closes a connection that stalls outside a body, keeps the body of a request that offers HTTP/2,
and notes when a request arrived. This is the only file that leans on uvicorn's insides, and the reason for the upper
bound on its version.
"""

import asyncio
import socket
import sys
from contextlib import suppress
from http import HTTPStatus
from time import perf_counter
from typing import ClassVar

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from skydew.service.problems import RefusalError, problem

MAX_HEADER_BYTES = 64 << 10

# Linux's tcp_info.tcpi_last_data_recv: milliseconds, in ticks of up to 4 on common kernels.
_SILENCE_FIELD = slice(52, 56)
_TICK_SECONDS = 0.004


class Connection(HttpToolsProtocol):
    """One client's connection. The `on_` methods are callbacks of the parser and of uvicorn."""

    patience: ClassVar[float]
    """The seconds that a client may stall."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._socket = transport.get_extra_info("socket")
        self._header_bytes = 0
        """Received since the last headers or piece of a body. Trailers count too."""
        self._unanswered = 0
        self._in_message = False
        self._stall_timer: asyncio.TimerHandle | None = None
        self._expect_progress()
        if sys.platform == "linux":
            # The kernel then drops a client that stops reading its answer.
            milliseconds = min(round(1000 * self.patience), 2**31 - 1)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._stop_timer()

    def data_received(self, data: bytes) -> None:
        # Given no data, uvicorn only stops its keep-alive timer.
        super().data_received(b"")
        self._header_bytes += len(data)
        while data:
            try:
                self.parser.feed_data(data)
                data = b""
            except httptools.HttpParserUpgrade as upgrade:
                data = self._head_without_upgrade() + data[upgrade.args[0] :]
                self.parser = httptools.HttpRequestParser(self)
            except httptools.HttpParserError as error:
                cause = error.__context__
                malformed = RefusalError("malformed", "not valid HTTP/1.1")
                self._refuse(cause if isinstance(cause, RefusalError) else malformed)
                return
        if self._header_bytes > MAX_HEADER_BYTES:
            self._refuse(_too_large())
        elif not self._unanswered and self._stall_timer is None:
            self._expect_progress()

    def on_message_begin(self) -> None:
        self._in_message = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        # The count may include the start of the body, so it is only a reason to measure.
        if self._header_bytes > MAX_HEADER_BYTES:
            measured = len(self.url) + sum(len(name) + len(value) + 4 for name, value in self.headers)
            if measured > MAX_HEADER_BYTES:
                raise _too_large()
        if self.parser.get_method() == b"CONNECT":
            raise RefusalError("method_not_allowed", "this is not a proxy")
        self._header_bytes = 0
        if not self.parser.should_upgrade():
            self._stop_timer()
            self._unanswered += 1
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            self._in_message = False
            self.scope["state"]["arrived"] = perf_counter() - self._seconds_since_last_byte()
            super().on_message_complete()

    def on_response_complete(self) -> None:
        self._unanswered -= 1
        if self._in_message and not self._unanswered:
            self._expect_progress()
        super().on_response_complete()

    def _head_without_upgrade(self) -> bytes:
        """Write the request's head again. The parser drops the body after one that offers an upgrade."""
        start = b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        headers = [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        return b"\r\n".join([start, *headers, b"", b""])

    def _seconds_since_last_byte(self) -> float:
        """Ask the kernel how long the data lay unread, while this process was busy with other connections."""
        if sys.platform == "linux":
            with suppress(OSError):
                info = self._socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _SILENCE_FIELD.stop)
                return max(0, int.from_bytes(info[_SILENCE_FIELD], sys.byteorder) / 1000 - _TICK_SECONDS)
        return 0

    def _expect_progress(self) -> None:
        """Close the connection unless a request's headers are complete in time. `Upload` watches over bodies."""
        self._stop_timer()
        self._stall_timer = self.loop.call_later(self.patience, self._close_stalled)

    def _stop_timer(self) -> None:
        if self._stall_timer:
            self._stall_timer.cancel()
            self._stall_timer = None

    def _close_stalled(self) -> None:
        if self._in_message and self._header_bytes:
            self._refuse(RefusalError("upload_stalled", "the request's headers stalled; send it again"))
        else:
            self.transport.close()

    def _refuse(self, error: RefusalError) -> None:
        """Answer without the app, and close."""
        if self.transport.is_closing():
            return
        result = problem(error, "")
        start = b"HTTP/1.1 %d %s" % (result.status, HTTPStatus(result.status).phrase.encode())
        headers = dict(result.http_headers) | {b"connection": b"close"}
        self.transport.write(b"\r\n".join([start, *(b"%s: %s" % each for each in headers.items()), b"", result.body]))
        self.transport.close()


def _too_large() -> RefusalError:
    return RefusalError(
        "headers_too_large", f"the request's headers have over {MAX_HEADER_BYTES >> 10} KiB; send fewer"
    )
