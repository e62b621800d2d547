"""Reading request bodies, within a limit on each and on all of them together."""

import asyncio
import io

from starlette.types import Receive

from skydew.errors import LimitError
from skydew.service.problems import RefusalError
from skydew.service.scheduler import client_gone
from skydew.service.settings import Settings, variable

SMALL_BODY = 1 << 20
# Large uploads leave the rest of the room to small ones.
_LARGE_SHARE = 7 / 8
# An upload that trickles in below this many bytes a second has stalled too.
_SLOWEST_RATE = 1000


def past_limit(settings: Settings, setting: str, found: str, mend: str) -> LimitError:
    return LimitError(f"{found}, over the limit of {getattr(settings, setting):,} ({variable(setting)}); {mend}")


class Uploads:
    """Counts the bytes that are held. Used from the event loop only."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.held = 0

    def _check(self, size: int, own: int, limit: str) -> None:
        settings = self._settings
        if size > getattr(settings, limit):
            raise past_limit(settings, limit, f"the body has at least {size:,} bytes", "send less at a time")
        others = self.held - own
        if others and others + size > settings.max_queued_bytes * (1 if size <= SMALL_BODY else _LARGE_SHARE):
            raise RefusalError("overloaded", f"too many bytes are queued ({variable('max_queued_bytes')}); try again")

    async def read(self, receive: Receive, declared: int, limit: str) -> bytes:
        """`limit` names a setting. The caller must `release` what this returns."""
        self._check(declared, 0, limit)
        loop, body = asyncio.get_running_loop(), io.BytesIO()
        started, patience = loop.time(), self._settings.upload_timeout_seconds
        try:
            while True:
                async with asyncio.timeout_at(min(loop.time(), started + body.tell() / _SLOWEST_RATE) + patience):
                    message = await receive()
                if message["type"] == "http.disconnect":
                    raise client_gone()
                self.held += body.write(message.get("body", b""))
                self._check(body.tell(), body.tell(), limit)
                if not message.get("more_body"):
                    return body.getvalue()
        except BaseException as error:
            self.held -= body.tell()
            body.close()
            if isinstance(error, TimeoutError):
                setting = variable("upload_timeout_seconds")
                raise RefusalError("upload_stalled", f"the upload stalled ({setting}); send it again") from error
            raise

    def release(self, body: bytes) -> None:
        self.held -= len(body)
