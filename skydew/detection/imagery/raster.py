"""Images read through GDAL, window by window."""

import threading
from contextlib import ExitStack, closing, nullcontext
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.io import DatasetReader, MemoryFile

from skydew.answers import Notice
from skydew.detection.geography.georeference import Placement
from skydew.detection.imagery.access import UNRESTRICTED, Access
from skydew.detection.imagery.borrowed import BorrowedHandle
from skydew.detection.imagery.dates import date_in_tags
from skydew.detection.imagery.encoding import Encoding
from skydew.detection.imagery.handles import CACHE_BYTES, File, Handles
from skydew.detection.imagery.placing import placement_in
from skydew.detection.imagery.source import Mask, Samples, Source
from skydew.detection.imagery.vrt_reads import Area, confirm_read
from skydew.detection.imagery.window import Window

# Each handle keeps a decoded block, so a file with larger ones gets a single handle.
_LARGE_BLOCK_BYTES = 8 << 20
# A larger block does not stay in the cache, and every window would split it into bands again.
_HUGE_BLOCK_BYTES = CACHE_BYTES // 2
# Bytes a pixel that a handle holds: lossless WebP is decoded twice over, and a compressed BMP at once.
_DECODED_WHOLE = {"WEBP": 8, "BMP": 1}
# In the others, alpha is always what it says.
_MULTISPECTRAL = ("GTiff", "JP2OpenJPEG", "VRT")
_COPIED_ROWS = 512


def _area(window: Window) -> Area:
    return (window.y0, window.y1), (window.x0, window.x1)


def _read_bands(dataset: DatasetReader, window: Window, bands: list[int]) -> NDArray[Any]:
    values = np.empty((window.height, window.width, len(bands)), dataset.dtypes[0])
    indexes = [band + 1 for band in bands]
    dataset.read(indexes, window=_area(window), out=values.transpose(2, 0, 1))
    confirm_read(dataset, _area(window), indexes)
    return values


def _read_mask(dataset: DatasetReader, window: Window) -> Mask:
    mask: Mask = dataset.read_masks(1, window=_area(window)) > 0
    confirm_read(dataset, _area(window), [1])
    return mask


def _copy_in_tiles(dataset: DatasetReader) -> MemoryFile:
    """Copy a dataset into compressed tiles in memory, a band at a time, so that its huge block is split once."""
    shape = {"width": dataset.width, "height": dataset.height, "count": dataset.count, "dtype": dataset.dtypes[0]}
    layout = {"tiled": True, "interleave": "band", "compress": "zstd", "zstd_level": 1, "bigtiff": "yes"}
    with ExitStack() as unfinished:
        memory = unfinished.enter_context(closing(MemoryFile()))
        with memory.open(driver="GTiff", **shape, **layout) as copy:
            for band, top in product(dataset.indexes, range(0, dataset.height, _COPIED_ROWS)):
                rows = (top, min(top + _COPIED_ROWS, dataset.height)), (0, dataset.width)
                copy.write(dataset.read(band, window=rows), band, window=rows)
        unfinished.pop_all()
    return memory


class RasterSource(Source):
    """A file, URL or dataset that GDAL reads window by window."""

    def __init__(
        self, file: File | BorrowedHandle, *drivers: str, decoder_bytes: int = 0, access: Access = UNRESTRICTED
    ) -> None:
        """Open it with only these drivers. `decoder_bytes` is what a handle holds, where the caller can tell."""
        self._decoder_bytes, self._file_bytes = decoder_bytes, len(file) if isinstance(file, bytes) else 0
        self._handles = file if isinstance(file, BorrowedHandle) else Handles(file, drivers, access)
        self._tiled: Handles | None = None
        self._path = file if isinstance(file, Path) else None
        try:
            self._handles.use(self._describe)
        except BaseException:
            self.close()
            raise
        large = self._block_bytes + self._decoder_bytes > min(_LARGE_BLOCK_BYTES, _HUGE_BLOCK_BYTES)
        self._one_at_a_time = threading.Lock() if large else nullcontext()

    def _describe(self, dataset: DatasetReader) -> None:
        self._encoding, self.driver = Encoding(dataset), dataset.driver
        self.width, self.height = dataset.width, dataset.height
        self.dtype, self.colours = self._encoding.dtype, self._encoding.colours
        self.alpha_may_be_data = self.driver in _MULTISPECTRAL
        self.band_labels = list(filter(None, (dataset.descriptions[0], dataset.units[0])))
        pixel_bytes = dataset.count * np.dtype(dataset.dtypes[0]).itemsize
        # A block is decoded whole, and may claim to be far larger than the image.
        self._block_bytes: int = max(rows * columns for rows, columns in dataset.block_shapes) * pixel_bytes
        self._decoded_bytes: int = max(self.width * self.height * pixel_bytes, self._block_bytes)
        self._decoder_bytes += self.width * self.height * _DECODED_WHOLE.get(self.driver, 0)
        if self.driver == "JPEG" and self._encoding.has_mask:
            self._decoder_bytes += self.width * self.height // 8 + self._file_bytes
        if self.driver == "GTiff" and (pages := len(dataset.tags(ns="SUBDATASETS")) // 2) > 1:
            message = f"only the first of its {pages} pages was read; gdal_translate -sds saves each as a file"
            self.warn(Notice("pages_ignored", message))

    @property
    def decoded_bytes(self) -> int:
        return self._decoded_bytes

    @property
    def working_bytes(self) -> int:
        if self._block_bytes > _HUGE_BLOCK_BYTES:
            band_bytes = self._block_bytes // len(self._encoding.stored)
            # However well the file is compressed, its copy in tiles may not be.
            return self._block_bytes + max(band_bytes, CACHE_BYTES) + self._file_bytes + self._decoded_bytes
        cached = min(self._decoded_bytes + self.width * self.height * self._encoding.has_mask, CACHE_BYTES)
        if self.driver == "WEBP":  # Its second copy is gone before the cache fills.
            return max(self._decoder_bytes, self._decoder_bytes // 2 + cached)
        return self._decoder_bytes + self._block_bytes + cached

    def _read_stored(self, window: Window, bands: list[int]) -> NDArray[Any]:
        with self._one_at_a_time:
            if self._block_bytes > _HUGE_BLOCK_BYTES and not self._tiled:
                self._tiled = Handles(self._handles.use(_copy_in_tiles), ["GTiff"])
                self._handles.release_idle()
            return (self._tiled or self._handles).use(partial(_read_bands, window=window, bands=bands))

    def read(self, window: Window, bands: list[int]) -> Samples:
        needed, masks = self._encoding.needed(bands), list[Mask]()
        values = self._read_stored(window, needed)
        if self._encoding.has_mask:
            with self._one_at_a_time:
                masks.append(self._handles.use(partial(_read_mask, window=window)))
        for alpha in self._encoding.alphas(bands):
            masks.append(self.shown(values, needed.index(alpha), alpha, partial(self._read_stored, bands=[alpha])))
        return self._encoding.decode(values, bands, masks)

    def placement(self) -> Placement | None:
        return self._handles.use(partial(placement_in, file=self._path, warn=self.warn)) or super().placement()

    def date(self) -> str | None:
        return super().date() or self._handles.use(lambda file: date_in_tags(file.tags() | file.tags(ns="IMAGERY")))

    def close(self) -> None:
        self._handles.close()
        if self._tiled:
            self._tiled.close()
