"""Images read through GDAL, window by window."""

import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio._err import CPLE_BaseError
from rasterio.enums import MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader, MemoryFile

from skydew.detection.geography.georeference import Placement
from skydew.detection.imagery.source import Mask, Samples, Source, select
from skydew.detection.imagery.window import Window
from skydew.errors import MalformedInputError, UnsupportedImageError

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)

_CACHE_BYTES = 256 << 20
_GDAL_SETTINGS = {
    # The default, 5% of the host's memory, would make memory grow with the scene.
    "GDAL_CACHEMAX": _CACHE_BYTES,
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,
    # `working_bytes` tells callers what a progressive JPEG needs, so they can set a limit of their own.
    "GDAL_ALLOW_LARGE_LIBJPEG_MEM_ALLOC": True,
    "JPEGMEM": "2000M",
    # Its shortcut for whole images reads a truncated PNG without complaint.
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,
    # Sidecar files are then looked for by name, not by listing a folder of a million tiles.
    "GDAL_DISABLE_READDIR_ON_OPEN": True,
}
# Each handle keeps a decoded block, so a file with larger ones gets a single handle.
_LARGE_BLOCK_BYTES = 8 << 20
# A larger block does not stay in the cache, and every window would split it into bands again.
_HUGE_BLOCK_BYTES = _CACHE_BYTES // 2
# Bytes a pixel that a handle holds: lossless WebP is decoded twice over, and a compressed BMP at once.
_DECODED_WHOLE = {"WEBP": 8, "BMP": 1}
_COPIED_ROWS = 512
_INKS = ["cyan", "magenta", "yellow", "black"]
_PATH = re.compile(r"""['"]?/[^\s'"]+['"]?[:,]?\s*|[\w-]{36}\.\w*[:,]?\s*""")


class RasterSource(Source):
    """Palettes and inks come out as RGB. `driver` is the only one that GDAL may use on the file."""

    def __init__(self, file: Path | bytes, driver: str, decoder_bytes: int = 0) -> None:
        """`decoder_bytes` is what a handle holds, where the caller can tell."""
        self._decoder_bytes, self._file_bytes = decoder_bytes, len(file) if isinstance(file, bytes) else 0
        self._one_at_a_time: threading.Lock | None = None
        self._tiled: RasterSource | None = None
        self._memory = MemoryFile(file) if isinstance(file, bytes) else None
        self._name = self._memory.name if self._memory is not None else str(Path(str(file)).absolute())
        self._driver = driver
        self._idle: list[DatasetReader] = []
        self._closed, self._busy, self._lock = False, 0, threading.Lock()
        try:
            with self._dataset() as dataset:
                self._describe(dataset)
        except BaseException:
            self.close()
            raise

    def _describe(self, dataset: DatasetReader) -> None:
        if not dataset.count or dataset.dtypes[0].startswith("complex"):
            raise UnsupportedImageError("the image has no bands of real numbers; convert it to amplitude")
        self.width, self.height = dataset.width, dataset.height
        self.dtype = np.dtype(dataset.dtypes[0])
        self._stored = self.colours = [colour.name for colour in dataset.colorinterp]
        # A block is decoded whole, and may claim to be far larger than the image.
        block = max(rows * columns for rows, columns in dataset.block_shapes)
        self._decoded_bytes: int = max(self.width * self.height, block) * dataset.count * self.dtype.itemsize
        self._block_bytes: int = block * dataset.count * self.dtype.itemsize
        self._decoder_bytes += self.width * self.height * _DECODED_WHOLE.get(self._driver, 0)
        if self._block_bytes + self._decoder_bytes > _LARGE_BLOCK_BYTES:
            self._one_at_a_time = threading.Lock()
        self._nodata = dataset.nodata
        self._masked = dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]
        # PNG's transparent colour, as one value for each band.
        if per_band := dataset.tags().get("NODATA_VALUES"):
            self._nodata, self._masked = np.array(per_band.split(), float), False
        self._bits = int(dataset.tags(1, "IMAGE_STRUCTURE").get("NBITS", 8))
        self._palette: NDArray[np.uint8] | None = None
        if self._stored[0] == "palette" and self.dtype.kind == "u" and self.dtype.itemsize <= 2:
            self._palette = np.zeros((256**self.dtype.itemsize, 4), np.uint8)
            for index, colour in dataset.colormap(1).items():
                self._palette[index] = colour
            self.dtype = self._palette.dtype
        if self._palette is not None or self._stored[:4] == _INKS:
            self.colours = ["red", "green", "blue"]

    @property
    def decoded_bytes(self) -> int:
        return self._decoded_bytes

    @property
    def working_bytes(self) -> int:
        if self._block_bytes > _HUGE_BLOCK_BYTES:
            return self._block_bytes + max(self._block_bytes // len(self._stored), _CACHE_BYTES) + 2 * self._file_bytes
        # WebP's second copy is gone before the cache fills.
        cached = min(self._decoded_bytes, _CACHE_BYTES)
        held = max(self._decoder_bytes, self._decoder_bytes // 2 + cached) if self._driver == "WEBP" else 0
        return held or self._decoder_bytes + self._block_bytes + cached

    @contextmanager
    def _dataset(self) -> Iterator[DatasetReader]:
        """A handle for this thread alone, as GDAL requires."""
        with self._lock:
            dataset = self._idle.pop() if self._idle else None
            self._busy += 1
        try:
            with rasterio.Env(**_GDAL_SETTINGS):
                if dataset is None:
                    dataset = DatasetReader(self._name, driver=[self._driver], sharing=False)
                yield dataset
        except (RasterioError, CPLE_BaseError, UnicodeError) as error:
            cause = _PATH.sub("", str(error.__cause__ or error))
            raise MalformedInputError(f"the image is damaged or cut short ({cause}); save it again") from error
        finally:
            with self._lock:
                self._busy -= 1
                if dataset is not None:
                    self._idle.append(dataset)
            if self._closed:
                self.close()

    def _copy_in_tiles(self) -> "RasterSource":
        """Compressed, in memory, and a band at a time, so that the huge block is split only once."""
        with MemoryFile() as memory:
            with self._dataset() as dataset:
                shape = {"width": self.width, "height": self.height, "count": dataset.count, "dtype": dataset.dtypes[0]}
                layout = {"tiled": True, "interleave": "band", "compress": "zstd", "zstd_level": 1, "bigtiff": "yes"}
                with memory.open(driver="GTiff", **shape, **layout) as copy:
                    for band, top in product(dataset.indexes, range(0, self.height, _COPIED_ROWS)):
                        rows = (top, min(top + _COPIED_ROWS, self.height)), (0, self.width)
                        copy.write(dataset.read(band, window=rows), band, window=rows)
            with self._lock:
                while self._idle:
                    self._idle.pop().close()
            return RasterSource(bytes(memory.getbuffer()), "GTiff")

    def _read_stored(self, window: Window, bands: list[int]) -> tuple[NDArray[Any], list[Mask]]:
        if self._block_bytes > _HUGE_BLOCK_BYTES and not self._tiled:
            self._tiled = self._copy_in_tiles()
        area = ((window.y0, window.y1), (window.x0, window.x1))
        with self._dataset() as dataset:
            masks: list[Mask] = [dataset.read_masks(1, window=area) > 0] if self._masked else []
            if self._tiled:
                return self._tiled._read_stored(window, bands)[0], masks
            values = np.empty((window.height, window.width, len(bands)), dataset.dtypes[0])
            dataset.read([band + 1 for band in bands], window=area, out=values.transpose(2, 0, 1))
        return values, masks

    def read(self, window: Window, bands: list[int]) -> Samples:
        converted = self.colours is not self._stored
        alphas = [i for i, name in enumerate(self._stored) if name == "alpha" and (converted or i not in bands)]
        # Nodata is where all bands are, so it takes all bands to tell.
        every = converted or self._nodata is not None
        wanted = list(range(len(self._stored))) if every else sorted({*bands, *alphas})
        with self._one_at_a_time or nullcontext():
            values, masks = self._read_stored(window, wanted)
        masks += [values[..., wanted.index(alpha)] > 0 for alpha in alphas]
        if self._nodata is not None:
            nodata = np.broadcast_to(self._nodata, len(wanted))
            differs = [values[..., band] != float(nodata[band]) for band in wanted if band not in alphas]
            masks.append(np.logical_or.reduce(differs))
        if self._palette is not None:
            values = self._palette[values[..., 0]]
            masks.append(values[..., 3] > 0)
        elif converted:
            values = _unprint(values)
        elif self._bits < 8:
            values = (values * (255 / (2**self._bits - 1))).astype(np.uint8)
        chosen = bands if converted else [wanted.index(band) for band in bands]
        return Samples(select(values, chosen), np.logical_and.reduce(masks) if masks else None)

    def placement(self) -> Placement | None:
        with self._dataset() as dataset:
            points, points_crs = dataset.gcps
            if not dataset.transform.is_identity:
                return Placement(dataset.transform, dataset.crs or None)
            return Placement(points, points_crs or None) if points else None

    def close(self) -> None:
        """Reads that are under way finish first; the last of them releases the file."""
        with self._lock:
            self._closed = True
            if self._busy:
                return
            while self._idle:
                self._idle.pop().close()
            if self._memory is not None:
                self._memory.close()
            if self._tiled:
                self._tiled.close()


def _unprint(inks: NDArray[Any]) -> NDArray[Any]:
    """CMYK as RGB of the same type."""
    full = np.iinfo(inks.dtype).max if inks.dtype.kind in "ui" else 1.0
    return np.asarray((full - inks[..., :3]) * (1 - inks[..., 3:4] / full), inks.dtype)
