"""The fast path: a plain JPEG, decoded by libjpeg-turbo straight into an array."""

import threading
from collections.abc import Iterator

import numpy as np
import simplejpeg

from skydew.detection.imagery.pixels import Pixels
from skydew.detection.imagery.source import Samples, Source, select
from skydew.detection.imagery.window import Window
from skydew.errors import MalformedInputError

_START_OF_SCAN, _END_OF_IMAGE = b"\xff\xda", b"\xff\xd9"
_PROGRESSIVE = (b"\xc2", b"\xca")
_FRAMES = (b"\xc0", b"\xc1", b"\xc9", *_PROGRESSIVE)


def _segments(data: bytes) -> Iterator[int]:
    """Where each of the header's segments starts, and last, the first scan."""
    at = 2
    while data[at : at + 1] == b"\xff" and data[at : at + 2] != _START_OF_SCAN:
        yield at
        at += 2 + int.from_bytes(data[at + 2 : at + 4])
    yield at


def is_cut_short(data: bytes) -> bool:
    """libjpeg fills a truncated image with grey; its strict mode would refuse harmless quirks too."""
    # Past the header's segments: a thumbnail in them has an end marker of its own.
    return not data.endswith(_END_OF_IMAGE) and data.find(_END_OF_IMAGE, max(_segments(data))) < 0


def coefficient_bytes(data: bytes) -> int:
    """What libjpeg holds of an image that comes in several scans, as a progressive one does: two bytes a sample."""
    *segments, scan = _segments(data)
    frame = next((data[at + 1 : at + 22] for at in segments if data[at + 1 : at + 2] in _FRAMES), b"")
    factors = [(max(1, each >> 4), max(1, each & 15)) for each in frame[10::3][: int.from_bytes(frame[8:9])]]
    if not factors or (frame[:1] not in _PROGRESSIVE and data[scan + 4 : scan + 5] == frame[8:9]):
        return 0
    across, down = max(a for a, _ in factors), max(b for _, b in factors)
    return (
        2 * int.from_bytes(frame[4:6]) * int.from_bytes(frame[6:8]) * sum(a * b for a, b in factors) // (across * down)
    )


class JpegSource(Source):
    """Decodes the whole image on the first read."""

    def __init__(self, data: bytes) -> None:
        try:
            self.height, self.width, space, _ = simplejpeg.decode_jpeg_header(data, strict=False)
        except (ValueError, KeyError) as error:
            raise MalformedInputError(f"the JPEG's header is damaged ({error}); save it again") from error
        if is_cut_short(data):
            raise MalformedInputError("the JPEG is cut short; send the whole file")
        self.dtype = np.dtype(np.uint8)
        self.colours = ["gray"] if space == "Gray" else ["red", "green", "blue"]
        self._data = data
        self._pixels: Pixels | None = None
        self._decoding = threading.Lock()

    @property
    def working_bytes(self) -> int:
        return 3 * self.width * self.height + coefficient_bytes(self._data)

    def read(self, window: Window, bands: list[int]) -> Samples:
        with self._decoding:
            if self._pixels is None:
                try:
                    self._pixels = simplejpeg.decode_jpeg(self._data, "RGB", strict=False)
                except ValueError as error:
                    raise MalformedInputError(f"the JPEG cannot be decoded ({error}); save it again") from error
            pixels = self._pixels
        return Samples(select(pixels[window.slices], bands))

    def close(self) -> None:
        self._pixels = None
