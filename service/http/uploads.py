"""Reading a request's body, within a limit on it and on all bodies together."""

import asyncio
import re
import zlib
from collections.abc import AsyncIterator

from starlette.types import Receive

from skydew.errors import MalformedInputError
from skydew.service.board import BULK, Board, Gauge
from skydew.service.http.connection import SLOWEST_RATE
from skydew.service.problems import RefusalError, client_gone
from skydew.service.served.model import SMALL_BODY
from skydew.service.settings import Settings, variable

# Large uploads leave the rest of the room to small ones.
_LARGE_SHARE = 7 / 8
_COMPRESSED = (b"gzip", b"x-gzip", b"deflate")
# Some clients put a character set or "binary" in Content-Encoding, of a body that is plain.
_COMPRESSION = re.compile(rb"\b(gzip|deflate|br|zstd|compress)\b")
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_INFLATED_AT_ONCE = 1 << 17


async def _inflated(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """A little at a time, between other requests. A gzip file may have several members."""
    inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
    try:
        async for chunk in chunks:
            while chunk:
                inflater = zlib.decompressobj(_GZIP_OR_ZLIB) if inflater.eof else inflater
                yield inflater.decompress(chunk, _INFLATED_AT_ONCE)
                chunk = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
                await asyncio.sleep(0)
        yield inflater.flush()
    except zlib.error as error:
        raise MalformedInputError(f"the body is not compressed as its Content-Encoding says ({error})") from error
    if not inflater.eof:
        raise MalformedInputError("the compressed body is cut short")


class Upload:
    """Its bytes count against the service's limits until `release`. `limit` names a setting."""

    def __init__(self, settings: Settings, board: Board, limit: str, headers: dict[bytes, bytes], receive: Receive):
        self._settings, self._board, self._limit, self._receive = settings, board, limit, receive
        self.declared, self._held = int(headers.get(b"content-length", 0)), 0
        self._check(self.declared)
        encoding = headers.get(b"content-encoding", b"").lower()
        if encoding not in _COMPRESSED and _COMPRESSION.search(encoding):
            raise RefusalError("unsupported_encoding", "the Content-Encoding must be gzip or deflate, or left out")
        self._chunks = _inflated(self._received()) if encoding in _COMPRESSED else self._received()

    def _check(self, size: int) -> None:
        settings, others = self._settings, self._board.total(Gauge.BODY_BYTES) - self._held
        if size > getattr(settings, self._limit):
            raise settings.past_limit(self._limit, f"the body has at least {size:,} bytes", "send less at a time")
        kept_for_small = settings.max_queued_bytes * (1 - _LARGE_SHARE)
        beside_images = settings.memory_budget - self._board.gauges(BULK)[Gauge.RESERVED_BYTES]
        room = min(settings.max_queued_bytes - kept_for_small, beside_images) + kept_for_small * (size <= SMALL_BODY)
        if others and others + size > room:
            limits = f"{variable('max_queued_bytes')}, {variable('max_memory_bytes')}"
            raise RefusalError("overloaded", f"too many bytes are queued ({limits}); try again")

    async def _received(self) -> AsyncIterator[bytes]:
        """Only the time spent waiting for the client counts against it."""
        loop, patience = asyncio.get_running_loop(), self._settings.upload_timeout_seconds
        count, waited, more = 0, 0.0, True
        while more:
            since = loop.time()
            try:
                async with asyncio.timeout(patience + min(0, count / SLOWEST_RATE - waited)):
                    message = await self._receive()
            except TimeoutError as error:
                setting = variable("upload_timeout_seconds")
                raise RefusalError("upload_stalled", f"the upload stalled ({setting}); send it again") from error
            if message["type"] == "http.disconnect":
                raise client_gone()
            count, waited, more = count + len(message["body"]), waited + loop.time() - since, message["more_body"]
            if count > getattr(self._settings, self._limit):
                self._check(count)
            yield message["body"]

    async def next_chunk(self) -> bytes | None:
        if chunk := await anext(self._chunks, None):
            self._check(self._held + len(chunk))
            self._held += len(chunk)
            self._board.own[Gauge.BODY_BYTES] += len(chunk)
        return chunk

    async def read(self, most: int) -> bytes:
        """All of it; or its start, which is then longer than `most`."""
        chunks = []
        while self._held <= most and (chunk := await self.next_chunk()) is not None:
            chunks.append(chunk)
        return b"".join(chunks)

    def release(self) -> None:
        self._board.own[Gauge.BODY_BYTES] -= self._held
