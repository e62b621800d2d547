"""STAC items: which of their assets hold the picture."""

import zlib
from collections.abc import Callable
from contextlib import ExitStack

import msgspec
import numpy as np

from skydew.detection.geography.georeference import Placement
from skydew.detection.imagery.bands import RGB, with_names
from skydew.detection.imagery.dates import date_in
from skydew.detection.imagery.encoding import differs_from
from skydew.detection.imagery.source import Samples, Source, select
from skydew.detection.imagery.window import Window
from skydew.errors import InvalidValueError, UnsupportedImageError, naming

_NOT_IMAGERY = {"thumbnail", "overview", "metadata", "cloud", "data-mask"}
GZIP_START = b"\x1f\x8b"
_MOST_UNZIPPED = 64 << 20

_Nodata = float | str | None
"""JSON has no number for "nan", "inf" and "-inf"."""


class _Band(msgspec.Struct):
    nodata: _Nodata = None
    name: str | None = None
    common_name: str | None = None
    eo_common_name: str | None = msgspec.field(default=None, name="eo:common_name")


class _HasBands(msgspec.Struct, kw_only=True):
    bands: list[_Band] | None = None
    eo_bands: list[_Band] | None = msgspec.field(default=None, name="eo:bands")
    raster_bands: list[_Band] | None = msgspec.field(default=None, name="raster:bands")
    nodata: _Nodata = None

    @property
    def own_bands(self) -> list[_Band]:
        return self.eo_bands or self.bands or []

    @property
    def band_names(self) -> list[str | None]:
        return [band.common_name or band.eo_common_name or band.name for band in self.own_bands]

    def nodata_of(self, band: int) -> _Nodata:
        """Give a band's nodata. Its own value comes before the one for all bands."""
        stated = (bands[band].nodata for bands in (self.bands, self.raster_bands) if bands and band < len(bands))
        return next((value for value in stated if value is not None), self.nodata)


class _Asset(_HasBands):
    href: str
    type: str | None = None
    roles: list[str] | None = None

    @property
    def is_imagery(self) -> bool:
        suffix = self.href.partition("?")[0].lower().endswith((".tif", ".tiff", ".jp2", ".vrt"))
        return (suffix or (self.type or "").startswith("image/")) and not _NOT_IMAGERY.intersection(self.roles or ())


class _Kind(msgspec.Struct):
    type: str


class _Properties(_HasBands):
    datetime: str | None = None
    start_datetime: str | None = None


class _Item(_Kind):
    assets: dict[str, _Asset]
    properties: _Properties | None = None


def _unzipped(content: bytes) -> bytes:
    if not content.startswith(GZIP_START):
        return content
    return zlib.decompressobj(wbits=zlib.MAX_WBITS | 16).decompress(content, _MOST_UNZIPPED)


def _read_item(content: bytes) -> _Item:
    try:
        text = _unzipped(content).decode("utf-8-sig")
        kind = msgspec.json.decode(text, type=_Kind).type
        if kind == "FeatureCollection":
            raise UnsupportedImageError("it is a list of items, as a STAC search gives; name each item by its own link")
        if kind != "Feature":
            raise UnsupportedImageError(f"a STAC {kind} is not an image; name one of its items")
        item = msgspec.json.decode(text, type=_Item)
    except (msgspec.DecodeError, UnicodeError, zlib.error) as error:
        raise UnsupportedImageError(f"neither an image nor a single STAC item ({error})") from error
    # An asset may only name its bands, and leave the item to say which colours they are.
    described = {band.name: band for band in item.properties.own_bands if band.name} if item.properties else {}
    for band in (band for asset in item.assets.values() for band in asset.own_bands if band.name in described):
        whole = described[band.name or ""]
        band.common_name = band.common_name or band.eo_common_name or whole.common_name or whole.eo_common_name
        band.nodata = whole.nodata if band.nodata is None else band.nodata
    return item


class _Stack(Source):
    """A stack of files of one grid, as the bands of one image."""

    def __init__(self, layers: list[Source]) -> None:
        if len({(each.width, each.height, each.dtype) for each in layers}) > 1:
            raise InvalidValueError("its assets differ in size or type; choose ones of one resolution")
        if any(len(each.colours) > 1 for each in layers):
            raise InvalidValueError("only assets of one band can be joined")
        self._layers = layers
        self.width, self.height, self.dtype = layers[0].width, layers[0].height, layers[0].dtype
        self.colours = [*RGB, *["undefined"] * len(layers)][: len(layers)]
        for layer in layers:
            layer.warnings = self.warnings

    @property
    def working_bytes(self) -> int:
        return sum(layer.working_bytes for layer in self._layers)

    def read(self, window: Window, bands: list[int]) -> Samples:
        read = {band: self._layers[band].read(window, [0]) for band in set(bands)}
        masks = [each.valid for each in read.values() if each.valid is not None]
        valid = np.logical_or.reduce(masks) if len(masks) == len(read) else None
        return Samples(np.dstack([read[band].values for band in bands]), valid)

    def placement(self) -> Placement | None:
        return self._layers[0].placement()

    def close(self) -> None:
        for layer in self._layers:
            layer.close()


class _Masked(Source):
    """A source with the nodata that its item declares, besides any that its files do."""

    def __init__(self, source: Source, nodata: list[float | None]) -> None:
        self._source = source
        self._nodata = {
            band: value for band, value in enumerate(nodata) if value is not None and source.colours[band] != "alpha"
        }
        self.width, self.height, self.orientation = source.width, source.height, source.orientation
        self.dtype, self.colours, self.warnings = source.dtype, source.colours, source.warnings

    @property
    def working_bytes(self) -> int:
        return self._source.working_bytes

    def read(self, window: Window, bands: list[int]) -> Samples:
        needed = sorted({*bands, *self._nodata})
        values, valid = self._source.read(window, needed)
        differs = [differs_from(values[..., needed.index(band)], value) for band, value in self._nodata.items()]
        if differs:
            has_data = np.logical_or.reduce(differs)
            valid = has_data if valid is None else has_data & valid
        return Samples(select(values, [needed.index(band) for band in bands]), valid)

    def placement(self) -> Placement | None:
        return self._source.placement()

    def close(self) -> None:
        self._source.close()


def _declared_nodata(asset: _Asset, bands: int) -> list[float | None]:
    stated = [asset.nodata_of(band) for band in range(bands)]
    try:
        return [None if value is None else float(value) for value in stated]
    except ValueError as error:
        raise InvalidValueError(f"its nodata is not a number ({error})") from error


def _choose(assets: dict[str, _Asset]) -> list[str]:
    """Give the picture that the provider made, else red, green and blue, else the only image."""
    images = {key: asset for key, asset in assets.items() if asset.is_imagery}
    visual = [key for key, asset in images.items() if "visual" in (key, *(asset.roles or ()))]
    # Where the same bands come in two formats, the shorter key is the main one, as `red` is beside `red-jp2`.
    keys = sorted(images, key=len)
    colours = {key: [(name or key).lower() for name in images[key].band_names or [key]] for key in keys}
    whole = [key for key in keys if set(RGB) <= set(colours[key])]
    single = [next((key for key in keys if colours[key] == [colour]), "") for colour in RGB]
    for choice in (sorted(visual, key=len)[:1], whole[:1], single, keys if len(keys) == 1 else []):
        if choice and all(choice):
            return choice
    raise InvalidValueError(f"no asset is plainly its picture; add #KEY, or #RED,GREEN,BLUE, of: {', '.join(assets)}")


def chosen_assets(content: bytes, wanted: str) -> list[tuple[str, _Asset]]:
    """Choose an item's assets. `wanted` holds their keys, with commas, or is empty."""
    item = _read_item(content)
    keys = wanted.split(",") if wanted else _choose(item.assets)
    if unknown := [key for key in keys if key not in item.assets]:
        raise InvalidValueError(f"it has no asset {unknown[0]!r}, only {', '.join(item.assets)}")
    # The item's bands are those of every asset that lists none. A picture made for the eye is always RGB.
    asset = item.assets[keys[0]]
    if item.properties and not asset.own_bands and "visual" not in (keys[0], *(asset.roles or ())):
        asset.bands = item.properties.own_bands
        asset.raster_bands = asset.raster_bands or item.properties.raster_bands
    for key in keys:
        if item.properties and item.assets[key].nodata is None:
            item.assets[key].nodata = item.properties.nodata
    return [(key, item.assets[key]) for key in keys]


def open_item(content: bytes, wanted: str, open_asset: Callable[[str], Source]) -> Source:
    assets = chosen_assets(content, wanted)
    with ExitStack() as opened:
        layers = []
        nodata = []
        for key, asset in assets:
            with naming(f"asset {key}"):
                layers.append(open_asset(asset.href))
                opened.callback(layers[-1].close)
                nodata += _declared_nodata(asset, len(layers[-1].colours))
        source = _Stack(layers) if len(layers) > 1 else layers[0]
        if len(layers) == 1 and len(names := assets[0][1].band_names) == len(source.colours):
            source.colours = with_names(source.colours, names)
        opened.pop_all()
    if any(value is not None for value in nodata):
        source = _Masked(source, nodata)
    source.origins = [origin for layer in layers for origin in layer.origins]
    if properties := _read_item(content).properties:
        source.dated_by_item = date_in(properties.datetime or properties.start_datetime or "")
    return source
