"""One HTTP connection: uvicorn's, with the limits and time-outs that it lacks."""

import asyncio
import socket
import sys
from contextlib import suppress

import httptools
from uvicorn import Config
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol
from uvicorn.server import ServerState

from skydew.service.problems import RefusalError, problem

MAX_HEADER_BYTES = 64 << 10
SLOWEST_RATE = 1000
"""Bytes a second. A client that sends or reads less has stalled."""

_TOO_LARGE = "headers_too_large", f"the request's headers have over {MAX_HEADER_BYTES >> 10} KiB; send fewer"
# Linux's tcp_info.tcpi_last_data_recv: milliseconds, in ticks of up to 4 on common kernels.
_SILENCE_FIELD, _TICK_SECONDS = slice(52, 56), 0.004


class Connection(HttpToolsProtocol):
    """Requests find it in their scope's `state`."""

    def __init__(self, config: Config, state: ServerState, accepted: socket.socket) -> None:
        super().__init__(config, state, {})
        self.app_state, self._socket = {"connection": self}, accepted
        self.gone: asyncio.Future[None] = self.loop.create_future()
        self._framing_bytes = self._unsent = 0
        self._stalled_seconds, self._awaits_headers, self._awaits_body = 0.0, True, False

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.app_state = {}
        self.gone.set_result(None)

    def unread_seconds(self) -> float:
        """How long ago the kernel got the last byte: time that passed while this process was busy with others."""
        if sys.platform == "linux":
            with suppress(OSError):
                info = self._socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _SILENCE_FIELD.stop)
                return max(0, int.from_bytes(info[_SILENCE_FIELD], sys.byteorder) / 1000 - _TICK_SECONDS)
        return 0

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._framing_bytes += len(data)
        while data:
            try:
                self.parser.feed_data(data)
                data = b""
            except httptools.HttpParserUpgrade as upgrade:
                data = self._without_upgrade() + data[upgrade.args[0] :]
            except httptools.HttpParserError as error:
                cause = error.__context__
                self._refuse(
                    cause if isinstance(cause, RefusalError) else RefusalError("malformed", "not valid HTTP/1.1")
                )
                return
        if self._framing_bytes > MAX_HEADER_BYTES:
            self._refuse(RefusalError(*_TOO_LARGE))

    def _without_upgrade(self) -> bytes:
        """The parser drops the body of a request that offers HTTP/2, so a new one gets it without the offer."""
        lines = [b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())]
        lines += [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        return b"\r\n".join([*lines, b"", b""])

    def on_headers_complete(self) -> None:
        sizes = (len(name) + len(value) + 4 for name, value in self.headers)
        if self._framing_bytes > MAX_HEADER_BYTES and len(self.url) + sum(sizes) > MAX_HEADER_BYTES:
            raise RefusalError(*_TOO_LARGE)
        if self.parser.get_method() == b"CONNECT":
            raise RefusalError("method_not_allowed", "this is not a proxy")
        self._framing_bytes, self._stalled_seconds, self._awaits_headers, self._awaits_body = 0, 0, False, True
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_message_begin(self) -> None:
        self._awaits_headers = True
        super().on_message_begin()

    def on_body(self, body: bytes) -> None:
        self._framing_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._awaits_body = False
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def _refuse(self, error: RefusalError) -> None:
        reply = problem(error, "")
        headers = b"".join(b"%s: %s\r\n" % each for each in (dict(reply.headers) | {b"connection": b"close"}).items())
        if not self.transport.is_closing():
            self.transport.write(STATUS_LINE[reply.status] + headers + b"\r\n" + reply.body)
            self.transport.close()

    def close_if_stalled(self, seconds_passed: float, patience: float) -> None:
        """Called now and then. A body that is being read has its own time-out, and an idle connection too."""
        unsent, before = self.transport.get_write_buffer_size(), self._unsent
        self._unsent, answering = unsent, bool(self.cycle and not self.cycle.response_complete)
        if unsent:
            stalled = 0 <= before - unsent < SLOWEST_RATE * seconds_passed
        else:
            stalled = not answering and (self._awaits_headers or self._awaits_body or not self.timeout_keep_alive_task)
        self._stalled_seconds = self._stalled_seconds + seconds_passed if stalled else 0
        if self._stalled_seconds > patience:
            if self._awaits_headers and self._framing_bytes and not unsent:
                self._refuse(RefusalError("upload_stalled", "the request's headers stalled; send it again"))
            else:
                self.transport.abort()
