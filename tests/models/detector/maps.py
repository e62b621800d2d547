"""Rasters and layers made for tests. Longitudes and latitudes come from Mercator's formula, not from PROJ."""

import numpy as np
import pyogrio
import shapely
from rasterio.transform import Affine

from tests.pictures import raster

EAST, NORTH, METRES = 530_000.0, 6_860_000.0, 0.5


def mercator(pixels):
    return np.asarray(pixels) * (METRES, -METRES) + (EAST, NORTH)


def degrees(pixels):
    x, y = mercator(pixels).T / 6378137
    return np.degrees(np.column_stack([x, np.arctan(np.sinh(y))]))


def write_raster(path, pixels, left=0, top=0, crs="EPSG:3857"):
    """Its corner is at that pixel of the common grid."""
    height, width, _ = pixels.shape
    place = mercator if crs == "EPSG:3857" else degrees
    (west, north), (east, south) = place([(left, top), (left + width, top + height)])
    grid = Affine((east - west) / width, 0, west, 0, (south - north) / height, north)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(raster(pixels, crs=crs, transform=grid))
    return path


def write_layer(path, shapes, crs="EPSG:4326", layer=None, **fields):
    """`shapes` are in pixels of the common grid."""
    placed = shapely.transform(np.array(shapes, object), mercator if crs == "EPSG:3857" else degrees)
    columns = [np.array(values, object if isinstance(values[0], str) else None) for values in fields.values()]
    kind = shapes[0].geom_type
    pyogrio.raw.write(path, shapely.to_wkb(placed), columns, list(fields), layer=layer, crs=crs, geometry_type=kind)
    return path
