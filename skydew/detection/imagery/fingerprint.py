"""What tells whether the remote files behind an image are still the same."""

import hashlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from itertools import product
from pathlib import Path

from rasterio.io import DatasetReader

from skydew.detection.imagery.access import Access
from skydew.detection.imagery.formats import DRIVERS
from skydew.detection.imagery.handles import NETWORK_FILE, Handles
from skydew.detection.imagery.image import Image
from skydew.detection.imagery.object_stores import stored_version
from skydew.detection.imagery.reading import files_in_vrt, is_vrt
from skydew.detection.imagery.remote import is_url, version_of
from skydew.detection.imagery.window import Window
from skydew.errors import SkydewError

_WHOLE_PIXELS = 1 << 20
_PROBE_SIDE = 16
_REQUESTS_AT_ONCE = 32


def _probes(width: int, height: int) -> list[Window]:
    """Choose all of a small image, or nine small windows of a large one."""
    if width * height <= _WHOLE_PIXELS:
        return [Window(0, 0, width, height)]
    across, down = min(_PROBE_SIDE, width), min(_PROBE_SIDE, height)
    corners = product(*([room * sixths // 6 for sixths in (1, 3, 5)] for room in (width - across, height - down)))
    return [Window(x, y, x + across, y + down) for x, y in corners]


def _for_gdal(name: str) -> Path | str:
    return name if is_url(name) else Path(name)


def _remote_sources(vrt: Path | str, access: Access, seen: set[str]) -> Iterator[str]:
    """Yield a VRT's sources that are on a network, and those of the VRTs that it names."""
    for name in files_in_vrt(vrt, access):
        if name in seen or name == str(vrt):
            continue
        seen.add(name)
        if NETWORK_FILE.search(name):
            yield name
        if is_vrt(name):
            with suppress(SkydewError):  # It is a fault only if its pixels are needed.
                yield from _remote_sources(_for_gdal(name), access, seen)


def _sampled(dataset: DatasetReader) -> str:
    """Hash a file's header and some of its pixels. In a compressed TIFF, nearly any edit also moves the last block."""
    rows, columns = dataset.block_shapes[0]
    last = f"{(dataset.width - 1) // columns}_{(dataset.height - 1) // rows}"
    end = [dataset.get_tag_item(f"BLOCK_{what}_{last}", "TIFF", dataset.count) for what in ("OFFSET", "SIZE")]
    digest = hashlib.sha256(ascii((dataset.shape, dataset.dtypes, dataset.transform, end)).encode())
    for window in _probes(dataset.width, dataset.height):
        digest.update(dataset.read(window=((window.y0, window.y1), (window.x0, window.x1))).tobytes())
    return digest.hexdigest()


def _state_of_source(name: str, access: Access) -> object:
    """Give what a server says of a source's version, or else a sample of it."""
    version = None
    with suppress(SkydewError):  # It is a fault only if its pixels are needed.
        version = version_of(name, access) if is_url(name) else stored_version(name)
        if version and (version.etag or version.last_modified):
            return version
        # A URL may be a stranger's, so it is never opened as a VRT here.
        with closing(Handles(_for_gdal(name), DRIVERS if is_url(name) else [*DRIVERS, "VRT"], access)) as handles:
            return version, handles.use(_sampled)
    return version


def fingerprint(image: Image, access: Access) -> str | None:
    """Hash the state of the remote files behind an image, or give None if it has none.

    Their URLs are left out, since a new token changes them.
    """
    origins = image.source.origins
    urls = [origin for origin in origins if isinstance(origin, str)]
    sources = [name for origin in origins if is_vrt(str(origin)) for name in _remote_sources(origin, access, set())]
    if not urls and not sources:
        return None
    digest = hashlib.sha256()
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        for state in pool.map(partial(_state_of_source, access=access), sources):
            digest.update(ascii(state).encode())
    if image.width * image.height > _WHOLE_PIXELS:
        for url in urls:
            digest.update(ascii(list(version_of(url, access))).encode())
    for window in _probes(image.width, image.height) if urls else ():
        digest.update(image.samples(window).values.tobytes())
    return digest.hexdigest()
