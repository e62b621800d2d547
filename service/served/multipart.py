"""The files in a multipart body."""

from collections.abc import Iterator
from contextlib import contextmanager
from email.parser import HeaderParser
from typing import NamedTuple

from skydew.detection.imagery.formats import BASE64_ADVICE, driver_of, is_base64_image
from skydew.errors import InvalidValueError, MalformedInputError

_MAX_HEADER_BYTES = 8192


class FormFile(NamedTuple):
    """One file of a request."""

    name: str | None
    content: bytes


@contextmanager
def _decoding_parameters() -> Iterator[None]:
    """Turn a codec's fault into a 400: `name*=charset''value` may name any, and the standard library lets it out."""
    try:
        yield
    except (ValueError, TypeError, LookupError) as error:
        raise MalformedInputError("a multipart header's parameter cannot be decoded; use UTF-8") from error


def _file(body: bytes, start: int, end: int) -> FormFile:
    gap = body.find(b"\r\n\r\n", start, min(end, start + _MAX_HEADER_BYTES))
    if gap < 0:
        raise MalformedInputError("a part of the multipart body has no headers, or over 8 kB of them")
    headers = HeaderParser().parsestr(body[start:gap].decode(errors="replace").lstrip())
    with _decoding_parameters():
        name, field = headers.get_filename(), str(headers.get_param("name", "", "content-disposition"))
    content = body[gap + 4 : end]
    if name is None and not driver_of(content):
        advice = BASE64_ADVICE if is_base64_image(content) else "options go in the query string"
        raise InvalidValueError(f"the form field {field!r:.60} is not a file; {advice}")
    return FormFile(name and name.encode(errors="replace").decode(), content)


def files_in(body: bytes, content_type: str) -> Iterator[FormFile]:
    """Split a whole body at its boundaries. A streaming parser would crawl through near misses in Python."""
    with _decoding_parameters():
        boundary = HeaderParser().parsestr(f"Content-Type: {content_type}").get_boundary()
    if not boundary:
        raise MalformedInputError("the multipart Content-Type has no boundary; let the client set that header")
    delimiter = b"\r\n--" + boundary.encode(errors="replace")
    first = body.find(delimiter[2:])
    start = first + len(delimiter) - 2
    while not body.startswith(b"--", start):
        end = body.find(delimiter, start)
        if first < 0 or end < 0:
            raise MalformedInputError("the multipart body is cut short, or does not use its boundary")
        yield _file(body, start, end)
        start = end + len(delimiter)
