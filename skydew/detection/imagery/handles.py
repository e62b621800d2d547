"""GDAL's handles on one file: one for each thread at a time, with its faults in our terms."""

import re
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader, MemoryFile

from skydew.detection.geography.gdal_names import name_for_gdal
from skydew.detection.imagery import remote
from skydew.detection.imagery.access import UNRESTRICTED, Access
from skydew.detection.imagery.secrets import without_secrets
from skydew.detection.imagery.vrt_reads import REMEMBERED_SOURCES, SilentFailureError
from skydew.errors import InvalidValueError, MalformedInputError, SkydewError, UnsupportedImageError

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)

File = Path | bytes | str
"""A string is a URL."""
_Result = TypeVar("_Result")

CACHE_BYTES = 256 << 20
_SETTINGS: dict[str, object] = {
    # The default, 5% of the host's memory, would make memory grow with the scene.
    "GDAL_CACHEMAX": CACHE_BYTES,
    # `working_bytes` tells callers what a progressive JPEG needs, so they can set a limit of their own.
    "GDAL_ALLOW_LARGE_LIBJPEG_MEM_ALLOC": True,
    "JPEGMEM": "2000M",
    # Its shortcut for whole images reads a truncated PNG without complaint.
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,
    # Sidecar files are then looked for by name, not by listing a folder of a million tiles.
    "GDAL_DISABLE_READDIR_ON_OPEN": True,
}
_PATH = re.compile(r"""['"]?/[^\s'"]+['"]?[:,]?\s*|[\w-]{36}\.\w*[:,]?\s*""")
_NO_CODEC = re.compile(
    r"missing codec[^.]*|\S+ compression support is not configured|Unsupported JPEG (?:data precision|process)[^(]*"
)
NETWORK_FILE = re.compile(r"/vsi(?:curl|s3|gs|az|adls|oss|swift)|^https?://")


def _first_cause(error: BaseException) -> str:
    return _first_cause(error.__cause__) if error.__cause__ else str(error)


def _header(dataset: DatasetReader) -> str:
    return str((dataset.profile, dataset.mask_flag_enums, dataset.descriptions, dataset.tags(ns="RPC")))


class Handles:
    """A pool of GDAL's handles on one file. `drivers` are the only ones that GDAL may use on it."""

    def __init__(self, file: File | MemoryFile, drivers: Sequence[str], access: Access = UNRESTRICTED) -> None:
        self._access = access
        self._drivers, self._settings = list(drivers), _SETTINGS
        self._memory = MemoryFile(file) if isinstance(file, bytes) else file if isinstance(file, MemoryFile) else None
        self._url = file if isinstance(file, str) else None
        self._name = self._memory.name if self._memory is not None else name_for_gdal(Path(str(file)).absolute())
        if isinstance(file, str):
            self._name = f"/vsicurl/{remote.escaped(access.address_for_gdal(file))}"
            self._settings = _SETTINGS | remote.gdal_settings() | {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR"}
        elif "VRT" in drivers:
            self._settings = _SETTINGS | remote.gdal_settings()
        self._last_header: str | None = None
        self._idle: list[DatasetReader] = []
        self._closed, self._busy, self._lock = False, 0, threading.Lock()

    def use(self, work: Callable[[DatasetReader], _Result]) -> _Result:
        """Run `work` with a handle for this thread alone, as GDAL requires. Over a network it may run again."""
        if not self._url:
            return self._attempt(work)
        return remote.retrying(partial(self._attempt, work), self._url)

    def _open(self) -> DatasetReader:
        dataset = DatasetReader(self._name, driver=self._drivers, sharing=False)
        if dataset.driver == "VRT" and not self._url:
            self._url = f"the sources of {self._name}" if any(map(NETWORK_FILE.search, dataset.files)) else None
        return dataset

    def _open_checked(self) -> DatasetReader:
        """Open until two readings agree, since GDAL passes over tags and a mask that a dropped connection cut off."""
        for _ in range(2):
            dataset = self._open()
            if not self._url or dataset.driver == "VRT":
                return dataset
            with ExitStack() as unconfirmed:
                header = _header(unconfirmed.enter_context(closing(dataset)))
                last, self._last_header = self._last_header, header
                if header == last:
                    unconfirmed.pop_all()
                    return dataset
        raise remote.FetchError("its header came in two versions")

    def _attempt(self, work: Callable[[DatasetReader], _Result]) -> _Result:
        with self._lock:
            self._busy += 1
        try:
            # A handle that has failed may take what it could not read for empty, so it is closed.
            # That comes last, so that the next handle gets another address.
            with rasterio.Env(**self._settings), ExitStack() as failed:
                for _ in range(REMEMBERED_SOURCES):
                    with suppress(SilentFailureError):
                        return self._with_a_handle(work, failed)
                return self._with_a_handle(work, failed)
        except (RasterioError, CPLE_BaseError, UnicodeError) as error:
            raise self._fault(error) from error
        finally:
            with self._lock:
                self._busy -= 1
            if self._closed:
                self.close()

    def _with_a_handle(self, work: Callable[[DatasetReader], _Result], failed: ExitStack) -> _Result:
        with self._lock:
            dataset = self._idle.pop() if self._idle else None
        if dataset is None:
            dataset = self._open_checked()
        try:
            result = work(dataset)
        except BaseException:
            failed.callback(dataset.close)
            raise
        with self._lock:
            self._idle.append(dataset)
        return result

    def _fault(self, error: Exception) -> SkydewError | remote.FetchError:
        cause = _first_cause(error)
        if codec := _NO_CODEC.search(cause):
            return UnsupportedImageError(f"its codec is not supported ({codec[0].strip()}); save it as a DEFLATE TIFF")
        if self._url:
            return self._access.refusal_of(self._url) or remote.gdal_failure(cause)
        if "VRT" in self._drivers:
            cause = without_secrets(str(error.__cause__ or error))
            return InvalidValueError(f"the VRT, or a file that it names, cannot be read ({cause})")
        return MalformedInputError(f"the image is damaged or cut short ({_PATH.sub('', cause)}); save it again")

    def release_idle(self) -> None:
        """Free what the handles have decoded."""
        with self._lock:
            while self._idle:
                self._idle.pop().close()

    def close(self) -> None:
        """Release the file, as soon as the reads that are under way have finished."""
        with self._lock:
            self._closed = True
            if self._busy:
                return
            while self._idle:
                self._idle.pop().close()
            if self._memory is not None:
                self._memory.close()
