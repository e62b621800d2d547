"""Telling an image's format by its content, and choosing its reader."""

import io
import mmap
import re
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import IO

from skydew.answers import Notice
from skydew.detection.imagery.access import Access
from skydew.detection.imagery.jpeg import JpegHeader, JpegSource
from skydew.detection.imagery.metadata import Metadata, read_metadata
from skydew.detection.imagery.photo_tags import read_photo_tags
from skydew.detection.imagery.raster import RasterSource
from skydew.detection.imagery.remote import RemoteFile
from skydew.detection.imagery.sidecars import sidecars
from skydew.detection.imagery.source import Source
from skydew.errors import MalformedInputError, UnsupportedImageError

# Left to choose by content, GDAL would open a VRT, and with it any file on the server.
_SIGNATURES = re.compile(
    rb"(?P<JPEG>\xff\xd8\xff)|(?P<PNG>\x89PNG\r\n\x1a\n)|(?P<WEBP>RIFF....WEBP)|(?P<BMP>BM.{13}\0\0\0)"
    rb"|(?P<GTiff>II[*+]\0|MM\0[*+])|(?P<JP2OpenJPEG>\0\0\0\x0cjP  |\xff\x4f\xff\x51)",
    re.DOTALL,
)
DRIVERS = tuple(_SIGNATURES.groupindex)
"""GDAL's drivers for the formats that hold their own pixels."""
# The same signatures in base64: alone, in a data URL, in JSON or in a form.
_BASE64 = re.compile(
    rb"""(?:^|[\s"',=])(?:(?:\\?/|_|%2F)9j|iVBORw0KGg|UklGR|SUk[qr]A|TU0A[KL]|AAAADGpQ|Qk[0-3]\w{5}AAAA)"""
)
BASE64_ADVICE = "it is base64; decode it, and send the image's own bytes, as curl --data-binary @tile.jpg does"
# Larger JPEGs are read by rows through GDAL, not decoded whole.
_MAX_WHOLE_JPEG_PIXELS = 50_000_000
_MAX_WHOLE_JPEG_BYTES = 64 << 20
# GDAL decodes an interlaced PNG in pieces of up to this.
_PNG_PIECE_BYTES = 100_000_000
_HEAD_BYTES = 1 << 17


def driver_of(content: bytes) -> str | None:
    signature = _SIGNATURES.match(content)
    return signature.lastgroup if signature else None


def is_base64_image(content: bytes) -> bool:
    return content[:1024].isascii() and bool(_BASE64.search(content[:1024]))


def _open_jpeg(file: Path | bytes, data: bytes | mmap.mmap) -> Source:
    header = JpegHeader(data)
    if header.is_cut_short:
        raise MalformedInputError("the JPEG is cut short; send the whole file")
    if header.is_plain and header.pixels <= _MAX_WHOLE_JPEG_PIXELS and isinstance(data, bytes):
        return JpegSource(data, header)
    return RasterSource(file, "JPEG", decoder_bytes=header.coefficient_bytes)


def _open_jpeg_file(path: Path, stream: IO[bytes]) -> Source:
    if path.stat().st_size <= _MAX_WHOLE_JPEG_BYTES and not sidecars(str(path)):
        return _open_jpeg(path, path.read_bytes())
    with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        return _open_jpeg(path, mapped)


def _open_png(file: Path | bytes, head: bytes) -> Source:
    width, height, interlaced = int.from_bytes(head[16:20]), int.from_bytes(head[20:24]), head[28:29] == b"\x01"
    whole = width * height * (8 if head[24:25] == b"\x10" else 4)
    source = RasterSource(file, "PNG", decoder_bytes=min(whole, _PNG_PIECE_BYTES) * interlaced)
    if b"\0\0\0\x08acTL" in head.partition(b"IDAT")[0]:
        source.warn(Notice("pages_ignored", "only the first frame of the animation was read"))
    return source


def _apply(metadata: Metadata, source: Source) -> None:
    code = metadata.orientation
    # A grid describes the stored pixels, and GIS programs show those.
    source.orientation = code if code == 1 or source.placement() is None else 1
    source.camera = metadata.camera
    source.photo = read_photo_tags(metadata, source.width, source.height)


def open_encoded(file: Path | bytes) -> Source:
    """Open only formats that hold their own pixels, so that an upload can name nothing."""
    with file.open("rb") if isinstance(file, Path) else io.BytesIO(file) as stream:
        if not (head := stream.read(_HEAD_BYTES)):
            raise MalformedInputError("the image is empty")
        if not (driver := driver_of(head)):
            fault = "not a JPEG, PNG, WebP, BMP, TIFF or JPEG 2000 image"
            raise UnsupportedImageError(f"{fault}: {BASE64_ADVICE}" if is_base64_image(head) else fault)
        if driver == "WEBP" and head[12:16] == b"VP8X" and int.from_bytes(head[20:21]) & 2:
            raise UnsupportedImageError("the WebP is an animation; save one frame of it")
        if driver == "JPEG":
            source = _open_jpeg_file(file, stream) if isinstance(file, Path) else _open_jpeg(file, file)
        else:
            source = _open_png(file, head) if driver == "PNG" else RasterSource(file, driver)
        if driver != "JPEG" or b"Exif\0\0" in head or b"ns.adobe.com/xap/1.0/\0" in head:
            stream.seek(0)
            _apply(read_metadata(stream, driver), source)
    return source


def open_remote(url: str, drivers: Sequence[str], access: Access) -> Source:
    """Open a file at a URL, to be read window by window."""
    with ExitStack() as unfinished:
        source = unfinished.enter_context(closing(RasterSource(url, *drivers, access=access)))
        # A map needs none of a camera's tags, and so no further request.
        if source.driver == "GTiff" and source.placement() is None:
            with io.BufferedReader(RemoteFile(url, access), _HEAD_BYTES) as stream:
                _apply(read_metadata(stream, source.driver), source)
        unfinished.pop_all()
    return source
