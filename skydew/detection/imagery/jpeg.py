"""The fast path: a plain JPEG, decoded by libjpeg-turbo straight into an array."""

import threading

import numpy as np
import simplejpeg

from skydew.detection.imagery.pixels import Pixels
from skydew.detection.imagery.source import Samples, Source, select
from skydew.detection.imagery.window import Window
from skydew.errors import MalformedInputError

_START_OF_SCAN, _END_OF_IMAGE = b"\xff\xda", b"\xff\xd9"


def is_cut_short(data: bytes) -> bool:
    """libjpeg fills a truncated image with grey; its strict mode would refuse harmless quirks too."""
    if data.endswith(_END_OF_IMAGE):
        return False
    # Skip the header's segments: a thumbnail in them has an end marker of its own.
    at = 2
    while data[at : at + 1] == b"\xff" and data[at : at + 2] != _START_OF_SCAN:
        at += 2 + int.from_bytes(data[at + 2 : at + 4])
    return data.find(_END_OF_IMAGE, at) < 0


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
