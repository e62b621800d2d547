"""Files on web servers: time-outs, retries, and what GDAL needs to fetch only parts of them."""

import base64
import io
import re
import sys
from collections.abc import Callable
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from typing import Any, NamedTuple, TypeVar
from urllib.error import HTTPError
from urllib.parse import quote, unquote_to_bytes, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from skydew.detection.imagery.access import Access
from skydew.detection.imagery.secrets import public_url, without_secrets
from skydew.errors import InvalidValueError, LimitError, MalformedInputError

_Result = TypeVar("_Result")

_TIMEOUT_SECONDS = 20
_PAUSE_SECONDS = 0.25
_ATTEMPTS = 5
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_MAX_WHOLE_BYTES = 256 << 20
_HEAD_BYTES = 64


class FetchError(Exception):
    """A failure that may pass, unless the server's status says otherwise."""

    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(cause)
        self.lasting = status is not None and status >= 400 and status not in _PASSING_STATUSES


def is_url(name: str) -> bool:
    return name[:8].lower().startswith(("http://", "https://"))


def escaped(url: str) -> str:
    """Write a URL as a browser would send it: spaces and accents are encoded, and the fragment stays behind."""
    return quote(url.partition("#")[0], safe="%/:=&?~+!$,;'@()*[]")


def gdal_settings() -> dict[str, object]:
    return {
        "GDAL_HTTP_CONNECTTIMEOUT": _TIMEOUT_SECONDS,
        # A transfer may take as long as it needs, while it moves.
        "GDAL_HTTP_LOW_SPEED_TIME": _TIMEOUT_SECONDS,
        "GDAL_HTTP_LOW_SPEED_LIMIT": 1,
        "GDAL_HTTP_MAX_RETRY": 1,
        "GDAL_HTTP_RETRY_DELAY": str(_PAUSE_SECONDS),
        "GDAL_HTTP_RETRY_CODES": ",".join(map(str, (0, *_PASSING_STATUSES))),
        # Only serial requests are retried, and go through the cache that all handles share.
        "GDAL_HTTP_MULTIRANGE": "SERIAL",
        # GDAL caches failures and halves of answers too. With this, closing a handle forgets them.
        "CPL_VSIL_CURL_NON_CACHED": "/vsi",
        # Read later, a part of the tiles' index that was cut off would pass for empty tiles.
        "GTIFF_USE_DEFER_STRILE_LOADING": False,
    }


def gdal_failure(cause: str) -> FetchError:
    if "not recognized as" in cause:
        return FetchError("no image came back; the server must send one, and answer range requests")
    status = re.search(r"HTTP (?:response|error) code\D{0,3}(\d{3})", cause)
    return FetchError(cause, int(status[1]) if status else None)


def retrying(fetch: Callable[[], _Result], url: str) -> _Result:
    """Run a fetch, ours or GDAL's, until it works or its failure will not pass."""
    # It imports asyncio, for which a search of local files need not wait.
    from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

    attempts = Retrying(
        retry=retry_if_exception(lambda error: isinstance(error, FetchError) and not error.lasting),
        stop=stop_after_attempt(_ATTEMPTS),
        wait=wait_exponential(_PAUSE_SECONDS),
        reraise=True,
    )
    try:
        return attempts(fetch)
    except FetchError as error:
        made = attempts.statistics["attempt_number"]
        tries = f" in {made} attempts" if made > 1 else ""
        raise InvalidValueError(f"could not read {public_url(url)}{tries} ({without_secrets(str(error))})") from None


class _CheckedRedirects(HTTPRedirectHandler):
    def __init__(self, access: Access) -> None:
        self._access = access

    def redirect_request(self, request: Request, *arguments: Any) -> Request | None:
        onward = super().redirect_request(request, *arguments)
        if onward:
            self._access.check_url(onward.full_url)
        return onward


def open_url(url: str, headers: dict[str, str], access: Access) -> HTTPResponse:
    """Send one request, and follow its redirects, as far as `access` allows."""
    access.check_url(url)
    address = escaped(url)
    login = urlsplit(address).netloc.rpartition("@")[0]
    # urllib would take a login for a part of the host, and quote the password in its error.
    address = address.replace(f"{login}@", "", 1) if login else address
    request = Request(address, headers={"User-Agent": "skydew"} | headers)
    if login:
        request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(unquote_to_bytes(login)).decode()}")
    answer: HTTPResponse = build_opener(_CheckedRedirects(access)).open(request, timeout=_TIMEOUT_SECONDS)
    return answer


def _ask(url: str, access: Access, part: range | None, read: Callable[[HTTPResponse], _Result]) -> _Result:
    """Ask for a file or a part of its bytes, and read the answer, with retries."""
    headers = {"Range": f"bytes={part.start}-{part.stop - 1}"} if part else {}

    def fetch() -> _Result:
        try:
            with open_url(url, headers, access) as answer:
                return read(answer)
        except HTTPError as error:
            error.close()
            raise FetchError(str(error), error.code) from error
        except (OSError, HTTPException) as error:
            raise FetchError(str(error)) from error
        except ValueError as error:
            raise InvalidValueError(f"{public_url(url)} is not a valid URL ({without_secrets(str(error))})") from None

    return retrying(fetch, url)


def download(url: str, access: Access, head_only: bool = False) -> tuple[bytes, str]:
    """Give a whole file, or only its first bytes; and its address after any redirection."""

    def read(answer: HTTPResponse) -> tuple[bytes, str]:
        content = answer.read(_HEAD_BYTES if head_only else _MAX_WHOLE_BYTES + 1)
        if len(content) > _MAX_WHOLE_BYTES:
            raise LimitError(f"{public_url(url)} is over {_MAX_WHOLE_BYTES >> 20} MiB; download it first")
        if answer.length and not (head_only and len(content) == _HEAD_BYTES):
            raise FetchError("the answer was cut short")
        return content, answer.url

    return _ask(url, access, range(_HEAD_BYTES) if head_only else None, read)


class RemoteFile(io.RawIOBase):
    """A file on a server that answers range requests. Each read is a request, so buffer it."""

    def __init__(self, url: str, access: Access) -> None:
        self._url = url
        self._access = access
        self._position = 0
        self._length = sys.maxsize  # Until the first answer tells it.

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._length}[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        part = range(self._position, min(self._position + len(buffer), self._length))

        def read(answer: HTTPResponse) -> bytes:
            if part.start and answer.status != HTTPStatus.PARTIAL_CONTENT:
                raise FetchError("the server must answer range requests")
            if (length := answer.headers.get("Content-Range", "").rpartition("/")[2]).isdecimal():
                self._length = int(length)
            content = answer.read(len(part))
            if answer.length and len(content) < len(part):
                raise FetchError("the answer was cut short")
            return content

        try:
            content = _ask(self._url, self._access, part, read) if part else b""
        except InvalidValueError as error:
            # Parsers take a ValueError for a bad tag, and would pass over it.
            raise MalformedInputError(str(error)) from error
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)


class FileVersion(NamedTuple):
    """The headers that change when a file does."""

    etag: str | None
    last_modified: str | None
    size: str | None
    """The header that states its length."""


def version_of(url: str, access: Access) -> FileVersion:
    """Ask for a file's version. It is no HEAD, which S3 refuses for a URL signed for GET."""
    names = "ETag", "Last-Modified", "Content-Range"
    return _ask(url, access, range(_HEAD_BYTES), lambda answer: FileVersion(*map(answer.headers.get, names)))
