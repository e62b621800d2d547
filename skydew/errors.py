"""Faults that the caller can mend. Each message names the cause and is safe to show to a client."""

from collections.abc import Iterator
from contextlib import contextmanager


class SkydewError(Exception):
    """The base of every error that Skydew raises on purpose. `code` is stable."""

    code = "error"


class MalformedInputError(SkydewError):
    """The bytes are not what they claim to be."""

    code = "malformed"


class UnsupportedImageError(SkydewError):
    """The file is in no supported image format."""

    code = "unsupported_image"


class InvalidValueError(SkydewError, ValueError):
    """The input is well formed, but a value in it is wrong."""

    code = "invalid_value"


class LimitError(SkydewError):
    """The input is past a stated limit."""

    code = "limit_exceeded"


class BundleError(SkydewError):
    """A bundle is missing, corrupt or too new."""

    code = "bad_bundle"


@contextmanager
def naming(name: str | None) -> Iterator[None]:
    """Put a file's name before the message of any fault in it."""
    try:
        yield
    except SkydewError as error:
        if name is None:
            raise
        raise type(error)(f"{name}: {error}") from error
