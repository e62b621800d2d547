"""Finding and opening images: a path, a URL, bytes, an array or a PIL image."""

import logging
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, TypeAlias
from urllib.parse import urljoin

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL.ImageOps import exif_transpose
from rasterio._io import DatasetReaderBase

from skydew.bundle import StrPath
from skydew.detection.geography.gdal_names import path_from_gdal
from skydew.detection.geography.georeference import tile_in_folder, tile_map_of
from skydew.detection.imagery.access import UNRESTRICTED, Access, ForbiddenError
from skydew.detection.imagery.borrowed import BorrowedHandle, DataArraySource, is_data_array
from skydew.detection.imagery.formats import BASE64_ADVICE, driver_of, is_base64_image, open_encoded, open_remote
from skydew.detection.imagery.handles import NETWORK_FILE, Handles
from skydew.detection.imagery.image import Image, Rendering
from skydew.detection.imagery.metadata import metadata_of
from skydew.detection.imagery.photo_tags import read_photo_tags
from skydew.detection.imagery.raster import RasterSource
from skydew.detection.imagery.remote import download, is_url
from skydew.detection.imagery.secrets import public_url
from skydew.detection.imagery.sidecars import sidecars
from skydew.detection.imagery.source import ArraySource, Source
from skydew.detection.imagery.stac import GZIP_START, chosen_assets, open_item
from skydew.errors import InvalidValueError, MalformedInputError, SkydewError

ImageInput: TypeAlias = StrPath | bytes | NDArray[Any] | PIL.Image.Image | DatasetReaderBase
"""Also a rioxarray array."""

_log = logging.getLogger(__name__)
_WINDOWED_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8", ".gtif", ".gtiff", ".geotiff", ".jp2", ".j2k", ".jpf", ".jpx")
_WINDOWED_DRIVERS = ("GTiff", "JP2OpenJPEG")
SUFFIXES = frozenset({".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".bmp", *_WINDOWED_SUFFIXES})
_ITEM_SUFFIXES = (".json", ".geojson", ".json.gz", ".geojson.gz")
_OTHER_IMAGERY = {
    *(".avif", ".dng", ".gif", ".heic", ".heif", ".jxl", ".j2c"),
    *(".ecw", ".img", ".nitf", ".ntf", ".sid", ".vrt", ".bil", ".bip", ".bsq", ".ers", ".pix", ".kap", ".kea", ".mrf"),
    *(".mbtiles", ".pmtiles", ".tpk", ".tpkx", ".nc", ".hdf", ".h5", ".he5"),
}
_SCHEME = re.compile(r"[a-z][a-z0-9+]{1,9}://")
_ARRAY_MODES = ("L", "LA", "RGB", "RGBA", "I", "I;16", "I;16B", "I;16L", "F")


def _holds_tiles(geopackage: Path) -> bool:
    """Say whether a GeoPackage holds imagery. Most hold only vector layers, which are no loss."""
    address = f"{geopackage.absolute().as_uri()}?immutable=1"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as db:
        return db.execute("select 1 from gpkg_tile_matrix_set limit 1").fetchone() is not None
    return False


class _FolderWalk:
    """Lists the images below one folder, through links too. It follows no link to where it has been or will be."""

    def __init__(self, root: Path, access: Access) -> None:
        self._access = access
        self._roots = [root.resolve()]
        self._skipped_suffixes: set[str] = set()

    def images(self, folder: Path) -> Iterator[Path]:
        try:
            with os.scandir(folder) as entries:
                names = sorted((e.name, e.is_dir(), e.is_symlink()) for e in entries if not e.name.startswith("."))
        except OSError as error:
            if folder.is_dir():
                _log.warning("%s was skipped: %s", folder, error.strerror)
            return
        for name, is_folder, is_link in names:
            path = folder / name
            if is_folder and is_link:
                yield from self._behind_link(path)
            elif is_folder:
                yield from self.images(path)
            elif path.suffix.lower() in SUFFIXES:
                yield path
            else:
                self._warn_of_other_imagery(path)

    def _behind_link(self, link: Path) -> Iterator[Path]:
        target = link.resolve()
        leads_above_the_start = self._roots[0].is_relative_to(target)
        if leads_above_the_start or any(target.is_relative_to(root) for root in self._roots):
            return
        try:
            self._access.check_file(link)
        except ForbiddenError:
            yield link  # Opening it reports the refusal, without naming what the folder holds.
            return
        self._roots.append(target)
        yield from self.images(link)

    def _warn_of_other_imagery(self, path: Path) -> None:
        suffix = path.suffix.lower()
        if suffix in self._skipped_suffixes:
            return
        if suffix in _OTHER_IMAGERY or (suffix == ".gpkg" and _holds_tiles(path)):
            self._skipped_suffixes.add(suffix)
            _log.warning("%s was skipped, as is all %s imagery in a folder; make it a GeoTIFF", path, suffix)


def walk_images(folder: Path, access: Access = UNRESTRICTED) -> Iterator[Path]:
    """List what `find_images` does, holding only the names in the folder that it has reached and those above."""
    return _FolderWalk(folder, access).images(folder)


def find_images(folder: Path) -> list[Path]:
    """Give every image below a folder, in order, without hidden files and folders."""
    return list(walk_images(folder))


def _suffix_of(address: str) -> str:
    return PurePosixPath(address.partition("?")[0] if is_url(address) else address).suffix.lower()


def is_vrt(name: str) -> bool:
    """Tell a VRT by its path or URL."""
    return _suffix_of(name) == ".vrt"


def _read_from(origin: Path | str, source: Source) -> Source:
    source.origins = [origin]
    return source


def _open_url(url: str, access: Access, may_be_item: bool = True) -> Source:
    address, _, wanted = url.partition("#")
    if is_vrt(address):
        return _read_from(address, RasterSource(access.vrt(address), "VRT", access=access))
    suffix = _suffix_of(address)
    untold = suffix not in SUFFIXES and suffix not in _ITEM_SUFFIXES
    if suffix in _WINDOWED_SUFFIXES or (
        untold and driver_of(download(address, access, head_only=True)[0]) in _WINDOWED_DRIVERS
    ):
        return _read_from(address, open_remote(address, _WINDOWED_DRIVERS, access))
    content, found_at = download(address, access)
    if may_be_item and (b"{" in content[:8] or content.startswith(GZIP_START)) and not driver_of(content):
        return open_item(content, wanted, partial(_open_asset, base=found_at, access=access))
    return _read_from(address, open_encoded(content))


def _asset_path(href: str, item: Path) -> Path:
    return item.parent / os.fsdecode(href.removeprefix("file://").encode())


def _open_asset(href: str, base: str | Path, access: Access) -> Source:
    if is_url(url := urljoin(base, href) if isinstance(base, str) else href):
        return _open_url(url, access, may_be_item=False)
    if isinstance(base, str) or _SCHEME.match(href.removeprefix("file://")):
        raise InvalidValueError(f"{public_url(href)} is not an http or https URL")
    return _open_path(_asset_path(href, base), access, may_be_item=False)


def name_and_assets(path: Path) -> tuple[str, str]:
    """Split `item.json#red,green,blue`, unless a file has that whole name."""
    return (path.name, "") if os.path.lexists(path) else path.name.partition("#")[::2]


def files_in_vrt(place: Path | str, access: Access) -> list[str]:
    """Give the paths and URLs that a VRT names. Those in object stores have GDAL's names, such as `/vsis3/...`."""
    if (files := access.files_in_vrt(place)) is not None:
        return files
    with closing(Handles(place, ["VRT"])) as handles:
        names = [name.removeprefix("/vsicurl/") for name in handles.use(lambda dataset: dataset.files)]
    return [name if NETWORK_FILE.search(name) else os.path.normpath(path_from_gdal(name)) for name in names]


def files_behind(file: str, access: Access) -> list[str]:
    """Give the other local files that opening this one reads. They may lead to more."""
    if access.upload(file):
        return []
    found = sidecars(file) + list(filter(None, [tile_map_of(file)]))
    with suppress(OSError, SkydewError):  # Opening it reports the fault.
        if is_vrt(file) and Path(file).is_file():
            found += (name for name in files_in_vrt(Path(file), access) if not NETWORK_FILE.search(name))
        elif any(suffix in file.lower() for suffix in _ITEM_SUFFIXES):
            name, wanted = name_and_assets(path := Path(file))
            if name.lower().endswith(_ITEM_SUFFIXES):
                access.check_file(path.with_name(name))
                assets = chosen_assets(path.with_name(name).read_bytes(), wanted)
                files = path.with_name(name), *(_asset_path(asset.href, path) for _, asset in assets)
                found += map(os.path.normpath, files)
    return found


def _open_path(path: Path, access: Access, may_be_item: bool = True) -> Source:
    name, wanted = name_and_assets(path)
    access.check_file(path.with_name(name) if wanted else path)
    try:
        if may_be_item and name.lower().endswith(_ITEM_SUFFIXES):
            return open_item(path.with_name(name).read_bytes(), wanted, partial(_open_asset, base=path, access=access))
        if is_vrt(path.name) and path.is_file():
            return _read_from(path, RasterSource(access.vrt(path), "VRT", access=access))
        source = open_encoded(path)
    except OSError as error:
        raise InvalidValueError(f"cannot be read: {error.strerror}") from error
    source.placed_by_folder = tile_in_folder(path, source.width, source.height)
    return source


def _open_picture(picture: PIL.Image.Image) -> Source:
    try:
        upright = exif_transpose(picture) or picture
    except (OSError, ValueError) as error:
        raise MalformedInputError(f"the PIL image cannot be loaded ({error})") from error
    if upright.mode not in _ARRAY_MODES or ("transparency" in upright.info and upright.mode in ("L", "RGB")):
        upright = upright.convert("RGBA" if upright.has_transparency_data else "RGB")
    source = ArraySource(np.asarray(upright), alpha_may_be_data=picture.format == "TIFF")
    # A crop or a turned copy keeps the tags, which no longer describe it. Only an image as opened has a format.
    if picture.format:
        source.photo = read_photo_tags(metadata_of(picture.info), source.width, source.height)
    return source


def _open_source(image: ImageInput, access: Access) -> Source:
    if isinstance(image, bytes | bytearray | memoryview):
        return open_encoded(bytes(image))
    if isinstance(image, np.ndarray):
        return ArraySource(image)
    if isinstance(image, PIL.Image.Image):
        return _open_picture(image)
    if isinstance(image, DatasetReaderBase):
        return RasterSource(BorrowedHandle(image))
    if is_data_array(image):
        return DataArraySource(image)
    if not isinstance(image, str | os.PathLike):
        kind = type(image).__name__
        raise InvalidValueError(
            f"an image is a path, a URL, bytes, an array, a PIL image or a rasterio dataset (got {kind})"
        )
    if isinstance(image, str) and (upload := access.upload(image)):
        return open_encoded(upload)
    if isinstance(image, str) and is_url(image):
        return _open_url(image, access)
    if isinstance(image, str) and _SCHEME.match(image):
        raise InvalidValueError("only http and https URLs are read; use one, or name the file in a VRT")
    if isinstance(image, str) and len(image) > 255 and is_base64_image(os.fsencode(image[:32])):
        raise InvalidValueError(BASE64_ADVICE)
    return _open_path(Path(image), access)


def open_image(
    image: ImageInput,
    bands: list[int] | None = None,
    value_range: tuple[float, float] | None = None,
    learnt: Rendering | None = None,
    access: Access = UNRESTRICTED,
) -> Image:
    """Read the header only. Use the result in a `with` block. Bytes never lead to another file."""
    source = _open_source(image, access)
    try:
        return Image(source, bands, value_range, learnt)
    except SkydewError:
        source.close()
        raise
