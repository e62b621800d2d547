"""Opening an image: a path, bytes or an array."""

import io
import os
import re
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from skydew.bundle import StrPath
from skydew.detection.imagery.image import Image, Rendering
from skydew.detection.imagery.jpeg import JpegSource, coefficient_bytes
from skydew.detection.imagery.orientation import read_orientation
from skydew.detection.imagery.raster import RasterSource
from skydew.detection.imagery.source import ArraySource, Source
from skydew.errors import InvalidValueError, MalformedInputError, SkydewError, UnsupportedImageError

ImageInput = StrPath | bytes | NDArray[Any]

SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".jp2", ".j2k"})

# Left to choose by content, GDAL would open a VRT, and with it any file on the server.
_SIGNATURES = re.compile(
    rb"(?P<JPEG>\xff\xd8\xff)|(?P<PNG>\x89PNG\r\n\x1a\n)|(?P<WEBP>RIFF....WEBP)|(?P<BMP>BM.{13}\0\0\0)"
    rb"|(?P<GTiff>II[*+]\0|MM\0[*+])|(?P<JP2OpenJPEG>\0\0\0\x0cjP  |\xff\x4f\xff\x51)",
    re.DOTALL,
)
# Larger JPEGs are read by rows through GDAL, not decoded whole.
_MAX_WHOLE_JPEG_PIXELS = 50_000_000
_MAX_WHOLE_JPEG_BYTES = 64 << 20
_HEAD_BYTES = 1 << 17


def find_images(folder: Path) -> list[Path]:
    """Every image below a folder, in order, without hidden files and folders."""
    found = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, name) for name in files if not name.startswith(".")]
    return sorted(path for path in found if path.suffix.lower() in SUFFIXES)


def is_image(content: bytes) -> bool:
    return bool(_SIGNATURES.match(content))


def _has_sidecar(path: Path) -> bool:
    """GDAL reads a JPEG's world file and coordinate system from files beside it."""
    world_files = (path.with_suffix(s) for low in (".jgw", ".jpgw", ".wld") for s in (low, low.upper()))
    return any(sidecar.exists() for sidecar in (*world_files, Path(f"{path}.aux.xml")))


def _is_plain(jpeg: Path) -> bool:
    return jpeg.stat().st_size <= _MAX_WHOLE_JPEG_BYTES and not _has_sidecar(jpeg)


def _open_encoded(file: Path | bytes, stream: IO[bytes]) -> Source:
    head = stream.read(_HEAD_BYTES)
    if not head:
        raise MalformedInputError("the image is empty")
    signature = _SIGNATURES.match(head)
    if not signature or not (driver := signature.lastgroup):
        raise UnsupportedImageError("not a JPEG, PNG, WebP, BMP, TIFF or JPEG 2000 image")
    source: Source | None = None
    if driver == "JPEG" and isinstance(file, bytes):
        source = JpegSource(file)
    elif driver == "JPEG" and isinstance(file, Path) and _is_plain(file):
        source = JpegSource(file.read_bytes())
    if source is None or source.width * source.height > _MAX_WHOLE_JPEG_PIXELS:
        held = coefficient_bytes(file if isinstance(file, bytes) else head) if driver == "JPEG" else 0
        source = RasterSource(file, driver, held)
    if driver != "JPEG" or b"Exif\0\0" in head:
        stream.seek(0)
        code = read_orientation(stream, driver)
        # A grid describes the stored pixels, and GIS programs show those.
        source.orientation = code if code == 1 or source.placement() is None else 1
    return source


def _open_source(image: ImageInput) -> Source:
    if isinstance(image, np.ndarray):
        return ArraySource(image)
    if isinstance(image, bytes | bytearray | memoryview):
        data = bytes(image)
        return _open_encoded(data, io.BytesIO(data))
    if not isinstance(image, str | os.PathLike):
        raise InvalidValueError(f"an image is a path, bytes or a NumPy array (got {type(image).__name__})")
    try:
        with Path(image).open("rb") as stream:
            return _open_encoded(Path(image), stream)
    except OSError as error:
        raise InvalidValueError(f"cannot be read: {error.strerror}") from error


def open_image(
    image: ImageInput,
    bands: list[int] | None = None,
    value_range: tuple[float, float] | None = None,
    learnt: Rendering | None = None,
) -> Image:
    """Read the header only. Use the result in a `with` block."""
    source = _open_source(image)
    try:
        return Image(source, bands, value_range, learnt)
    except SkydewError:
        source.close()
        raise
