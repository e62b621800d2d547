"""The version of a file in an object store. Only GDAL holds the credentials, and rasterio has no call for this."""

import ctypes
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import rasterio
from rasterio import _base

from skydew.detection.imagery.remote import FileVersion, gdal_settings


@cache
def _gdal() -> ctypes.CDLL:
    """Give the GDAL that rasterio has loaded. Except on Windows, its functions are found through rasterio's module."""
    return ctypes.CDLL(_base.__file__)


def _function(name: str, result: Any, *arguments: Any) -> Callable[..., Any]:
    return ctypes.CFUNCTYPE(result, *arguments)((name, _gdal()))


def stored_version(name: str) -> FileVersion | None:
    """Ask for the version of a file with a name such as `/vsis3/bucket/key`, or give None if GDAL cannot be asked."""
    text, strings = ctypes.c_char_p, ctypes.c_void_p
    with suppress(OSError, AttributeError), rasterio.Env(**gdal_settings()):
        headers = _function("VSIGetFileMetadata", strings, text, text, strings)(name.encode(), b"HEADERS", None)
        try:
            value_of = _function("CSLFetchNameValue", text, strings, text)
            values = (value_of(headers, header) for header in (b"ETag", b"Last-Modified", b"Content-Length"))
            return FileVersion(*(value and value.decode("latin-1") for value in values))
        finally:
            _function("CSLDestroy", None, strings)(headers)
    return None
