"""Windows of training images, in bounded memory."""

from collections import OrderedDict
from pathlib import Path

from skydew.detection.pixels import Pixels
from skydew.detection.reading import open_image
from skydew.detection.window import Window

# A larger image is read window by window: decoding it whole would cost more than it saves.
_MAX_CACHED_PIXELS = 2048 * 2048


class ImageCache:
    """Keeps the most recently used small images, up to `megabytes`."""

    def __init__(self, megabytes: int) -> None:
        self._room = megabytes << 20
        self._images: OrderedDict[Path, Pixels] = OrderedDict()
        self._ranges: dict[Path, tuple[float, float] | None] = {}

    def read(self, path: Path, window: Window) -> Pixels:
        pixels = self._images.pop(path, None)
        if pixels is None:
            with open_image(path, value_range=self._ranges.get(path)) as image:
                # Measuring a stretch reads the whole image, so it is done once.
                image.measure_range()
                self._ranges[path] = image.value_range
                if image.width * image.height > _MAX_CACHED_PIXELS:
                    return image.read(window).pixels
                pixels = image.read(Window(0, 0, image.width, image.height)).pixels
            self._room -= pixels.nbytes
        self._images[path] = pixels
        while self._room < 0:
            self._room += self._images.popitem(last=False)[1].nbytes
        return pixels[window.slices]
