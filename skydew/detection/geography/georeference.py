"""Between an image's pixels and the map."""

import math
import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio._err import CPLE_BaseError
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.errors import RasterioError
from rasterio.transform import Affine, from_bounds, rowcol, xy
from rasterio.warp import transform

from skydew.answers import Notice
from skydew.detection.options import DetectOptions
from skydew.errors import InvalidValueError

Points = NDArray[np.float64]
Plain = dict[str, Any]

WGS84 = CRS.from_epsg(4326)
_EQUATOR_METRES = 2 * math.pi * 6378137
_MAX_ZOOM = 30
# Of the image's diagonal. Bounds that were typed with a few digits are no contradiction.
_SAME_PLACE = 0.02
_crs_of = lru_cache(16)(CRS.from_wkt)
_TILE_PATH = re.compile(r"(?:^|[/\\])([0-9]{1,2})[/\\]([0-9]{1,10})[/\\]([0-9]{1,10})(?:@\dx)?(?:\.\w+)?$")


def reproject(points: Points, source: CRS | None, target: CRS) -> Points:
    """[N, 2]. rasterio takes and gives easting first, whatever order a system declares."""
    try:
        with rasterio.Env():
            places = points if source == target else np.column_stack(transform(source, target, *points.T))
    except (RasterioError, CPLE_BaseError, ValueError) as error:
        name = "longitude and latitude" if target == WGS84 else f"{target.to_string():.40}"
        raise InvalidValueError(f"the coordinates cannot be turned into {name}; check the bounds and crs") from error
    if not np.isfinite(places).all() or (target == WGS84 and (np.abs(places[:, 1]) > 90).any()):
        raise InvalidValueError("the image lies off the globe; bounds are west, south, east, north in crs")
    return places


def _near(longitudes: Points, reference: float) -> Points:
    """The same longitudes, within half a turn of another."""
    return np.asarray(longitudes - 360 * np.round((longitudes - reference) / 360))


@dataclass(frozen=True)
class Placement:
    """A grid or control points, from pixel corners to eastings and northings in `crs`."""

    grid: Affine | list[GroundControlPoint]
    crs: CRS | None

    def to_map(self, pixels: Points, crs: CRS) -> Points:
        """[N, 2] x and y as eastings and northings, or longitudes and latitudes."""
        try:
            with rasterio.Env():
                own = np.column_stack(xy(self.grid, pixels[:, 1], pixels[:, 0], offset="ul"))
        except (RasterioError, CPLE_BaseError, ValueError) as error:
            raise InvalidValueError("the image's control points give no grid; check them") from error
        return reproject(own, self.crs, crs)

    def to_wgs84(self, pixels: Points) -> Points:
        return self.to_map(pixels, WGS84)

    def to_pixels(self, points: Points, crs: CRS) -> Points:
        if not len(points):
            return points
        own = reproject(points, crs, self.crs)
        if self.crs and self.crs.is_geographic:
            own = np.column_stack([_near(own[:, 0], self.to_map(np.zeros((1, 2)), self.crs)[0, 0]), own[:, 1]])
        with rasterio.Env():
            return np.column_stack(rowcol(self.grid, *own.T, op=np.positive)[::-1])

    def to_plain(self) -> Plain:
        """As JSON's values, for a job's record."""
        grid = self.grid[:6] if isinstance(self.grid, Affine) else [(p.row, p.col, p.x, p.y) for p in self.grid]
        return {"grid": grid, "crs": self.crs.to_wkt() if self.crs else None}

    @classmethod
    def from_plain(cls, plain: Plain) -> Self:
        grid = plain["grid"]
        grid = Affine(*grid) if np.ndim(grid) == 1 else [GroundControlPoint(*point) for point in grid]
        return cls(grid, _crs_of(plain["crs"]) if plain["crs"] else None)

    def metres_per_pixel(self, width: int, height: int) -> float:
        """On the ground at the image's centre, which web-map metres are not."""
        places = self.to_wgs84(np.array([[0, 0], [1, 0], [0, 1]]) + np.array([width / 2, height / 2]))
        (east_x, north_x), (east_y, north_y) = (places[1:] - places[0] + 180) % 360 - 180
        square_degrees = abs(east_x * north_y - east_y * north_x) * math.cos(math.radians(places[0, 1]))
        return math.sqrt(square_degrees) * _EQUATOR_METRES / 360


def named_crs(name: str) -> CRS:
    # Only authority codes: GDAL's general parser would also open files and URLs.
    try:
        with rasterio.Env():
            return CRS.from_user_input("urn:ogc:def:crs:{}::{}".format(*name.upper().split(":")))
    except (RasterioError, ValueError) as error:
        raise InvalidValueError(f"crs: {name} is not a known code, such as EPSG:4326") from error


def _of_tile(tile: str, name: str | None, width: int, height: int) -> Placement:
    found = _TILE_PATH.search((name or "") if tile == "auto" else tile)
    if not found:
        raise InvalidValueError("tile=auto needs a file whose path ends in z/x/y, such as 18/77198/98572.png")
    z, x, y = map(int, found.groups())
    if z > _MAX_ZOOM or max(x, y) >= 2**z:
        raise InvalidValueError(f"tile {z}/{x}/{y} does not exist: z is at most {_MAX_ZOOM}, x and y are below 2^z")
    side = _EQUATOR_METRES / 2**z
    west, north = x * side - _EQUATOR_METRES / 2, _EQUATOR_METRES / 2 - y * side
    return Placement(from_bounds(west, north - side, west + side, north, width, height), CRS.from_epsg(3857))


def place(own: Placement | None, options: DetectOptions, name: str | None, width: int, height: int) -> Placement | None:
    """The options' georeferencing, else the file's own; None where there is neither."""
    if options.tile:
        return _of_tile(options.tile, name, width, height)
    crs = named_crs(options.crs) if options.crs else None
    if options.bounds and crs:
        west, south, east, north = options.bounds
        if crs.is_geographic and east < west:
            east += 360
        if west >= east or south >= north:
            raise InvalidValueError("bounds: the order is west, south, east, north")
        return Placement(from_bounds(west, south, east, north, width, height), crs)
    if crs and not own:
        raise InvalidValueError("crs needs bounds, because the image has no grid of its own")
    if own and crs:
        return replace(own, crs=crs)
    return own if own and own.crs else None


def contradiction(own: Placement | None, used: Placement, width: int, height: int) -> Notice | None:
    """Where the options put an image somewhere else than its file does."""
    if own is None or own is used or not own.crs:
        return None
    corners = np.array([(0, 0), (width, 0), (0, height), (width, height)], float)
    try:
        (stated, given), metres = (each.to_wgs84(corners) for each in (own, used)), own.metres_per_pixel(width, height)
    except InvalidValueError:
        return None
    degrees = ((given - stated + 180) % 360 - 180) * (math.cos(math.radians(stated[0, 1])), 1)
    if np.hypot(*degrees.T).max() * _EQUATOR_METRES / 360 <= _SAME_PLACE * math.hypot(width, height) * metres:
        return None
    here, there = ("{1:.5f}° N, {0:.5f}° E".format(*each[0]) for each in (stated, given))
    message = f"the file puts its corner at {here} ({own.crs.to_string():.40}), but the options move it to {there}"
    return Notice("georeferencing_overridden", f"{message}; leave out crs, bounds and tile to use the file's")
